"""The entry point. Only the command that is run is imported, so `ask` never pays for the server's libraries."""

import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from router_service.cli.terminal import note, one_line
from router_service.errors import SetupError

# A command's module in this package holds a function, or a Typer group, of the module's own name.
_COMMANDS = {
    "serve": ("serve", "Run the router."),
    "dev": ("dev", "Run a router, and each expert file as its own process."),
    "ask": ("ask", "Send a request, and show the answer and its route."),
    "explain": ("explain", "Show where a request would go and why, calling nothing."),
    "experts": ("experts", "List the experts, or switch one off or on."),
    "teach": ("teach", "Correct the routing of a request."),
    "runs": ("runs", "List, show, watch, cancel or replay runs."),
    "approve": ("approve", "Let a paused run go on."),
    "reject": ("reject", "Refuse what a paused run waits for."),
    "rollout": ("rollout", "Show or steer the rollout of experts' new versions."),
    "eval": ("evaluate", "Score the routing on labelled requests."),
    "check": ("check", "Test an expert, in any language, against the contract."),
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
    module, _ = _COMMANDS[name]
    target = getattr(import_module(f"router_service.cli.{module}"), module)
    holder = typer.Typer(add_completion=False, rich_markup_mode=None)
    if isinstance(target, typer.Typer):
        holder.add_typer(target, name=name)
    else:
        holder.command(name)(target)
    return typer.main.get_group(holder).commands[name]


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"expert-router {version('expert-router')}")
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


def main() -> None:
    try:
        app(prog_name="expert-router")
    except SetupError as error:
        note(f"Error: {one_line(str(error))}")
        sys.exit(1)
