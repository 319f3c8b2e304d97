"""`expert-router dev`."""

import ast
import asyncio
import os
import re
import signal
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from expert_sdk import wire
from expert_sdk.address import ip_of, join_address, split_address
from expert_sdk.errors import RouterError
from expert_sdk.v1.admin_pb2 import ListExpertsRequest
from router_service.cli.processes import Child, free_address, show
from router_service.cli.remote import administer
from router_service.errors import SetupError
from router_service.settings import load_settings

_LISTENING = re.compile(r"Expert Router is listening on (\S+)")
_DASHBOARD_PORT = 8050
_POLL_SECONDS = 0.1


def dev(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILES...", help="Python files that call serve(), or their folders."),
    ],
    listen: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Default: localhost:50051.")] = None,
    http: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Default: 127.0.0.1:8050, or a free port.")
    ] = None,
    store: Annotated[
        str | None, typer.Option(metavar="URL", help="Default: a temporary SQLite file.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The router's settings, in TOML.")
    ] = None,
) -> None:
    """Run a router, and each expert file as its own process, until Ctrl-C."""
    experts = list({file.resolve(): file for given in files for file in _expert_files(given)}.values())
    already_set = load_settings(config, listen=listen, http=http, store=store).model_fields_set
    with tempfile.TemporaryDirectory(prefix="expert-router-") as scratch:
        if "http" not in already_set:
            http = free_address(_DASHBOARD_PORT)
        if "store" not in already_set:
            store = f"sqlite:///{scratch}/router.db"
        flags = {"listen": listen, "http": http, "config": config}
        # A store's URL may hold a password, so it is kept off the child's command line.
        variables = {"EXPERT_ROUTER_STORE": store} if store else {}
        if "log_format" not in already_set:
            variables["EXPERT_ROUTER_LOG_FORMAT"] = "text"
        arguments = [f"--{name}={value}" for name, value in flags.items() if value]
        asyncio.run(_Session().run(arguments, variables, experts))


def _expert_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise SetupError(f"There is no file or folder {path}.")
    if found := [file for file in sorted(path.glob("*.py")) if _serves(file)]:
        return found
    raise SetupError(f"No Python file in {path} calls serve().")


def _serves(file: Path) -> bool:
    if file.name.startswith(("test_", ".")):
        return False
    try:
        tree = ast.parse(file.read_bytes())
    except OSError as error:
        raise SetupError(f"Cannot read {file}: {error.strerror}.") from None
    except (SyntaxError, ValueError):
        return True  # Running it shows the mistake best.
    called = (ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call))
    return any(name.rpartition(".")[2] in ("serve", "ExpertServer") for name in called)


class _Session:
    def __init__(self) -> None:
        self._router: Child | None = None
        self._experts: list[Child] = []
        self._address = ""
        self._stopping = False

    async def run(self, arguments: list[str], variables: dict[str, str], files: list[Path]) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal)
        try:
            command = ["-m", "router_service", "serve", *arguments]
            self._router = await Child.start("router", command, variables, self._hear_router)
            while not self._address and await self._goes_on():
                pass
            if not self._stopping:
                await self._start_experts(files)
            while await self._goes_on():
                pass
        finally:
            self._stopping = True
            # Experts first: they finish their calls and take leave while the router still listens.
            await asyncio.gather(*(expert.stop() for expert in self._experts))
            if self._router:
                await self._router.stop()
        show("dev", "Stopped.")

    def _on_signal(self) -> None:
        if self._stopping:
            for child in filter(None, [*self._experts, self._router]):
                child.kill()
        else:
            show("dev", "Stopping. Press Ctrl-C again to cut running calls short.")
        self._stopping = True

    def _hear_router(self, line: str) -> None:
        if found := _LISTENING.fullmatch(line):
            host, port = split_address(found[1])
            everywhere = (ip := ip_of(host)) and ip.is_unspecified
            self._address = join_address("localhost" if everywhere else host, port)

    async def _start_experts(self, files: list[Path]) -> None:
        # An expert is told where to listen, so that its registration can be told from the others'.
        addresses: set[str] = set()
        while len(addresses) < len(files):
            addresses.add(free_address())
        starting = {}
        for file, address in zip(files, addresses, strict=True):
            variables = {"EXPERT_ROUTER_ADDRESS": self._address, "EXPERT_ROUTER_EXPERT_LISTEN": address}
            starting[address] = await Child.start(file.stem, ["--", str(file)], variables)
            self._experts.append(starting[address])
        while await self._goes_on():
            if not self._experts:
                raise SetupError("No expert started.")
            try:
                reply = await asyncio.to_thread(
                    administer, self._address, "ListExperts", ListExpertsRequest()
                )
            except RouterError as error:
                show("dev", f"Cannot tell when the experts have registered. {error}")
                return
            live = {instance.address for expert in reply.experts for instance in expert.instances}
            awaited = [address for address, child in starting.items() if child in self._experts]
            # The count covers an expert that chooses its own address.
            if live.issuperset(awaited) or len(live - starting.keys()) >= len(set(awaited) - live):
                cards = [expert.card for expert in reply.experts if expert.instances]
                self._announce(sorted({card.name for card in cards}), missing=len(files) - len(awaited))
                return

    def _announce(self, names: list[str], missing: int) -> None:
        but = f" ({missing} of the files did not start)" if missing else ""
        listed = ", ".join(names[:20]) + ", ..." * (len(names) > 20)
        show("dev", f"Ready. Registered: {listed}{but}.")
        elsewhere = self._address != (os.environ.get("EXPERT_ROUTER_ADDRESS") or wire.DEFAULT_ADDRESS)
        show("dev", f'Try: expert-router ask {f"--router {self._address} " * elsewhere}"..."')

    async def _goes_on(self) -> bool:
        """Pauses, then reports what has ended. Raises SetupError when that is the router."""
        await asyncio.sleep(_POLL_SECONDS)
        if self._stopping:
            return False
        if self._router and not self._router.running:
            await self._router.last_words()
            raise SetupError(f"The router {_ending(self._router)}.")
        for expert in [expert for expert in self._experts if not expert.running]:
            self._experts.remove(expert)
            await expert.last_words()
            show("dev", f"{expert.label} {_ending(expert)}.")
        return True


def _ending(child: Child) -> str:
    status = child.process.returncode or 0
    return f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
