"""`runwire new`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from runwire.protocol.errors import SetupError

# The suffix keeps git, pytest and the type checker from taking these files for this project's own.
_TEMPLATE = Path(__file__).parent / "template"


def new(
    folder: Annotated[Path, typer.Argument(help="Where to write it. No file is ever overwritten.")],
) -> None:
    """Write a small project: an agent, a tool that needs approval, and tests."""
    files = {folder / source.stem: source for source in sorted(_TEMPLATE.glob("*.in"))}
    try:
        if taken := [target.name for target in files if target.exists() or target.is_symlink()]:
            raise SetupError(f"{folder} already has {', '.join(taken)}. Choose another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for target, source in files.items():
            target.write_bytes(source.read_bytes())
    except OSError as error:
        raise SetupError(f"Cannot write to {folder}: {error.strerror}.") from None
    print(
        f"Wrote {', '.join(target.name for target in files)} in {folder}. Next:\n\n"
        f"  cd {shlex.quote(str(folder))}\n"
        "  runwire serve app.py --reload\n\n"
        "README.md says how to choose a model and run the tests."
    )
