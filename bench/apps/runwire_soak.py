"""The agents of the soak, and one that reports on the process from the inside."""

import asyncio
import json
import os
import sys

from bench.apps.runwire_agent import refund, support
from runwire import Agent, Run, RunError, Runwire, agent, tool
from runwire.models import OpenAIModel


@tool(repeatable=True)
def look_up(order_id: str) -> str:
    """Find an order."""
    return f"Order {order_id} has shipped."


model = OpenAIModel("fake", base_url=os.environ["SOAK_MODEL_URL"], api_key=os.environ["SOAK_MODEL_KEY"])
clerk = Agent("clerk", model=model, tools=[look_up, refund])


async def double(number: int) -> int:
    return 2 * number


@agent(recover=True)
async def workflow(run: Run) -> None:
    match run.message:
        case "ask":
            doubled = await asyncio.gather(*(run.step("double", double, n) for n in range(3)))
            await run.say(f"{(await run.ask('Who are you?')).text} {sum(doubled)}")
        case "copy":
            await run.artifact("copy.txt", await run.read(run.attachments[0]))
        case "fail":
            raise RunError("As asked.", code="as_asked")


async def vitals(run: Run) -> None:
    found = {"pid": os.getpid(), "tasks": len(asyncio.all_tasks()), "blocks": sys.getallocatedblocks()}
    await run.say(json.dumps(found))


app = Runwire([support, clerk, workflow, vitals])
