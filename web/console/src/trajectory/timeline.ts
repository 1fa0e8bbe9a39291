// Events to rows: a step's start and end are one row, and so is each stretch of text.
import { type BlobRef, isBlobRef, type RunwireEvent, type Step } from "@runwire/client";
import { gist, isRecord } from "../text.ts";

export type Category = "model" | "tool" | "step" | "wait" | "output" | "state" | "problem";

export interface Run {
  version: number;
  message: string;
  status: string;
  began: number;
  /** The time of its latest event, from its start. */
  elapsed: number;
  /** Waiting and downtime that the bars leave out, so that an hour's pause does not flatten every step. */
  skipped: number;
  /** Set once it has ended. Deliveries can come later. */
  durationMs?: number;
  firstTokenMs?: number;
  inputTokens: number;
  outputTokens: number;
  rows: Row[];
  /** Rows that later events add to, by step key or part id. */
  open: Map<string, Row>;
}

export interface Row {
  run: Run;
  category: Category | "run";
  name: string;
  detail: string;
  /** A step's phase, or `interrupted`, `retracted` or `recovered`. */
  status: string;
  depth: number;
  first: RunwireEvent;
  last: RunwireEvent;
  /** Places on the run's bar axis. */
  start: number;
  end: number;
  durationMs?: number;
  /** Of a stretch of text or thinking. */
  text?: string;
  /** The same, as it came. A long piece is only a reference. */
  pieces?: (string | BlobRef)[];
}

const STEP_CATEGORIES: Record<string, Category> = {
  model: "model",
  tool: "tool",
  approval: "wait",
  input: "wait",
  error: "problem",
};

export class Timeline {
  readonly runs = new Map<string, Run>();
  /** One row for each event. */
  readonly events: Row[] = [];
  recoveries = 0;

  add(event: RunwireEvent): void {
    const run = this.#runOf(event);
    const at = run.elapsed - run.skipped;
    const row: Row = {
      run,
      ...describe(event),
      status: "",
      depth: 0,
      first: event,
      last: event,
      start: at,
      end: at,
    };
    this.events.push(row);
    const { type, data } = event;
    switch (type) {
      case "user_message":
        run.message = row.detail;
        run.rows.push({ ...row, category: "run" });
        break;
      case "step":
        this.#step(data, row);
        break;
      case "token":
      case "thinking_content": {
        run.firstTokenMs ??= run.elapsed;
        const part = this.#span(data.partId, { ...row, name: type === "token" ? "answer" : "thinking" });
        part.pieces ??= [];
        part.pieces.push(data.text);
        part.text = (part.text ?? "") + shown(data.text);
        if (part.detail.length < 200) part.detail = gist(part.text);
        break;
      }
      case "structured_block":
        // These cards only repeat their steps.
        if (!["toolCall", "skillCall", "subAgent", "rag"].includes(data.kind))
          this.#span(data.partId, row).status = data.status;
        break;
      case "retract":
        for (const part of listed(data.partIds).map((id) => run.open.get(id)))
          if (part) part.status = "retracted";
        run.rows.push(row);
        break;
      case "agent_state":
        run.status = data.state === "resumed" ? "running" : data.state;
        if (data.reason === "recovered") this.#recovered(row);
        else if (["completed", "failed", "cancelled"].includes(data.state)) {
          run.durationMs = run.elapsed;
          closeSteps(run, "cancelled", true);
        }
        break;
      case "node": {
        const step = run.open.get(`step ${data.key}`);
        if (step && (data.intent || data.action)) step.detail = data.intent ?? data.action ?? "";
        break;
      }
      case "thinking_start":
      case "thinking_end":
      case "human_approval_required":
      case "human_approval_resolved":
      case "human_input_required":
      case "human_input_received":
        break;
      default:
        run.rows.push(row);
    }
  }

