"""What the steady router and the database hold, over time."""

import asyncio
import re
import signal
from collections import defaultdict
from contextlib import suppress
from statistics import median

import psutil
import psycopg

from tests.soak.deployment import RETENTION_SECONDS
from tests.support.waiting import eventually

# Before this, the store and the caches are still filling.
SHORTEST_SECONDS = 9 * RETENTION_SECONDS
# How far the last third's median may lie above the middle third's: a share of it, and an amount.
_UNDER_LOAD = {
    "memory, MB": (0.02, 1),
    "tasks": (0.25, 10),
    "descriptors": (0, 4),
    "database, MB": (0.1, 0),
    "database, rows": (0.2, 0),
}
# Shown and not judged: the dashboard's counts are kept for up to a week, whatever the retention settings.
_STATISTICS = "statistics, MB"
# How far the end may lie above the start, with no load. The store's pools open connections as they need them.
_AT_REST = {"tasks": 0, "descriptors": 13}


class Levels:
    def __init__(self, deployment):
        self._deployment = deployment
        self._samples = defaultdict(list)
        self._start = self._end = {}

    async def keep_sampling(self, stop):
        while not stop.is_set():
            with suppress(psycopg.OperationalError):
                sample = await self._of_router() | await asyncio.to_thread(self._of_database)
                for name, value in sample.items():
                    self._samples[name].append(value)
            await asyncio.sleep(2)

    async def note_start(self):
        self._start = await self._of_router()

    async def note_end(self):
        async def is_back():
            self._end = await self._of_router()
            return not self._left_over()

        with suppress(AssertionError):
            await eventually(is_back)

    def breaches(self, seconds):
        for name in self._left_over():
            yield f"Left over at rest: {name} went from {self._start[name]} to {self._end[name]}."
        for name, (share, amount) in _UNDER_LOAD.items():
            _, middle, last = self._thirds(name)
            if seconds >= SHORTEST_SECONDS and last > middle * (1 + share) + amount:
                yield f"Still growing: {name} went from {middle:.1f} to {last:.1f}."

    def lines(self, seconds):
        judged = "" if seconds >= SHORTEST_SECONDS else f" (judged only from {SHORTEST_SECONDS} s)"
        yield f"Medians of each third{judged}:"
        for name in [*_UNDER_LOAD, _STATISTICS]:
            at_rest = f"   at rest {self._start[name]}, then {self._end[name]}" if name in _AT_REST else ""
            yield f"  {name:<15}{''.join(f'{value:>9.1f}' for value in self._thirds(name))}{at_rest}"

    def _left_over(self):
        return [name for name, slack in _AT_REST.items() if self._end[name] > self._start[name] + slack]

    def _thirds(self, name):
        values = self._samples[name]
        return [median(values[len(values) * n // 3 : len(values) * (n + 1) // 3]) for n in range(3)]

    async def _of_router(self):
        router = self._deployment.steady.process
        with router.log.open() as log:
            log.seek(0, 2)
            router.signal(signal.SIGUSR1)
            counted = await eventually(lambda: re.search(r"tasks (\d+)\n", log.read()))
        process = psutil.Process(router.popen.pid)
        memory = process.memory_info().rss / 1e6
        return {"memory, MB": memory, "tasks": int(counted[1]), "descriptors": process.num_fds()}

    def _of_database(self):
        with psycopg.connect(self._deployment.store, autocommit=True) as connection:
            query = "SELECT relname, pg_total_relation_size(relid) / 1e6::float FROM pg_stat_user_tables"
            sizes = dict(connection.execute(query).fetchall())
            apart = {_STATISTICS: sizes.pop("statistics")}
            rows = sum(connection.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in sizes)
        return {"database, MB": sum(sizes.values()), "database, rows": rows} | apart
