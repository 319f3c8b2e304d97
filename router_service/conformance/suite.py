"""Runs the checks in order, on one start of the expert."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from expert_sdk.card import Card
from router_service.conformance.call_checks import CallChecks
from router_service.conformance.caller import Caller
from router_service.conformance.command import Command
from router_service.conformance.lease_checks import LeaseChecks
from router_service.conformance.report import Fault, Line, Verdict
from router_service.conformance.stand_in import StandIn

_CALL_CHECKS = ("examples", "schema", "latency", "deadline", "cancellation", "secret")
CHECKS = ("card", *_CALL_CHECKS, "renewal", "restart", "draining")


@dataclass(frozen=True, slots=True)
class Options:
    """`may_call` is asked about the cards whose work is not known to be harmless, before any call."""

    may_call: Callable[[Sequence[Card]], Awaitable[bool]]
    on_line: Callable[[Line], None] = lambda line: None
    data: str = ""
    examples: int = 10
    timeout: float = 60


@dataclass(slots=True)
class Report:
    lines: list[Line] = field(default_factory=list)
    output: str = ""  # the end of what the expert printed

    @property
    def passed(self) -> bool:
        return all(line.verdict in (Verdict.PASS, Verdict.WARN) for line in self.lines)


async def check_expert(words: Sequence[str], options: Options) -> Report:
    """Raises SetupError when the command cannot be started."""
    report, router = Report(), StandIn()
    async with AsyncExitStack() as leaving:
        await router.start()
        leaving.push_async_callback(router.stop)
        command = Command(words, router.address)
        try:
            await _Suite(router, command, options, report.lines).run(leaving)
        finally:
            report.output = command.close()
    return report


@dataclass(frozen=True, slots=True)
class _Suite:
    router: StandIn
    command: Command
    options: Options
    lines: list[Line]

    async def run(self, leaving: AsyncExitStack) -> None:
        life = LeaseChecks(self.router, self.command, self.options.timeout)
        await self._check("card", life.card)
        if not (lease := self.router.lease):
            self._skip(CHECKS[1:], "It did not register.")
            return
        caller = Caller(lease, self.options.data, self.options.timeout)
        leaving.push_async_callback(caller.link.channel.close)
        calls = CallChecks(caller, self.options.examples)
        cards = (listing.card for listing in lease.listings)
        risky = [card for card in cards if not card.idempotent or card.requires_approval]
        if not risky or await self.options.may_call(risky):
            for name in _CALL_CHECKS:
                await self._check(name, getattr(calls, name))
        else:
            self._skip(_CALL_CHECKS[:1], "It was not called.", "Pass --yes if its work can do no harm here.")
            self._skip(_CALL_CHECKS[1:], "It was not called.")
        await self._check("renewal", life.renewal)
        await self._check("restart", life.restart)
        await self._check("draining", lambda: life.draining(caller, calls.slowest))

    async def _check(self, name: str, check: Callable[[], Awaitable[str]]) -> None:
        if self.command.ending and any(line.verdict is Verdict.FAIL for line in self.lines):
            self._skip([name], self.command.ending)
            return
        try:
            self._add(Line(name, Verdict.PASS, await check()))
        except Fault as fault:
            self._add(Line(name, fault.verdict, fault.detail, fault.fix))

    def _skip(self, names: Sequence[str], why: str, fix: str = "") -> None:
        for name in names:
            self._add(Line(name, Verdict.SKIP, why, fix))

    def _add(self, line: Line) -> None:
        self.lines.append(line)
        self.options.on_line(line)
