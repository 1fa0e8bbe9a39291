// One run: the user's message, and all that came of it.
import {
  type Attachment,
  type InputPart,
  isUnfinished,
  type Part,
  type RunView,
  type Session,
} from "@runwire/client";
import { CircleStop, RotateCcw } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useContext, useMemo } from "preact/hooks";
import { useAction } from "../hooks.ts";
import { Markdown } from "../markdown/Markdown.tsx";
import { t } from "../text.ts";
import { Approval } from "../ui/Approval.tsx";
import { Alert, Badge, CopyButton } from "../ui/bits.tsx";
import { ShellContext } from "../ui/Header.tsx";
import { arrange, type Placed } from "./arrange.ts";
import { Card, Retrieval, Sources, Thinking } from "./Cards.tsx";
import { send } from "./Composer.tsx";
import { StoredFile } from "./Files.tsx";
import { SampleInvoiceButton } from "./invoice.tsx";

export function UserMessage({ text, children }: { text: string; children: ComponentChildren[] }) {
  return (
    <div class="user">
      <h2 class="visually-hidden">{t("You")}</h2>
      {children.length > 0 && <div class="files">{children}</div>}
      {text && <div class="bubble">{text}</div>}
    </div>
  );
}

function stored(session: Session, files: Attachment[]) {
  return files.map((file, index) => <StoredFile key={index} {...{ session, file }} />);
}

export function Turn({ session, run, behind }: { session: Session; run: RunView; behind: boolean }) {
  const withdraw = useAction();
  const { parts, status, error } = run;
  const working = !behind && (status === "running" || status === "queued");
  const retry = () =>
    send(session, run.message, { attachments: run.attachments.map(({ fileId }) => ({ fileId })) });

  return (
    <article class="turn" data-status={status}>
      <UserMessage text={run.message}>{stored(session, run.attachments)}</UserMessage>
      {behind && (
        <p class="under-message">
          {t("Queued")}
          <button
            type="button"
            class="button quiet"
            onClick={() => withdraw.run(() => session.cancel(run.messageId))}
          >
            {t("Withdraw")}
          </button>
        </p>
      )}
      <Alert text={withdraw.error} />
      <div class="answer">
        <h2 class="visually-hidden">{session.agentId}</h2>
        {arrange(parts).map((placed) => (
          <StillPart
            key={placed.part.partId}
            {...placed}
            session={session}
            paused={status === "paused"}
            live={working && placed.part === parts.at(-1)}
          />
        ))}
        {working && !isBusy(parts.at(-1)) && <div class="working" role="img" aria-label={t("Running")} />}
        <Sources sources={parts.flatMap((part) => (part.type === "reference" ? [part.data] : []))} />
        <Alert text={error?.message}>
          <button type="button" class="button" onClick={retry}>
            <RotateCcw /> {t("Retry")}
          </button>
        </Alert>
        {!isUnfinished(run) && <Footer run={run} />}
      </div>
    </article>
  );
}

/** Whether a part shows by itself that work is going on. */
function isBusy(part?: Part): boolean {
  if (part?.type === "card") return part.status === "started";
  return part?.type === "text" || (part?.type === "thinking" && !part.done);
}

function Footer({ run: { response, status, usage, finishReason } }: { run: RunView }) {
  const tokens = usage && usage.inputTokens + usage.outputTokens > 0;
  return (
    <div class="turn-foot">
      {response && <CopyButton text={response} />}
      {status === "cancelled" && (
        <Badge tone="plain">
          <CircleStop /> {t("Stopped")}
        </Badge>
      )}
      {finishReason === "length" && <Badge tone="warn">{t("Cut off at the length limit")}</Badge>}
      {tokens && <span>{t("{} in · {} out", usage.inputTokens, usage.outputTokens)}</span>}
    </div>
  );
}

type PartProps = Placed & { session: Session; live: boolean; paused: boolean };

function StillPart(props: PartProps) {
  const { part, live, depth, paused } = props;
  return useMemo(() => {
    const view = <PartView {...props} />;
    return depth ? (
      <div class="nested" style={{ marginLeft: `${depth * 20}px` }}>
        {view}
      </div>
    ) : (
      view
    );
  }, [part, live, depth, paused]);
}

function PartView({ session, part, card, live, paused }: PartProps) {
  switch (part.type) {
    case "text":
      return <Markdown text={part.text} live={live} />;
    case "thinking":
      return <Thinking part={part} />;
    case "card":
      return <Card {...{ session, part, paused }} />;
    case "rag":
      return <Retrieval session={session} rag={part.data} card={card} />;
    case "artifact":
      return <StoredFile session={session} file={part.data} />;
    case "approval":
      return <ChatApproval {...{ session, part }} />;
    case "input":
      return <Question {...{ session, part }} />;
    default:
      return null;
  }
}

function ChatApproval({ session, part }: { session: Session; part: Extract<Part, { type: "approval" }> }) {
  const { me, approvals } = useContext(ShellContext);
  const { request, outcome } = part;
  // The list has the last word, and the arguments that the chat hides from all but the approver.
  const listed = approvals.find(({ approvalId }) => approvalId === request.approvalId);
  const likely = request.approvers?.some(
    (name) => name === me.userId || (name === "operator" && me.operator),
  );
  const whole = { ...request, arguments: listed?.arguments ?? request.arguments };
  return (
    <Approval {...{ session, outcome }} request={whole} canDecide={listed?.canDecide ?? likely ?? true} />
  );
}

function Question({ session, part: { request, outcome } }: { session: Session; part: InputPart }) {
  return (
    <>
      <Markdown text={request.prompt} />
      {!outcome && (
        <div class="asking">
          <Badge tone="warn">
            {request.accept.includes("text") ? t("Waiting for your answer") : t("Waiting for a file")}
          </Badge>
          {request.accept.some((type) => type.startsWith("image/")) && (
            <SampleInvoiceButton
              agentId={session.agentId}
              onDrawn={(file) => send(session, "", { files: [file] })}
            />
          )}
        </div>
      )}
      {outcome?.expired && <p class="hint">{t("No answer was given.")}</p>}
      {outcome && !outcome.expired && (
        <UserMessage text={outcome.text}>{stored(session, outcome.attachments)}</UserMessage>
      )}
    </>
  );
}
