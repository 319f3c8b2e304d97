"""The routing decision: which capabilities a request needs, in what order, and how sure that is."""

import asyncio
import math
import threading
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from router_service.routing import compound, conversation
from router_service.routing.calibration import chance
from router_service.routing.classifier import Reading
from router_service.routing.conversation import Thread
from router_service.routing.decision import Decision, Overlap, Part, Score, Turn
from router_service.routing.focus import LONG_CHARS, RUN_ON_CHARS, Focus, find_focus, without_quotation
from router_service.routing.reader import Knowledge, Reader, TooSlowError, UnencodedError

SURE = 0.7
CLEAR_PART = 0.9
PLAUSIBLE_SCORE = 0.15
RULE_CONFIDENCE = 0.95
INLINE_MILLISECONDS = 2.5
CACHED_CHARS = 1_000

_NO_EXPERTS = Decision((), (), "", 0.0, True, "fast", "no_experts", "No expert offers a capability.", (), "")

_Key = tuple[str, Thread | None]


class Decider:
    """Decides for one set of cards. Any number of threads may call it."""

    def __init__(self, knowledge: Knowledge | None, overlaps: tuple[Overlap, ...], cache_size: int) -> None:
        self.overlaps = overlaps
        self._knowledge = knowledge
        self._cache = _Cache(cache_size)

    async def decide(self, text: str, history: Sequence[Turn] = ()) -> Decision:
        """Short requests are decided at once, since a thread would cost more; the rest leave the event loop."""
        if self._knowledge is None:
            return _NO_EXPERTS
        reader = Reader(self._knowledge, INLINE_MILLISECONDS)
        if len(text) <= LONG_CHARS:
            with suppress(TooSlowError):
                return await self._decide_in_stages(text, history, reader)
        reader.allowance = math.inf  # what it has read so far is kept
        return await asyncio.to_thread(self._decide, text, history, reader)

    def decide_now(self, text: str, history: Sequence[Turn] = ()) -> Decision:
        """The same decision, on the calling thread."""
        if self._knowledge is None:
            return _NO_EXPERTS
        return self._decide(text, history, Reader(self._knowledge))

    def shortlist(self, text: str, size: int) -> tuple[Score, ...]:
        """The capabilities most likely to be needed for the text or a part of it, best first. Blocks."""
        if self._knowledge is None:
            return ()
        reader = Reader(self._knowledge)
        decision = self._decide(text, (), reader)
        reading = reader.read(without_quotation(find_focus(text, reader).text, reader))
        chosen = [self._knowledge.numbers[part.capability] for part in decision.parts]
        ranked = dict.fromkeys([*chosen, *reading.leaders, *np.argsort(-reading.scores)[:size].tolist()])
        notes = dict.fromkeys(chosen, "chosen")
        return _scores(self._knowledge, reading, list(ranked)[:size], notes)

    async def _decide_in_stages(self, text: str, history: Sequence[Turn], reader: Reader) -> Decision:
        """The encoder's weights push the classifier's tables out of the CPU's caches, and the other way round.

        So requests that arrived together give way to each other, and all pass through one before the other.
        """
        while True:
            try:
                return self._decide(text, history, reader)
            except UnencodedError as unencoded:
                wanted = unencoded.text
            await asyncio.sleep(0)
            reader.encode(wanted)
            await asyncio.sleep(0)

    def _decide(self, text: str, history: Sequence[Turn], reader: Reader) -> Decision:
        thread = conversation.thread_of(history, reader.knowledge.numbers)
        if (decision := self._cache.get(text, thread)) is None:
            decision = _decide(text, thread, reader)
            if reader.encoder_failed:
                return replace(decision, reason=f"{decision.reason} The encoder did not answer.")
            self._cache.put(text, thread, decision)
        return decision


