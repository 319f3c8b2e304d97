from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import create_engine

from expert_sdk.v1.card_pb2 import Card
from expert_sdk.v1.registry_pb2 import HeartbeatRequest
from router_service.errors import BadRequest
from router_service.registry.leases import LeaseTable, lease_from
from router_service.store import registry as stored
from router_service.store import tables

LEASE_SECONDS = 10
BILLING = Card(name="billing", description="Handles invoices.")


def beat(id="one", **fields):
    usual = {"instance_id": id, "address": "127.0.0.1:9", "secret": "s" * 16, "cards": [BILLING]}
    return HeartbeatRequest(**usual | fields)


class Replica:
    """A lease table with a clock that is moved by hand, over a real store."""

    def __init__(self, connection, clock=0.0):
        self.table = LeaseTable(LEASE_SECONDS)
        self.clock = clock
        self._connection = connection

    @property
    def live(self):
        return set(self.table.live)

    def hear(self, id):
        self.clock += 0.001
        if id in self.table.live:
            self.table.renew(self.table.live[id], self.clock)
        else:
            self.table.register(lease_from(beat(id), [], self.clock, self.clock))

    def tick(self, seconds=1, routable=0):
        self.clock += seconds
        written = self.table.take_changes()
        stored.write_leases(self._connection, written)
        known = {lease.id: lease.fingerprint for lease in self.table.live.values()}
        found = stored.read_leases(self._connection, known)
        new = [
            lease_from(HeartbeatRequest.FromString(row.heartbeat), [], row.since, row.seen)
            for row in found.unknown
        ]
        self.table.merge(written, found, new, lag=2)
        self.table.age(seconds, routable)


def empty_store():
    connection = create_engine("sqlite://").connect()
    tables.metadata.create_all(connection, [tables.leases, tables.cards, tables.revisions])
    return closing(connection)


@pytest.fixture
def replicas():
    with empty_store() as connection:
        yield Replica(connection), Replica(connection, clock=86_400)


def tick_all(replicas, times=1, **options):
    for _ in range(times):
        for replica in replicas:
            replica.tick(**options)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"instance_id": ""}, "instance_id must be"),
        ({"instance_id": "two words"}, "instance_id must be"),
        ({"secret": "short"}, "secret must be"),
        ({"secret": "s" * 16 + "\n"}, "secret must be"),
        ({"cards": []}, "cards has 0 entries"),
        ({"cards": [BILLING] * 1_001}, "cards has 1,001 entries"),
        ({"cards": [BILLING, BILLING]}, r"cards\[1\]: billing appears twice"),
        ({"cards": [BILLING, Card(name="mute")]}, r"cards\[1\] \('mute'\): .*description"),
    ],
)
def test_a_bad_heartbeat_names_its_field(fields, message):
    with pytest.raises(BadRequest, match=message):
        lease_from(beat(**fields), [], 0, 0)


@pytest.mark.parametrize(("silence", "live"), [(0, True), (9, True), (10, True), (11, False)])
def test_a_lease_ends_only_after_its_length_in_silence(replicas, silence, live):
    here, _ = replicas
    here.hear("one")
    lease = here.table.live["one"]

    tick_all([here], silence)

    assert ("one" in here.live, lease.ended) == (live, not live)


def test_a_replica_that_heard_a_beat_just_before_an_instance_left_does_not_bring_it_back(replicas):
    here, there = replicas
    here.hear("one")
    tick_all(replicas)
    here.hear("one")
    there.table.leave("one")

    tick_all([there, here], 2)

    assert here.live == there.live == set()


def test_a_lease_that_others_gave_up_on_during_a_partition_is_restored_without_a_gap(replicas):
    here, there = replicas
    here.hear("one")
    tick_all(replicas)
    tick_all([there], 20)
    assert there.live == set()

    here.hear("one")
    here.tick()
    assert here.live == {"one"}
    tick_all(replicas)
    assert there.live == {"one"}


def test_an_expiry_loses_to_a_renewal_that_reached_the_store_first(replicas):
    here, there = replicas
    here.hear("one")
    tick_all(replicas)
    while there.live:
        there.tick()

    here.hear("one")
    tick_all(replicas)

    assert here.live == there.live == {"one"}


def test_an_instance_whose_first_reply_waits_for_a_long_fit_expires_nowhere(replicas):
    here, there = replicas
    here.hear("one")
    here.table.live["one"].generation = 5

    tick_all(replicas, 30, routable=4)

    assert here.live == there.live == {"one"}


def test_changes_that_could_not_be_written_are_written_later(replicas):
    here, there = replicas
    here.hear("leaver")
    tick_all(replicas)
    here.hear("joiner")
    here.table.leave("leaver")
    here.table.put_back(here.table.take_changes())

    tick_all(replicas)

    assert there.live == {"joiner"}


EVENTS = st.tuples(
    st.sampled_from(["beat", "beat", "leave", "tick", "long tick", "clock step"]),
    st.integers(0, 2),
    st.sampled_from("abc"),
)


@settings(max_examples=40)
@given(events=st.lists(EVENTS, max_size=30), survivors=st.sets(st.sampled_from("abc")))
def test_whatever_came_before_replicas_agree_on_exactly_those_who_still_beat(events, survivors):
    with empty_store() as connection:
        replicas = [Replica(connection, clock) for clock in (0, 1e3, 1e9)]
        for event, number, id in events:
            replica = replicas[number]
            match event:
                case "beat":
                    replica.hear(id)
                case "leave" if id in replica.live:
                    replica.table.leave(id)
                case "tick" | "long tick":
                    replica.tick(1 if event == "tick" else 7)
                case "clock step":
                    replica.clock -= 3_600

        for round in range(7):
            for id in sorted(survivors):
                replicas[round % 3].hear(id)
            tick_all(replicas, seconds=3)
            assert round < 2 or all(replica.live >= survivors for replica in replicas)

        assert [replica.live for replica in replicas] == [survivors] * 3
