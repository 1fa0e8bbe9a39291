"""The same agent in each framework. `runwire serve` can serve this file, given `FRAMEWORK`."""

import asyncio
import os
from functools import partial
from pathlib import Path

from runwire import Runwire, from_langgraph, from_pydantic_ai


def pydantic_model():
    from pydantic_ai.models.openai import OpenAIChatModel

    return OpenAIChatModel("fake")


def langchain_model(**options):
    from langchain_openai import ChatOpenAI

    class Thinking(ChatOpenAI):
        """`ChatOpenAI` drops `reasoning_content`. This keeps it, as DeepSeek's and Ollama's classes do."""

        def _convert_chunk_to_generation_chunk(self, chunk, *args):
            converted = super()._convert_chunk_to_generation_chunk(chunk, *args)
            for choice in chunk["choices"]:
                if thinking := choice["delta"].get("reasoning_content"):
                    converted.message.additional_kwargs["reasoning_content"] = thinking
                converted.message.response_metadata.pop("model_provider", None)
            return converted

    return Thinking(model="fake", stream_usage=True, max_retries=0, **options)


def tools(ledger: Path):
    """They note each call in a file, which outlives the process."""

    def note(line):
        with ledger.open("a") as file:
            file.write(f"{line}\n")

    def stock(item: str) -> str:
        """Count what is left."""
        note(f"stock {item}")
        return f"3 of {item}"

    async def refund(amount: int) -> str:
        """Give money back."""
        note(f"refund {amount}")
        return "Refunded."

    async def ship(item: str) -> str:
        """Never finishes."""
        note(f"ship {item}")
        await asyncio.Event().wait()

    return stock, refund, ship


def pydantic_ai(ledger):
    from pydantic_ai import Agent, Tool

    stock, refund, ship = tools(ledger)
    offered = [stock, Tool(refund, requires_approval=True), ship]
    return from_pydantic_ai(Agent(pydantic_model(), name="shop", system_prompt="Be brief.", tools=offered))


def langgraph(ledger, **options):
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware

    review = HumanInTheLoopMiddleware({"refund": True})
    return from_langgraph(
        create_agent(
            langchain_model(), tools(ledger), system_prompt="Be brief.", middleware=[review], name="shop"
        ),
        **options,
    )


FRAMEWORKS = {
    "pydantic_ai": pydantic_ai,
    "langgraph": langgraph,
    "langgraph_repeatable": partial(langgraph, repeatable=["model"]),
}

if "FRAMEWORK" in os.environ:
    app = Runwire([FRAMEWORKS[os.environ["FRAMEWORK"]](Path("ledger"))], flush_ms=10)
