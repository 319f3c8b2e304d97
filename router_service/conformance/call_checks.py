"""Checks of how an instance takes calls. `examples` comes first, as the others build on its samples.

Each returns a sentence when it passes, and raises a Fault when it does not.
"""

import asyncio
import secrets
import time
from itertools import groupby
from statistics import median

from grpc import StatusCode

from router_service.checks.answers import conform_answer
from router_service.checks.mismatch import Mismatch
from router_service.conformance.caller import Caller, Sample
from router_service.conformance.report import Doubt, Fault, NotChecked
from router_service.runs.steps import Outcome

_CONNECT_SECONDS = 10
# A busy machine adds this much to any call.
_NOISE_SECONDS = 0.25
# Whether abandoned work has stopped shows only in the room that it gives back.
_VISIBLE_SECONDS = 1
_MOST_CALLS_AT_ONCE = 16
_FIXES = {
    Outcome.UNREACHABLE: "Accept a call whose expert-secret metadata is the secret in the heartbeat.",
    Outcome.TIMEOUT: "End the stream when the answer is complete. If it needs longer, raise --timeout.",
    Outcome.BUSY: "Refuse as busy only when there is no room, or while draining.",
    Outcome.DECLINED: "Answer it, or move it to counter_examples.",
    Outcome.REFUSED_INPUT: "Answer it, ask for what is missing with needs_input, or take it off the card.",
}


