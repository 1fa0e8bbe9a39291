"""Chromium, and a page of the console in it."""

import os
import re
import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from tests.support.api import KEY

PATIENCE_MS = 30_000
DESKTOP = {"width": 1280, "height": 860}
PHONE = {"width": 390, "height": 780}

expect.set_options(timeout=PATIENCE_MS)


@asynccontextmanager
async def chromium():
    """The one that CHROMIUM names, or the one on PATH, or else Playwright's own."""
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path)
        try:
            yield browser
        finally:
            await browser.close()


class Console:
    """One tab. `faults` collects its uncaught errors, and whatever the content security policy refused."""

    def __init__(self, page, url):
        self.page, self.url = page, url
        self.faults = []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on(
            "console",
            lambda line: re.search("Content.Security|Trusted", line.text) and self.faults.append(line.text),
        )
        self.input = page.locator(".composer textarea")
        self.answers = page.locator(".answer > .markdown")
        self.connection = page.locator(".connection")

    async def sign_in(self, key=KEY):
        answer = await self.page.request.post(
            f"{self.url}/v1/sign-in", headers={"Authorization": f"Bearer {key}"}
        )
        assert answer.status == 204

    async def go(self, *route):
        await self.page.goto(f"{self.url}/#/{'/'.join(route)}")

    async def send(self, text):
        await self.input.fill(text)
        await self.input.press("Enter")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    async def turns_are(self, *statuses):
        turns = self.page.locator(".turn")
        await expect(turns).to_have_count(len(statuses))
        for index, status in enumerate(statuses):
            await expect(turns.nth(index)).to_have_attribute("data-status", status)
