"""Finds the period that a question is about, in English or Chinese."""

import calendar
import re
from dataclasses import dataclass
from datetime import date

ORDINALS = ["first", "second", "third", "fourth"]
NUMERALS = ["一", "二", "三", "四", "五", "六", "七", "八", "九", "十", "十一", "十二"]
RELATIVE = {  # Months in the period, and how many periods back it is.
    r"last month|上个?月": (1, 1),
    r"this month|本月|这个月": (1, 0),
    r"last quarter|上个?季度": (3, 1),
    r"this quarter|本季度|这个?季度": (3, 0),
}


@dataclass(frozen=True)
class Period:
    start: int  # Months since January of the year 0.
    length: int  # 1, 3 or 12 months.

    @staticmethod
    def containing(day: date) -> "Period":
        return Period(day.year * 12 + day.month - 1, 1)

    def is_current(self, today: date) -> bool:
        return self.start <= Period.containing(today).start < self.start + self.length

    def before(self) -> "Period":
        return Period(self.start - self.length, self.length)

    def bounds(self) -> list[str]:
        """Its first and last month, as the database writes them."""
        return [f"{month // 12}-{month % 12 + 1:02}" for month in (self.start, self.start + self.length - 1)]

    def name(self, chinese: bool) -> str:
        year, month = divmod(self.start, 12)
        if self.length == 1:
            return f"{year}年{month + 1}月" if chinese else f"{calendar.month_name[month + 1]} {year}"
        if self.length == 3:
            return f"{year}年第{NUMERALS[month // 3]}季度" if chinese else f"Q{month // 3 + 1} {year}"
        return f"{year}年" if chinese else str(year)


def find_period(text: str, today: date) -> Period | None:
    """A quarter or month with no year is the latest one that has begun."""
    text, now = text.lower(), Period.containing(today).start
    for pattern, (length, back) in RELATIVE.items():
        if re.search(pattern, text):
            return Period((now // length - back) * length, length)
    year = _year(text, today)
    for pattern, month, length in _parts_of_a_year():
        if re.search(pattern, text, re.ASCII):
            return Period(year * 12 + month if year else now - (now - month) % 12, length)
    return Period(year * 12, 12) if year else None


def _year(text: str, today: date) -> int | None:
    if found := re.search(r"\b20\d\d\b", text, re.ASCII):
        return int(found[0])
    if re.search("last year|去年", text):
        return today.year - 1
    return today.year if re.search("this year|今年", text) else None


def _parts_of_a_year() -> list[tuple[str, int, int]]:
    quarters = [
        (rf"\bq{n + 1}\b|{ORDINALS[n]} quarter|[{n + 1}{NUMERALS[n]}]季度", 3 * n, 3) for n in range(4)
    ]
    names = [name.lower() for name in calendar.month_name[1:]]
    names[4] = r"may(?! (i|we)\b)"
    months = [(rf"\b{names[n]}\b|({n + 1}|{NUMERALS[n]})月", n, 1) for n in range(12)]
    return quarters + months[::-1]  # From December, or 12月 would be read as 2月.
