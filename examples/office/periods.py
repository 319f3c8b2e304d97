"""Finds the periods that a question is about, in English or Chinese."""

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
RELATIVE_YEARS = {"last year|去年": 1, "this year|今年": 0}


@dataclass(frozen=True, order=True)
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


def find_periods(text: str, today: date) -> list[Period]:
    """A quarter or month with no year is the latest one that has begun."""
    text, now = text.lower(), Period.containing(today).start
    years = [int(year) for year in re.findall(r"\b20\d\d\b", text, re.ASCII)]
    years += [today.year - back for pattern, back in RELATIVE_YEARS.items() if re.search(pattern, text)]
    found = [
        Period(year * 12 + month if year else now - (now - month) % 12, length)
        for pattern, month, length in _parts_of_a_year()
        if re.search(pattern, text, re.ASCII)
        for year in set(years) or [None]
    ]
    found += [
        Period((now // length - back) * length, length)
        for pattern, (length, back) in RELATIVE.items()
        if re.search(pattern, text)
    ]
    return sorted(set(found) or {Period(year * 12, 12) for year in years})


def _parts_of_a_year() -> list[tuple[str, int, int]]:
    quarters = [
        (rf"\bq{n + 1}\b|{ORDINALS[n]} quarter|[{n + 1}{NUMERALS[n]}]季度", 3 * n, 3) for n in range(4)
    ]
    names = [name.lower() for name in calendar.month_name[1:]]
    names[4] = r"may(?! (i|we)\b)"
    months = [(rf"\b{names[n]}\b|(?<![1十])({n + 1}|{NUMERALS[n]})月", n, 1) for n in range(12)]
    return quarters + months
