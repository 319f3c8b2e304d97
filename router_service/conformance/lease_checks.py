"""Checks of an instance's life: registering, staying, returning and leaving.

Each returns a sentence when it passes, and raises a Fault when it does not.
"""

import asyncio
import time
from itertools import pairwise
from statistics import median

from router_service.conformance.caller import Caller, Sample
from router_service.conformance.command import Command
from router_service.conformance.report import Doubt, Fault
from router_service.conformance.stand_in import INTERVAL_SECONDS, LEASE_SECONDS, StandIn
from router_service.runs.steps import NEVER_STARTED, Outcome

_BEATS_TO_JUDGE_BY = 3
_RETURN_SECONDS = 10
_LEAVE_SECONDS = 10
_EXIT_SECONDS = 30  # Kubernetes' default grace.
_DRAIN_FIX = "On SIGTERM, send a heartbeat with draining set, let running calls finish, and then exit."


class LeaseChecks:
    def __init__(self, router: StandIn, command: Command, timeout: float) -> None:
        self._router = router
        self._command = command
        self._timeout = timeout

    async def card(self) -> str:
        router = self._router
        await self._command.wait_for(lambda: router.lease or router.refusal, self._timeout)
        if not router.lease and router.refusal:
            raise Fault(
                f"The router would refuse its heartbeat: {router.refusal}",
                "Correct that field. card.proto and registry.proto give each one's limits.",
            )
        if not router.lease:
            raise Fault(
                f"No heartbeat came. {self._command.ending or f'It was given {self._timeout:g} s.'}",
                "Start the server, then call RegistryService.Heartbeat at EXPERT_ROUTER_ADDRESS, in plaintext here.",
            )
        cards = [listing.card for listing in router.lease.listings]
        if bare := [card.name for card in cards if not (card.examples or card.fallback)]:
            raise Doubt(
                f"The card of {', '.join(bare[:5])} has no examples, so the description is sent as the task.",
                "Add a few requests as examples. The router learns from them what to send here.",
            )
        more = f" and {len(cards) - 5} more" if len(cards) > 5 else ""
        return f"It registered {', '.join(card.name for card in cards[:5])}{more} at {router.lease.address}."

    async def renewal(self) -> str:
        """Looks at every beat so far, so it also finds work that holds the heartbeat up."""
        beats, seen = self._router.beats, len(self._router.beats)
        wanted = max(_BEATS_TO_JUDGE_BY, seen + 1)
        await self._command.wait_for(lambda: len(beats) >= wanted, (wanted - seen) * LEASE_SECONDS)
        gaps = [later - earlier for earlier, later in pairwise(beat.time for beat in beats)]
        silence = max([*gaps, time.monotonic() - beats[-1].time])
        fix = "Beat again after the interval in each reply, from a loop that the expert's work cannot block."
        if len(beats) < wanted or silence > LEASE_SECONDS:
            ending = self._command.ending or f"The lease ends after {LEASE_SECONDS:g} s."
            raise Fault(f"No heartbeat came for {silence:.1f} s. {ending}", fix)
        if len({(beat.state.instance_id, beat.state.secret) for beat in beats}) > 1:
            raise Fault(
                "Its heartbeats differ in instance_id or secret.",
                "Make both once, at start, and send the same on every beat.",
            )
        pace = f"It beat every {median(gaps):.2f} s, and was asked to every {INTERVAL_SECONDS} s."
        if not INTERVAL_SECONDS / 4 < median(gaps) < INTERVAL_SECONDS * 2:
            raise Doubt(pace, fix)
        return pace

    async def restart(self) -> str:
        beats = self._router.beats
        await self._router.stop()
        await asyncio.sleep(1.5 * INTERVAL_SECONDS)
        seen, began = len(beats), time.monotonic()
        await self._router.start()
        if not await self._command.wait_for(lambda: len(beats) > seen, _RETURN_SECONDS):
            ending = self._command.ending or f"It was given {_RETURN_SECONDS} s."
            raise Fault(
                f"It did not come back after the router restarted. {ending} {self._router.refusal}".strip(),
                "Try a failed heartbeat again, with the whole state, and cap the channel's reconnect backoff at 1 s.",
            )
        return f"It was back {beats[seen].time - began:.1f} s after the router."

    async def draining(self, caller: Caller, slowest: Sample | None) -> str:
        """With a sample, the signal comes while that call is being made again."""
        running = None
        if slowest:
            running = asyncio.create_task(caller.call(slowest.listing, slowest.text))
            await asyncio.wait([running], timeout=slowest.seconds / 3)
        under_way = running and not running.done()
        began = time.monotonic()
        self._command.terminate()
        beats = self._router.beats
        left = await self._command.wait_for(
            lambda: any(beat.state.draining for beat in beats), _LEAVE_SECONDS
        )
        sample = await running if running else None
        if not left:
            raise Fault(
                f"After SIGTERM it sent no heartbeat with draining set. {self._command.ending}".strip(),
                f"{_DRAIN_FIX} Start it directly: wrappers such as `go run` do not pass the signal on.",
            )
        if sample and sample.reply.outcome not in {Outcome.OK, *NEVER_STARTED}:
            raise Fault(f"SIGTERM cut off a running call. {sample.account}", _DRAIN_FIX)
        if not await self._command.wait_for(
            lambda: self._command.ending, began + _EXIT_SECONDS - time.monotonic()
        ):
            raise Fault(f"It was still running {_EXIT_SECONDS} s after SIGTERM.", _DRAIN_FIX)
        if not beats[-1].state.draining:
            raise Fault(
                "It registered again after it had left.", "Stop the heartbeat loop before the draining beat."
            )
        finished = ", finished a running call" if under_way and sample and not sample.reply.problem else ""
        return f"On SIGTERM it gave up its lease{finished} and ended in {time.monotonic() - began:.1f} s."
