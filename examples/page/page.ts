// A chat over AG-UI. It shows the agents' A2UI surfaces, and has one tool of its own.

import {
  type A2uiMessage,
  basicCatalog,
  ComponentContext,
  MessageProcessor,
  STRICT_VALIDATION,
  setMarkdownRenderer,
} from "@a2ui/web_core/v0_9";
import { renderA2uiNode } from "@a2ui/web_core/v0_9/universal";
import { type AgentSubscriber, HttpAgent, type Tool } from "@ag-ui/client";
import { render } from "lit";
import markdownIt from "markdown-it";

const port = Number(new URLSearchParams(location.search).get("port") ?? 8080);
const agent = new HttpAgent({ url: `http://127.0.0.1:${port}/ag-ui/front` });

const setBackground: Tool = {
  name: "setBackground",
  description: "Sets the colour of the page.",
  parameters: { type: "object", properties: { color: { type: "string" } }, required: ["color"] },
};

const markdown = markdownIt();
setMarkdownRenderer(async (text) => markdown.render(text));
const surfaces = new MessageProcessor(
  [basicCatalog],
  (userAction) => unlessBusy(() => run({ a2uiAction: { userAction } })),
  { validationConfig: STRICT_VALIDATION },
);

function add(tag: string, className: string, textContent = ""): HTMLElement {
  const element = Object.assign(document.createElement(tag), { className, textContent });
  document.querySelector("main")?.append(element);
  return element;
}

/** A second click must not book a second trip. */
async function unlessBusy(work: () => Promise<void>): Promise<void> {
  if (!document.body.ariaBusy) {
    document.body.ariaBusy = "true";
    await work();
    document.body.ariaBusy = null;
  }
}

async function run(forwardedProps: object = {}): Promise<void> {
  const colors = new Map<string, string>();
  let [line, pending]: [HTMLElement | undefined, string[]] = [undefined, []];
  const subscriber: AgentSubscriber = {
    onTextMessageStartEvent(): void {
      line = add("p", "agent");
    },
    onTextMessageContentEvent({ event }): void {
      line?.append(event.delta);
    },
    onActivitySnapshotEvent({ event }): void {
      surfaces.processMessages(event.content.a2ui_operations as A2uiMessage[]);
      const surface = surfaces.getSurface(event.messageId);
      if (surface) {
        const root = new ComponentContext(surface, "root");
        render(renderA2uiNode(root, basicCatalog), add("section", "surface"));
      }
    },
    onToolCallEndEvent({ event, toolCallArgs }): void {
      colors.set(event.toolCallId, toolCallArgs.color);
    },
    onRunFinishedEvent({ event: { outcome } }): void {
      pending = (outcome?.type === "success" && outcome.pendingToolCallIds) || [];
    },
    onRunErrorEvent({ event }): void {
      add("p", "error", event.message);
    },
  };
  await agent
    .runAgent({ tools: [setBackground], forwardedProps }, subscriber)
    .catch((error) => add("p", "error", String(error)));

  for (const toolCallId of pending) {
    document.body.style.backgroundColor = colors.get(toolCallId) ?? "";
    agent.addMessage({ id: crypto.randomUUID(), role: "tool", toolCallId, content: "It is set." });
  }
  if (pending.length > 0) {
    await run();
  }
}

const form = document.querySelector("form");
form?.addEventListener("submit", (event) => {
  event.preventDefault();
  void unlessBusy(() => {
    const content = String(new FormData(form).get("message"));
    form.reset();
    add("p", "user", content);
    agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
    return run();
  });
});
