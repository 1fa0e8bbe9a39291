"""The store for one process."""

from runwire.store.sqlite.store import SQLiteStore

__all__ = ["SQLiteStore"]
