"""Where a leg ends, and what it leaves in the log for the questions that follow and for the next leg."""

from typing import Any

from langgraph.constants import START
from langgraph.pregel import Pregel
from msgspec import Struct, field, json

from runwire.protocol.errors import SetupError
from runwire.protocol.messages import Message, ToolCall


class Pending(Struct):
    """An interrupt."""

    id: str
    value: Any
    schema: Any


class OpenCall(Struct):
    """A call that the model has not had the result of."""

    call: ToolCall
    card: str | None = None
    # The interrupts that its tool raised.
    interrupts: list[str] = field(default_factory=list)
    result: Message | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        return json.decode(self.call.arguments, type=dict[str, Any])


class Progress(Struct):
    """What one leg's recorder hands on to the next."""

    # Whether a model has been given the run's message.
    opened: bool = False
    # By the provider's ids.
    calls: dict[str, OpenCall] = field(default_factory=dict)
    # The ids, and digests of the texts, of messages that the user has been told.
    said: set[str] = field(default_factory=set)
    # What each unfinished task has said, to take back if it starts again.
    parts: dict[str, list[str]] = field(default_factory=dict)


class Leg(Struct):
    # The key of the graph's saved state.
    state: str
    pending: list[Pending]
    # The nodes that run next, if the graph has breakpoints, its own or ours.
    next: list[str]
    progress: Progress
    # Whether it was stopped short of a call that needs a person: see `doubts`.
    held: bool = False


class Cuts:
    """Ends a leg wherever the graph goes from repeatable nodes to others, or back."""

    def __init__(self, graph: Pregel[Any, Any, Any, Any], repeatable: frozenset[str]) -> None:
        nodes = set(graph.nodes) - {START}
        if unknown := repeatable - nodes:
            raise SetupError(f"The graph has no node {min(unknown)!r}. It has {', '.join(sorted(nodes))}.")
        if repeatable and graph.interrupt_after_nodes:
            raise SetupError("`repeatable` cannot be used on a graph that has `interrupt_after`.")
        self._repeatable = repeatable
        self._others = nodes - repeatable
        self._before = nodes if graph.interrupt_before_nodes == "*" else set(graph.interrupt_before_nodes)

    def plan(self, first: list[str]) -> tuple[bool, list[str]]:
        """Whether a leg that begins with these nodes is repeatable, and the nodes that it stops before."""
        repeatable = bool(self._repeatable) and self._repeatable.issuperset(first)
        return repeatable, sorted(self._before | (self._others if repeatable else self._repeatable))

    def is_breakpoint(self, next_nodes: list[str]) -> bool:
        """Whether the graph's author asked for this stop."""
        return not self._repeatable or not self._before.isdisjoint(next_nodes)
