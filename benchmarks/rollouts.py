"""Simulates rollouts under the router's own policy. Seeded, and measures no time.

    python benchmarks/rollouts.py [--trials N] [--rate N]

Calls fail independently, and their costs are log-normal. Breakers and retries are left out; both lessen harm.
"""

import argparse
import math
from dataclasses import dataclass

import numpy as np

from expert_sdk.v1.admin_pb2 import Rollout, Tally
from router_service.dispatch import rollout as policy
from router_service.settings import Settings

REQUESTS = 20_000
REVIEW_SECONDS = 0.4
STAGE_SECONDS = Settings().rollout_stage_seconds
COST_SPREAD = 0.5


@dataclass(frozen=True)
class Scenario:
    name: str
    old_failures: float
    new_failures: float
    new_cost: float = 1.0
    cost_spread: float = COST_SPREAD


SCENARIOS = [
    Scenario("Both fail 0%", 0, 0),
    Scenario("Both fail 1%", 0.01, 0.01),
    Scenario("Both fail 5%", 0.05, 0.05),
    Scenario("Both fail 30%", 0.3, 0.3),
    Scenario("Both fail 1%, costs vary widely", 0.01, 0.01, cost_spread=1.5),
    Scenario("Fails 3% against 1%", 0.01, 0.03),
    Scenario("Fails 5% against 1%", 0.01, 0.05),
    Scenario("Fails 20% against 1%", 0.01, 0.2),
    Scenario("Fails 50% against 1%", 0.01, 0.5),
    Scenario("Fails 100% against 1%", 0.01, 1),
    Scenario("Costs 1.5 times as much", 0.01, 0.01, new_cost=1.5),
    Scenario("Costs 3 times as much", 0.01, 0.01, new_cost=3),
]


def calls(random: np.random.Generator, count: int, failures: float, cost: float, spread: float) -> Tally:
    costs = cost * random.lognormal(0, spread, count)
    failed = int(random.binomial(count, failures))
    return Tally(calls=count, failures=failed, cost=costs.sum(), cost_squares=costs @ costs)


def simulate(scenario: Scenario, random: np.random.Generator, per_review: int) -> Rollout:
    rollout, spread = policy.for_versions("expert", None, ["old", "new"]), scenario.cost_spread
    for review in range(REQUESTS // per_review):
        to_new = int(random.binomial(per_review, rollout.percent / 100))
        new = calls(random, to_new, scenario.new_failures, scenario.new_cost, spread)
        policy.add_tally(rollout.candidate_tally, new)
        policy.add_tally(
            rollout.stable_tally, calls(random, per_review - to_new, scenario.old_failures, 1, spread)
        )
        policy.review(rollout, review * REVIEW_SECONDS, STAGE_SECONDS)
        if not policy.under_way(rollout):
            break
    return rollout


def row(scenario: Scenario, ends: list[Rollout]) -> list[str]:
    states = (policy.PROMOTED, policy.ROLLED_BACK, policy.ROLLING)
    shares = [f"{np.mean([end.state == state for end in ends]):.1%}" for state in states]
    requests = [end.stable_tally.calls + end.candidate_tally.calls for end in ends]
    harmed = "-"
    if scenario.new_cost > 1:
        harmed = usual_and_worst([end.candidate_tally.calls for end in ends])
    elif scenario.new_failures > scenario.old_failures:
        harmed = usual_and_worst([end.candidate_tally.failures for end in ends])
    return [scenario.name, *shares, usual_and_worst(requests), harmed]


def usual_and_worst(counts: list[int]) -> str:
    return "{:,.0f} ({:,.0f})".format(*np.percentile(counts, [50, 95]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1_000, help="rollouts for each scenario")
    parser.add_argument("--rate", type=int, default=50, help="requests a second")
    arguments = parser.parse_args()
    per_review = math.ceil(arguments.rate * REVIEW_SECONDS)
    print("| New version | Promoted | Rolled back | Undecided | Requests to decide | Requests harmed |")
    print("|---|--:|--:|--:|--:|--:|")
    for seed, scenario in enumerate(SCENARIOS):
        random = np.random.default_rng(seed)
        ends = [simulate(scenario, random, per_review) for _ in range(arguments.trials)]
        print("|", " | ".join(row(scenario, ends)), "|", flush=True)


if __name__ == "__main__":
    main()
