"""The API key that Runwire makes for itself, and the folder that keeps it."""

import logging
import os
import secrets
from contextlib import suppress
from pathlib import Path

from runwire.protocol.errors import SetupError

log = logging.getLogger("runwire")


def make_private(folder: Path) -> None:
    """Keep the key and the conversations out of the user's repository."""
    # Whatever needs the folder next says why it cannot be written.
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(folder.iterdir()) or folder.name == ".runwire":
            with (folder / ".gitignore").open("x") as file:
                file.write("*\n")


def stored_key(path: Path) -> str:
    try:
        if not path.exists():
            with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(f"rw_{secrets.token_urlsafe(32)}\n")
            log.warning("Made an API key in %s. Send it as 'Authorization: Bearer …'.", path)
        key = path.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise SetupError(
            f"Cannot keep the API key in {path}: {error}. Set RUNWIRE_API_KEY instead."
        ) from None
    if not key:
        raise SetupError(f"{path} is empty. Delete it to have a new key made.")
    return key
