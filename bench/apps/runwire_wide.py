"""The usual agent with a tool that it does call, and a channel."""

import os

from bench.apps.runwire_agent import refund
from runwire import Agent, Runwire, tool
from runwire.channels import Webhook


@tool
async def fetch(size: int) -> str:
    """Fetch a report."""
    return ("A line of the report.\n" * (size // 22 + 1))[:size]


support = Agent("support", model="openai:bench", instructions="Help the customer.", tools=[refund, fetch])
app = Runwire([support], channels=[Webhook(url=os.environ["BRIDGE_URL"], secret=os.environ["BRIDGE_SECRET"])])
