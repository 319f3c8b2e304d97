"""Scores every suite in a folder, with the defaults.

    python benchmarks/routing_accuracy.py SUITES [--encoder NAME]

A suite is a folder with experts.json and cases.jsonl, as `expert-router eval` reads them.
"""

import argparse
import statistics
from pathlib import Path

from router_service.evaluation.files import read_cards, read_cases
from router_service.evaluation.routes import Names, route_locally
from router_service.evaluation.scoring import score
from router_service.routing.encoders import DEFAULT_MODEL, load_encoder
from router_service.routing.fitting import Fitter


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", type=Path, help="a folder of suites, or one suite")
    parser.add_argument("--encoder", default=DEFAULT_MODEL)
    arguments = parser.parse_args()
    suites = sorted(path.parent for path in arguments.suites.rglob("cases.jsonl"))
    if not suites:
        parser.error(f"{arguments.suites} holds no cases.jsonl")
    encoder = load_encoder(arguments.encoder)
    print("| Suite | Top-1 | Exact | Declined | Exact by tag | Mean confidence, right | Mean ms |")
    print("|---|---|---|---|---|---|---|")
    for suite in suites:
        cards, cases = read_cards(suite / "experts.json"), read_cases(suite / "cases.jsonl")
        decider, names = Fitter(encoder, cache_size=0).fit(cards), Names(cards)
        routes = [route_locally(decider, names, case) for case in cases]
        report = score(cases, routes, names)
        taken = [(case, route) for case, route in zip(cases, routes, strict=True) if route.capabilities]
        confidence = 100 * statistics.fmean(route.confidence for _, route in taken)
        right = score([case for case, _ in taken], [route for _, route in taken], names).overall.accuracy
        cells = [
            suite.name,
            *map(percent, (report.overall.top_1, report.overall.exact, report.overall.declined)),
            ", ".join(f"{tag} {percent(scores.exact)}" for tag, scores in report.tags.items()),
            f"{percent(confidence)}, {percent(right)}",
            f"{report.milliseconds['mean']:.2f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
