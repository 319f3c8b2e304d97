"""Times as people read them."""

from datetime import datetime


def span(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1_000:.{1 if seconds < 0.01 else 0}f} ms"
    return f"{seconds:.1f} s"


def local_time(time: datetime | None) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}" if time else "-"