class CallChecks:
    def __init__(self, caller: Caller, examples_a_card: int) -> None:
        self._caller = caller
        self._examples_a_card = examples_a_card
        self._answered: list[Sample] = []

    @property
    def slowest(self) -> Sample | None:
        return max(self._answered, key=lambda sample: (_shows_its_room(sample), sample.seconds), default=None)

    async def examples(self) -> str:
        lease = self._caller.lease
        if not await self._caller.link.connected(_CONNECT_SECONDS):
            raise Fault(
                f"Nothing takes {'TLS' if lease.tls else 'plaintext'} gRPC calls at {lease.address}.",
                "Start the server before the first heartbeat, and advertise the port that it has bound.",
            )
        for listing in lease.listings:
            for text in listing.card.examples[: self._examples_a_card] or [listing.card.description]:
                sample = await self._caller.call(listing, text)
                reply = sample.reply
                if reply.outcome is not Outcome.OK:
                    raise Fault(
                        sample.account, _FIXES.get(reply.outcome, "Its own log should have the cause.")
                    )
                if not (reply.text or reply.result.data or reply.result.needs_input or reply.result.needs):
                    raise Fault(
                        f"Given {text!r:.100}, {listing.card.name} sent nothing.",
                        "Send text, or a result with data or needs_input, before ending the stream.",
                    )
                self._answered.append(sample)
        count, pieces = len(self._answered), sum(sample.pieces for sample in self._answered)
        total = sum(len(listing.card.examples) or 1 for listing in lease.listings)
        asked = sum(bool(sample.reply.result.needs_input) for sample in self._answered)
        questions = f" To {asked} it replied with a question." if asked else ""
        tried = f"{count} of {count}" + (f" tried, out of {total}" if total > count else "")
        return f"It answered {tried}. Pieces of text streamed: {pieces}.{questions}"

    async def schema(self) -> str:
        declared = 0
        for sample in self._samples():
            reply, schema, rules = (
                sample.reply,
                sample.listing.output_schema,
                sample.listing.card.answer_rules,
            )
            declared += bool(
                rules and rules.must_not_contain if reply.result.needs_input else schema or rules
            )
            try:
                conform_answer(reply.text, reply.result, schema, rules)
            except Mismatch as mismatch:
                raise Fault(
                    f"Given {sample.text!r:.100}, {sample.listing.card.name} gave an answer that the router "
                    f"would refuse. {mismatch.correction}",
                    "Make the answer fit the card's output_schema and answer_rules, or correct those.",
                ) from None
        if not declared:
            return "No output schema or answer rule applies, and any data is JSON."
        return f"Answers that fit the card's output schema and answer rules: {declared} of {declared}."

    async def latency(self) -> str:
        measured = [
            (listing.card, median(sample.seconds for sample in samples))
            for listing, samples in groupby(self._samples(), lambda sample: sample.listing)
        ]
        card, seconds = max(measured, key=lambda pair: pair[1] - 2 * pair[0].latency_ms / 1_000)
        sentence = (
            f"{card.name} takes {seconds * 1_000:,.0f} ms (median), and declares {card.latency_ms:,} ms."
        )
        if seconds > 2 * card.latency_ms / 1_000 + _NOISE_SECONDS:
            raise Fault(
                sentence,
                f"Set latency_ms to about {float(f'{seconds * 1_000:.2g}'):.0f}. "
                "The router uses it to choose an expert, and to tell when one is stuck.",
            )
        return sentence

    async def deadline(self) -> str:
        sample, copies = self._to_abandon()
        seconds = sample.seconds / 3
        await asyncio.gather(
            *(self._caller.call(sample.listing, sample.text, seconds) for _ in range(copies))
        )
        return await self._recovery(sample, "ran out of time")

    async def cancellation(self) -> str:
        sample, copies = self._to_abandon()
        calls = [asyncio.create_task(self._caller.call(sample.listing, sample.text)) for _ in range(copies)]
        await asyncio.sleep(sample.seconds / 3)
        for call in calls:
            call.cancel()
        await asyncio.wait(calls)
        return await self._recovery(sample, "was cancelled")

    async def secret(self) -> str:
        sample = min(self._samples(), key=lambda sample: sample.seconds)
        fix = (
            "Before any work, compare the expert-secret metadata with the heartbeat's secret. "
            "If they differ, fail with UNAUTHENTICATED and the trailer expert-refusal: busy."
        )
        wrong = secrets.token_hex(128)[: len(self._caller.lease.secret)]
        replies = []
        for kind, secret in (("no secret", ""), ("a wrong secret", wrong)):
            tried = await self._caller.call(sample.listing, sample.text, secret=secret)
            if tried.reply.outcome is Outcome.OK or tried.pieces:
                raise Fault(f"It answered a call with {kind}, so anybody can call it past the router.", fix)
            if tried.reply.code is not StatusCode.UNAUTHENTICATED:
                raise Fault(f"A call with {kind} ended with {tried.reply.code.name}.", fix)
            replies.append(tried.reply)
        if any(reply.outcome is not Outcome.UNREACHABLE for reply in replies):
            raise Doubt("It refuses without the trailer, so a router cannot tell that nothing started.", fix)
        return "It refused a call with no secret, and one with a wrong secret."

    def _samples(self) -> list[Sample]:
        if not self._answered:
            raise NotChecked("No example was answered.")
        return self._answered

    def _to_abandon(self) -> tuple[Sample, int]:
        """The call to give up on, and how many of it fill the instance."""
        sample = self.slowest or self._samples()[0]
        return sample, sample.listing.card.max_concurrency if _shows_its_room(sample) else 1

    async def _recovery(self, abandoned: Sample, how: str) -> str:
        began, busy_for = time.monotonic(), 0.0
        while True:
            waited = time.monotonic() - began
            sample = await self._caller.call(abandoned.listing, abandoned.text)
            if sample.reply.outcome is not Outcome.BUSY or waited > self._caller.timeout:
                break
            busy_for = waited
            await asyncio.sleep(0.05)
        fix = "When a call's context ends, stop its work and give back its room. A failed write is no crash."
        if busy_for > max(2 * _NOISE_SECONDS, abandoned.seconds / 3):
            raise Fault(f"After a call {how}, its work went on: it was busy for {busy_for:.1f} s more.", fix)
        if sample.reply.outcome is not Outcome.OK:
            raise Fault(f"After a call {how}, the next one failed. {sample.account}", fix)
        if _shows_its_room(abandoned):
            return f"After a call {how}, it gave back the room and answered the next."
        return (
            f"After a call {how}, it answered the next. Whether the work stopped does not show from outside."
        )


def _shows_its_room(sample: Sample) -> bool:
    return (
        sample.seconds >= _VISIBLE_SECONDS and 0 < sample.listing.card.max_concurrency <= _MOST_CALLS_AT_ONCE
    )
