"""Log lines that say which run they are about, as text or as JSON."""

import json
import logging
from contextvars import ContextVar

from runwire.protocol.clock import iso
from runwire.protocol.text import scrub

# Set for the length of a run, so it also marks what a tool logs, from any logger or thread.
about: ContextVar[dict[str, str] | None] = ContextVar("runwire_about", default=None)
# One line for each run that ends. It is off unless the format is JSON.
runs = logging.getLogger("runwire.runs")
runs.setLevel(logging.WARNING)


def _fields(record: logging.LogRecord) -> dict[str, object]:
    return {**(about.get() or {}), **getattr(record, "fields", {})}


class TextFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        first, newline, rest = scrub(super().format(record)).partition("\n")
        return "".join(
            [
                first,
                *(f" {name}={json.dumps(value)}" for name, value in _fields(record).items()),
                newline,
                rest,
            ]
        )


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        line = {
            "time": iso(int(record.created * 1000)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            # Looking for secrets is slow, and the line that every run writes is fixed text.
            "message": message if record.name == runs.name else scrub(message),
            **_fields(record),
        }
        if record.exc_info:
            line["exception"] = scrub(self.formatException(record.exc_info))
        return json.dumps(line, default=str)


def configure(log_format: str) -> None:
    """Log to standard error, unless the served file has set logging up its own way."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if log_format == "json" else TextFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("runwire").setLevel(logging.INFO)
    if log_format == "json":
        runs.setLevel(logging.INFO)
