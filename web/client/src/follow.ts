// Staying connected to an event stream.
import { parseJson } from "./json.ts";
import type { RunwireEvent } from "./schema.ts";
import { asError, type Call, chunks, RunwireError, type Transport } from "./transport.ts";
import { backoff, isHidden, onPage, sleep, Watchdog } from "./waiting.ts";

/** `idle`: nobody is subscribed, the session does not exist yet, or a hidden tab has nothing to wait for. */
export type Connection = "idle" | "connecting" | "live" | "reconnecting" | "failed";

export interface Source {
  path: string;
  /** Get ready to connect, and give the query that holds the cursor. */
  prepare(): Promise<Call["query"]>;
  deliver(events: RunwireEvent[]): void;
  /** The session is gone, or is not the one that the cursor came from. */
  reset(): void;
  report(connection: Connection, error: RunwireError | null): void;
  /** Whether a hidden tab must stay connected. Over HTTP/1.1, all tabs share six connections to a host. */
  busy(): boolean;
}

const STALE = ["not_found", "cursor_ahead", "cursor_expired"];
const TURN_MS = 12;

export class Follower {
  readonly #transport: Transport;
  readonly #source: Source;
  readonly #stopped = new AbortController();
  #nap = new AbortController();
  #watchdog: Watchdog | null = null;
  #failures = 0;

  constructor(transport: Transport, source: Source) {
    this.#transport = transport;
    this.#source = source;
    onPage("offline", () => this.#watchdog?.end(), this.#stopped.signal);
    onPage("visibilitychange", () => this.#mayRest() && this.#watchdog?.end(), this.#stopped.signal);
    queueMicrotask(() => this.#run());
  }

  /** If it is waiting to connect, do so now. */
  wake(): void {
    this.#nap.abort();
  }

  stop(): void {
    this.#stopped.abort();
    this.wake();
  }

  #mayRest(): boolean {
    return isHidden() && !this.#source.busy();
  }

  async #run(): Promise<void> {
    const stopped = this.#stopped.signal;
    while (!stopped.aborted) {
      this.#nap = new AbortController();
      const error = await this.#connect().then(() => null, asError);
      if (stopped.aborted) return;
      const connection = this.#judge(error);
      this.#source.report(connection, connection === "idle" ? null : error);
      const untilWoken = connection === "failed" || (connection === "idle" && this.#mayRest());
      await sleep(untilWoken ? Infinity : backoff(this.#failures++), this.#nap.signal);
    }
  }

  #judge(error: RunwireError | null): Connection {
    if (error && STALE.includes(error.code)) {
      this.#source.reset();
      return error.code === "not_found" ? "idle" : "reconnecting";
    }
    if (error && !error.transient && error.status < 500) return "failed";
    return this.#mayRest() ? "idle" : "reconnecting";
  }

  async #connect(): Promise<void> {
    const query = await this.#source.prepare();
    const watchdog = new Watchdog(this.#transport.silenceMs, this.#stopped.signal);
    this.#watchdog = watchdog;
    try {
      if (this.#mayRest()) return;
      const response = await this.#transport.open(this.#source.path, { query, signal: watchdog.signal });
      // Such as a proxy's sign-in page, which would pass for a stream that keeps ending.
      if (!response.headers.get("content-type")?.startsWith("text/event-stream"))
        throw new RunwireError("bad_response", "The answer is not an event stream.", 502);
      this.#source.report("live", null);
      const parse = eventParser();
      let turn = performance.now();
      for await (const chunk of chunks(response, watchdog)) {
        if (watchdog.signal.aborted) return;
        const events = parse(chunk);
        this.#failures = 0;
        if (events.length) this.#source.deliver(events);
        if (this.#mayRest()) return;
        // A long replay is always ready with more, and must not keep the page from drawing.
        if (performance.now() - turn > TURN_MS && chunk.length > 16_384) {
          await sleep(0);
          turn = performance.now();
        }
      }
    } finally {
      watchdog.end();
    }
  }
}

/** Takes a stream's bytes, cut anywhere, and gives the events that they complete. */
function eventParser(): (chunk: Uint8Array) => RunwireEvent[] {
  const decoder = new TextDecoder();
  let rest = "";
  return (chunk) => {
    const lines = decoder.decode(chunk, { stream: true }).split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    // The server writes each event on one line, which repeats what the `id` and `event` lines say.
    return lines
      .filter((line) => line.startsWith("data:"))
      .map((line) => parseJson<RunwireEvent>(line.slice(5)));
  };
}
