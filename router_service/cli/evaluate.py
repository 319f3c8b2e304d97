"""`expert-router eval`."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import grpc
import typer

from expert_sdk.card import Card
from expert_sdk.errors import RouterError
from expert_sdk.v1 import admin_pb2
from router_service.cli.remote import AsJson, Router, administer, connect
from router_service.cli.terminal import note, one_line, say, say_json, say_table
from router_service.errors import SetupError
from router_service.evaluation.files import Case, read_cards, read_cases
from router_service.evaluation.routes import Names, Route, route_locally, route_remotely
from router_service.evaluation.scoring import Report, Scores, score

Routing = tuple[Names, Callable[[Case], Route]]


def evaluate(
    cases_file: Annotated[
        Path, typer.Argument(metavar="CASES", help="Labelled requests, as JSON Lines or CSV.")
    ],
    experts: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A JSON list of cards. Without it, a running router is asked."),
    ] = None,
    predictions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each case's route here, a JSON object a line.")
    ] = None,
    min_accuracy: Annotated[
        float | None,
        typer.Option(
            min=0, max=100, metavar="PERCENT", help="Exit with 1 below this. 90 and 0.9 mean the same."
        ),
    ] = None,
    encoder: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="With --experts. Default: the encoder that `serve` would use."),
    ] = None,
    router: Router = None,
    as_json: AsJson = False,
) -> None:
    """Score the routing on labelled requests, from a cards file or against a running router. Calls no expert."""
    if experts and router:
        raise SetupError("Give --experts or --router, not both.")
    if encoder and not experts:
        raise SetupError("--encoder needs --experts: a running router has its own.")
    cases = read_cases(cases_file)
    if predictions and predictions.resolve() in [path.resolve() for path in (cases_file, experts) if path]:
        raise SetupError(f"--predictions would overwrite {predictions}.")
    with _from_cards(experts, encoder) if experts else _from_router(router) as (names, route):
        routes = list(_route_all(cases, route, cases_file))
    if predictions:
        _write_predictions(predictions, routes, names)
    report = score(cases, routes, names)
    if as_json:
        say_json(report)
    else:
        _show(report)
    _warn_of_unknown_labels(cases, names, cases_file)
    if min_accuracy is not None:
        least = min_accuracy * 100 if min_accuracy <= 1 else min_accuracy
        if (accuracy := report.overall.accuracy or 0.0) < least - 1e-9:
            note(f"Accuracy is {accuracy:.2f}%, below the minimum of {least:g}%.")
            raise typer.Exit(1)


@contextmanager
def _from_cards(path: Path, encoder: str | None) -> Iterator[Routing]:
    cards = read_cards(path)
    from router_service.routing.encoders import EncoderError, load_encoder
    from router_service.routing.fitting import Fitter
    from router_service.settings import load_settings

    try:
        decider = Fitter(load_encoder(load_settings(encoder=encoder).encoder), cache_size=0).fit(cards)
    except EncoderError as error:
        raise SetupError(str(error)) from None
    names = Names(cards)
    yield names, partial(route_locally, decider, names)


@contextmanager
def _from_router(router: str | None) -> Iterator[Routing]:
    try:
        known = administer(router, "ListExperts", admin_pb2.ListExpertsRequest()).experts
    except RouterError as error:
        if error.code is not grpc.StatusCode.PERMISSION_DENIED:
            raise
        note("This credential may not list experts, so labels are read as capabilities.")
        known = []
    names = Names([Card.from_proto(expert.card) for expert in known])
    with connect(router) as client:
        yield names, partial(route_remotely, client, names)


def _route_all(cases: Sequence[Case], route: Callable[[Case], Route], path: Path) -> Iterator[Route]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    for done, case in enumerate(
        track(cases, "Routing", console=console, transient=True, disable=not console.is_terminal), 1
    ):
        try:
            yield route(case)
        except RouterError as error:
            raise SetupError(f"{path} line {case.line}: {error}") from None
        if not console.is_terminal and done % 1_000 == 0:
            note(f"Routed {done:,} of {len(cases):,}.")


def _write_predictions(path: Path, routes: Sequence[Route], names: Names) -> None:
    rows = (
        {"experts": list(map(names.expert, each.capabilities)), "best": names.expert(each.best)}
        for each in routes
    )
    try:
        path.write_text("".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows), encoding="utf-8")
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None


def _warn_of_unknown_labels(cases: Sequence[Case], names: Names, path: Path) -> None:
    unknown = [(case.line, name) for case in cases for name in case.experts if names.lacks(name)]
    if unknown:
        line, name = unknown[0]
        more = f" So do {len(unknown) - 1:,} more labels." if unknown[1:] else ""
        note(f"Warning: {path} line {line}: {one_line(name)!r} names no expert, and counts as a miss.{more}")


def _show(report: Report) -> None:
    groups = [("all", report.overall), *report.tags.items()]
    say_table(
        ["tag", "cases", "accuracy", "top-1", "exact", "declined"],
        [[tag, *_cells(each)] for tag, each in groups],
    )
    if report.confusions:
        say()
        say_table(
            ["cases", "expected", "routed to", "line", "for example"],
            [
                [str(each.cases), _set(each.expected), _set(each.routed), str(each.line), each.text[:70]]
                for each in report.confusions
            ],
        )
    say()
    say(
        "Time a decision: "
        + ", ".join(f"{name} {value:.2f} ms" for name, value in report.milliseconds.items())
    )
    say("Settled by: " + ", ".join(f"{stage} {count:,}" for stage, count in report.stages.items()))


def _cells(scores: Scores) -> list[str]:
    shares = scores.accuracy, scores.top_1, scores.exact, scores.declined
    return [f"{scores.cases:,}", *("-" if share is None else f"{share:.1f}%" for share in shares)]


def _set(capabilities: Sequence[str]) -> str:
    return " + ".join(capabilities) or "(declined)"
