"""Runwire: a server for AI agents, built on one durable log per session."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runwire._public import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `runwire.client` and the terminal commands need not import the server.
    # `from runwire import fetching` asks here first, and must go on to import that module.
    if (name.startswith("_") and name != "__all__") or find_spec(f"runwire.{name}"):
        raise AttributeError(name)
    return getattr(import_module("runwire._public"), name)
