from tests.support.cluster import card
from tests.support.durable import QUICK_BEAT, Worker, serve, until_ended, until_paused, until_routable


async def test_a_retry_that_fails_does_not_make_a_lost_call_known(cluster):
    async def broken(task):
        raise RuntimeError("The ledger is closed.")

    first, second = (
        await cluster.router(drain_seconds=0.1),
        await cluster.router(heartbeat_seconds=QUICK_BEAT),
    )
    pay = Worker("pay", held=True)
    instance = await serve(cluster, second, pay)
    await until_routable(first, "pay")
    run_id = (await first.client.ask("Go", expert="pay", detach=True)).run_id
    await pay.called()
    await first.stop()
    await until_paused(second, run_id)
    await instance.stop()
    await cluster.serve(second, card(broken, "pay"))

    await second.client.approve(run_id)

    [step] = (await until_ended(second, run_id)).steps
    assert (step.status, step.attempts[-1].outcome) == ("unknown", "error")
    assert "An earlier call to pay" in step.problem
