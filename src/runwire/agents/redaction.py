"""Masking patterns in a stream, with the same outcome however the stream is cut into pieces.

Text is held back only while it could still turn out to be part of a match. The standard library cannot
tell that; the `regex` package's partial matches can.
"""

import logging

import regex

from runwire.protocol.errors import SetupError

log = logging.getLogger("runwire")

MASK = "[redacted]"
# How much settled text is kept for lookbehinds.
_CONTEXT = 1000
# Seconds. Matching runs on the event loop, and some patterns take exponential time.
_TIMEOUT = 0.25


class Pattern:
    def __init__(self, source: str) -> None:
        if not isinstance(source, str):
            raise SetupError("A pattern to redact must be a string. Write flags inline, such as (?i).")
        try:
            self.whole = regex.compile(source)
            # This never matches in full, so it finds the first try that runs into the end of the text.
            line_end = "\n" if self.whole.flags & regex.VERBOSE else ""
            self._open = regex.compile(rf"(?>{source}{line_end})\Z(?s:.)")
        except regex.error as error:
            raise SetupError(f"A pattern to redact is not a valid regular expression: {error}.") from None

    def unsettled(self, text: str, start: int) -> int:
        """The first place from `start` on where more text could change whether, or how far, this matches."""
        # Also one character short, since `\b` and the like take the end of the text for final.
        ends = (len(text), max(start, len(text) - 1))
        found = [(self._open.search(text, start, end, partial=True, timeout=_TIMEOUT), end) for end in ends]
        return min(match.start() if match else end for match, end in found)


class Redactor:
    """Every pattern is matched against the original text, and matches that overlap share one mask."""

    def __init__(self, patterns: list[Pattern]) -> None:
        self._patterns = patterns
        self._text = ""
        self._new: list[str] = []
        self._new_chars = 0
        # Places in `_text`: how far output has got, how far each pattern has, and matches not yet masked.
        self._shown = 0
        self._scanned = [0] * len(patterns)
        self._spans: list[tuple[int, int]] = []
        self._gave_up = False

    def feed(self, piece: str, last: bool) -> str:
        if self._gave_up:
            return ""
        self._new.append(piece)
        self._new_chars += len(piece)
        # Looking through a long held stretch again for every token would take quadratic time.
        if not last and self._new_chars * 16 < len(self._text) - min(self._scanned):
            return ""
        self._text += "".join(self._new)
        self._new, self._new_chars = [], 0
        try:
            self._scan(last)
        except TimeoutError:
            log.warning("A pattern to redact is too slow, so the rest of this thinking is not shown.")
            self._gave_up = True
            return MASK
        return self._settled()

    def _scan(self, last: bool) -> None:
        text = self._text
        for index, pattern in enumerate(self._patterns):
            start = self._scanned[index]
            end = reached = len(text) if last else pattern.unsettled(text, start)
            for match in pattern.whole.finditer(text, start, timeout=_TIMEOUT):
                if match.start() >= end:
                    break
                if match.end() > match.start():
                    self._spans.append(match.span())
                    reached = max(reached, match.end())
            self._scanned[index] = reached

    def _settled(self) -> str:
        limit, shown, pieces = min(self._scanned), self._shown, []
        for start, end in sorted(span for span in self._spans if span[0] < limit):
            if start >= shown:
                pieces += [self._text[shown:start], MASK]
            shown = max(shown, end)
        pieces.append(self._text[shown:limit])

        drop = max(0, limit - _CONTEXT)
        self._text, self._shown = self._text[drop:], max(shown, limit) - drop
        self._scanned = [place - drop for place in self._scanned]
        self._spans = [(start - drop, end - drop) for start, end in self._spans if start >= limit]
        return "".join(pieces)
