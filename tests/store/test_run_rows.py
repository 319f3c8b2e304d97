import asyncio
import math
from contextlib import closing

from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.admin_pb2 import ListRunsRequest
from router_service.runs import records
from router_service.store import runs
from router_service.store.database import Database
from router_service.store.migrate import migrate


def columns(id, status=pb.STATUS_RUNNING, **more):
    answer = pb.Answer(run_id=id, status=status)
    return records.standing(answer) | {"answer": answer.SerializeToString(), "due": 10.0} | more


def new_row(id, **more):
    return {"id": id, "caller": "shop", "started": 1.0, "fence": "first", "request_key": None} | columns(
        id, **more
    )


def step_row(run_id, text):
    return {
        "run_id": run_id,
        "id": "1",
        "position": 0,
        "step": pb.Step(id="1", text=text).SerializeToString(),
    }


async def test_of_many_runs_with_one_request_id_one_is_opened(database):
    rows = [new_row(f"run{number}", request_key="order-7") for number in range(8)]

    in_the_way = await asyncio.gather(*(database.write(runs.open_run, row, []) for row in rows))

    winner = f"run{in_the_way.index(None)}"
    assert in_the_way.count(winner) == 7


async def test_after_a_claim_the_old_owner_can_change_nothing(database):
    await database.write(runs.open_run, new_row("r"), [step_row("r", "before")])
    await database.write(
        runs.claim, "r", lambda found: {"fence": "second", "answer": found.answer.SerializeToString()}
    )

    assert not await database.write(runs.save, "r", "first", columns("r"), [step_row("r", "stale")])
    assert not await database.write(runs.save, "r", "first", columns("r", pb.STATUS_FAILED), [])
    assert await database.write(runs.renew, ["first"], 99.0) == {}
    await database.write(runs.abandon, "r", "first")

    found = await database.read(runs.load, "r")
    assert (found.answer.status, found.answer.steps[0].text, found.due) == (pb.STATUS_RUNNING, "before", 10)


async def test_a_step_that_the_new_owner_never_saved_does_not_come_back(database):
    await database.write(runs.open_run, new_row("r"), [step_row("r", "of the first plan")])
    await database.write(
        runs.claim, "r", lambda found: {"fence": "second", "answer": found.answer.SerializeToString()}
    )
    replanned = step_row("r", "") | {"id": "a", "step": pb.Step(id="a").SerializeToString()}

    await database.write(runs.save, "r", "second", columns("r"), [replanned])

    assert [step.id for step in (await database.read(runs.load, "r")).answer.steps] == ["a"]


async def test_a_run_that_pauses_just_after_it_was_cancelled_falls_due_at_once(database):
    await database.write(runs.open_run, new_row("r"), [])
    await database.write(runs.want_cancel, "r")
    assert await database.write(runs.renew, ["first"], 10.0) == {"first": True}

    await database.write(runs.save, "r", "first", columns("r", pb.STATUS_AWAITING_APPROVAL, due=1e12), [])

    assert [run.id for run in await database.read(runs.overdue, 1.0)] == ["r"]


async def test_a_late_renewal_does_not_take_back_a_run_that_was_handed_on(database):
    await database.write(runs.open_run, new_row("r"), [])
    await database.write(runs.save, "r", "first", columns("r", due=runs.AT_ONCE), [])

    assert await database.write(runs.renew, ["first"], 99.0) == {}
    assert (await database.read(runs.load, "r")).due == runs.AT_ONCE


async def test_only_the_threads_of_ended_runs_are_up_for_deletion(database):
    await database.write(runs.open_run, new_row("paused", status=pb.STATUS_AWAITING_APPROVAL), [])
    await database.write(runs.open_run, new_row("ended", status=pb.STATUS_COMPLETED, due=None), [])
    for id, created in {"paused": 0, "ended": 5_000, "about to pause": 5_000, "never stored": 0}.items():
        await database.write(runs.add_thread, id, created)

    assert sorted(await database.read(runs.ended_threads, 5_001)) == ["ended", "never stored"]


async def test_retention_keeps_the_size_level(database):
    def size():
        with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            if database.is_sqlite:
                return connection.exec_driver_sql("PRAGMA page_count").scalar()
            connection.exec_driver_sql("VACUUM runs")  # As autovacuum would, in time.
            return connection.exec_driver_sql("SELECT pg_total_relation_size('runs')").scalar()

    await database.write(runs.open_run, new_row("paused", status=pb.STATUS_AWAITING_APPROVAL), [])
    summary = pb.Answer(route_detail="x" * 400).SerializeToString()
    ended, sizes = new_row("", status=pb.STATUS_COMPLETED, due=None, summary=summary), []
    for round in range(1, 25):
        numbers = range(500 * round, 500 * (round + 1))
        await database.write(runs.add_summaries, [ended | {"id": f"{n:05}", "started": n} for n in numbers])
        cutoff = await database.read(runs.retention_cutoff, 0, 500)
        assert not await database.write(runs.drop_old, 0, cutoff)
        sizes.append(size())

    # PostgreSQL reuses an index's pages only some vacuums later, so its size saws up and down.
    assert max(sizes) < 1.25 * max(sizes[:8])
    left, _ = await database.read(runs.search, ListRunsRequest(), math.inf, 1_000)
    assert len(left) == 501
    assert await database.read(runs.load, "paused")


def test_retention_does_not_read_through_the_runs_whose_text_is_still_kept(tmp_path):
    kept = new_row("", status=pb.STATUS_COMPLETED, due=None, text_expires=99.0)
    with closing(Database(f"sqlite:///{tmp_path}/router.db")) as database:
        migrate(database)
        with database.engine.begin() as connection:
            runs.add_summaries(connection, [kept | {"id": str(number)} for number in range(2_000)])
            thousands_of_operations = []
            connection.connection.set_progress_handler(lambda: thousands_of_operations.append(1), 1_000)

            runs.drop_old(connection, now=50, started_before=50)

    assert not thousands_of_operations
