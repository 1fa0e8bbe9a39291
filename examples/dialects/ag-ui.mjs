// AG-UI, with `npm install @ag-ui/client`.
import { HttpAgent } from "@ag-ui/client";

const agent = new HttpAgent({
  url: `${process.env.RUNWIRE_URL ?? "http://127.0.0.1:8000"}/v1/agents/support/ag-ui`,
  headers: { Authorization: `Bearer ${process.env.RUNWIRE_API_KEY}` },
});

agent.addMessage({ id: crypto.randomUUID(), role: "user", content: "Refund order 7." });
await agent.runAgent();
while (agent.pendingInterrupts.length) {
  const resume = agent.pendingInterrupts.map(({ id, message }) => {
    console.log(message);
    return { interruptId: id, status: "resolved", payload: { approved: true } };
  });
  await agent.runAgent({ resume });
}
console.log(agent.messages.at(-1).content);
