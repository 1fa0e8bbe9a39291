"""Any async function of a `Run` is an agent."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import overload

from runwire.protocol.errors import SetupError
from runwire.runtime.agent import BaseAgent
from runwire.runtime.run import Run

AgentFunction = Callable[[Run], Awaitable[str | None]]


class FunctionAgent(BaseAgent):
    def __init__(
        self,
        function: AgentFunction,
        *,
        id: str | None = None,
        recover: bool = False,
        suggestions: Sequence[str] = (),
    ) -> None:
        name = getattr(function, "__name__", type(function).__name__)
        if not inspect.iscoroutinefunction(function):
            raise SetupError(f"{name} is no agent. Give an Agent, or an `async def` that takes a Run.")
        summary = (inspect.getdoc(function) or "").partition("\n\n")[0]
        super().__init__(id or name, description=summary, suggestions=suggestions, recover=recover)
        self._function: AgentFunction = function

    async def __call__(self, run: Run) -> str | None:
        return await self._function(run)


@overload
def agent(function: AgentFunction, /) -> FunctionAgent: ...


@overload
def agent(
    *, id: str | None = None, recover: bool = False, suggestions: Sequence[str] = ()
) -> Callable[[AgentFunction], FunctionAgent]: ...


def agent(
    function: AgentFunction | None = None,
    /,
    *,
    id: str | None = None,
    recover: bool = False,
    suggestions: Sequence[str] = (),
) -> FunctionAgent | Callable[[AgentFunction], FunctionAgent]:
    """Give a function agent options. `recover=True` says that all its effects are in steps, so that it
    is safe to call again after a crash."""

    def wrap(function: AgentFunction) -> FunctionAgent:
        return FunctionAgent(function, id=id, recover=recover, suggestions=suggestions)

    return wrap(function) if function else wrap
