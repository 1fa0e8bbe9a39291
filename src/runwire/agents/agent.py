"""The built-in agent: a model, instructions and tools, in a loop. It is an ordinary function of a `Run`."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from runwire.agents.calls import answer_call
from runwire.agents.conversation import Conversation
from runwire.agents.tools import FunctionTool, Tool
from runwire.models import Model, ToolSpec, resolve_model
from runwire.protocol.errors import RunError, SetupError
from runwire.protocol.messages import Message, Reply
from runwire.runtime import threads
from runwire.runtime.agent import BaseAgent
from runwire.runtime.run import Run
from runwire.settings import Settings

_CONTEXT_TOKENS = 100_000
_OUT_OF_ROUNDS = "The call was not made: no more tool calls are allowed. Answer with what you have."


class Agent(BaseAgent):
    """
    Args:
        model: Such as `openai:gpt-5`. Without it, the server's `--model` is used.
        instructions: The system prompt, or a function of the run that gives it.
        max_rounds: How many times the model may call tools in one run.
        history_tokens: About how much of earlier turns the model is shown.
        context_tokens: About how much it is shown in all, if the model does not say.
    """

    def __init__(
        self,
        id: str,
        *,
        model: str | Model | None = None,
        instructions: str | Callable[[Run], Any] = "",
        tools: Sequence[Tool | Callable[..., Any]] = (),
        description: str = "",
        suggestions: Sequence[str] = (),
        max_rounds: int = 20,
        history_tokens: int = 24_000,
        context_tokens: int | None = None,
    ) -> None:
        super().__init__(id, description=description, suggestions=suggestions, recover=True)
        self.model = model
        self.instructions = instructions
        self.max_rounds = max_rounds
        self.history_tokens = history_tokens
        self.context_tokens = context_tokens
        self.tools: dict[str, Tool] = {}
        for given in tools:
            tool = given if isinstance(given, Tool) else FunctionTool(given)
            if self.tools.setdefault(tool.name, tool) is not tool:
                raise SetupError(f"The agent {id!r} has two tools named {tool.name!r}.")
        self._model: Model | None = None

    async def start(self, settings: Settings) -> None:
        self._model = resolve_model(self.model or settings.model)
        await self._model.start()

    async def close(self) -> None:
        if self._model:
            await self._model.close()

    def check_arguments(self, tool: str, arguments: dict[str, Any]) -> None:
        if tool in self.tools:
            self.tools[tool].validate(arguments)

    async def __call__(self, run: Run) -> None:
        await run.attempt.runtime.start_agent(self)
        assert self._model
        conversation = Conversation(
            run,
            self._model,
            history_tokens=self.history_tokens,
            context_tokens=self.context_tokens or self._model.input_limit or _CONTEXT_TOKENS,
            main=True,
        )
        await conversation.recall()
        reply = await self._converse(run, conversation, Message("user", run.message, run.attachments))
        run.finish_reason = reply.finish_reason

    async def _converse(self, run: Run, conversation: Conversation, opening: Message) -> Reply:
        instructions = self.instructions
        instructions = (
            instructions if isinstance(instructions, str) else await threads.call(instructions, run)
        )
        specs = [ToolSpec(tool.name, tool.description, tool.parameters) for tool in self.tools.values()]
        new = [opening]
        for round_ in range(self.max_rounds + 2):
            reply = await conversation.reply(new, instructions, specs)
            calls = reply.message.calls
            if not calls:
                return _checked(reply)
            if round_ < self.max_rounds:
                so_far = conversation.history, conversation.messages
                answers = (answer_call(run, self.tools.get(call.name), call, *so_far) for call in calls)
                new = await asyncio.gather(*answers)
            else:
                new = [Message("tool", _OUT_OF_ROUNDS, call_id=call.id, status="cancelled") for call in calls]
        raise RunError(f"The model kept calling tools past {self.max_rounds} rounds.", code="too_many_rounds")


def _checked(reply: Reply) -> Reply:
    if reply.message.text.strip():
        return reply
    why = "ran out of tokens before it answered" if reply.finish_reason == "length" else "gave no answer"
    raise RunError(
        f"The model {why} (finish reason: {reply.finish_reason}).", code="empty_reply", retryable=True
    )
