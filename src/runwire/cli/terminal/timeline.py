"""How `runwire trajectory` shows events."""

import sys
from typing import Any

from rich.console import Console
from rich.highlighter import JSONHighlighter
from rich.text import Text

from runwire.cli.terminal.text import as_json, brief, one_line, safe
from runwire.protocol import wire

_STYLES = {
    "user_message": "cyan",
    "step": "magenta",
    "complete": "green",
    "error": "red",
    "retract": "yellow",
}
# Ids and replay's own bookkeeping say little to a reader. `--event` has them.
_QUIET = frozenset({"partId", "messageId", "key", "fingerprint", "keeps", "ended"})
_LEADING = ("kind", "name", "tool", "phase", "status", "state", "decision", "text")


class Timeline:
    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json
        self._console = Console(markup=False, highlight=False, emoji=False)
        self._run = ""

    def show(self, event: dict[str, Any]) -> None:
        if self._as_json:
            # JSON lets some control characters through. Escaping them changes no value.
            sys.stdout.buffer.write(safe(wire.dumps(event).decode()).encode() + b"\n")
            return
        if event["runId"] != self._run:
            self._run = event["runId"]
            self._line(one_line(f"Run {event['runVersion']}  {self._run}  {event['timestamp']}"), "bold")
        head = f"{event['sequence']:>6}  {event['timestamp'][11:23]}  {event['type']:<16}"
        self._line(f"{safe(head)}  {_summary(event['data'])}", _STYLES.get(event["type"], ""))

    def show_whole(self, event: dict[str, Any]) -> None:
        if self._as_json:
            self.show(event)
            return
        self._console.print(JSONHighlighter()(as_json(event, 2)), soft_wrap=True)

    def _line(self, text: str, style: str) -> None:
        if self._console.is_terminal:
            self._console.print(Text(text, style), no_wrap=True, overflow="ellipsis")
        else:
            print(text)


def _summary(data: dict[str, Any]) -> str:
    words = [brief(as_json(data[n]) if n == "text" else data[n]) for n in _LEADING if n in data]
    if data.get("kind") == data.get("name") and "name" in data:
        del words[0]
    rest = {n: value for n, value in data.items() if n not in _QUIET and n not in _LEADING and value != []}
    # The short facts go first, where the edge of the screen will not cut them off.
    facts = [f"{one_line(name)}={brief(value, 120)}" for name, value in rest.items()]
    return " ".join([*words, *sorted(facts, key=len)])
