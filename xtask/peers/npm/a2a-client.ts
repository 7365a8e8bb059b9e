// The official A2A client. It finds the agent by its card, holds one conversation, and prints what
// it saw as JSON.
//
// Usage: a2a-client.ts ORIGIN KEY APPROVE_COMMAND...

import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { SendMessageRequest, type StreamResponse, type Task, TaskState } from "@a2a-js/sdk";
import { ClientFactory } from "@a2a-js/sdk/client";

const [origin, key, approver, ...approverArguments] = process.argv.slice(2);
const client = await new ClientFactory().createFromUrl(origin);
const options = { serviceParameters: { authorization: `Bearer ${key}` } };

function request(part: object, ids: object, returnImmediately = false): SendMessageRequest {
  const message = { messageId: crypto.randomUUID(), role: "ROLE_USER", parts: [part], ...ids };
  return SendMessageRequest.fromJSON({ message, configuration: { returnImmediately } });
}

async function send(part: object, ids: object, returnImmediately = false): Promise<Task> {
  const result = await client.sendMessage(request(part, ids, returnImmediately), options);
  if (!("status" in result)) {
    throw new Error("the answer is no task");
  }
  return result;
}

function summary(task: Task): string {
  const answer = task.artifacts[0]?.parts[0].content?.value ?? "";
  return `${TaskState[task.status?.state ?? 0]} ${answer}`.trim();
}

async function gather(stream: AsyncIterable<StreamResponse>): Promise<string> {
  let [state, answer] = [TaskState.TASK_STATE_UNSPECIFIED, ""];
  for await (const { payload } of stream) {
    if (payload?.$case === "artifactUpdate") {
      const { append, artifact } = payload.value;
      answer = (append ? answer : "") + artifact?.parts[0].content?.value;
    } else if (payload?.$case === "task") {
      answer = payload.value.artifacts[0]?.parts[0].content?.value ?? "";
    } else if (payload?.$case === "statusUpdate") {
      state = payload.value.status?.state ?? state;
    }
  }
  return `${TaskState[state]} ${answer}`.trim();
}

const first = await send({ text: "Add 19 and 23." }, {});
const thread = { contextId: first.contextId };
const endings = [
  summary(await client.getTask({ tenant: "", id: first.id }, options)),
  await gather(client.sendMessageStream(request({ text: "And again?" }, thread), options)),
  summary(await send({ data: { please: "fail" } }, thread)),
];

const waiting = await send({ text: "Write the report." }, thread);
const yes = { data: { approved: true } };
endings.push(summary(waiting), summary(await send(yes, { taskId: waiting.id })));
const [{ approvalId }] = waiting.status?.message?.parts[1].content?.value.approvals ?? [];
execFileSync(approver, [...approverArguments, approvalId]);
endings.push(summary(await send({ text: "Go on." }, { taskId: waiting.id })));

const long = { tenant: "", id: (await send({ text: "Take long." }, thread, true)).id };
const watching = client.resubscribeTask(long, options);
await watching.next();
await sleep(1000);
await client.cancelTask({ ...long, metadata: undefined }, options);
endings.push(await gather(watching));

const unknown = await client.getTask({ tenant: "", id: "none" }, options).catch((error) => error);
console.log(JSON.stringify({ endings, unknown: unknown.constructor.name }));
