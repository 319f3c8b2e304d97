"""Sends a list of requests once each, either as fast as they are answered or at a fixed rate."""

import asyncio
import statistics
import time
from dataclasses import dataclass


@dataclass
class Load:
    seconds: float
    latencies: list[float]
    replies: list

    @property
    def rate(self) -> float:
        return len(self.replies) / self.seconds

    @property
    def median_ms(self) -> float:
        return 1_000 * statistics.median(self.latencies)

    @property
    def p99_ms(self) -> float:
        return 1_000 * sorted(self.latencies)[int(0.99 * len(self.latencies))]


async def saturate(send, requests, callers=32) -> Load:
    latencies, replies, waiting = [0.0] * len(requests), [None] * len(requests), enumerate(requests)

    async def caller():
        for position, request in waiting:
            sent = time.perf_counter()
            replies[position] = await send(request)
            latencies[position] = time.perf_counter() - sent

    began = time.perf_counter()
    await asyncio.gather(*(caller() for _ in range(callers)))
    return Load(time.perf_counter() - began, latencies, replies)


async def at_rate(send, requests, rate) -> Load:
    """No request waits for an earlier reply, so a stall shows in every request that meets it."""

    async def timed(request):
        sent = time.perf_counter()
        reply = await send(request)
        return time.perf_counter() - sent, reply

    began, calls = time.perf_counter(), []
    for position, request in enumerate(requests):
        await asyncio.sleep(began + position / rate - time.perf_counter())
        calls.append(asyncio.create_task(timed(request)))
    latencies, replies = zip(*await asyncio.gather(*calls), strict=True)
    return Load(time.perf_counter() - began, list(latencies), list(replies))
