// A chat with nothing in it yet. Its session begins with the first message.
import type { AgentInfo } from "@runwire/client";
import { ReceiptText, Sparkles } from "lucide-preact";
import { sessionOf } from "../api.ts";
import { go } from "../route.ts";
import { t } from "../text.ts";
import { Logo } from "../ui/bits.tsx";
import { Header } from "../ui/Header.tsx";
import { Composer, send } from "./Composer.tsx";
import { drawInvoice, sampleSuggestion } from "./invoice.tsx";

function begin({ agentId }: AgentInfo, text: string, files: File[]): void {
  const session = sessionOf(agentId);
  send(session, text, { files });
  go("chat", agentId, session.id);
}

export function Welcome({ agent, agents }: { agent: AgentInfo; agents: AgentInfo[] }) {
  const own = agent.suggestions.length
    ? agent.suggestions
    : [t("What can you do?"), t("Compare SSE and WebSockets in a table")];
  // The sample invoice is on offer from any agent's page, so that a newcomer comes across it.
  const reader = [agent, ...agents].find(sampleSuggestion);
  const withInvoice = sampleSuggestion(reader) ?? "";

  return (
    <>
      <Header title={t("New chat")} />
      <div class="welcome">
        <div class="column">
          <Logo />
          <h2>{agent.agentId}</h2>
          <p>{agent.description || t("How can I help?")}</p>
          <Composer
            draftKey={agent.agentId}
            placeholder={t("Message {}", agent.agentId)}
            onSend={(text, files) => begin(agent, text, files)}
          />
          <ul class="suggestions" aria-label={t("Things to try")}>
            {reader && (
              <li>
                <button type="button" onClick={async () => begin(reader, withInvoice, [await drawInvoice()])}>
                  <ReceiptText />
                  <span>
                    {withInvoice}
                    <small>{t("Sends a sample invoice to {}", reader.agentId)}</small>
                  </span>
                </button>
              </li>
            )}
            {own
              .filter((text) => text !== withInvoice)
              .map((text) => (
                <li key={text}>
                  <button type="button" onClick={() => begin(agent, text, [])}>
                    <Sparkles /> <span>{text}</span>
                  </button>
                </li>
              ))}
          </ul>
          <p class="hint">{t("Reload the page or restart the server in mid-answer: the chat carries on.")}</p>
        </div>
      </div>
    </>
  );
}
