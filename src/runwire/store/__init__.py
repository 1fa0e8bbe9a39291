"""Where logs, records, due work and blobs are kept."""

from pathlib import Path

from runwire.protocol.errors import SetupError
from runwire.settings import Settings
from runwire.store.base import Store
from runwire.store.sqlite import SQLiteStore


def store_for(settings: Settings) -> Store:
    """The store that the settings name, not yet open."""
    if settings.store is None:
        return SQLiteStore(settings.data_dir / "runwire.db")
    if settings.store.startswith("sqlite:///"):
        return SQLiteStore(Path(settings.store.removeprefix("sqlite:///")))
    raise SetupError("The store must be sqlite:///relative/path or sqlite:////absolute/path.")
