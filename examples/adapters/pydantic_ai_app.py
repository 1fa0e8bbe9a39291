"""A Pydantic AI agent: `runwire serve examples/adapters/pydantic_ai_app.py`.

It needs `pip install ".[pydantic-ai]" "pydantic-ai-slim[openai]"`, and `OPENAI_API_KEY`.
"""

from pydantic_ai import Agent

from runwire import Runwire, from_pydantic_ai

agent = Agent("openai-chat:gpt-5", name="support", instructions="Help the customer.")


@agent.tool_plain(requires_approval=True)
def refund(order_id: str) -> str:
    """Refund an order."""
    return f"Order {order_id} is refunded."


app = Runwire([from_pydantic_ai(agent)])
