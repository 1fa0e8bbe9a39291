"""`--blobs`, on a folder and on a real S3-compatible server."""

import asyncio
import os
import secrets

import pytest

from runwire import SetupError
from runwire.settings import Settings
from runwire.store import copying
from runwire.store.base import Change, Record, StoreError
from runwire.store.offload import objects
from tests.support.api import data_of, eventually
from tests.support.s3 import S3
from tests.support.stores import Opened, events

LARGE = b"large" * 20_000


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with S3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def bucket(s3, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3.client_env.items():
        monkeypatch.setenv(name, value)
    prefix = secrets.token_hex(4)
    return f"s3://blobs/{prefix}", s3.bucket / prefix


@pytest.fixture(params=["folder", "s3"])
def place(request, tmp_path):
    """What `--blobs` is given, and where its objects can be seen on disk."""
    return (
        request.getfixturevalue("bucket") if request.param == "s3" else (str(tmp_path / "b"), tmp_path / "b")
    )


def kept(folder):
    return [path for path in folder.glob("*/*/*") if path.parent.name != "runwire"]


@pytest.fixture
def gate(monkeypatch):
    """Uploads to a folder wait until it is set. `reached` is set when one does."""
    gate, put = asyncio.Event(), objects.Folder.put
    gate.reached = asyncio.Event()

    async def slowly(self, path, data):
        if not path.endswith("/runwire"):
            gate.reached.set()
            await gate.wait()
        await put(self, path, data)

    monkeypatch.setattr(objects.Folder, "put", slowly)
    return gate


async def idle(db):
    async def no_jobs():
        return not await db.store.soonest("store/objects", 1)

    await eventually(no_jobs)


async def test_uploads_and_large_payloads_leave_redis_and_go_with_their_session(serve, redis, place):
    async def echo(run):
        await run.say(run.message)

    blobs, folder = place
    url, photo, text = redis.url(), os.urandom(500_000), secrets.token_hex(100_000)
    a, b = [(await serve(echo, store=url, blobs=blobs)).chat("echo") for _ in range(2)]
    file_id = (await a.upload("photo.jpg", photo)).json["fileId"]
    async with b.connect(follow="true") as stream:
        await a.ask(text)
        await stream.until("complete", response=text)

    def held():
        keys = redis.call("KEYS", f"{url.rpartition('=')[2]}:*")
        return sum(redis.call("MEMORY", "USAGE", key, "SAMPLES", 0) or 0 for key in keys)

    await eventually(lambda: held() < 30_000)
    assert (await b.get(f"files/{file_id}")).body == photo
    assert data_of(await b.replay(), "user_message")[0]["text"] == text
    assert len(kept(folder)) >= 4
    assert (await b.api.request("DELETE", "/v1/agents/echo/sessions/s")).status == 204
    await eventually(lambda: not kept(folder))


async def test_no_commit_or_read_waits_for_a_move_and_a_restart_finishes_it(store_url, tmp_path, gate):
    async with Opened(store_url, blobs=str(tmp_path / "b")) as db:
        db.store._moving.cancel()
        await db.commit(Change("a", events=events(LARGE), records=[Record("a", "k", LARGE)]))
        await db.store.close()
        await db.open()
        await gate.reached.wait()
        await db.commit(Change("a", events=events(b"small")))
        assert await db.bodies("a") == [(1, LARGE), (2, b"small")]
        gate.set()
        await idle(db)
        assert [file.read_bytes() for file in kept(tmp_path / "b")] == [LARGE, LARGE]
        assert await db.bodies("a") == [(1, LARGE), (2, b"small")]
        assert await db.store.get("a", ["k"]) == [LARGE]


@pytest.mark.parametrize("what", ["event", "upload"])
async def test_a_wipe_during_an_upload_leaves_only_what_came_after(store_url, tmp_path, gate, what):
    async with Opened(store_url, blobs=str(tmp_path / "b")) as db:
        old = (
            db.commit(Change("a", events=events(LARGE)))
            if what == "event"
            else db.store.put_blob("a", "f", b"1")
        )
        uploading = asyncio.create_task(old)
        await gate.reached.wait()
        await db.commit(Change("a", wipe=True))
        gate.set()
        await uploading
        await db.store.put_blob("a", "f", b"new")
        await idle(db)
        assert [file.read_bytes() for file in kept(tmp_path / "b")] == [b"new"]
        assert await db.store.get_blob("a", "f") == b"new"


async def test_a_lost_object_is_an_error_and_never_a_gap(store_url, tmp_path):
    async with Opened(store_url, blobs=str(tmp_path / "b")) as db:
        await db.commit(Change("a", events=events(LARGE)))
        await idle(db)
        kept(tmp_path / "b")[0].unlink()
        with pytest.raises(StoreError, match="blob storage"):
            await db.bodies("a")


async def test_a_folder_that_is_unmounted_is_not_made_anew_or_taken_for_empty(store_url, tmp_path):
    folder, away = tmp_path / "b", tmp_path / "away"
    async with Opened(store_url, blobs=str(folder)) as db:
        await db.store.put_blob("old", "f", b"photo")
        folder.rename(away)
        folder.mkdir()
        with pytest.raises(StoreError, match="blob storage"):
            await db.store.put_blob("a", "f", b"photo")
        await db.commit(Change("a", events=events(LARGE)), Change("old", wipe=True))
        scheduled = {work.token for work in await db.store.soonest("store/objects", 9)}

        async def both_put_off():
            jobs = await db.store.soonest("store/objects", 9)
            return sum(not work.held and work.token not in scheduled for work in jobs) == 2

        await eventually(both_put_off)
        away.replace(folder)
        await eventually(
            lambda: [file.stat().st_size for file in folder.glob("*/*/" + "?" * 24)] == [100_000]
        )
        assert await db.bodies("a") == [(1, LARGE)]


async def test_a_copied_record_that_no_wipe_would_reach_leaves_no_object(store_url, redis, tmp_path):
    async with Opened(store_url) as db:
        records = [Record("a", "k", LARGE), Record("approvals", "k", LARGE)]
        await db.commit(Change("a", events=events(b"1"), records=records))
    target = {"store": redis.url(), "blobs": str(tmp_path / "b")}
    await copying.copy(Settings(store=store_url), Settings(**target))
    async with Opened(target["store"], blobs=target["blobs"]) as db:
        assert await db.store.get("approvals", ["k"]) == await db.store.get("a", ["k"]) == [LARGE]
        await db.commit(Change("a", wipe=True, records=[Record("approvals", "k", None)]))
        await idle(db)
        assert kept(tmp_path / "b") == []


async def test_a_node_with_another_place_or_none_is_refused(serve, tmp_path):
    async def quiet(run): ...

    await (await serve(quiet, blobs=str(tmp_path / "b"))).server.stop()
    with pytest.raises(SetupError, match="same place"):
        await serve(quiet, blobs=str(tmp_path / "other"))
    with pytest.raises(SetupError, match="same --blobs"):
        await serve(quiet)


async def test_it_cannot_be_turned_on_beside_a_node_that_runs_without_it(serve, redis, tmp_path):
    async def quiet(run): ...

    plain = await serve(quiet, store=(url := redis.url()))
    await plain.chat("quiet").ask()
    with pytest.raises(SetupError, match="Stop all nodes"):
        await serve(quiet, store=url, blobs=str(tmp_path / "b"))


async def test_a_wrong_secret_a_missing_bucket_and_an_unknown_scheme_are_named(redis, bucket, monkeypatch):
    with pytest.raises(SetupError, match="a folder, or s3://"):
        await Opened(redis.url(), blobs="ftp://127.0.0.1/x").open()
    with pytest.raises(SetupError, match=r"--blobs.*404"):
        await Opened(redis.url(), blobs="s3://no-such-bucket").open()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    with pytest.raises(SetupError, match=r"--blobs.*403") as caught:
        await Opened(redis.url(), blobs=bucket[0]).open()
    assert "not-the-secret" not in str(caught.value)
