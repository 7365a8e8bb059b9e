//! The mock MCP server as a program. `--help` lists its options.

fn main() {
    toolrack_testkit::mcp::mock_server_main()
}
