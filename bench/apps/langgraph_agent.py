"""An agent with one gated tool, for the LangGraph dev server."""

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI


async def refund(order_id: str, amount: float) -> str:
    """Refund an order."""
    return f"Refunded {amount} on {order_id}."


graph = create_agent(
    ChatOpenAI(model="bench"),
    tools=[refund],
    system_prompt="Help the customer.",
    middleware=[HumanInTheLoopMiddleware(interrupt_on={"refund": True})],
)