  #runOf({ runId, runVersion, timestamp, type, data }: RunwireEvent): Run {
    const time = Date.parse(timestamp);
    const run = this.runs.get(runId) ?? {
      ...{ version: runVersion, message: "", status: "queued", began: time, elapsed: 0, skipped: 0 },
      ...{ inputTokens: 0, outputTokens: 0, rows: [], open: new Map() },
    };
    this.runs.set(runId, run);
    const gap = Math.max(0, time - run.began - run.elapsed);
    if (run.status !== "running" || (type === "agent_state" && data.reason === "recovered")) {
      run.skipped += Math.max(0, gap - Math.max(100, (run.elapsed - run.skipped) / 4));
    }
    run.elapsed += gap;
    return run;
  }

  /** Begin a row, or stretch the one that has this key. */
  #span(key: string, row: Row): Row {
    const { run } = row;
    const known = run.open.get(key);
    if (known) {
      const durationMs = Date.parse(row.last.timestamp) - Date.parse(known.first.timestamp);
      return Object.assign(known, { last: row.last, end: row.end, durationMs });
    }
    const begun = { ...row };
    run.open.set(key, begun);
    run.rows.push(begun);
    return begun;
  }

  #step(step: Step, row: Row): void {
    if (step.kind === "pause") return;
    const { run } = row;
    const key = `step ${step.key}`;
    const known = run.open.get(key);
    // A step that is done again gets a row of its own. Only an unknown outcome ends an interrupted one.
    if (step.phase === "started" || !(known?.status === "started" || known?.status === "interrupted"))
      run.open.delete(key);
    const span = this.#span(key, row);
    span.status = step.phase;
    // The key of a step inside another begins with that one's.
    const outer = [...step.key.matchAll(/\//g)].filter(({ index }) =>
      run.open.has(`step ${step.key.slice(0, index)}`),
    );
    span.depth = Math.min(4, outer.length);
    if (span.category !== "wait") span.durationMs = step.durationMs ?? span.durationMs;
    if (step.error || span.category === "wait" || !span.detail) span.detail = row.detail;
    run.inputTokens += step.usage?.inputTokens ?? 0;
    run.outputTokens += step.usage?.outputTokens ?? 0;
  }

  #recovered(row: Row): void {
    this.recoveries++;
    closeSteps(row.run, "interrupted", false);
    row.run.rows.push({ ...row, category: "problem", name: "recovered", detail: "", status: "recovered" });
  }
}

// In a trajectory, any long field may be a reference in place of what its type says.
const shown = (value: unknown) => (isBlobRef(value) ? `${value.preview}…` : value);
const listed = <T>(value: T[]) => (isBlobRef(value) ? [] : value);

function closeSteps(run: Run, status: string, waitsToo: boolean): void {
  for (const row of run.open.values()) {
    if (row.status !== "started" || row.first.type !== "step" || (row.category === "wait" && !waitsToo))
      continue;
    Object.assign(row, { status, end: run.elapsed - run.skipped });
  }
}

function describe({ type, data }: RunwireEvent): Pick<Row, "category" | "name" | "detail"> {
  const as = (category: Category, detail: unknown, name: string = type) => ({
    category,
    name,
    detail: gist(shown(detail ?? "")),
  });
  switch (type) {
    case "step": {
      const value = data.output ?? data.input;
      const fields = isRecord(value) ? value : {};
      const best =
        fields.model ??
        fields.arguments ??
        fields.decision ??
        fields.cause ??
        fields.text ??
        fields.preview ??
        value;
      const waitId = data.phase === "started" && STEP_CATEGORIES[data.kind] === "wait";
      return as(STEP_CATEGORIES[data.kind] ?? "step", waitId ? "" : (data.error?.message ?? best), data.name);
    }
    case "user_message":
      return as(
        "state",
        data.text ||
          listed(data.attachments)
            .map(({ name }) => name)
            .join(", "),
      );
    case "agent_state":
      return as("state", [data.state, data.reason].filter(Boolean).join(" · "));
    case "node":
      return as("step", `${data.name} ${data.phase}`);
    case "token":
    case "thinking_content":
      return as("output", data.text);
    case "structured_block":
      return as("output", data.name, data.kind);
    case "rag":
      return as("output", data.query);
    case "reference":
      return as("output", data.title);
    case "artifact":
      return as("output", data.name);
    case "retract":
      return as("problem", "");
    case "error":
      return as("problem", data.message);
    case "complete":
      return as("state", data.finishReason);
    case "cancel":
      return as("state", data.reason);
    default:
      return as(type.startsWith("human") ? "wait" : "output", data);
  }
}

const TROUBLE = ["failed", "unknown", "interrupted", "retracted"];

export interface Filter {
  category: Category | null;
  search: string;
  everyEvent: boolean;
}

/** The rows that pass a filter, each under its run's own. */
export function select(timeline: Timeline, { category, search, everyEvent }: Filter): Row[] {
  const wanted = search.trim().toLowerCase();
  const passes = (row: Row) =>
    (!category || row.category === category || (category === "problem" && TROUBLE.includes(row.status))) &&
    (!wanted || `${row.name} ${row.text ?? row.detail}`.toLowerCase().includes(wanted));
  if (everyEvent) return category || wanted ? timeline.events.filter(passes) : timeline.events;
  return [...timeline.runs.values()].flatMap(({ rows }) => {
    const found = rows.filter((row) => row.category === "run" || passes(row));
    return found.length > 1 || found.some(passes) ? found : [];
  });
}
