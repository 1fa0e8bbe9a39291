import { isUnfinished, type Outgoing, type RunView, type Session } from "@runwire/client";
import { ArrowDown, MessageSquare } from "lucide-preact";
import { useContext, useEffect, useMemo } from "preact/hooks";
import { useAction, useSession } from "../hooks.ts";
import { explain, label, t } from "../text.ts";
import { Alert, Empty, IconButton, Spinner } from "../ui/bits.tsx";
import { SessionHeader, ShellContext } from "../ui/Header.tsx";
import { Composer, send } from "./Composer.tsx";
import { LocalFile } from "./Files.tsx";
import { useStickyBottom } from "./scrolling.ts";
import { Turn, UserMessage } from "./Turn.tsx";

export function Chat({ session, title }: { session: Session; title?: string }) {
  const { runs, outbox, hasMore, loaded, connection, error } = useSession(session);
  const { refreshLists } = useContext(ShellContext);
  const { scroller, content, away, toBottom, holdPlace } = useStickyBottom();
  const action = useAction();
  const current = runs.find(isUnfinished);
  const latest = current ?? runs.at(-1);

  const toStop = current ?? outbox.find((message) => !message.error);
  useEffect(refreshLists, [runs.length, latest?.status]);

  return (
    <>
      <SessionHeader
        {...{ session, connection }}
        page="chat"
        title={title ?? (runs[0]?.message.slice(0, 80) || t("Chat"))}
      />
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls */}
      <section class="thread" ref={scroller} tabIndex={0} aria-label={t("Messages")}>
        <div class="column" ref={content}>
          {hasMore && (
            <button
              type="button"
              class="button quiet more"
              disabled={action.busy}
              onClick={() => action.run(() => holdPlace(session.loadEarlier()))}
            >
              {t("Show earlier messages")}
            </button>
          )}
          {runs.map((run) => (
            <StillTurn
              key={run.runId}
              {...{ session, run }}
              behind={run.status === "queued" && run !== current}
            />
          ))}
          {outbox.map((message) => (
            <Unsent key={message.messageId} {...{ session, message }} />
          ))}
          {!runs.length && !outbox.length && loaded && (
            <Empty
              icon={MessageSquare}
              title={t("Nothing here")}
              text={t("This chat is new, or has been deleted.")}
            />
          )}
          {!outbox.length && !loaded && connection !== "failed" && <Spinner />}
        </div>
      </section>
      <div class="column dock">
        {away && (
          <IconButton icon={ArrowDown} label={t("Go to the latest")} class="to-bottom" onClick={toBottom} />
        )}
        <Alert text={action.error || (connection === "failed" ? explain(error) : "")} />
        <Composer
          draftKey={`${session.agentId}/${session.id}`}
          placeholder={placeholder(session, current)}
          onSend={(text, files) => {
            send(session, text, { files });
            toBottom();
          }}
          onStop={toStop && (() => action.run(() => session.cancel(toStop.messageId)))}
        />
      </div>
      {/* A screen reader hears the answer once, whole, rather than every token. */}
      <div class="visually-hidden" role="status">
        {latest &&
          `${label(latest.status)}. ${latest.status === "completed" ? latest.response.slice(0, 500) : ""}`}
      </div>
    </>
  );
}

function placeholder(session: Session, current?: RunView): string {
  if (!current) return t("Message {}", session.agentId);
  if (current.pendingInput) return t("Type your answer");
  // Nobody waits behind their own pause.
  const own = current.pendingApprovals.some(({ approvers }) => !approvers);
  return own ? t("Decide above, or send a message to drop it") : t("Queue a message");
}

/** A run that has not changed is not drawn again. */
function StillTurn(props: { session: Session; run: RunView; behind: boolean }) {
  return useMemo(() => <Turn {...props} />, [props.run, props.behind]);
}

function Unsent({ session, message }: { session: Session; message: Outgoing }) {
  const { messageId, text, files, error } = message;
  return (
    <article class="turn" data-status="sending">
      <UserMessage text={text}>
        {files.map((file, index) => (
          <LocalFile key={index} file={file} />
        ))}
      </UserMessage>
      {error ? (
        <Alert text={t("Not sent. {}", explain(error))}>
          <button type="button" class="button" onClick={() => session.discard(messageId)}>
            {t("Discard")}
          </button>
          <button type="button" class="button" onClick={() => session.resend(messageId).catch(() => {})}>
            {t("Retry")}
          </button>
        </Alert>
      ) : (
        <p class="under-message">{t("Sending…")}</p>
      )}
    </article>
  );
}
