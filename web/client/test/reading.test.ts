import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { Runwire } from "../src/index.ts";
import { EMPTY, event, frames, opening, scripted, token, until } from "./server.ts";

test("a broken stream resumes from its cursor, and what comes twice counts once", async (t) => {
  const { session, next, connected } = await scripted(t);
  const first = (await connected()).stream(opening(1), token(2, "Hel"));
  const heard: number[] = [];
  t.after(session.onEvent(({ sequence }) => heard.push(sequence)));
  await until(session, ({ sequence }) => sequence === 2);
  first.response.end(frames([token(3, "half a frame")]).slice(0, 40));

  const second = await next("/connect");
  assert.equal(second.url.searchParams.get("afterSequence"), "2");
  assert.equal(session.getSnapshot().connection, "reconnecting");
  second.stream(token(2, "Hel"), token(3, "lo"));
  const { runs, connection } = await until(session, ({ sequence }) => sequence === 3);
  assert.deepEqual([runs[0]?.response, connection, heard], ["Hello", "live", [1, 2, 3]]);
});

test("late, retracted, foreign and unknown events stay out of the answer", async (t) => {
  const { session, connected } = await scripted(t);
  (await connected()).stream(
    opening(1),
    opening(2, 2),
    token(3, "wrong", 2, "draft"),
    event(4, "retract", { partIds: ["draft"] }, 2),
    token(5, "old", 1),
    event(6, "from_the_future", { partId: "p2", text: "?" }, 2),
    { ...token(7, "elsewhere", 2), sessionId: "other" },
    token(8, "new", 2),
  );
  const { runs } = await until(session, ({ sequence }) => sequence === 8);
  assert.deepEqual(
    runs.map((run) => run.response),
    ["old", "new"],
  );
});

test("bytes may be cut anywhere", async (t) => {
  const { session, connected } = await scripted(t);
  const { response } = (await connected()).stream();
  const text = "你好 🙂\u2028\n\ndata: x";
  for (const byte of Buffer.from(frames([opening(1), token(2, text)]))) {
    response.write(Buffer.of(byte));
    await setImmediate();
  }
  assert.equal((await until(session, ({ sequence }) => sequence === 2)).runs[0]?.response, text);
});

test("a run that has not changed is the same object, and an old state never changes", async (t) => {
  const { session, connected } = await scripted(t);
  const stream = (await connected()).stream(opening(1), opening(2, 2), token(3, "a", 2));
  const before = await until(session, ({ sequence }) => sequence === 3);
  stream.stream(token(4, "b", 2));
  const after = await until(session, ({ sequence }) => sequence === 4);
  assert.equal(after.runs[0], before.runs[0]);
  assert.deepEqual([before.runs[1]?.response, after.runs[1]?.response], ["a", "ab"]);
  assert.equal(session.getSnapshot(), after);
});

test("a silent connection is replaced", async (t) => {
  const { next, connected } = await scripted(t, { silenceMs: 3000 });
  const silent = (await connected()).stream(opening(1));
  await once(silent.response, "close");
  assert.equal((await next("/connect")).url.searchParams.get("afterSequence"), "1");
});

test("a page in place of the stream is a failure, and is tried again", async (t) => {
  const { session, next, connected } = await scripted(t);
  (await connected()).response.setHeader("content-type", "text/html").end("<h1>Sign in</h1>");
  const { error } = await until(session, ({ connection }) => connection === "reconnecting");
  assert.equal(error?.code, "bad_response");
  (await next("/connect")).stream();
  await until(session, ({ connection }) => connection === "live");
});

test("a cursor that the server does not know brings a new snapshot", async (t) => {
  const { session, next, connected } = await scripted(t);
  (await connected()).stream(opening(7)).response.end();
  (await next("/connect")).refuse(409, "cursor_ahead");
  (await next("/snapshot")).json({ ...EMPTY, sequence: 2 });
  assert.equal((await next("/connect")).url.searchParams.get("afterSequence"), "2");
  assert.deepEqual(session.getSnapshot().runs, []);
});

test("a 401 gets one new token, and a second one ends the trying", async (t) => {
  let issued = 0;
  const { session, next, connected } = await scripted(t, { token: async () => `t${++issued}` });
  (await connected()).refuse(401, "unauthorized");
  const again = await next("/connect");
  assert.equal(again.response.req.headers.authorization, "Bearer t2");
  again.refuse(401, "unauthorized");
  assert.equal((await until(session, ({ connection }) => connection === "failed")).error?.status, 401);

  session.reconnect();
  (await next("/connect")).stream();
  assert.equal((await until(session, ({ connection }) => connection === "live")).error, null);
});

test("the last subscriber to leave closes the connection", async (t) => {
  const { session, next } = await scripted(t);
  const unsubscribe = session.subscribe(() => {});
  (await next("/snapshot")).json(EMPTY);
  const { response } = (await next("/connect")).stream();
  unsubscribe();
  await once(response, "close");
  assert.equal(session.getSnapshot().connection, "idle");
});

test("an address or a token that no request could use is refused at once", async () => {
  assert.throws(() => new Runwire({ url: "localhost:8000" }), /must begin with http/);
  const client = new Runwire({ url: "http://127.0.0.1", token: "密钥" });
  await assert.rejects(client.agents(), { code: "invalid_request" });
});
