"""Text from a model, a tool or another user, made unable to command the terminal."""

import json
import re
from typing import Any

from runwire.protocol.text import clip, mend

# Control characters but tab and newline, and those that reorder a line to make it read as something else.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def safe(text: str) -> str:
    """They are shown as JSON would escape them, so JSON text keeps its meaning."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", mend(text).replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return safe(" ".join(text.split()))


def as_json(value: Any, indent: int | None = None) -> str:
    return safe(json.dumps(value, ensure_ascii=False, indent=indent))


def brief(value: Any, limit: int = 200) -> str:
    """Any field's value, on one short line."""
    if isinstance(value, dict) and "blobRef" in value and "preview" in value:
        value = f"{value['preview']}…"
    return one_line(clip(value if isinstance(value, str) else as_json(value), limit))
