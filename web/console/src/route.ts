// The address lives in the fragment, so the server needs one page and no knowledge of its prefix.
import { useEffect, useState } from "preact/hooks";

const PAGES = ["chat", "trajectory", "approvals", "deliveries"] as const;

export interface Route {
  page: (typeof PAGES)[number];
  agentId?: string;
  sessionId?: string;
}

// Ids hold only characters that need no escaping.
export function href(page: Route["page"], ...ids: string[]): string {
  return ["#", page, ...ids].join("/");
}

export function go(page: Route["page"], ...ids: string[]): void {
  location.hash = href(page, ...ids);
}

export function useRoute(): Route {
  const [, changed] = useState(0);
  useEffect(() => {
    const listener = () => changed((count) => count + 1);
    addEventListener("hashchange", listener);
    listener();
    return () => removeEventListener("hashchange", listener);
  }, []);
  const [, page, agentId, sessionId] = location.hash.split("/");
  return { page: PAGES.find((known) => known === page) ?? "chat", agentId, sessionId };
}
