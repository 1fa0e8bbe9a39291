// The frame around every page.
import type { AgentInfo, Identity } from "@runwire/client";
import { useEffect, useRef, useState } from "preact/hooks";
import { client, sessionOf } from "./api.ts";
import { Chat } from "./chat/Chat.tsx";
import { Welcome } from "./chat/Welcome.tsx";
import { useListing } from "./hooks.ts";
import { Approvals } from "./pages/Approvals.tsx";
import { Deliveries } from "./pages/Deliveries.tsx";
import { useRoute } from "./route.ts";
import { Sidebar } from "./Sidebar.tsx";
import { TrajectoryPage } from "./trajectory/TrajectoryPage.tsx";
import { ShellContext } from "./ui/Header.tsx";

interface Props {
  me: Identity;
  agents: AgentInfo[];
  onSignedOut(): void;
  onPreference(): void;
}

export function Shell({ me, agents, onSignedOut, onPreference }: Props) {
  const route = useRoute();
  const [menuOpen, setMenuOpen] = useState(false);
  const [everyone, setEveryone] = useState(false);
  const lastAgent = useRef(agents[0] as AgentInfo);
  const agent = agents.find(({ agentId }) => agentId === route.agentId) ?? lastAgent.current;
  lastAgent.current = agent;

  const sessions = useListing(`${agent.agentId}/${everyone}`, async (cursor) => {
    const page = await client.sessions(agent.agentId, { cursor, all: everyone });
    return [page.sessions.filter(({ title }) => title), page.nextCursor];
  });
  const approvals = useListing("approvals", async (cursor) => {
    const page = await client.approvals({ cursor });
    return [page.approvals, page.nextCursor];
  });
  useEffect(() => {
    if (approvals.error?.status === 401) onSignedOut();
  }, [approvals.error]);
  useEffect(() => setMenuOpen(false), [route.page, route.agentId, route.sessionId]);
  useEffect(() => {
    if (route.page === "approvals") approvals.refresh();
  }, [route.page]);

  function page() {
    if (route.page === "approvals") return <Approvals listing={approvals} />;
    if (route.page === "deliveries") return <Deliveries />;
    if (!route.agentId || !route.sessionId) return <Welcome key={agent.agentId} {...{ agent, agents }} />;
    const session = sessionOf(route.agentId, route.sessionId);
    const title = sessions.items?.find(({ sessionId }) => sessionId === session.id)?.title;
    const Page = route.page === "trajectory" ? TrajectoryPage : Chat;
    return <Page key={`${session.agentId}/${session.id}`} session={session} title={title} />;
  }

  const context = {
    me,
    agents,
    approvals: approvals.items ?? [],
    openMenu: () => setMenuOpen(true),
    refreshLists() {
      sessions.refresh();
      approvals.refresh();
    },
  };
  return (
    <ShellContext.Provider value={context}>
      <div class="shell">
        <Sidebar
          {...{ agents, agent, route, sessions, everyone, setEveryone, onPreference }}
          open={menuOpen}
          onClose={() => setMenuOpen(false)}
        />
        <main inert={menuOpen}>{page()}</main>
      </div>
    </ShellContext.Provider>
  );
}
