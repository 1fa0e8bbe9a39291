"""`runwire store`."""

from pathlib import Path
from typing import Annotated

import typer

from runwire.protocol.errors import SetupError

app = typer.Typer(help="Move, back up and restore a store.", no_args_is_help=True)


@app.command()
def copy(
    source: Annotated[str, typer.Argument(help="Such as sqlite:///.runwire/runwire.db.")],
    target: Annotated[str, typer.Argument(help="An empty store, such as redis://localhost.")],
    from_blobs: Annotated[str | None, typer.Option(help="The source's --blobs, if it has one.")] = None,
    to_blobs: Annotated[str | None, typer.Option(help="The --blobs that the target is to have.")] = None,
) -> None:
    """Copy everything into an empty store. Stop the source's servers first."""
    import asyncio

    from runwire.settings import Settings
    from runwire.store import copying

    if source == target:
        raise SetupError("The source and the target are the same store.")
    # Opening it would create it.
    if (path := source.removeprefix("sqlite:///")) != source and not Path(path).is_file():
        raise SetupError(f"There is no store at {path}.")
    old, new = Settings.load(store=source, blobs=from_blobs), Settings.load(store=target, blobs=to_blobs)
    counts = asyncio.run(copying.copy(old, new))
    print(f"Copied {', '.join(f'{name}: {count:,}' for name, count in counts.items())}.")
