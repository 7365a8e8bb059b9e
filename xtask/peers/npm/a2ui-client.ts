// The official A2A client gets surfaces, which A2UI's own processor takes in its strict mode:
// `a2ui-client.ts ORIGIN`. It presses the first button of each, and prints what it saw as JSON.

import { SendMessageRequest, type Task } from "@a2a-js/sdk";
import { ClientFactory } from "@a2a-js/sdk/client";
import {
  A2uiMessageListSchema,
  ComponentContext,
  MessageProcessor,
  STRICT_VALIDATION,
} from "@a2ui/web_core/v0_9";
import { basicCatalog } from "@a2ui/web_core/v0_9/basic_catalog";
import markdownIt from "markdown-it";

const client = await new ClientFactory().createFromUrl(process.argv[2]);
const [extension] = (await client.getAgentCard()).capabilities?.extensions ?? [];
const options = { serviceParameters: { "A2A-Extensions": extension.uri } };

async function send(part: object): Promise<Task> {
  const message = {
    messageId: crypto.randomUUID(),
    contextId: "t",
    role: "ROLE_USER",
    parts: [part],
  };
  return (await client.sendMessage(SendMessageRequest.fromJSON({ message }), options)) as Task;
}

const actions: object[] = [];
const processor = new MessageProcessor(
  [basicCatalog],
  (action) => void actions.push({ version: "v0.9", action }),
  { validationConfig: STRICT_VALIDATION },
);
const [, ...artifacts] = (await send({ text: "Show all." })).artifacts;
const html: string[] = [];
for (const { artifactId, parts } of artifacts) {
  processor.processMessages(A2uiMessageListSchema.parse(parts[0].content?.value));
  const surface = processor.getSurface(artifactId);
  const components = [...(surface?.componentsModel.entries ?? [])].map(([, it]) => it).reverse();
  for (const { type, properties } of components) {
    if (type === "Text" && !properties.variant) {
      html.push(markdownIt({ html: true }).render(properties.text).trim());
    }
  }
  const button = components.find(({ type }) => type === "Button");
  if (surface && button) {
    const context = new ComponentContext(surface, button.id);
    const action = context.dataContext.resolveAction(button.properties.action);
    await context.dispatchAction(action as Record<string, unknown>);
  }
}
await send({ data: actions, metadata: { mimeType: "application/a2ui+json" } });

const listing = { tenant: "", contextId: "t", status: 0, pageToken: "", pageSize: 1 };
const { tasks, totalSize } = await client.listTasks({
  ...listing,
  statusTimestampAfter: undefined,
});
const { supportedCatalogIds } = extension.params ?? {};
const hasCatalog = supportedCatalogIds.includes(basicCatalog.id);
console.log(
  JSON.stringify({
    hasCatalog,
    surfaces: artifacts.length,
    html,
    listed: [tasks.length, totalSize],
  }),
);
