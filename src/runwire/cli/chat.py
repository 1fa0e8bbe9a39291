"""`runwire chat`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from runwire.cli.connection import AgentId, Url, choose_agent, with_client
from runwire.protocol.errors import SetupError

if TYPE_CHECKING:
    from runwire.client import Client


def chat(
    message: Annotated[
        str | None, typer.Argument(help="Send this, with whatever is piped in, show the answer and exit.")
    ] = None,
    session: Annotated[
        str | None, typer.Option(help="Carry on this session, or begin it.", show_default="a new one")
    ] = None,
    agent: AgentId = None,
    url: Url = None,
) -> None:
    """Talk to an agent."""
    from runwire.cli.terminal.conversation import Conversation
    from runwire.cli.terminal.screen import Screen

    if not sys.stdin.isatty():
        message = "\n\n".join(filter(None, [message, _piped_in().rstrip()]))
    if not (message or session) and not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise SetupError("Without a terminal, give a message: as an argument, or on standard input.")
    screen = Screen()

    async def work(client: "Client") -> int:
        conversation = Conversation(client, await choose_agent(client, agent), session, screen)
        if message:
            return await conversation.say(message)
        if conversation.interactive:
            return await conversation.chat(resume=session is not None)
        return await conversation.catch_up()

    with_client(url, work, on_connection=screen.connection)


def _piped_in() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeError:
        raise SetupError("Standard input is not UTF-8 text.") from None
