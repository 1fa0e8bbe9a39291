"""Importing what only an extra installs."""

from collections.abc import Iterator
from contextlib import contextmanager

from runwire.protocol.errors import SetupError


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn a failed import inside the block into a `SetupError` that gives the install command.

    with needs_extra("local", "The embedded model"):
        import xllamacpp
    """
    try:
        yield
    except ImportError as error:
        # By path, because the name `runwire` on a package index is not this project.
        raise SetupError(
            f"{feature} needs the `{extra}` extra ({error}). "
            f'In the Runwire checkout, run: pip install ".[{extra}]"'
        ) from error
