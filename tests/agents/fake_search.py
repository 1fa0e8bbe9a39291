"""SearXNG and Tavily on loopback, each strict about its own way of asking."""

from aiohttp import web
from aiohttp.test_utils import TestServer

KEY = "tvly-0123456789"
PAGES = [
    {"url": "https://a.example/tea", "title": "Tea", "content": "Tea is a drink.", "score": 0.9},
    {"url": "javascript:alert(1)", "title": "Trap", "content": "x"},
    {"url": "https://b.example/", "title": None},
    {"url": "https://c.example/", "title": "Third", "content": "More."},
]


class FakeSearch(TestServer):
    def __init__(self):
        app = web.Application()
        app.router.add_post("/searxng/search", self._searxng)
        app.router.add_post("/search", self._tavily)
        super().__init__(app)
        self.queries = []
        # Replaces the next answer.
        self.fault = None

    async def _searxng(self, request):
        form = await request.post()
        return self._answer(form["q"]) if form.get("format") == "json" else web.Response(text="<html>")

    async def _tavily(self, request):
        if request.headers.get("Authorization") != f"Bearer {KEY}":
            return web.json_response({"detail": {"error": "Unauthorized"}}, status=401)
        if len(query := (await request.json())["query"]) > 400:
            return web.json_response({"detail": {"error": "Query is too long."}}, status=400)
        return self._answer(query)

    def _answer(self, query):
        self.queries.append(query)
        fault, self.fault = self.fault, None
        return web.json_response({"query": query, "results": PAGES}) if fault is None else fault
