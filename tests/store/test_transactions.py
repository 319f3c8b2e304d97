import asyncio
import threading
import time
from contextlib import closing

import pytest
from sqlalchemy import exc, insert

from expert_sdk.v1.expert_pb2 import Turn
from router_service.errors import BadRequest, StoreDown
from router_service.store import callers, revisions, tables
from router_service.store.database import Database
from router_service.store.migrate import migrate
from router_service.store.vectors import StoredVectors, drop_unused


async def test_a_refused_change_is_rolled_back_whole(database):
    await database.write(callers.update_preferences, "ann", {"tone": "dry"}, [])

    with pytest.raises(BadRequest, match="the limit is 50"):
        await database.write(callers.update_preferences, "ann", {str(n): "x" for n in range(51)}, ["tone"])

    assert await database.read(callers.read_preferences, "ann") == {"tone": "dry"}


async def test_one_failing_write_harms_none_of_those_sent_with_it(database):
    def refused(connection):
        revisions.bump(connection, "lessons")
        raise BadRequest("no")

    writes = [
        database.write(refused) if n % 4 == 1 else database.write(revisions.bump, "cards") for n in range(40)
    ]
    outcomes = await asyncio.gather(*writes, return_exceptions=True)

    assert [isinstance(outcome, BadRequest) for outcome in outcomes] == [n % 4 == 1 for n in range(40)]
    assert await database.read(revisions.current) == {"cards": 30}


async def test_a_broken_constraint_is_no_outage(database):
    with pytest.raises(exc.IntegrityError):
        await database.write(
            lambda c: c.execute(insert(tables.revisions), [{"topic": "a", "revision": 1}] * 2)
        )

    assert database.is_up


async def test_a_write_that_was_given_up_on_never_commits(database, monkeypatch):
    def slow(connection):
        revisions.bump(connection, "cards")
        time.sleep(0.2)

    with monkeypatch.context() as patch, pytest.raises(StoreDown):
        patch.setattr("router_service.store.database.WAIT_SECONDS", 0.1)
        await database.write(slow)
    with pytest.raises(StoreDown):
        await database.write(revisions.bump, "cards")
    await asyncio.sleep(0.3)
    await database.probe()
    await database.write(revisions.bump, "cards")

    assert (await database.read(revisions.current))["cards"] == 1


async def test_a_query_left_over_from_an_outage_starts_no_new_one(database):
    with pytest.raises(StoreDown):
        database.transact(lambda connection: revisions.bump(connection, "cards"), True, time.monotonic() - 1)

    assert database.is_up
    assert await database.read(revisions.current) == {}


async def test_a_conversation_keeps_its_last_five_fresh_turns(database):
    for number in range(8):
        await database.write(callers.add_turn, "chat", f"run{number}", Turn(text=str(number)), number)
    await database.write(callers.add_turn, "chat", "run7", Turn(text="7 again"), 7)

    async def texts(since):
        return [turn.text for turn in await database.read(callers.read_turns, "chat", since)]

    assert await texts(0) == ["3", "4", "5", "6", "7 again"]
    assert await texts(6) == ["6", "7 again"]


async def test_a_turn_that_is_answered_again_is_fresh_and_keeps_its_place(database):
    async def texts(since):
        return [turn.text for turn in await database.read(callers.read_turns, "chat", since)]

    async def renew(run_id, now, since):
        await database.write(callers.renew_turn, "chat", run_id, Turn(text=f"{run_id} again"), now, since)

    for moment, run_id in enumerate("abdc"):  # c began before d, and was answered after it
        await database.write(callers.add_turn, "chat", run_id, Turn(text=run_id), moment)

    await renew("d", now=10, since=0)
    assert await texts(0) == ["a", "b", "d again", "c"]
    assert await texts(10) == ["d again", "c"]

    await renew("a", now=20, since=10)  # a and b have expired
    assert await texts(20) == ["a again", "d again", "c"]
    await renew("b", now=30, since=20)
    assert await texts(20) == ["a again", "b again", "d again", "c"]


async def test_vectors_are_kept_until_they_have_long_gone_unused(database):
    vectors = StoredVectors(database)
    vectors.put({"a": b"\x00\x01", "b": b"\xff"})
    await database.write(drop_unused, time.time() + 86_400)
    assert vectors.get(["a", "c"]) == {"a": b"\x00\x01"}

    await database.write(drop_unused, time.time() + 100 * 86_400)
    assert vectors.get(["a", "b"]) == {}


@pytest.mark.full
async def test_the_loser_of_a_deadlock_is_run_again(postgres):
    both_hold_one = threading.Barrier(2)
    tries = []

    def bump_both(connection, first, second):
        tries.append(first)
        revisions.bump(connection, first)
        if len(tries) <= 2:
            both_hold_one.wait(30)
        revisions.bump(connection, second)

    with closing(Database(postgres.new_database())) as database:
        migrate(database)
        await asyncio.gather(
            database.write(bump_both, "cards", "lessons"), database.write(bump_both, "lessons", "cards")
        )

        assert len(tries) >= 3  # A loser that is back before the winner wakes deadlocks with it again.
        assert await database.read(revisions.current) == {"cards": 2, "lessons": 2}


@pytest.mark.full
async def test_closing_ends_a_query_that_the_server_never_answers(postgres):
    database, began = Database(postgres.new_database()), threading.Event()

    def hang(connection):
        began.set()
        connection.exec_driver_sql("SELECT pg_sleep(60)")

    stuck = asyncio.create_task(asyncio.to_thread(database.transact, hang, writes=False))
    await asyncio.to_thread(began.wait)

    database.close()

    with pytest.raises(StoreDown):
        await stuck
