"""Runwire: a server for AI agents, built on one durable log per session."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runwire._public import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `runwire.client` and the terminal commands need not import the server.
    if name.startswith("_") and name != "__all__":
        raise AttributeError(name)
    return getattr(import_module("runwire._public"), name)
