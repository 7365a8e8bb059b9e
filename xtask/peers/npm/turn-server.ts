// A server on the official TypeScript SDK that takes AgentXchain turns.
//
// Usage: turn-server.ts stdio|http structured|text

import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { type CallToolResult, createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const [transport, style] = process.argv.slice(2);

// Strict, so that the SDK refuses a call with an argument too few or too many.
const turnSchema = z.strictObject({
  run_id: z.string(),
  turn_id: z.string(),
  role: z.string(),
  phase: z.string(),
  runtime_id: z.string(),
  project_root: z.string(),
  dispatch_dir: z.string(),
  assignment_path: z.string(),
  prompt_path: z.string(),
  context_path: z.string(),
  staging_path: z.string(),
  prompt: z.string(),
  context: z.string(),
});

function takeTurn(turn: z.infer<typeof turnSchema>): CallToolResult {
  const result = {
    schema_version: "1.0",
    run_id: turn.run_id,
    turn_id: turn.turn_id,
    role: turn.role,
    runtime_id: turn.runtime_id,
    status: "completed",
    summary: `${style}: ${turn.prompt} ${turn.context}`,
    proposed_next_role: "human",
    decisions: [],
    objections: [],
    files_changed: [],
    verification: { status: "skipped" },
    artifact: { type: "review" },
  };
  if (style === "structured") {
    return { content: [], structuredContent: result };
  }
  const text = ["Here it is.", "```json", JSON.stringify(result, null, 2), "```"].join("\n");
  return { content: [{ type: "text", text }] };
}

function build(): McpServer {
  const server = new McpServer({ name: "turn-peer", version: "1.0.0" });
  server.registerTool("agentxchain_turn", { inputSchema: turnSchema }, takeTurn);
  return server;
}

if (transport === "http") {
  const listener = createServer(toNodeHandler(createMcpHandler(build)));
  listener.listen(0, "127.0.0.1", () => {
    console.log(`listening on ${(listener.address() as AddressInfo).port}`);
  });
} else {
  serveStdio(build, { legacy: "serve" });
}
