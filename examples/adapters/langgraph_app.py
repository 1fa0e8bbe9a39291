"""A LangGraph graph: `runwire serve examples/adapters/langgraph_app.py`.

It needs `pip install ".[langgraph]" langchain langchain-openai`, and `OPENAI_API_KEY`.
"""

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware

from runwire import Runwire, from_langgraph


def refund(order_id: str) -> str:
    """Refund an order."""
    return f"Order {order_id} is refunded."


graph = create_agent("openai:gpt-5", [refund], middleware=[HumanInTheLoopMiddleware({"refund": True})])

app = Runwire([from_langgraph(graph, "support")])
