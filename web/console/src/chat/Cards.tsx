// What the agent did on the way to its answer: one line each, which opens to the details.
import {
  type CardPart,
  isBlobRef,
  type Rag,
  type Reference,
  type Session,
  type ThinkingPart,
} from "@runwire/client";
import {
  Ban,
  BookOpen,
  Bot,
  Box,
  Brain,
  Check,
  CircleQuestionMark,
  FileText,
  Flag,
  Globe,
  type LucideIcon,
  Search,
  Settings2,
  Wrench,
  X,
} from "lucide-preact";
import type { ComponentChildren } from "preact";
import { asText, gist, label, type Phrase, t } from "../text.ts";
import { Badge, Fold, Scroller, Spinner, type Tone } from "../ui/bits.tsx";
import { Link } from "../ui/Link.tsx";
import { Fields, Value } from "../ui/Value.tsx";

const KINDS = new Map<string, [LucideIcon, Phrase]>([
  ["toolCall", [Wrench, "Tool"]],
  ["skillCall", [BookOpen, "Skill"]],
  ["subAgent", [Bot, "Sub-agent"]],
  ["rag", [Search, "Retrieval"]],
  ["loadConfig", [Settings2, "Set-up"]],
  ["taskEnd", [Flag, "Finished"]],
]);

const TROUBLES = new Map<string, [LucideIcon, Tone]>([
  ["failed", [X, "bad"]],
  ["rejected", [Ban, "bad"]],
  ["cancelled", [Ban, "plain"]],
  ["unknown", [CircleQuestionMark, "warn"]],
]);

function Status({ status }: { status: string }) {
  if (status === "started" || status === "succeeded") {
    return (
      <span
        class={`status ${status}`}
        role="img"
        aria-label={label(status === "started" ? "running" : status)}
      >
        {status === "started" ? <Spinner /> : <Check />}
      </span>
    );
  }
  const [Icon, tone] = TROUBLES.get(status) ?? [null, "plain"];
  return (
    <Badge tone={tone}>
      {Icon && <Icon />} {status === "unknown" ? t("Outcome unknown") : label(status)}
    </Badge>
  );
}

interface LineProps {
  icon: LucideIcon;
  name: string;
  detail: string;
  status: string;
  open?: boolean;
  children: ComponentChildren;
}

function Line({ icon: Icon, name, detail, status, open, children }: LineProps) {
  const head = (
    <>
      <Icon />
      <strong class="clip">{name}</strong>
      <span class="clip detail">{detail}</span>
      <Status status={status} />
    </>
  );
  return (
    <Fold class="card" {...{ head, open }}>
      {children}
    </Fold>
  );
}

export function Card({ session, part: { kind, status, fields } }: { session: Session; part: CardPart }) {
  const [icon, phrase] = KINDS.get(kind) ?? [Box, null];
  const { name, progress, ...rest } = fields;
  const shown = status === "started" && progress !== undefined ? progress : (rest.arguments ?? rest);
  const isLong = (value: unknown) => typeof value === "object" || asText(value).length > 80;
  const entries = Object.entries(rest);
  const apart = entries.filter(([key, value]) => key === "arguments" || key === "result" || isLong(value));
  const kindName = phrase ? t(phrase) : kind;
  return (
    <Line
      icon={icon}
      name={name ? gist(name) : kindName}
      detail={isBlobRef(shown) ? shown.preview : gist(shown)}
      status={status}
    >
      {status === "unknown" && (
        <p>{t("This was interrupted. It may have taken effect, so it was not run again.")}</p>
      )}
      <Fields fields={Object.fromEntries(entries.filter((entry) => !apart.includes(entry)))} />
      {apart.map(([key, value]) => (
        <Value key={key} title={label(key)} {...{ value, session }} />
      ))}
      {!entries.length && <p class="hint">{t("No details.")}</p>}
    </Line>
  );
}

export function Retrieval({ session, rag }: { session: Session; rag: Rag }) {
  const { dataset, query, hitCount, confidence, hits } = rag;
  return (
    <Line icon={Search} name={t("Searched {}", dataset)} detail={query} status="succeeded">
      <p class="hint">{t("Passages: {} · confidence {}%", hitCount, Math.round(confidence * 100))}</p>
      {isBlobRef(hits) ? (
        <Value title={t("Result")} value={hits} session={session} />
      ) : (
        hits.map(({ source, score, preview }, index) => (
          <blockquote key={index} class="hit">
            <strong>{source}</strong> <small>{score.toFixed(2)}</small>
            <p>{preview}</p>
          </blockquote>
        ))
      )}
    </Line>
  );
}

export function Thinking({ part: { text, done } }: { part: ThinkingPart }) {
  const head = (
    <>
      <Brain />
      <strong class={done ? "" : "pulse"}>{done ? t("Thought") : t("Thinking")}</strong>
      {!done && (
        <span class="clip detail">
          {text
            .slice(-300)
            .trim()
            .split(/\n|(?<=[.。?？])\s*(?=\D)/)
            .at(-1)}
        </span>
      )}
    </>
  );
  return (
    <Fold class="thinking" head={head}>
      <Scroller class="thought">{text.trim() || t("No details.")}</Scroller>
    </Fold>
  );
}

export function Sources({ sources }: { sources: Reference[] }) {
  if (!sources.length) return null;
  return (
    <div class="sources">
      <h3>{t("Sources")}</h3>
      <ol>
        {sources.map(({ partId, url, source, title, snippet }) => (
          <li key={partId}>
            <Link to={url} class="source">
              <small>
                {url ? <Globe /> : <FileText />}
                <span class="clip">{url && URL.canParse(url) ? new URL(url).hostname : source}</span>
              </small>
              <strong class="clip">{title}</strong>
              {snippet && (
                <span class="snippet" title={snippet}>
                  {snippet}
                </span>
              )}
            </Link>
          </li>
        ))}
      </ol>
    </div>
  );
}
