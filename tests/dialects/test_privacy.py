"""What posted history must not reveal, or leave behind."""


def ui_message(id_, role, text, *more):
    return {"id": id_, "role": role, "parts": [{"type": "text", "text": text}, *more]}


async def test_a_stranger_cannot_check_guesses_at_an_answer(api, fake):
    path, question = "/v1/agents/shop/ai-sdk", ui_message("1", "user", "My PIN?")
    fake.reply("4711")
    await api.as_user("ann").request("POST", path, json={"id": "s", "messages": [question]})

    # This file is looked at only if its turn does not match the stored one.
    question["parts"].append({"type": "file", "url": "data:;base64,?"})
    for guess in ("4", "5"):
        messages = [question, ui_message("2", "assistant", guess), ui_message("3", "user", "Hi")]
        answer = await api.as_user("bob").request("POST", path, json={"id": "s", "messages": messages})
        assert answer.problem == (404, "not_found")


async def test_a_conversations_pointer_goes_with_its_session(api):
    async def say(*messages):
        body = {"model": "shop", "messages": [{"role": role, "content": text} for role, text in messages]}
        return (await api.request("POST", "/v1/chat/completions", json=body)).headers["runwire-session-id"]

    async def delete(session):
        assert (await api.request("DELETE", api.chat("shop", session).path)).status == 204

    # Both begin alike, so the second takes the pointer over, and must keep it.
    first, second = await say(("user", "Hi")), await say(("user", "Hi"))
    await delete(first)
    assert await say(("user", "Hi"), ("assistant", "OK"), ("user", "More")) == second
    await delete(second)
    assert await api.runtime.store.scan("conversations", "", "~", 10) == []
