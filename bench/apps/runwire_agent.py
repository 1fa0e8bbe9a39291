"""An agent with one gated tool, on default settings."""

from runwire import Agent, Runwire, tool


@tool(approval=True)
async def refund(order_id: str, amount: float) -> str:
    """Refund an order."""
    return f"Refunded {amount} on {order_id}."


support = Agent("support", model="openai:bench", instructions="Help the customer.", tools=[refund])
app = Runwire([support])
