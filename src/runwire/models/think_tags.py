"""Telling thinking from answer, for models that write both in one text with `<think>` tags."""

from collections.abc import Callable
from typing import Protocol

_OPEN = "<think>"
_CLOSE = "</think>"
# The characters on either side of a closing tag that an answer only talks about.
_QUOTED = frozenset({'""', "''", "“”", "  ", " ,", " ."})


class Output(Protocol):
    def text(self, text: str) -> None: ...

    def thinking(self, text: str) -> None: ...

    def retract(self) -> None: ...


class ThinkTags:
    """Splits a reply in the same way however it is cut into pieces.

    Only a tag at the very start opens thinking. A chat template may have opened it instead, which
    `starts_in_thinking` tells. Where that is `None`, a closing tag that comes alone and unquoted reveals it,
    and the text so far is retracted and given again as thinking. With `guard`, that text is not passed on
    at all until the doubt is settled, at the latest by the end of the reply.
    """

    def __init__(self, output: Output, starts_in_thinking: bool | None = None, guard: bool = False) -> None:
        self._guard = guard
        self._output = output
        self._starts_in_thinking = starts_in_thinking
        # Each state is the method that takes the next piece.
        self.feed: Callable[[str], None] = self._at_start
        # Not passed on yet, because it may be the start of a tag.
        self._held = ""
        # Passed on as text, though it may turn out to be thinking; and its end, where a tag may have begun.
        self._doubtful: list[str] = []
        self._recent = ""

    def thinking_comes_apart(self) -> None:
        """The server sends thinking in a field of its own, so the text does not start inside it."""
        self._starts_in_thinking = False
        if self.feed == self._in_doubt:
            self.feed = self._output.text
        elif self.feed == self._withholding:
            self.feed = self._output.text
            self.feed("".join(self._doubtful))

    def finish(self, cut_short: bool = False) -> None:
        held, self._held = self._held, ""
        if self.feed == self._withholding:
            # A reply that was cut short may not have come to its closing tag.
            (self._output.thinking if cut_short else self._output.text)("".join(self._doubtful))
        elif self.feed == self._in_doubt:
            self._look_for_close(self._recent + "\n")
        elif held and (self.feed == self._in_thinking or self._starts_in_thinking):
            self._output.thinking(held)
        elif held:
            self._output.text(held)
        # A state is a method of this object, and that cycle would keep the whole run in memory.
        self.feed = self._output.text

    def _at_start(self, piece: str) -> None:
        text, self._held = self._held + piece, ""
        start = text.lstrip()
        if start.startswith(_OPEN):
            self.feed, text = self._before_thinking, start.removeprefix(_OPEN)
        elif _OPEN.startswith(start):
            self._held = text
            return
        elif self._starts_in_thinking is None:
            self.feed = self._withholding if self._guard else self._in_doubt
        else:
            self.feed = self._before_thinking if self._starts_in_thinking else self._output.text
        self.feed(text)

    def _before_thinking(self, piece: str) -> None:
        if piece := piece.lstrip():
            self.feed = self._in_thinking
            self.feed(piece)

    def _in_thinking(self, piece: str) -> None:
        thinking, closed, answer = (self._held + piece).partition(_CLOSE)
        self._held = ""
        if not closed and (at := thinking.rfind("<")) >= 0 and _CLOSE.startswith(thinking[at:]):
            thinking, self._held = thinking[:at], thinking[at:]
        if thinking:
            self._output.thinking(thinking)
        if closed:
            self.feed = self._before_answer
            self.feed(answer)

    def _before_answer(self, piece: str) -> None:
        if piece := piece.lstrip():
            self.feed = self._output.text
            self.feed(piece)

    def _in_doubt(self, piece: str) -> None:
        self._doubtful.append(piece)
        window = self._recent + piece
        self._recent = window[-len(_CLOSE) - 1 :]
        if "think>" not in window or not self._look_for_close(window):
            self._output.text(piece)

    def _withholding(self, piece: str) -> None:
        """Here any closing tag ends thinking. To take a real one for quoted would show all before it."""
        self._doubtful.append(piece)
        window = self._recent + piece
        self._recent = window[-len(_CLOSE) :]
        if _CLOSE in window:
            self.feed = self._before_thinking
            self.feed("".join(self._doubtful))

    def _look_for_close(self, window: str) -> bool:
        """Let the first tag settle the doubt. Returns whether the text so far was thinking."""
        before, closed, after = window.partition(_CLOSE)
        if _OPEN in before or (after and (before.endswith("`") or before[-1:] + after[0] in _QUOTED)):
            self.feed = self._output.text
            return False
        if not (closed and after):
            return False
        self._output.retract()
        self.feed = self._before_thinking
        self.feed("".join(self._doubtful))
        return True
