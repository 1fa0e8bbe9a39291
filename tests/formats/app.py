"""The agents whose runs are paused in the stores here. A change to their steps would strand those runs."""

import asyncio
from datetime import timedelta

from runwire import Agent, Approval, Run, agent, tool
from runwire.channels import from_table

CENTURY = timedelta(days=36_500)


def agents(model, done: list) -> list:
    """Each step and tool notes in `done` that it ran."""

    @tool(approval=Approval(expires=CENTURY))
    async def refund(amount: int) -> str:
        """Refund an order."""
        done.append(("refund", amount))
        return f"Refunded {amount}."

    async def price(item: str) -> dict:
        done.append(("price", item))
        return {"item": item, "cents": 100 * len(item)}

    @agent(recover=True)
    async def quote(run: Run) -> None:
        await run.say("Pricing. ")
        prices = await asyncio.gather(*(run.step("price", price, item) for item in ("tea", "cake")))
        name = await run.ask("Your name?", expires=CENTURY)
        note = await run.read(run.attachments[0])
        await run.say(f"{name.text} pays {[found['cents'] for found in prices]}. {note.decode()}")

    return [Agent("support", model=model, tools=[refund]), quote]


def channels(bridge) -> list:
    """The bridge's address is a setting, and not in the store, so its port may differ each time."""
    return [from_table(bridge.table() | {"give_up_s": CENTURY.total_seconds(), "backoff_s": 0.05})]
