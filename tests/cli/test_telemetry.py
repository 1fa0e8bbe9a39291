"""What operators see: metrics, logs and spans, from a real process."""

import json

from aiohttp import web
from aiohttp.test_utils import TestServer as Collector
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.api import KEY, Api, eventually
from tests.support.fake_model import HANG, Call, HttpError
from tests.support.metrics import scrape, total
from tests.support.process import ServerProcess

APP = """
import logging, os
from runwire import Agent, Runwire, tool

@tool(approval=True)
def refund(amount: int) -> str:
    '''Refund an order.'''
    logging.getLogger("shop").warning("Paid\\nwith %s", os.environ["RUNWIRE_API_KEY"])
    return "a private result"

app = Runwire([Agent("support", model="openai:fake", tools=[refund])], log_format="json")
"""


def attributes(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}


async def test_runs_show_in_the_metrics_the_log_and_the_trace(tmp_path, http, fake):
    exported = []

    async def collect(request):
        exported.append(await request.read())
        return web.Response()

    receiver = web.Application()
    receiver.router.add_post("/v1/traces", collect)
    fake.reply("Checking.", Call("refund", {"amount": 5}))
    fake.reply("a private answer")
    fake.reply(HttpError(400))
    fake.reply("Half", HANG)
    (tmp_path / "app.py").write_text(APP)
    async with Collector(receiver, host="127.0.0.1") as collector:
        env = fake.env | {"OTEL_EXPORTER_OTLP_ENDPOINT": str(collector.make_url("")), "NO_PROXY": "127.0.0.1"}
        async with ServerProcess(tmp_path, "app.py", env=env) as server:
            api = Api(http, server.url)
            chat = api.chat("support")
            await chat.decide((await chat.ask("a private question"))["pendingApprovals"][0])
            run = await chat.settled()
            usage = (await chat.replay())[-2]["data"]["usage"]
            await api.chat("support", "bad").ask()
            await chat.get("snapshot", ticket="a-private-ticket")
            async with api.chat("support", "open").stream() as events:
                await events.until("token")
                samples = await scrape(api)

            async def no_readers():
                return total(await scrape(api), "runwire_readers") == 0

            await eventually(no_readers)
            assert (await Api(http, server.url, None).get("/readyz")).status == 200
            assert (await Api(http, server.url, None).get("/metrics")).status == 401
            for caller in (api.as_user("ann"), api.as_user("bob", role="operator", tenant="other")):
                assert (await caller.get("/metrics")).status == 403

    for name, labels, value in [
        ("runs_total", {"agent": "support", "status": "completed"}, 1),
        ("runs_total", {"status": "failed"}, 1),
        ("runs_running", {}, 1),
        ("readers", {}, 1),
        ("queue_wait_seconds_count", {}, 3),
        ("first_token_seconds_bucket", {"le": "+Inf"}, 2),
        ("approvals_total", {"outcome": "requested"}, 1),
        ("approvals_total", {"outcome": "approve"}, 1),
        ("tokens_total", {"direction": "input"}, usage["inputTokens"]),
        ("tokens_total", {"direction": "output"}, usage["outputTokens"]),
    ]:
        assert total(samples, f"runwire_{name}", **labels) == value, name
    assert total(samples, "runwire_commit_seconds_sum") > 0

    (paid,) = (line for line in map(json.loads, server.log.splitlines()) if line["logger"] == "shop")
    assert (paid["message"], paid["session_id"], paid["run_id"]) == ("Paid\nwith ***", "s", run["runId"])
    assert KEY not in server.log

    batches = [
        batch for body in exported for batch in ExportTraceServiceRequest.FromString(body).resource_spans
    ]
    spans = [
        s for b in batches for scope in b.scope_spans if scope.scope.name == "runwire" for s in scope.spans
    ]
    runs = {s.span_id: s for s in spans if attributes(s).get("runwire.run.id") == run["runId"]}
    # One span up to the pause and one after it. The replayed model call is not there twice.
    assert [span.name for span in runs.values()] == ["invoke_agent support"] * 2
    steps = [span for span in spans if span.parent_span_id in runs]
    assert [span.name for span in steps] == ["chat fake", "execute_tool refund", "chat fake"]
    assert attributes(steps[0])["gen_ai.provider.name"] == "openai"
    assert sum(attributes(s).get("gen_ai.usage.output_tokens", 0) for s in steps) == usage["outputTokens"]
    assert [span.name for span in spans if span.status.code] == ["chat fake", "invoke_agent support"]
    assert not any(b"private" in body for body in exported)
