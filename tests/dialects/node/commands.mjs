// Lets a Python test drive a client: a JSON line in for each call, and one out with its result.
import { createInterface } from "node:readline";

export async function serve(commands) {
  for await (const line of createInterface({ input: process.stdin })) {
    const [name, ...args] = JSON.parse(line);
    console.log(JSON.stringify((await commands[name](...args)) ?? null));
  }
  process.exit(0);
}
