"""Runwire through each of its other dialects. Those whose clients post the conversation can post `turns`."""

from bench.targets.runwire import AUTH, Runwire


class Dialect(Runwire):
    def __init__(self, turns=0):
        super().__init__(type(self).__name__)
        self._earlier = [
            (role, f"Message {turn} of the {role}. " * 3)
            for turn in range(turns)
            for role in ("user", "assistant")
        ]

    def request(self, session, prompt):
        url, body = self.body(session, [*self._earlier, ("user", prompt)])
        return {"url": url, "json": body, "headers": AUTH}


class Simple(Dialect):
    def body(self, session, messages):
        return "/api/v1/agent/stream", {"session_id": session, "user_prompt": messages[-1][1]}

    def text(self, data):
        return data.get("delta")


class OpenAi(Dialect):
    def body(self, session, messages):
        posted = [{"role": role, "content": text} for role, text in messages]
        return "/v1/chat/completions", {"model": "support", "stream": True, "messages": posted}

    def text(self, data):
        return data["choices"] and data["choices"][0]["delta"].get("content")


class AgUi(Dialect):
    def body(self, session, messages):
        posted = [{"id": f"m{n}", "role": role, "content": text} for n, (role, text) in enumerate(messages)]
        return "/v1/agents/support/ag-ui", {"threadId": session, "runId": session, "messages": posted}

    def text(self, data):
        return data["delta"] if data["type"] == "TEXT_MESSAGE_CONTENT" else None


class AiSdk(Dialect):
    def body(self, session, messages):
        posted = [
            {"id": f"m{n}", "role": role, "parts": [{"type": "text", "text": text}]}
            for n, (role, text) in enumerate(messages)
        ]
        return "/v1/agents/support/ai-sdk", {"id": session, "messages": posted}

    def text(self, data):
        return data["delta"] if data["type"] == "text-delta" else None
