"""Cutting text to a platform's limit. The parts, joined, are the text."""

import re
import unicodedata

# Best first: paragraphs, lines, sentences, clauses, words.
_BREAKS = [
    re.compile(pattern)
    for pattern in (r"\n\n+", r"\n", r"[。！？…]+[”’）」]*|[.!?]\s", r"[，；、：]|[,;:]\s", r"\s")
]
_JOINER = "\u200d"


def size(text: str, unit: str) -> int:
    return len(text.encode()) if unit == "bytes" else len(text)


def split(text: str, limit: int, unit: str, most: int | None = None) -> list[str]:
    """Break at natural places, and at less natural ones if that keeps to `most` parts."""
    natural = _split(text, limit, unit, 0.5)
    if most and len(natural) > most:
        for fill in (0.9, 1):
            if len(fuller := _split(text, limit, unit, fill)) <= most:
                return fuller
    return natural


def _split(text: str, limit: int, unit: str, fill: float) -> list[str]:
    parts, start = [], 0
    while start < len(text):
        window = text[start : start + limit]
        if unit == "bytes":
            window = window.encode()[:limit].decode(errors="ignore")
        end = start + len(window)
        if end < len(text):
            end = _break(text, start + int(len(window) * fill), end) or _between_letters(text, start, end)
        parts.append(text[start:end])
        start = end
    return parts


def _break(text: str, start: int, end: int) -> int | None:
    for pattern in _BREAKS:
        if found := [match.end() for match in pattern.finditer(text, start, end)]:
            return found[-1]
    return None


def _between_letters(text: str, start: int, end: int) -> int:
    """Keep an accent with its letter, and an emoji in one piece."""
    for cut in range(end, max(start, end - 32), -1):
        attached = unicodedata.category(text[cut]) in ("Mn", "Mc", "Me", "Sk")
        if not attached and _JOINER not in text[cut - 1 : cut + 1]:
            return cut
    return end
