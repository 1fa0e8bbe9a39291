"""`runwire serve`."""

import logging
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from runwire.protocol.errors import SetupError


def serve(
    file: Annotated[
        Path | None, typer.Argument(help="A Python file that defines `app`. Without one, a plain assistant.")
    ] = None,
    host: Annotated[
        str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")
    ] = None,
    port: Annotated[
        int | None, typer.Option(help="The port; 0 picks a free one.", show_default="8000")
    ] = None,
    store: Annotated[
        str | None, typer.Option(help="Such as sqlite:///data/log.db.", show_default="SQLite in ./.runwire/")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            help="For agents that name none, such as openai:gpt-5.", show_default="the embedded model"
        ),
    ] = None,
    no_auth: Annotated[bool, typer.Option("--no-auth", help="Ask for no key. Only on loopback.")] = False,
    reload: Annotated[
        bool, typer.Option("--reload", help="Restart when a file beside FILE changes.")
    ] = False,
) -> None:
    """Start the server."""
    flags = {"host": host, "port": port, "store": store, "model": model, "no_auth": no_auth or None}
    settings = {name: value for name, value in flags.items() if value is not None}
    if not reload:
        _serve(file, settings)
        return
    if file is None or not file.is_file():
        raise SetupError("--reload needs a FILE to watch.")
    import watchfiles

    watchfiles.run_process(
        file.resolve().parent,
        target=_serve,
        args=(file, settings),
        watch_filter=watchfiles.PythonFilter(extra_extensions=[".toml"]),
        callback=lambda _: print("A file changed; restarting.", file=sys.stderr),
    )


def _serve(file: Path | None, settings: dict[str, Any]) -> None:
    from runwire.cli import loading, server

    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("runwire").setLevel(logging.INFO)
    try:
        app = loading.load_app(file)
        app.configure(**settings)
        server.run(app)
    except SetupError as error:
        # Caught here because under --reload this is a process of its own.
        sys.exit(f"runwire: {error}")
