"""Long answers and logs. What keeps them quick is asserted; with `-s`, how quick they were is printed."""

import asyncio
import json

from playwright.async_api import expect


async def start_measuring(page):
    await page.context.browser.start_tracing(page=page, categories=["toplevel"])


async def report(page, what):
    """In CPU time, which other work on the machine does not stretch."""
    trace = json.loads(await page.context.browser.stop_tracing())["traceEvents"]
    threads = {event["tid"] for event in trace if event.get("args", {}).get("name") == "CrRendererMain"}
    longest = max(event.get("tdur", 0) for event in trace if event["tid"] in threads)
    print(f"\n{what}: the page's longest task took {longest / 1000:.0f} ms of CPU")


async def test_an_answer_of_20000_tokens(chat):
    halfway = asyncio.Event()

    async def long(run):
        for number in range(20_000):
            await run.say(f"**w{number}**\n\n" if number % 50 == 49 else f"w{number} ")
            if number % 100 == 0:
                await asyncio.sleep(0.02)
            if number == 10_000:
                await halfway.wait()

    _, console = await chat(long, flush_ms=100)
    page = console.page
    await start_measuring(page)
    await console.send("Go")
    last = console.answers.locator("p").last
    await expect(last).to_have_text("w10000")
    await expect(last).to_be_in_viewport()

    # A reader who scrolls up is left there, keeps their selection, and can type.
    await page.locator(".thread").evaluate("thread => thread.scrollTo(0, 0)")
    await expect(console.button("Go to the latest")).to_be_visible()
    await console.input.fill("Still here")
    await console.answers.locator("strong").first.select_text()
    halfway.set()
    await console.turns_are("completed")
    await report(page, "20,000 tokens")
    assert await page.evaluate("getSelection().toString()") == "w49"
    await expect(last).not_to_be_in_viewport()
    await expect(console.input).to_have_value("Still here")
    assert (await console.answers.inner_text()).split() == [f"w{number}" for number in range(20_000)]


async def test_a_trajectory_of_100000_events(chat):
    async def busy(run):
        card = await run.card("counter")
        for number in range(100_000):
            await card.update(name=f"n{number}")
            if number % 1000 == 0:
                await asyncio.sleep(0)

    api, console = await chat(busy)
    await api.chat("busy").ask()
    total = (await api.chat("busy").get("run-status")).json["sequence"]
    page, rows = console.page, console.page.get_by_role("option").and_(console.page.locator(".row"))
    await start_measuring(page)
    await console.go("trajectory", "busy", "s")
    await page.get_by_label("Every event").check()
    await expect(page.locator(".totals")).to_contain_text(f"{total:,}")
    await page.get_by_role("listbox").press("End")
    await expect(rows.last).to_contain_text(str(total))
    await expect(page.get_by_label("Details")).to_contain_text("completed")
    assert total > 100_000 and await rows.count() < 60
    await page.get_by_label("Filter").fill("n77777")
    await expect(rows).to_have_count(1)
    await report(page, "100,000 events")

    async with page.expect_download() as download:
        await console.button("JSONL").click()
    lines = (await (await download.value).path()).read_text().splitlines()
    assert [json.loads(line)["sequence"] for line in lines] == list(range(1, total + 1))
