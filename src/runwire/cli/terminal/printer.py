"""Turning a changing run into output that can only be added to."""

from collections.abc import Callable, Iterator

from rich.console import RenderableType
from rich.text import Text

from runwire.cli.terminal import markdown, parts
from runwire.protocol import views as v
from runwire.protocol.states import FINAL


class RunPrinter:
    """What has scrolled off a terminal cannot be redrawn, so only what will not change is printed."""

    def __init__(self, write: Callable[[RenderableType, str], None]) -> None:
        # Takes something to print for good, and its kind.
        self._write = write
        self._lengths: dict[str, int] = {}
        self._others: dict[str, v.Part] = {}

    def skip(self, part: v.Part) -> None:
        """It is on the screen already."""
        self._others[part.part_id] = part

    def advance(self, run: v.RunView, *, flush: bool = False) -> list[RenderableType]:
        """Print what has settled, or with `flush` all the text, and give what is still changing."""
        self._note_retractions(run)
        changing: list[RenderableType] = []
        for part in run.parts:
            if isinstance(part, v.TextPart | v.ThinkingPart):
                changing += self._prose(part, flush or run.status in FINAL or part is not run.parts[-1])
            elif self._others.get(part.part_id) != part and (shown := parts.show(part)):
                if isinstance(part, v.CardPart) and part.status == "started" and run.status not in FINAL:
                    changing.append(shown)
                else:
                    self._others[part.part_id] = part
                    self._write(shown, "part")
        return changing

    def _prose(self, part: v.TextPart | v.ThinkingPart, whole: bool) -> Iterator[RenderableType]:
        start = self._lengths.get(part.part_id, 0)
        rest, is_answer = part.text[start:], isinstance(part, v.TextPart)
        render = markdown.render if is_answer else parts.thinking
        length = len(rest) if whole else markdown.settled_length(rest) if is_answer else rest.rfind("\n") + 1
        if rest[:length].strip():
            self._lengths[part.part_id] = start + length
            self._write(render(rest[:length]), "block" if is_answer else "thinking")
        if rest[length:].strip():
            yield render(rest[length:])

    def _note_retractions(self, run: v.RunView) -> None:
        gone = (self._lengths.keys() | self._others.keys()) - {part.part_id for part in run.parts}
        for part_id in gone:
            self._lengths.pop(part_id, None)
            self._others.pop(part_id, None)
        if gone:
            self._write(
                Text("The agent took back its last output above, and is starting again.", "yellow"), "note"
            )
