// The official TypeScript client. It lists what a server has, makes the requests of a plan, and
// prints what it got as JSON.
//
// Usage: sdk-client.ts PLAN

import {
  type CallToolResult,
  Client,
  type CompleteRequest,
  type ElicitResult,
  type GetPromptRequest,
  ProtocolError,
  StreamableHTTPClientTransport,
  type Transport,
} from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

interface Call {
  name: string;
  arguments: Record<string, unknown>;
}

interface Plan {
  server: { url: string; key?: string } | { command: string; args: string[] };
  revision: "2025-11-25" | "2026-07-28";
  calls?: Call[];
  // For each, it searches, and calls the first tool that it finds.
  tasks?: { query: string; arguments: Call["arguments"] }[];
  // A call whose result it reads page by page.
  paged?: Call;
  prompts?: GetPromptRequest["params"][];
  reads?: string[];
  completions?: CompleteRequest["params"][];
  // What it says to each question. With this, it declares elicitation, sampling and roots.
  answer?: ElicitResult;
}

function reach(server: Plan["server"]): Transport {
  if (!("url" in server)) {
    return new StdioClientTransport(server);
  }
  const headers = server.key ? { authorization: `Bearer ${server.key}` } : undefined;
  return new StreamableHTTPClientTransport(new URL(server.url), { requestInit: { headers } });
}

function refusal(error: unknown): { error: { code: number; message: string } } {
  if (error instanceof ProtocolError) {
    return { error: { code: error.code, message: error.message } };
  }
  throw error;
}

async function each<T>(
  all: T[] | undefined,
  send: (it: T) => Promise<unknown>,
): Promise<unknown[]> {
  const results: unknown[] = [];
  for (const request of all ?? []) {
    results.push(await send(request).catch(refusal));
  }
  return results;
}

function textOf({ content }: CallToolResult, index: number): string {
  const block = content[index];
  return block.type === "text" ? block.text : "";
}

async function findAndCall(query: string, given: Call["arguments"]): Promise<unknown> {
  const hits = await client.callTool({ name: "search_tools", arguments: { query } });
  const { name } = JSON.parse(textOf(hits, 0)).tools[0];
  return client.callTool({ name: "call_tool", arguments: { name, arguments: given } });
}

// It goes by the note after each page, as a model would.
async function pagesOf(call: Call): Promise<string[]> {
  const page = await client.callTool(call);
  const next = textOf(page, 1).match(/call (\w+) with (\{.*?\})/);
  const rest = next ? await pagesOf({ name: next[1], arguments: JSON.parse(next[2]) }) : [];
  return [textOf(page, 0), ...rest];
}

const plan: Plan = JSON.parse(process.argv[2]);
const { answer } = plan;
const client = new Client(
  { name: "sdk-client", version: "1.0.0" },
  {
    capabilities: answer && { elicitation: { form: {}, url: {} }, sampling: {}, roots: {} },
    versionNegotiation: {
      mode: plan.revision === "2025-11-25" ? "legacy" : { pin: plan.revision },
    },
  },
);
const asked: string[] = [];
if (answer) {
  client.setRequestHandler("elicitation/create", ({ params }) => {
    asked.push(params.message);
    return answer;
  });
  client.setRequestHandler("sampling/createMessage", () => ({
    role: "assistant",
    model: "fixed",
    content: { type: "text", text: "A sampled reply." },
  }));
  client.setRequestHandler("roots/list", () => ({ roots: [{ uri: "file:///work" }] }));
}

await client.connect(reach(plan.server));
try {
  const seen = {
    revision: client.getNegotiatedProtocolVersion(),
    instructions: client.getInstructions(),
    results: await client.listTools().then(() => each(plan.calls, (it) => client.callTool(it))),
    done: await each(plan.tasks, (it) => findAndCall(it.query, it.arguments)),
    pages: plan.paged && (await pagesOf(plan.paged)),
    tools: (await client.listTools()).tools,
    ...(plan.prompts && {
      prompts: (await client.listPrompts()).prompts,
      messages: await each(plan.prompts, (it) => client.getPrompt(it)),
    }),
    ...(plan.reads && {
      resources: (await client.listResources()).resources,
      templates: (await client.listResourceTemplates()).resourceTemplates,
      contents: await each(plan.reads, (uri) => client.readResource({ uri })),
    }),
    completions: await each(plan.completions, (it) => client.complete(it)),
    asked,
  };
  console.log(JSON.stringify(seen));
} finally {
  await client.close();
}
