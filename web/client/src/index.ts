export { Runwire } from "./client.ts";
export { type Part, SessionFold } from "./fold.ts";
export type { Connection } from "./follow.ts";
export { parseJson } from "./json.ts";
export type { Draft, Outgoing } from "./outbox.ts";
export type * from "./schema.ts";
export { isBlobRef, isUnfinished, Session, type SessionState } from "./session.ts";
export { Trajectory } from "./trajectory.ts";
export { type Options, RunwireError } from "./transport.ts";
