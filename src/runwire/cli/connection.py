"""What the commands that talk to a server share: finding it and its key, and one-line errors."""

import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from runwire.cli.terminal.text import one_line
from runwire.protocol.errors import Problem, SetupError

if TYPE_CHECKING:
    from runwire.client import Client

Url = Annotated[
    str | None, typer.Option(help="The server.", envvar="RUNWIRE_URL", show_default="http://127.0.0.1:8000")
]
AgentId = Annotated[str | None, typer.Option(help="The agent's id.", show_default="the server's first")]

INTERRUPTED = 130

_HINTS = {
    "unreachable": "Start it with `runwire serve`, or change --url.",
    "bad_response": "Check --url.",
    "unauthorized": "Set RUNWIRE_API_KEY, or for a server on this machine, run this in its folder.",
}


def with_client(
    url: str | None, work: Callable[["Client"], Awaitable[int | None]], **options: Any
) -> NoReturn:
    """Run a command, and exit with the status that it returns. `options` are `Client`'s."""
    import asyncio

    from runwire.client import Client

    async def main() -> int | None:
        async with Client.from_env(url, **options) as client:
            return await work(client)

    try:
        sys.exit(asyncio.run(main()))
    except Problem as problem:
        raise SetupError(explain(problem)) from None
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def explain(problem: Problem) -> str:
    hint = _HINTS.get(problem.code)
    return one_line(f"{problem.detail.rstrip('.')}. {hint}" if hint else problem.detail)


async def choose_agent(client: "Client", wanted: str | None) -> str:
    ids = [agent.agent_id for agent in await client.agents()]
    if wanted is not None and wanted not in ids:
        raise Problem("unknown_agent", f"There is no agent {wanted!r}. Try {', '.join(ids)}.")
    return wanted or ids[0]
