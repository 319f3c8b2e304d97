"""Rollouts, changed under a row lock so that replicas' counts add up."""

from collections.abc import Callable

from sqlalchemy import Connection, select, update

from expert_sdk.v1.admin_pb2 import Rollout
from router_service.store.database import upsert
from router_service.store.tables import rollouts

_ALL = select(rollouts.c.rollout)


def read_all(connection: Connection) -> dict[str, Rollout]:
    return {rollout.expert: rollout for rollout in map(Rollout.FromString, connection.scalars(_ALL))}


def change(connection: Connection, initial: Rollout, how: Callable[[Rollout], Rollout]) -> Rollout:
    """Applies `how` to the expert's stored rollout, or to `initial` if it has none."""
    connection.execute(
        upsert(connection, rollouts), {"expert": initial.expert, "rollout": initial.SerializeToString()}
    )
    this = rollouts.c.expert == initial.expert
    changed = how(Rollout.FromString(connection.execute(_ALL.where(this).with_for_update()).scalar_one()))
    connection.execute(update(rollouts).where(this).values(rollout=changed.SerializeToString()))
    return changed
