// Messages on their way to chat platforms and callbacks.
import { RotateCcw, Send } from "lucide-preact";
import { useState } from "preact/hooks";
import { client } from "../api.ts";
import { useAction, useListing } from "../hooks.ts";
import { href } from "../route.ts";
import { label, moment, type Phrase, relative, t } from "../text.ts";
import { Alert, Badge, Empty, type Tone } from "../ui/bits.tsx";
import { Header } from "../ui/Header.tsx";
import { ListPage } from "./ListPage.tsx";

const STATUSES = {
  dead: ["Given up", "bad"],
  unknown: ["Outcome unknown", "warn"],
  held: ["Held", "warn"],
  pending: ["Pending", "busy"],
  delivered: ["Delivered", "good"],
} satisfies Record<string, [Phrase, Tone]>;

type Status = keyof typeof STATUSES;

/** What this page uses of the API's `DeliveryInfo`. */
interface Delivery {
  deliveryId: string;
  channel: string;
  kind: string;
  status: Status;
  agentId: string;
  sessionId: string;
  runId: string | null;
  recipient: string | null;
  preview: string;
  parts: number;
  sentParts: number;
  attempts: number;
  cause: string | null;
  updatedAt: string;
  nextAttemptAt: string | null;
}

export function Deliveries() {
  const [status, setStatus] = useState<Status | null>(null);
  const listing = useListing(`${status}`, async (cursor) => {
    type Page = { deliveries: Delivery[]; nextCursor: string | null };
    const page = await client.request<Page>("/v1/deliveries", { query: { status, cursor } });
    return [page.deliveries, page.nextCursor];
  });
  const empty = (
    <Empty
      icon={Send}
      title={t("Nothing here")}
      text={t("Replies to chat platforms, and callbacks, appear here.")}
    />
  );
  return (
    <>
      <Header title={t("Deliveries")} />
      <div class="toolbar">
        <div class="chips">
          {[null, ...(Object.keys(STATUSES) as Status[])].map((choice) => (
            <button
              key={choice}
              type="button"
              aria-pressed={choice === status}
              onClick={() => setStatus(choice)}
            >
              {t(choice ? STATUSES[choice][0] : "All")}
            </button>
          ))}
        </div>
      </div>
      <ListPage {...{ listing, empty }}>
        {(delivery) => <Item key={delivery.deliveryId} delivery={delivery} onRetried={listing.refresh} />}
      </ListPage>
    </>
  );
}

function Item({ delivery, onRetried }: { delivery: Delivery; onRetried(): void }) {
  const { deliveryId, status, parts, cause, updatedAt, nextAttemptAt } = delivery;
  const [name, tone] = STATUSES[status];
  const { busy, error, run } = useAction();
  const retry = () =>
    client.request(`/v1/deliveries/${encodeURIComponent(deliveryId)}/retry`, {
      method: "POST",
      retry: false,
    });
  return (
    <section class="panel">
      <div class="panel-head">
        <Send />
        <strong class="clip">{[delivery.channel, delivery.recipient].filter(Boolean).join(" → ")}</strong>
        <Badge tone={tone}>{t(name)}</Badge>
      </div>
      <p class="meta">
        <span>{label(delivery.kind)}</span>
        <span>{t("Attempts: {}", delivery.attempts)}</span>
        {parts > 1 && <span>{t("{} of {} parts sent", delivery.sentParts, parts)}</span>}
        <time dateTime={updatedAt} title={moment(updatedAt)}>
          {relative(updatedAt)}
        </time>
        {delivery.runId && (
          <a href={href("trajectory", delivery.agentId, delivery.sessionId)}>{t("Trajectory")}</a>
        )}
      </p>
      <p class={delivery.kind === "callback" ? "payload" : ""}>{delivery.preview}</p>
      <Alert text={error} />
      {status !== "delivered" && (
        <div class="actions">
          <span class="hint">
            {cause && <span class="cause">{cause} </span>}
            {nextAttemptAt && status !== "held" && t("Next attempt: {}", relative(nextAttemptAt))}
          </span>
          <button
            type="button"
            class="button"
            disabled={busy}
            onClick={() => run(() => retry().then(onRetried))}
          >
            <RotateCcw /> {t("Retry")}
          </button>
        </div>
      )}
    </section>
  );
}
