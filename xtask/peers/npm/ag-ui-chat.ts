// The official AG-UI client says each of its arguments in one thread: `ag-ui-chat.ts URL TEXT...`.
// It prints each turn's agent and answer as JSON.

import { HttpAgent } from "@ag-ui/client";

const [url, ...texts] = process.argv.slice(2);
const agent = new HttpAgent({ url });
const turns: string[] = [];
for (const content of texts) {
  agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
  let routed = "nobody";
  const { newMessages } = await agent.runAgent(
    {},
    {
      onCustomEvent({ event }): void {
        routed = event.name === "toolrack.routed" ? event.value.agent : routed;
      },
    },
  );
  turns.push(`${routed}: ${newMessages.map((message) => message.content)}`);
}
console.log(JSON.stringify(turns));