class _Cache:
    """The latest decisions. It lives and dies with its Decider, so it never outlasts the cards."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._entries: OrderedDict[_Key, tuple[str, Decision]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, text: str, thread: Thread | None) -> Decision | None:
        if not self._size or len(text) > CACHED_CHARS:
            return None
        key = self._key(text, thread)
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            spelling, decision = self._entries[key]
        if spelling == text:
            return decision
        if len(decision.parts) > 1 or decision.unmatched:
            return None  # its clauses are in another caller's spelling
        return replace(decision, parts=tuple(replace(part, text=text) for part in decision.parts))

    def put(self, text: str, thread: Thread | None, decision: Decision) -> None:
        if self._size and len(text) <= CACHED_CHARS:
            with self._lock:
                self._entries[self._key(text, thread)] = text, decision
                if len(self._entries) > self._size:
                    self._entries.popitem(last=False)

    @staticmethod
    def _key(text: str, thread: Thread | None) -> _Key:
        # Line breaks stay, and so does the spacing of a long text: both shape the decision.
        short = len(text) <= RUN_ON_CHARS
        return " ".join(filter(None, text.strip().lower().split(" "))) if short else text, thread


def _decide(request: str, thread: Thread | None, reader: Reader) -> Decision:
    knowledge = reader.knowledge
    if (taught := reader.taught(request)) is not None and not (thread and thread.needs_input):
        reading = reader.glance(request[:CACHED_CHARS])
        return _single(request, knowledge, reading, taught, 1.0, "taught")
    focus = find_focus(request.strip(), reader, in_conversation=bool(thread and not thread.needs_input))
    text = without_quotation(focus.text, reader)
    if thread and thread.needs_input and (both := _reply_with_request(focus, thread, reader)):
        return _several(request, knowledge, reader.glance(text), both, focus)
    staying = conversation.odds_of_staying(text, thread, reader) if thread else 0.0
    if thread and thread.needs_input and staying > 0:
        return _single(request, knowledge, reader.read(text), thread.capability, chance(staying), "reply")
    split = compound.split(focus.text, reader, thread) if focus.divisible else None
    if isinstance(split, str):
        text = without_quotation(split, reader)
        staying = conversation.odds_of_staying(text, thread, reader) if thread else 0.0
    elif split:
        # With each part clear, the encoder's opinion of the whole would change nothing.
        clear = len(split.parts) > 1 and all(part.confidence >= CLEAR_PART for part in split.parts)
        return _several(request, knowledge, reader.glance(text) if clear else reader.read(text), split, focus)
    reading = reader.read(text)
    if thread and staying > 0:
        return _single(request, knowledge, reading, thread.capability, chance(staying), "follow_up")
    if holders := reader.keyword_holders(reading):
        rivalry = float(reading.scores[holders[0]] - reading.scores[holders[1]]) if holders[1:] else 1.0
        return _single(
            request, knowledge, reading, holders[0], min(chance(8 * rivalry), RULE_CONFIDENCE), "keyword"
        )
    if reading.fit < 0:
        return _declined(knowledge, reading)
    code = "clear_match" if reading.confidence >= SURE else "unsure_match"
    return _single(request, knowledge, reading, reading.best, reading.confidence, code)


def _reply_with_request(focus: Focus, thread: Thread, reader: Reader) -> compound.Split | None:
    if not (focus.divisible and (halves := conversation.reply_and_request(focus.text, thread, reader))):
        return None
    reply = Part(reader.knowledge.names[thread.capability], halves[0], RULE_CONFIDENCE)
    rest = _decide(halves[1], None, reader)
    later = (replace(part, after=(0, *(place + 1 for place in part.after))) for part in rest.parts)
    return compound.Split((reply, *later), rest.unmatched) if rest.parts else None


# For each code: the stage, where it is not the classifier's, and why the capability was chosen.
_GROUNDS = {
    "taught": ("taught", "this request was taught to it"),
    "keyword": ("keyword", "the request has one of its keywords"),
    "reply": ("conversation", "it asked for this input"),
    "follow_up": ("conversation", "the request carries on its conversation"),
    "clear_match": ("", "its card is clearly the closest"),
    "unsure_match": ("", "its card is the closest, though not clearly"),
}


def _single(
    request: str, knowledge: Knowledge, reading: Reading, chosen: int, confidence: float, code: str
) -> Decision:
    stage, ground = _GROUNDS[code]
    name = knowledge.names[chosen]
    others = [each for each in reading.leaders if each != chosen]
    plausible = (
        others and reading.fit >= 0 and reading.scores[others[0]] >= max(PLAUSIBLE_SCORE, reading.score / 2)
    )
    return Decision(
        parts=(Part(name, request, confidence),),
        unmatched=(),
        best=name,
        confidence=confidence,
        sure=confidence >= SURE,
        stage=stage or _stage(reading),
        code=code,
        reason=f"Sent to {name}: {ground}.",
        scores=_scores(knowledge, reading, [chosen, *others], {chosen: ground}),
        runner_up=knowledge.names[others[0]] if plausible else "",
    )


def _several(
    request: str, knowledge: Knowledge, reading: Reading, split: compound.Split, focus: Focus
) -> Decision:
    parts = split.parts
    names = [part.capability for part in parts]
    if len(parts) == 1:
        parts = (replace(parts[0], text=request),)
        code, reason = "partial_match", f"Sent to {names[0]}."
    elif any(part.after for part in parts):
        code, reason = "compound_chain", f"The request needs {', then '.join(names)}."
    else:
        code, reason = "compound_parallel", f"The request needs {' and '.join(names)}, side by side."
    if focus.material and len(parts) > 1:
        parts = tuple(
            part if part.after else replace(part, text=f"{part.text}\n\n{focus.material}") for part in parts
        )
    if split.unmatched:
        reason += " It also asks for something that no expert offers."
    chosen = [knowledge.numbers[name] for name in names]
    ranked = sorted({*chosen, *reading.leaders}, key=lambda each: -reading.scores[each])
    confidence = min(part.confidence for part in parts)
    return Decision(
        parts=parts,
        unmatched=split.unmatched,
        best=knowledge.names[reading.best],
        confidence=confidence,
        sure=confidence >= SURE,
        stage=_stage(reading),
        code=code,
        reason=reason,
        scores=_scores(knowledge, reading, ranked, dict.fromkeys(chosen, "fits a part of the request")),
        runner_up="",
    )


def _declined(knowledge: Knowledge, reading: Reading) -> Decision:
    name = knowledge.names[reading.best]
    return Decision(
        parts=(),
        unmatched=(),
        best=name,
        confidence=reading.confidence,
        sure=reading.unrelated or reading.fit < -0.1,
        stage=_stage(reading),
        code="no_match",
        reason=f"No capability is close enough to the request; the closest is {name}.",
        scores=_scores(knowledge, reading, reading.leaders, {}),
        runner_up="",
    )


def _stage(reading: Reading) -> str:
    return "encoder" if reading.deep else "fast"


def _scores(
    knowledge: Knowledge, reading: Reading, ranked: list[int], chosen: dict[int, str]
) -> tuple[Score, ...]:
    def note(capability: int, score: float) -> str:
        if capability in reading.vetoed:
            return "the request is like one of its counter examples"
        if not chosen or score < PLAUSIBLE_SCORE:
            return "the request is not like its card"
        return "a weaker match" if capability != reading.best else "the closest card, but overruled"

    return tuple(
        Score(knowledge.names[each], min(max(score, 0.0), 1.0), chosen.get(each) or note(each, score))
        for each, score in zip(ranked, reading.scores[ranked].tolist(), strict=True)
    )
