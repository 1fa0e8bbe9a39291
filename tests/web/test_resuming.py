"""Whatever breaks in mid-answer, the page ends with the exact text, once."""

import asyncio
import re

from playwright.async_api import expect

from runwire import Agent, agent
from tests.support.fake_model import HANG
from tests.support.process import ServerProcess


async def test_a_reload_and_then_going_offline(chat, fake):
    second, third = asyncio.Event(), asyncio.Event()
    fake.reply("One, ", second, "two, ", third, "three.")
    api, console = await chat(Agent("a", model=fake.model()))
    await console.send("Count")
    await expect(console.answers).to_have_text("One,")

    await console.page.reload()
    await expect(console.answers).to_have_text("One,")
    second.set()
    await expect(console.answers).to_have_text("One, two,")

    await console.page.context.set_offline(True)
    await expect(console.connection).to_have_text("Reconnecting")
    third.set()
    await api.chat("a", console.page.url.rpartition("/")[2]).settled()
    await console.send("Written while offline")
    await console.turns_are("running", "sending")

    await console.page.context.set_offline(False)
    await console.turns_are("completed", "completed")
    await expect(console.answers).to_have_text(["One, two, three.", "OK"])
    await expect(console.connection).to_have_text("Live")
    assert len(fake.requests) == 2


async def test_kill_9_and_a_restart(tab, fake, tmp_path):
    fake.reply("The first try", HANG)
    fake.reply("The whole ", "answer.")
    async with ServerProcess(tmp_path, "--model", "openai:fake", env=fake.env) as server:
        link = await anext(line async for line in server.process.stdout if b"#code=" in line)
        console = await tab(server.url)
        await console.page.goto(link.split()[-1].decode())
        await console.send("Hi")
        await expect(console.answers).to_have_text("The first try")
        assert "code" not in console.page.url
        assert await console.page.evaluate("document.cookie + JSON.stringify(localStorage)") == "{}"

        await server.kill()
        await expect(console.connection).to_have_text("Reconnecting")
        await server.start()
        await console.turns_are("completed")
        await expect(console.answers).to_have_text(["The whole answer."])

        await console.page.get_by_role("link", name="Trajectory").click()
        for row in ("model.*Interrupted", "The first try.*Retracted", "Recovered", "The whole answer"):
            await expect(console.page.locator(".row", has_text=re.compile(row))).to_have_count(1)


FOLLOW = """url => new Promise(resolve => {
    const source = new EventSource(url);
    window.text = "";
    source.addEventListener("token", event => { window.text += JSON.parse(event.data).data.text; });
    source.onerror = () => source.readyState === EventSource.CLOSED && resolve(window.text);
})"""


async def test_plain_event_source_resumes_and_stops_by_itself(serve, tab):
    go_on = asyncio.Event()

    @agent(recover=True)
    async def count(run):
        await run.say("One, ")
        await run.step("keep what was said", asyncio.sleep, 0, repeatable=True)
        await go_on.wait()
        await run.say("two.")

    api = await serve(count)
    session = api.as_user("ann").chat("count")
    await session.send()
    by_cookie = await tab(api.url)
    await by_cookie.sign_in()
    by_ticket = await by_cookie.page.context.browser.new_page()
    ticket = (await session.post("tickets")).json["ticket"]
    following = []
    for page, query in ((by_cookie.page, ""), (by_ticket, f"?ticket={ticket}")):
        await page.goto(f"{api.url}/healthz")
        following.append(asyncio.create_task(page.evaluate(FOLLOW, f"{session.path}/sse/connect{query}")))
        await page.wait_for_function("window.text === 'One, '")

    await api.restart(crash=True)
    go_on.set()
    assert await asyncio.gather(*following) == ["One, two.", "One, two."]
