import { Runwire, type Session } from "@runwire/client";

// The page's own folder, so that any mount prefix works. A cookie says who is asking.
export const client = new Runwire({ url: new URL(".", location.href).href });

const KEPT = 20;
const sessions = new Map<string, Session>();

/** The same object for a recent session, so that it shows at once and its outbox survives a look elsewhere. */
export function sessionOf(agentId: string, sessionId?: string): Session {
  const session = sessions.get(`${agentId}/${sessionId}`) ?? client.session(agentId, sessionId);
  sessions.set(`${agentId}/${session.id}`, session);
  for (const [key, old] of sessions) {
    if (sessions.size > KEPT && old !== session && !old.getSnapshot().outbox.length) sessions.delete(key);
  }
  return session;
}
