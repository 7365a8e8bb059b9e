// An MCP server on the official TypeScript SDK, with the same tools as fastmcp_server.py.
//
// Usage: sdk-server.ts stdio|http [--modern-only]

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { toNodeHandler } from "@modelcontextprotocol/node";
import {
  type CallToolResult,
  createMcpHandler,
  isLegacyRequest,
  McpServer,
  PROTOCOL_VERSION_META_KEY,
  WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const modernOnly = process.argv.includes("--modern-only");

// Outside any server, because 2026-07-28 over HTTP makes a new one for each request.
let grown = false;

function text(value: string): CallToolResult {
  return { content: [{ type: "text", text: value }] };
}

function build(announce?: () => void): McpServer {
  const server = new McpServer({ name: "sdk-peer", version: "1.0.0" });
  const addExtra = (): void => {
    server.registerTool("extra", { description: "Exists only after `grow`." }, () => text("grown"));
  };

  server.registerTool(
    "add",
    {
      description: "Adds two numbers.",
      // On 2026-07-28 over HTTP, the SDK refuses a call that does not copy `a` to a header.
      inputSchema: z.object({ a: z.int().meta({ "x-mcp-header": "First" }), b: z.int() }),
      outputSchema: z.object({ sum: z.int() }),
    },
    ({ a, b }) => ({ ...text(String(a + b)), structuredContent: { sum: a + b } }),
  );
  server.registerTool("fail", { description: "Reports an error." }, () => {
    throw new Error("out of stock");
  });
  server.registerTool(
    "revision",
    { description: "Names the revision under which this call arrived." },
    (context) => {
      const envelope: Record<string, unknown> = context.mcpReq.envelope ?? {};
      const claimed = envelope[PROTOCOL_VERSION_META_KEY];
      return text(String(claimed ?? server.server.getNegotiatedProtocolVersion()));
    },
  );
  server.registerTool("grow", { description: "Adds the tool `extra`, and announces it." }, () => {
    grown = true;
    addExtra();
    announce?.();
    return text("ok");
  });
  if (grown) {
    addExtra();
  }
  return server;
}

// The SDK's own fall-back for 2025-11-25 is stateless, and so cannot push a list change.
const sessions = new Map<string, WebStandardStreamableHTTPServerTransport>();

async function serveSession(request: Request): Promise<Response> {
  const id = request.headers.get("mcp-session-id");
  if (id !== null) {
    return sessions.get(id)?.handleRequest(request) ?? new Response(null, { status: 404 });
  }
  const transport: WebStandardStreamableHTTPServerTransport =
    new WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id: string) => void sessions.set(id, transport),
    });
  await build().connect(transport);
  return transport.handleRequest(request);
}

function serveHttp(): void {
  const modern = createMcpHandler(() => build(() => modern.notify.toolsChanged()), {
    legacy: "reject",
  });
  const fetch = async (request: Request): Promise<Response> =>
    !modernOnly && (await isLegacyRequest(request)) ? serveSession(request) : modern.fetch(request);
  const listener = createServer(toNodeHandler({ fetch })).listen(0, "127.0.0.1", () => {
    console.log(`listening on ${(listener.address() as AddressInfo).port}`);
  });
}

if (process.argv[2] === "http") {
  serveHttp();
} else {
  serveStdio(() => build(), { legacy: modernOnly ? "reject" : "serve" });
}
