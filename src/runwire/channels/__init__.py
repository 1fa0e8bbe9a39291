"""Chat platforms and callbacks: one inbox, one outbox, and a small module for each platform."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runwire.channels._public import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that a server with no channels imports none of them.
    if name[0].isupper() or name in ("from_table", "read_json", "__all__"):
        return getattr(import_module("runwire.channels._public"), name)
    raise AttributeError(name)
