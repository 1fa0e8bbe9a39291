// The AI SDK, with `npm install ai`. In a page, give this same transport to `useChat`.
import { DefaultChatTransport, readUIMessageStream } from "ai";

const transport = new DefaultChatTransport({
  api: `${process.env.RUNWIRE_URL ?? "http://127.0.0.1:8000"}/v1/agents/support/ai-sdk`,
  headers: { Authorization: `Bearer ${process.env.RUNWIRE_API_KEY}` },
});
const chatId = crypto.randomUUID();

async function send(messages, message) {
  const stream = await transport.sendMessages({ chatId, messages, trigger: "submit-message" });
  for await (message of readUIMessageStream({ stream, message, terminateOnError: true }));
  return message;
}

const question = { id: "1", role: "user", parts: [{ type: "text", text: "Refund order 7." }] };
let answer = await send([question]);
for (const part of answer.parts.filter((part) => part.state === "approval-requested")) {
  Object.assign(part, { state: "approval-responded", approval: { ...part.approval, approved: true } });
}
answer = await send([question, answer], answer);
console.log(answer.parts.at(-1).text);
