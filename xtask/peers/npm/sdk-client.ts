// The official TypeScript client. It lists a server's tools, makes the calls of a plan, and prints
// what it got as JSON.
//
// Usage: sdk-client.ts PLAN

import {
  Client,
  ProtocolError,
  StreamableHTTPClientTransport,
  type Transport,
} from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

interface Plan {
  server: { url: string } | { command: string; args: string[] };
  revision: "2025-11-25" | "2026-07-28";
  calls: { name: string; arguments: Record<string, unknown> }[];
}

function reach(server: Plan["server"]): Transport {
  return "url" in server
    ? new StreamableHTTPClientTransport(new URL(server.url))
    : new StdioClientTransport(server);
}

function refusal(error: unknown): { error: { code: number; message: string } } {
  if (error instanceof ProtocolError) {
    return { error: { code: error.code, message: error.message } };
  }
  throw error;
}

const plan: Plan = JSON.parse(process.argv[2]);
const client = new Client(
  { name: "sdk-client", version: "1.0.0" },
  {
    versionNegotiation: {
      mode: plan.revision === "2025-11-25" ? "legacy" : { pin: plan.revision },
    },
  },
);

await client.connect(reach(plan.server));
try {
  const { tools } = await client.listTools();
  const results: unknown[] = [];
  for (const call of plan.calls) {
    results.push(await client.callTool(call).catch(refusal));
  }
  console.log(JSON.stringify({ revision: client.getNegotiatedProtocolVersion(), tools, results }));
} finally {
  await client.close();
}
