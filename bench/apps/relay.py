"""A plain FastAPI relay on the `openai` SDK."""

import json

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from openai import AsyncOpenAI
from pydantic import BaseModel

app = FastAPI()
client = AsyncOpenAI()


class Chat(BaseModel):
    message: str


@app.post("/chat")
async def chat(body: Chat):
    async def events():
        messages = [{"role": "user", "content": body.message}]
        async for chunk in await client.chat.completions.create(
            model="bench", messages=messages, stream=True
        ):
            if chunk.choices and (text := chunk.choices[0].delta.content):
                yield f"data: {json.dumps({'text': text})}\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")
