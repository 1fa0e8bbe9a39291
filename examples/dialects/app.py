"""The server for the four clients in this folder: `runwire serve examples/dialects/app.py`.

Each client asks for a refund and approves it. They read `RUNWIRE_API_KEY`, and `RUNWIRE_URL` if it is set.
"""

from runwire import Agent, Runwire, tool


@tool(approval=True)
async def refund(order_id: str) -> str:
    """Refund an order."""
    return f"Order {order_id} is refunded."


app = Runwire([Agent("support", instructions="Help the customer.", tools=[refund])])
