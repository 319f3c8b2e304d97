"""An expert written straight from the contract, with no SDK. Its arguments name the flaws that it has."""

import asyncio
import os
import secrets
import signal
import sys

import grpc

from expert_sdk.v1 import card_pb2, expert_pb2, expert_pb2_grpc, registry_pb2, registry_pb2_grpc

FLAWS = set(sys.argv[1:])
SECONDS = 2 if "slow" in FLAWS else 0.7 if "slower_than_declared" in FLAWS else 0
BUSY = (("expert-refusal", "busy"),)
card = card_pb2.Card(
    name="word count" if "bad_name" in FLAWS else "counter",
    description="Counts words.",
    examples=["Count these four words"],
    latency_ms=10 if "slower_than_declared" in FLAWS else 2_000,
    output_schema='{"required": ["words"], "properties": {"words": {"type": "integer"}}}',
    idempotent=True,
    max_concurrency=1,
)
state = registry_pb2.HeartbeatRequest(
    instance_id=secrets.token_hex(8), secret=secrets.token_hex(16), cards=[card]
)


class Counter:
    busy = False

    async def Execute(self, task, context):
        given = dict(context.invocation_metadata()).get("expert-secret")
        if not (given == state.secret or "no_secret" in FLAWS or (given and "any_secret" in FLAWS)):
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, "No.", () if "no_trailer" in FLAWS else BUSY)
        if self.busy or state.draining:
            await context.abort(grpc.StatusCode.UNAVAILABLE, "Later.", BUSY)
        if "fails_its_example" in FLAWS:
            print("out of abacuses", file=sys.stderr)
            await context.abort(grpc.StatusCode.INTERNAL, "It failed.")
        await self.work(context)
        words = '"several"' if "wrong_data" in FLAWS else len(task.text.split())
        yield expert_pb2.ExecuteResponse(text=f"{words} words")
        yield expert_pb2.ExecuteResponse(result=expert_pb2.Result(data=f'{{"words": {words}}}'))

    async def work(self, context):
        self.busy = True
        try:
            await asyncio.sleep(SECONDS)
        except asyncio.CancelledError:
            cause = "cancellation" if context.time_remaining() > 10 else "deadline"
            if f"crashes_at_{cause}" in FLAWS:
                os._exit(7)
            if f"ignores_{cause}" in FLAWS:
                await asyncio.sleep(3)
            raise
        finally:
            self.busy = False


async def keep_registered(registry):
    while True:
        try:
            pause = (await registry.Heartbeat(state, timeout=60)).interval.ToTimedelta().total_seconds()
        except grpc.RpcError:
            if "gives_up" in FLAWS:
                return
            pause = 0.2
        if "new_id_each_beat" in FLAWS:
            state.instance_id = secrets.token_hex(8)
        await asyncio.sleep(5 if "beats_late" in FLAWS else pause)


async def main():
    stopping = asyncio.Event()
    if "no_draining" not in FLAWS:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
    server = grpc.aio.server()
    expert_pb2_grpc.add_ExpertServiceServicer_to_server(Counter(), server)
    state.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    state.tls = "claims_tls" in FLAWS
    await server.start()
    options = [("grpc.max_reconnect_backoff_ms", 1_000)]
    registry = registry_pb2_grpc.RegistryServiceStub(
        grpc.aio.insecure_channel(os.environ["EXPERT_ROUTER_ADDRESS"], options)
    )
    beating = asyncio.create_task(keep_registered(registry))
    await stopping.wait()
    beating.cancel()
    state.draining = True
    await registry.Heartbeat(state, timeout=10, wait_for_ready=True)
    await server.stop(0 if "cuts_calls_off" in FLAWS else 25)


asyncio.run(main())
