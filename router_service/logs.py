"""Log lines on standard error, as JSON or for people. Pass fields with `extra={"fields": {...}}`."""

import json
import logging
import traceback
from datetime import UTC, datetime
from typing import Any

from router_service.settings import Settings


def configure_logging(settings: Settings) -> None:
    # No line shows them, and finding them out is part of every request's cost.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines() if settings.log_format == "json" else _TextLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("router_service").setLevel(settings.log_level.upper())


def _message(record: logging.LogRecord) -> str:
    # asyncio follows its first line with the task and its exception, text and all.
    return record.getMessage().partition("\n")[0] if record.exc_info else record.getMessage()


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    fields: dict[str, Any] = getattr(record, "fields", {})
    if not (record.exc_info and record.exc_info[0]):
        return fields
    # An exception's own text can quote a request or a secret. Its type and place cannot.
    kind, _, frames = record.exc_info
    return fields | {"error": kind.__name__, "stack": "".join(traceback.format_tb(frames))}


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "message": _message(record)}
        return json.dumps(line | _fields(record), default=str)


class _TextLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = dict(_fields(record))
        stack = fields.pop("stack", "")
        words = [self.formatTime(record, "%H:%M:%S"), record.levelname.lower(), _message(record)]
        line = " ".join([*words, *(f"{name}={value}" for name, value in fields.items())])
        # Nothing that a peer sent may start a line of its own, or steer a terminal.
        if not line.isprintable():
            line = line.encode("unicode_escape").decode()
        return f"{line}\n{stack}".rstrip()
