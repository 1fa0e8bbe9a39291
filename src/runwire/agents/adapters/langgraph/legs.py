"""What a leg leaves in the log, for the questions that follow it and for the next leg."""

from typing import Any

from msgspec import Struct, field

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


class Progress(Struct):
    """What one leg's recorder hands on to the next."""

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
    # The nodes that a breakpoint holds back.
    next: list[str]
    progress: Progress
