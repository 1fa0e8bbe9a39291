"""The server that the faults happen to. It and the tests signal to each other by files in its folder."""

import asyncio
import time
from pathlib import Path

from runwire import Agent, Run, Runwire, agent, tool


def note(action: str) -> None:
    with Path("ledger").open("a") as ledger:
        ledger.write(f"{action}\n")


async def pay() -> None:
    note("pay")
    while not Path("go").exists():
        await asyncio.sleep(0.01)


@agent(recover=True)
async def cashier(run: Run) -> None:
    await run.say("Before. ")
    if await run.approve("pay"):
        await run.step("pay", pay)
    await run.say("After.")


async def echo(run: Run) -> str:
    return run.message


async def flood(run: Run) -> None:
    for _ in range(int(run.message)):
        await run.say("x" * 50_000)
        await asyncio.sleep(0)


@tool
async def hog_the_loop() -> str:
    """Wait without awaiting."""
    note("hog")
    while not Path("go").exists():
        time.sleep(0.01)
    return "Hogged."


app = Runwire([cashier, echo, flood, Agent("assistant", model="openai:fake", tools=[hog_the_loop])])
