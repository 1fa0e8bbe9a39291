"""One agent in `FRAMEWORK`, served by Runwire (`app`) and streamed with nothing around it (`bare`)."""

import json
import os

from runwire import Runwire, from_langgraph, from_pydantic_ai


async def refund(order_id: str, amount: float) -> str:
    """Refund an order."""
    return f"Refunded {amount} on {order_id}."


if os.environ["FRAMEWORK"] == "pydantic-ai":
    from pydantic_ai import Agent, Tool

    agent = Agent("openai-chat:bench", instructions="Help.", tools=[Tool(refund, requires_approval=True)])
    app = Runwire([from_pydantic_ai(agent, "support")])

    async def tokens(prompt, session):
        async with agent.run_stream(prompt) as result:
            async for text in result.stream_text(delta=True, debounce_by=None):
                yield text

else:
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver

    graph = create_agent(
        ChatOpenAI(model="bench"), [refund], system_prompt="Help.", checkpointer=InMemorySaver()
    )
    app = Runwire([from_langgraph(graph, "support")])

    async def tokens(prompt, session):
        config = {"configurable": {"thread_id": session}}
        async for chunk, _ in graph.astream({"messages": [prompt]}, config, stream_mode="messages"):
            yield chunk.content


async def bare(scope, receive, send):
    request = json.loads((await receive())["body"])
    await send({"type": "http.response.start", "status": 200})
    async for text in tokens(request["message"], scope["path"]):
        frame = b"data: %b\n\n" % json.dumps({"type": "token", "data": {"text": text}}).encode()
        await send({"type": "http.response.body", "body": frame, "more_body": True})
    await send({"type": "http.response.body"})
