"""The options and the connection of every command that talks to a router."""

from typing import Annotated, Any

import grpc
import typer
from google.protobuf.message import Message

from expert_sdk.calls import QUICK_SECONDS
from expert_sdk.client import Client
from expert_sdk.errors import RouterError
from expert_sdk.v1.admin_pb2_grpc import AdminServiceStub
from router_service.errors import SetupError

Router = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="The router. Default: EXPERT_ROUTER_ADDRESS, or localhost:50051."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RunId = Annotated[str, typer.Argument(metavar="RUN_ID", help="From `ask` or `runs`.")]


def connect(router: str | None) -> Client:
    try:
        return Client(router)
    except ValueError as problem:
        raise SetupError(str(problem)) from None


def administer(router: str | None, method: str, request: Message) -> Any:
    """One call of AdminService, most of which the SDK leaves out."""
    with connect(router) as client, client.connection.channel() as channel:
        call = getattr(AdminServiceStub(channel), method)
        try:
            return call(request, metadata=client.connection.metadata, timeout=QUICK_SECONDS)
        except grpc.RpcError as error:
            raise RouterError.from_rpc(error, client.connection.address) from None
