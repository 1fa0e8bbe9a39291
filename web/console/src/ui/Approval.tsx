// One approval, as the chat and the Approvals page both show it.
import { type ApprovalRequired, type ApprovalResolved, parseJson, type Session } from "@runwire/client";
import { Check, Pencil, ShieldCheck, ShieldQuestionMark, ShieldX } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useAction } from "../hooks.ts";
import { asText, label, person, relative, t } from "../text.ts";
import { Alert, Badge } from "./bits.tsx";
import { ShellContext } from "./Header.tsx";
import { Fields } from "./Value.tsx";

interface Props {
  session: Session;
  request: ApprovalRequired;
  outcome?: ApprovalResolved | null;
  canDecide: boolean;
  children?: ComponentChildren;
}

export function Approval({ session, request, outcome, canDecide, children }: Props) {
  const approved = outcome?.decision === "approve";
  const Icon = outcome ? (approved ? ShieldCheck : ShieldX) : ShieldQuestionMark;
  return (
    <section class="panel approval" data-waiting={!outcome}>
      <div class="panel-head">
        <Icon />
        <strong class="clip">{request.tool}</strong>
        {outcome ? <Verdict outcome={outcome} /> : <Badge tone="warn">{t("Needs approval")}</Badge>}
      </div>
      {children}
      {request.reason && <p>{request.reason}</p>}
      {!outcome && canDecide ? (
        <Decision session={session} request={request} />
      ) : (
        <Fields fields={outcome?.arguments ?? request.arguments} />
      )}
      {!outcome && !canDecide && (
        <p class="hint">
          {t("Waiting for {}.", request.approvers?.map(approver).join(", ") ?? t("someone else"))}
        </p>
      )}
      {outcome?.reason && <p class="hint">{t("Reason: {}", outcome.reason)}</p>}
    </section>
  );
}

const approver = (name: string) => (name === "operator" ? t("an operator") : name);

function Verdict({ outcome: { decision, by, arguments: edited } }: { outcome: ApprovalResolved }) {
  const who = person(by ?? "");
  if (decision === "reject") return <Badge tone="bad">{t("Rejected by {}", who)}</Badge>;
  if (decision !== "approve") return <Badge tone="plain">{label(decision)}</Badge>;
  return <Badge tone="good">{t(edited ? "Edited and approved by {}" : "Approved by {}", who)}</Badge>;
}

/** A text field stays text. Any other is read as JSON, and the server checks it against the tool's schema. */
function editedArguments(
  original: Record<string, unknown>,
  form: FormData,
): Record<string, unknown> | undefined {
  const entries = Object.entries(original).map(([name, value], index) => {
    const typed = String(form.get(`field${index}`)).replaceAll("\r\n", "\n");
    if (typed === asText(value, 2).replaceAll("\r\n", "\n")) return [name, value] as const;
    try {
      return [name, typeof value === "string" ? typed : parseJson(typed)] as const;
    } catch {
      if (value === null) return [name, typed] as const;
      throw new Error(t(typeof value === "number" ? "{} must be a number." : "{} must be valid JSON.", name));
    }
  });
  return entries.some(([name, value]) => value !== original[name]) ? Object.fromEntries(entries) : undefined;
}

function Decision({ session, request }: Pick<Props, "session" | "request">) {
  const { refreshLists } = useContext(ShellContext);
  const [mode, setMode] = useState<"ask" | "edit" | "reject">("ask");
  const form = useRef<HTMLFormElement>(null);
  const { busy, error, run } = useAction();
  useLayoutEffect(() => form.current?.querySelector<HTMLElement>("textarea, input")?.focus(), [mode]);

  async function decide() {
    const data = new FormData(form.current ?? undefined);
    const edits = mode === "edit" ? editedArguments(request.arguments, data) : undefined;
    if (mode === "reject") await session.reject(request.approvalId, String(data.get("reason")) || undefined);
    else await session.approve(request.approvalId, { arguments: edits });
    refreshLists();
  }

  function submit(event: Event) {
    event.preventDefault();
    run(decide);
  }

  const switchTo = (next: typeof mode, ...content: ComponentChildren[]) => (
    <button key={next} type="button" class="button" disabled={busy} onClick={() => setMode(next)}>
      {content}
    </button>
  );
  return (
    <form ref={form} onSubmit={submit}>
      {mode === "edit" ? (
        <div class="fields">
          {Object.entries(request.arguments).map(([name, value], index) => (
            <label key={name}>
              <span>{name}</span>
              <textarea name={`field${index}`} rows={1} defaultValue={asText(value, 2)} />
            </label>
          ))}
        </div>
      ) : (
        <Fields fields={request.arguments} />
      )}
      {mode === "reject" && (
        <input
          name="reason"
          maxLength={4000}
          autocomplete="off"
          aria-label={t("Reason (optional)")}
          placeholder={t("Reason (optional)")}
        />
      )}
      <Alert text={error} />
      <div class="actions">
        <span class="hint">{t("Expires {}", relative(request.expiresAt))}</span>
        {mode === "ask" && request.editable && switchTo("edit", <Pencil />, t("Edit"))}
        {mode === "ask" ? switchTo("reject", t("Reject")) : switchTo("ask", t("Back"))}
        <button type="submit" class={`button ${mode === "reject" ? "danger" : "primary"}`} disabled={busy}>
          {mode !== "reject" && <Check />}
          {mode === "reject" ? t("Confirm rejection") : t("Approve")}
        </button>
      </div>
    </form>
  );
}
