"""A Pydantic AI agent: `runwire serve examples/adapters/pydantic_ai_app.py`.

It needs `pip install ".[pydantic-ai]" "pydantic-ai-slim[openai]"`, `OPENAI_MODEL` and `OPENAI_API_KEY`.
"""

import os

from pydantic_ai import Agent

from runwire import Runwire, from_pydantic_ai

agent = Agent(f"openai-chat:{os.environ['OPENAI_MODEL']}", name="support", instructions="Help the customer.")


@agent.tool_plain(requires_approval=True)
def refund(order_id: str) -> str:
    """Refund an order."""
    return f"Order {order_id} is refunded."


app = Runwire([from_pydantic_ai(agent)])
