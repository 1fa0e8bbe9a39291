import type { RunwireError, Session, SessionState } from "@runwire/client";
import { useEffect, useLayoutEffect, useReducer, useRef, useState } from "preact/hooks";
import { explain } from "./text.ts";

export function useRedraw(): () => void {
  return useReducer<number, void>((count) => count + 1, 0)[1];
}

export function useSession(session: Session): SessionState {
  const redraw = useRedraw();
  useLayoutEffect(() => session.subscribe(() => redraw()), [session]);
  return session.getSnapshot();
}

/** Runs something for a button, and keeps track of whether it is under way and why it failed. */
export function useAction() {
  const [state, setState] = useState({ busy: false, error: "" });
  async function run(work: () => Promise<unknown>): Promise<void> {
    setState({ busy: true, error: "" });
    const error = await work().then(() => "", explain);
    setState({ busy: false, error });
  }
  return { ...state, run };
}

export interface Listing<T> {
  /** Null until the first answer. */
  items: T[] | null;
  error: RunwireError | null;
  more: (() => void) | null;
  refresh(): void;
}

const POLL_MS = 4000;

/** A paged list that is fetched again every few seconds while the tab is in view. A new `key` starts afresh. */
export function useListing<T>(
  key: string,
  fetchPage: (cursor: string | null) => Promise<[T[], string | null]>,
): Listing<T> {
  const blank = {
    key,
    items: null as T[] | null,
    error: null as RunwireError | null,
    hasMore: false,
    pages: 1,
  };
  const latest = useRef(blank);
  if (latest.current.key !== key) latest.current = blank;
  const state = latest.current;
  const redraw = useRedraw();
  const [round, refresh] = useReducer<number, void>((count) => count + 1, 0);

  useEffect(() => {
    const over = new AbortController();
    async function load() {
      const items: T[] = [];
      let cursor: string | null = null;
      for (let page = 0; page === 0 || (cursor && page < state.pages); page++) {
        const [found, next]: [T[], string | null] = await fetchPage(cursor);
        items.push(...found);
        cursor = next;
      }
      return { items, hasMore: cursor !== null, error: null };
    }
    let timer: ReturnType<typeof setTimeout>;
    load()
      .catch((error) => ({ error }))
      .then((news) => {
        if (over.signal.aborted) return;
        Object.assign(state, news);
        redraw();
        timer = setTimeout(() => document.hidden || refresh(), POLL_MS);
      });
    addEventListener("visibilitychange", () => document.hidden || refresh(), { signal: over.signal });
    return () => {
      over.abort();
      clearTimeout(timer);
    };
  }, [key, round]);

  const more = () => {
    state.pages++;
    refresh();
  };
  return { items: state.items, error: state.error, more: state.hasMore ? more : null, refresh };
}
