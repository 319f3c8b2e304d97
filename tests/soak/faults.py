"""What is done to the deployment. Experts suffer side by side with routers and the database, so faults overlap."""

import asyncio
import signal
import time
from collections import Counter
from functools import partial
from random import Random


async def kill(seat, seconds):
    seat.is_up = False
    seat.process.kill()
    await asyncio.sleep(seconds / 3)
    await seat.fill()


async def freeze(seat, seconds):
    seat.is_up = False
    seat.process.signal(signal.SIGSTOP)
    await asyncio.sleep(seconds)
    seat.process.signal(signal.SIGCONT)
    seat.is_up = True


async def roll(seat, _):
    seat.is_up = False
    code = await asyncio.to_thread(seat.process.stop)
    assert code == 0, f"SIGTERM ended a process with {code}; see {seat.process.log}"
    await seat.fill()


async def restart(deployment, seconds):
    # A crash forgets which pages were freed since the last checkpoint. With crashes this close, indexes would grow.
    await asyncio.to_thread(deployment.execute, "CHECKPOINT")
    await asyncio.to_thread(deployment.postgres.stop)
    await asyncio.sleep(seconds / 2)
    await asyncio.to_thread(deployment.postgres.start)


async def inflict_faults(deployment, seed, until):
    """Returns how many there were of each kind."""
    steady, other = deployment.routers
    on_routers = {
        "router kills": [partial(kill, other)],
        "router freezes": [partial(freeze, other), partial(freeze, steady)],
        "router rolls": [partial(roll, other)],
        "database restarts": [partial(restart, deployment)],
    }
    on_experts = {
        f"expert {fault.__name__}s": [partial(fault, seat) for seat in deployment.experts]
        for fault in (kill, freeze, roll)
    }
    counts = Counter()

    async def in_turn(faults, random):
        # Whole rounds, so that even a short soak meets every kind.
        while True:
            for name in random.sample(list(faults), len(faults)):
                await asyncio.sleep(random.uniform(2, 6))
                if time.monotonic() > until and name in counts:
                    return
                # On both sides of the 3.5 s after which a lease ends.
                await random.choice(faults[name])(random.uniform(1, 7))
                counts[name] += 1

    async with asyncio.TaskGroup() as lanes:
        lanes.create_task(in_turn(on_routers, Random(f"{seed} routers")))
        lanes.create_task(in_turn(on_experts, Random(f"{seed} experts")))
    return counts
