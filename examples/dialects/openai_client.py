"""The agent as a model, with the `openai` package."""

import os

from openai import OpenAI

url = os.environ.get("RUNWIRE_URL", "http://127.0.0.1:8000")
client = OpenAI(base_url=f"{url}/v1", api_key=os.environ["RUNWIRE_API_KEY"])

messages = []
# The first answer is a prompt to approve the refund, and the second message replies to it.
for text in ("Refund order 7.", "approve"):
    messages.append({"role": "user", "content": text})
    answer = client.chat.completions.create(model="support", messages=messages).choices[0].message
    messages.append({"role": "assistant", "content": answer.content})
    print(answer.content)
