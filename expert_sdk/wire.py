"""The parts of the contract that a .proto file cannot hold: metadata keys, sizes and connection options."""

import os

DEFAULT_ADDRESS = "localhost:50051"
SECRET_KEY = "expert-secret"
REFUSAL_KEY = "expert-refusal"
BUSY = "busy"
DECLINED = "declined"

MAX_MESSAGE_BYTES = 64 * 1024 * 1024
MAX_TEXT_BYTES = 256 * 1024
MAX_TASK_BYTES = 16 * 1024 * 1024
MAX_EXPERT_ANSWER_BYTES = 8 * 1024 * 1024
MAX_TURNS = 5  # of a conversation

Options = list[tuple[str, int | str]]


def quieten_grpc() -> None:
    """For a process of our own, before its first channel. gRPC writes a line of its own for each failed handshake."""
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")


def server_options(max_receive_bytes: int) -> Options:
    return [
        # By default a second server binds a taken port in silence, and shares its connections.
        ("grpc.so_reuseport", 0),
        # A slow expert is a quiet call, and by default pings on a quiet call end the connection.
        ("grpc.http2.min_ping_interval_without_data_ms", 1_000),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.max_receive_message_length", max_receive_bytes),
    ]


def channel_options(max_receive_bytes: int = MAX_MESSAGE_BYTES, ping_seconds: float = 10) -> Options:
    ping_ms = int(ping_seconds * 1_000)
    return [
        ("grpc.keepalive_time_ms", ping_ms),
        # Only the second of these two makes a frozen peer noticed in under a minute.
        ("grpc.keepalive_timeout_ms", ping_ms),
        ("grpc.http2.ping_timeout_ms", ping_ms),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1_000),
        # A new channel must not inherit the backoff of an old one to the same address.
        ("grpc.use_local_subchannel_pool", 1),
        # Proxy variables would otherwise apply even to loopback.
        ("grpc.enable_http_proxy", 0),
        ("grpc.max_receive_message_length", max_receive_bytes),
    ]
