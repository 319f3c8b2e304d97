"""What a check found."""

from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    PASS = "pass"
    WARN = "warn"
    FAIL = "fail"
    SKIP = "skip"


@dataclass(frozen=True, slots=True)
class Line:
    check: str
    verdict: Verdict
    detail: str
    fix: str = ""


class Fault(Exception):
    """Ends a check that did not pass."""

    verdict = Verdict.FAIL

    def __init__(self, detail: str, fix: str = "") -> None:
        super().__init__(detail)
        self.detail = detail
        self.fix = fix


class Doubt(Fault):
    """The expert would work, but not as well as it could."""

    verdict = Verdict.WARN


class NotChecked(Fault):
    verdict = Verdict.SKIP
