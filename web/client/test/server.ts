// A scripted server on loopback, for the faults that a real one cannot be made to have.
import { EventEmitter, once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import type { TestContext } from "node:test";
import { type Options, Runwire, type Session, type SessionState } from "../src/index.ts";

export class Exchange {
  readonly url: URL;
  readonly body: string;
  readonly response: ServerResponse;

  constructor(response: ServerResponse, body: string) {
    this.url = new URL(response.req.url ?? "", "http://127.0.0.1");
    this.body = body;
    this.response = response;
  }

  json(value: unknown, status = 200): void {
    this.response.writeHead(status).end(JSON.stringify(value));
  }

  refuse(status: number, code: string): void {
    this.json({ code, detail: code }, status);
  }

  stream(...events: object[]): this {
    if (!this.response.headersSent) this.response.setHeader("content-type", "text/event-stream");
    this.response.write(frames(events) || ": keep-alive\n\n");
    return this;
  }
}

export function frames(events: object[]): string {
  return events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
}

export function event(sequence: number, type: string, data: object, runVersion = 1): object {
  return { sequence, type, sessionId: "s", runId: `r${runVersion}`, runVersion, timestamp: "", data };
}

export const opening = (sequence: number, version = 1, messageId = `m${version}`) =>
  event(sequence, "user_message", { messageId, text: "Hi", attachments: [] }, version);

export const token = (sequence: number, text: string, version = 1, partId = `p${version}`) =>
  event(sequence, "token", { partId, text }, version);

export const EMPTY = { sequence: 0, runs: [], hasMore: false };

export async function scripted(t: TestContext, options: Options = {}) {
  const waiting: Exchange[] = [];
  const arrivals = new EventEmitter();
  const server = createServer(async (request, response) => {
    waiting.push(new Exchange(response, await text(request)));
    arrivals.emit("request");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const session = new Runwire({ url, ...options }).session("a", "s");

  /** The next request whose path ends like this. */
  async function next(ending: string): Promise<Exchange> {
    for (;;) {
      const index = waiting.findIndex(({ url }) => url.pathname.endsWith(ending));
      if (index >= 0) return waiting.splice(index, 1)[0] as Exchange;
      await once(arrivals, "request");
    }
  }

  /** Subscribe to an empty session, and give its stream. */
  async function connected(): Promise<Exchange> {
    t.after(session.subscribe(() => {}));
    (await next("/snapshot")).json(EMPTY);
    return next("/connect");
  }

  return { session, next, connected };
}

export async function until(
  session: Session,
  holds: (state: SessionState) => unknown,
): Promise<SessionState> {
  let unsubscribe = () => {};
  const state = await new Promise<SessionState>((resolve) => {
    unsubscribe = session.subscribe((state) => holds(state) && resolve(state));
  });
  unsubscribe();
  return state;
}
