// Waiting that an abort, or the browser's news of the network and the tab, cuts short.

/** Doubles from 250 ms to 5 s, with jitter so that clients do not all come back at once. */
export function backoff(failures: number): number {
  return Math.min(250 * 2 ** failures, 5000) * (0.5 + Math.random() / 2);
}

/** Listen to the page, until the signal aborts. Node has no page, and hears nothing. */
export function onPage(type: string, listener: () => void, signal: AbortSignal): void {
  globalThis.addEventListener?.(type, listener, { signal });
}

export function isHidden(): boolean {
  return globalThis.document?.hidden ?? false;
}

export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const done = new AbortController();
    const wake = () => {
      clearTimeout(timer);
      done.abort();
      resolve();
    };
    const timer = Number.isFinite(ms) ? setTimeout(wake, ms) : undefined;
    signal?.addEventListener("abort", wake, { signal: done.signal });
    onPage("online", wake, done.signal);
    onPage("visibilitychange", wake, done.signal);
  });
}

/** Aborts when its parent does, or when it has not been fed for a while. Call `end` when done with it. */
export class Watchdog {
  readonly #controller = new AbortController();
  readonly #ms: number;
  #timer: ReturnType<typeof setTimeout> | undefined;
  readonly signal = this.#controller.signal;

  constructor(ms: number, parent?: AbortSignal) {
    this.#ms = ms;
    this.feed();
    parent?.addEventListener("abort", this.end, { signal: this.signal });
    if (parent?.aborted) this.end();
  }

  feed(): void {
    clearTimeout(this.#timer);
    if (!this.signal.aborted) this.#timer = setTimeout(this.end, this.#ms);
  }

  end = (): void => {
    clearTimeout(this.#timer);
    this.#controller.abort();
  };
}
