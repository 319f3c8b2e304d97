"""`expert-router serve`."""

from pathlib import Path
from typing import Annotated

import typer


def serve(
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="For gRPC. Default localhost:50051.")
    ] = None,
    http: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="For the dashboard, metrics and HTTP. Default off."),
    ] = None,
    store: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="sqlite:///FILE or postgresql://... Default sqlite:///expert-router.db."
        ),
    ] = None,
    encoder: Annotated[
        str | None, typer.Option(metavar="NAME", help="A hub model or a folder, or none.")
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file of settings.")] = None,
) -> None:
    """Run the router until SIGTERM or Ctrl-C. Flags win over EXPERT_ROUTER_* variables, and those over the file."""
    from expert_sdk.tracing import check_numbers
    from router_service.errors import SetupError
    from router_service.logs import configure_logging
    from router_service.settings import load_settings

    settings = load_settings(config, listen=listen, http=http, store=store, encoder=encoder)
    configure_logging(settings)
    try:
        check_numbers()
    except ValueError as error:
        raise SetupError(str(error)) from None

    # Loaded last, so that a mistake in the settings is reported at once.
    import uvloop

    from router_service.server import serve_until_signal

    uvloop.run(serve_until_signal(settings))
