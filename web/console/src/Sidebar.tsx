import type { AgentInfo, SessionInfo } from "@runwire/client";
import { Bot, ChevronsUpDown, LogOut, Send, ShieldCheck, SquarePen, Trash2, Users, X } from "lucide-preact";
import { useContext, useEffect, useRef, useState } from "preact/hooks";
import { client, sessionOf } from "./api.ts";
import { type Listing, useAction } from "./hooks.ts";
import { go, href, type Route } from "./route.ts";
import { explain, person, t } from "./text.ts";
import { Alert, Dialog, IconButton, Logo, More, Preferences } from "./ui/bits.tsx";
import { ShellContext } from "./ui/Header.tsx";

interface Props {
  agents: AgentInfo[];
  agent: AgentInfo;
  route: Route;
  sessions: Listing<SessionInfo>;
  everyone: boolean;
  open: boolean;
  setEveryone(everyone: boolean): void;
  onClose(): void;
  onPreference(): void;
}

export function Sidebar(props: Props) {
  const { agents, agent, route, everyone, open, onClose } = props;
  const { me, approvals } = useContext(ShellContext);
  const panel = useRef<HTMLElement>(null);
  const signOut = useAction();
  const current = (is: boolean) => (is ? "page" : undefined);
  useEffect(() => {
    if (!open) return;
    panel.current?.querySelector("button")?.focus();
    const onKey = (event: KeyboardEvent) => event.key === "Escape" && onClose();
    addEventListener("keydown", onKey);
    return () => {
      removeEventListener("keydown", onKey);
      document.querySelector<HTMLElement>(".header button")?.focus();
    };
  }, [open]);

  return (
    <>
      {open && <div class="scrim" aria-hidden="true" onClick={onClose} />}
      <nav class="sidebar" data-open={open} aria-label={t("Menu")} ref={panel}>
        <div class="brand">
          <Logo />
          <span>Runwire</span>
          <IconButton icon={X} label={t("Close")} class="narrow-only" onClick={onClose} />
        </div>
        <label class="agent-picker">
          <Bot />
          <select
            aria-label={t("Agent")}
            value={agent.agentId}
            onChange={(e) => go("chat", e.currentTarget.value)}
          >
            {agents.map(({ agentId }) => (
              <option key={agentId}>{agentId}</option>
            ))}
          </select>
          <ChevronsUpDown />
        </label>
        <a
          class="nav"
          href={href("chat", agent.agentId)}
          aria-current={current(route.page === "chat" && !route.sessionId)}
        >
          <SquarePen /> {t("New chat")}
        </a>
        <a class="nav" href={href("approvals")} aria-current={current(route.page === "approvals")}>
          <ShieldCheck /> {t("Approvals")}
          {approvals.length > 0 && <span class="count">{approvals.length}</span>}
        </a>
        {me.operator && (
          <a class="nav" href={href("deliveries")} aria-current={current(route.page === "deliveries")}>
            <Send /> {t("Deliveries")}
          </a>
        )}
        <div class="sidebar-heading">
          <h2>{everyone ? t("Everyone's chats") : t("Chats")}</h2>
          {me.operator && (
            <IconButton
              icon={Users}
              label={t("Show everyone's chats")}
              aria-pressed={everyone}
              onClick={() => props.setEveryone(!everyone)}
            />
          )}
        </div>
        <SessionList {...props} />
        <Alert text={signOut.error} />
        <div class="account">
          <span class="avatar" aria-hidden="true">
            {[...person(me.userId)][0]}
          </span>
          <span class="clip">{person(me.userId)}</span>
          <Preferences onChange={props.onPreference} />
          {me.canSignOut && (
            <IconButton
              icon={LogOut}
              label={t("Sign out")}
              onClick={() =>
                signOut.run(() =>
                  client.request("/v1/sign-out", { method: "POST" }).then(() => location.reload()),
                )
              }
            />
          )}
        </div>
      </nav>
    </>
  );
}

function period({ updatedAt }: SessionInfo): string {
  const days = (new Date().setHours(24, 0, 0, 0) - Date.parse(updatedAt)) / 86_400_000;
  if (days <= 2) return days <= 1 ? t("Today") : t("Yesterday");
  return days <= 7 ? t("This week") : t("Earlier");
}

function SessionList({ agent: { agentId }, route, sessions, everyone }: Props) {
  const { approvals, refreshLists } = useContext(ShellContext);
  const [doomed, setDoomed] = useState<SessionInfo | null>(null);
  const removal = useAction();
  const items = sessions.items ?? [];

  async function remove({ sessionId }: SessionInfo) {
    await sessionOf(agentId, sessionId).delete();
    setDoomed(null);
    refreshLists();
    if (sessionId === route.sessionId) go("chat", agentId);
  }

  return (
    <div class="sessions">
      {sessions.items?.length === 0 && <p class="hint">{t("No chats yet.")}</p>}
      {!sessions.items && sessions.error && <Alert text={explain(sessions.error)} />}
      {[...new Set(items.map(period))].map((name) => (
        <section key={name}>
          <h3>{name}</h3>
          <ul>
            {items
              .filter((info) => period(info) === name)
              .map((info) => (
                <li key={info.sessionId}>
                  <a
                    class="nav"
                    href={href(route.page === "trajectory" ? route.page : "chat", agentId, info.sessionId)}
                    aria-current={info.sessionId === route.sessionId ? "page" : undefined}
                  >
                    <span class="clip">{info.title}</span>
                    {everyone && <small class="clip">{person(info.owner)}</small>}
                    {approvals.some((a) => a.agentId === agentId && a.sessionId === info.sessionId) && (
                      <span class="dot" role="img" aria-label={t("Needs approval")} />
                    )}
                  </a>
                  <IconButton
                    icon={Trash2}
                    label={t("Delete “{}”", info.title)}
                    onClick={() => setDoomed(info)}
                  />
                </li>
              ))}
          </ul>
        </section>
      ))}
      <More listing={sessions} />
      {doomed && (
        <Dialog title={t("Delete this chat?")} onClose={() => setDoomed(null)}>
          <p>{t("“{}” will be removed for good, with its files and trajectory.", doomed.title)}</p>
          <Alert text={removal.error} />
          <div class="actions">
            <button type="button" class="button" onClick={() => setDoomed(null)}>
              {t("Cancel")}
            </button>
            <button
              type="button"
              class="button danger"
              disabled={removal.busy}
              onClick={() => removal.run(() => remove(doomed))}
            >
              {t("Delete")}
            </button>
          </div>
        </Dialog>
      )}
    </div>
  );
}
