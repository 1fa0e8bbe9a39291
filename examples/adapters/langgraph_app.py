"""A LangGraph graph: `runwire serve examples/adapters/langgraph_app.py`.

It needs `pip install ".[langgraph]" langchain langchain-openai`, `OPENAI_MODEL` and `OPENAI_API_KEY`.
"""

import os

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware

from runwire import Runwire, from_langgraph


def refund(order_id: str) -> str:
    """Refund an order."""
    return f"Order {order_id} is refunded."


model = f"openai:{os.environ['OPENAI_MODEL']}"
graph = create_agent(model, [refund], middleware=[HumanInTheLoopMiddleware({"refund": True})])

# The node that calls the model has no other effect, so after a crash it can simply run again.
app = Runwire([from_langgraph(graph, "support", repeatable=["model"])])
