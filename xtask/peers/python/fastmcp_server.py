"""An MCP server on FastMCP, with the same tools as sdk-server.ts.

Usage: fastmcp_server.py stdio|http|oauth
"""

import asyncio
import socket
import sys

from fastmcp import Context, FastMCP
from fastmcp.server.auth.providers.in_memory import InMemoryOAuthProvider
from mcp.server.auth.settings import ClientRegistrationOptions, RevocationOptions
from mcp_types import ToolListChangedNotification

server = FastMCP("fastmcp-peer")


@server.tool
def add(a: int, b: int) -> dict[str, int]:
    """Add two numbers."""
    return {"sum": a + b}


@server.tool
def fail() -> str:
    """Report an error."""
    raise ValueError("out of stock")


@server.tool
def revision(context: Context) -> str:
    """Name the revision under which this call arrived."""
    if context.request_context is None:
        raise RuntimeError("called outside a request")
    return context.request_context.protocol_version


def extra() -> str:
    """Exist only after `grow`."""
    return "grown"


@server.tool
async def grow(context: Context) -> str:
    """Add the tool `extra`, and announce it."""
    server.add_tool(extra)
    if revision(context) >= "2026-07-28":
        await server.notify_tools_changed()
    else:
        await context.send_notification(ToolListChangedNotification())
    return "ok"


def serve_http(*, with_oauth: bool) -> None:
    """Listen on a free loopback port, and print it."""
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    if with_oauth:
        server.auth = InMemoryOAuthProvider(
            base_url=f"http://127.0.0.1:{port}",
            client_registration_options=ClientRegistrationOptions(
                enabled=True, valid_scopes=["math"]
            ),
            revocation_options=RevocationOptions(enabled=True),
            required_scopes=["math"],
        )
    print(f"listening on {port}", flush=True)
    asyncio.run(server.run_http_async(show_banner=False, log_level="warning", sockets=[listener]))


if __name__ == "__main__":
    # The banner is off because showing it asks the internet for updates.
    if sys.argv[1] == "stdio":
        server.run(show_banner=False)
    else:
        serve_http(with_oauth=sys.argv[1] == "oauth")
