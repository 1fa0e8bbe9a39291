import json

from tests.support.api import data_of

LONG = "长" * 20_000


async def reporter(run):
    await run.step("fetch", lambda: LONG)
    await run.card("report", body=LONG, title="Short")
    return run.message


async def test_pages_lines_and_the_stream_agree(serve):
    api = await serve(reporter)
    chat = api.chat("reporter")
    await chat.ask()
    async with api.stream("GET", f"{chat.trajectory_path}/stream") as stream:
        await stream.until("agent_state", state="completed")
        await chat.ask()
        await stream.until("agent_state", state="completed")
    paged, page = [], {"nextSequence": 0, "hasMore": True}
    while page["hasMore"]:
        page = (
            await api.get(f"{chat.trajectory_path}/events", afterSequence=page["nextSequence"], limit=5)
        ).json
        paged += page["events"]
    assert paged == stream.seen == await chat.trajectory()
    assert [event["sequence"] for event in paged] == list(range(1, page["nextSequence"] + 1))
    assert [event for event in paged if event["type"] != "step"] == await chat.replay()
    assert (await api.get(f"{chat.trajectory_path}/events/{len(paged) + 1}")).problem == (404, "not_found")


async def test_long_fields_go_by_reference_but_chat_text_stays_whole(serve):
    api = await serve(reporter)
    chat = api.chat("reporter")
    run = await chat.ask(LONG)
    assert (
        run["message"] == run["response"] == data_of(await chat.replay(), "complete")[0]["response"] == LONG
    )
    fields = run["parts"][0]["fields"]
    assert (fields["title"], fields["body"]["size"], fields["body"]["preview"][:3]) == (
        "Short",
        60_002,
        "长长长",
    )
    assert (await chat.get(f"blobs/{fields['body']['blobRef']}")).json == LONG

    events = await chat.trajectory()
    assert max(len(json.dumps(event)) for event in events) < 4000
    (step,) = [event for event in events if "output" in event["data"]]
    assert (await api.get(f"{chat.trajectory_path}/events/{step['sequence']}")).json["data"]["output"] == LONG
    for bad in ("x", "1.zz", "0.74657874", f"{2**70}.74657874", "1.6e6f"):
        assert (await chat.get(f"blobs/{bad}")).problem == (404, "not_found")
