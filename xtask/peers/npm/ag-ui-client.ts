// The official AG-UI client, which throws at any event that is out of order. It holds one
// conversation, and prints what it saw as JSON.
//
// Usage: ag-ui-client.ts URL KEY APPROVE_COMMAND...

import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { type AgentSubscriber, HttpAgent, type RunAgentParameters } from "@ag-ui/client";

const [url, key, approver, ...approverArguments] = process.argv.slice(2);
const agent = new HttpAgent({ url, headers: { authorization: `Bearer ${key}` } });

/** How the run ended: the type of its outcome, or the code of its error. */
async function run(parameters: RunAgentParameters, more: AgentSubscriber = {}): Promise<string> {
  let ending = "nothing";
  await agent.runAgent(parameters, {
    ...more,
    onRunFinishedEvent({ event }): void {
      ending = event.outcome?.type ?? "no outcome";
    },
    onRunErrorEvent({ event }): void {
      ending = event.code ?? "no code";
    },
  });
  return ending;
}

function say(content: string, more: AgentSubscriber = {}): Promise<string> {
  agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
  return run({}, more);
}

const endings = [await say("Add 19 and 23."), await say("And again?"), await say("Fail.")];

endings.push(await say("Write the report."));
const interruptId = agent.pendingInterrupts[0].id;
const resume = [{ interruptId, status: "resolved" as const, payload: { approved: true } }];
endings.push(await run({ resume }));
execFileSync(approver, [...approverArguments, interruptId]);
endings.push(await run({ resume }));

const leave: AgentSubscriber = {
  onToolCallEndEvent(): void {
    sleep(1000).then(() => agent.abortRun());
  },
};
endings.push(await say("Take long.", leave));

console.log(JSON.stringify({ endings, messages: agent.messages }));
