"""The entry point. Only the command that is run is imported, so `ask` never loads the server."""

import io
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from expert_sdk import wire
from expert_sdk.errors import RouterError
from router_service.cli.terminal import note, one_line, say
from router_service.errors import SetupError

# For each command: its function or Typer group, as MODULE.NAME in this package, and a summary.
_COMMANDS = {
    "serve": ("serve.serve", "Run the router."),
    "dev": ("dev.dev", "Run a router, and each expert file as its own process."),
    "ask": ("ask.ask", "Send a request, and show the answer and its route."),
    "explain": ("explain.explain", "Show where a request would go and why, calling nothing."),
    "experts": ("experts.experts", "List the experts, or switch one off or on."),
    "teach": ("teach.teach", "Correct the routing of a request."),
    "runs": ("runs.runs", "List, show, watch, cancel or replay runs."),
    "approve": ("decide.approve", "Let a paused run go on."),
    "reject": ("decide.reject", "Refuse what a paused run waits for."),
    "rollout": ("rollout.rollout", "Show or steer the rollout of experts' new versions."),
    "eval": ("evaluate.evaluate", "Score the routing on labelled requests."),
    "check": ("check.check", "Test an expert, in any language, against the contract."),
}


class _LazyCommands(TyperGroup):
    """Lists stand-ins, and loads the real command once one is chosen."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name, (_, summary) in _COMMANDS.items():
            self.add_command(TyperCommand(name, short_help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, _load(name) if name else None, rest


def _load(name: str) -> Any:
    module, attribute = _COMMANDS[name][0].split(".")
    target = getattr(import_module(f"router_service.cli.{module}"), attribute)
    holder = typer.Typer(add_completion=False, rich_markup_mode=None)
    if isinstance(target, typer.Typer):
        holder.add_typer(target, name=name)
    else:
        holder.command(name)(target)
    return typer.main.get_group(holder).commands[name]


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"expert-router {version('expert-router')}")
        raise typer.Exit


app = typer.Typer(
    cls=_LazyCommands,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


@app.callback()
def _expert_router(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Expert Router sends each request to the right remote experts."""


def _check_arguments() -> None:
    try:
        " ".join(sys.argv[1:]).encode()
    except UnicodeEncodeError:
        raise SetupError("An argument is not UTF-8 text.") from None


def main() -> None:
    wire.quieten_grpc()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _check_arguments()
        app(prog_name="expert-router")
    except (SetupError, RouterError, OSError) as error:
        note(f"Error: {one_line(str(error))}")
        sys.exit(1)
