//! Our MCP server, which wants the tokens of `oidc-provider` with the scope `tools`.

use std::time::Duration;

use tokio::net::TcpListener;
use toolrack_auth_oauth2::{BearerTokens, JwtIssuer};
use toolrack_core::{FnTool, Runtime, ToolSet};
use toolrack_http::{Auth, Host};
use toolrack_protocol_mcp_server::McpServer;

use crate::issuer::Issuer;

/// Its one tool is `ping`.
pub(crate) struct Guarded {
    pub(crate) url: String,
    _rack: Runtime,
}

impl Guarded {
    pub(crate) async fn start(issuer: &Issuer) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let jwt = JwtIssuer::new(issuer.url()).tokens_for(&url).await.unwrap();
        let tokens = BearerTokens::new(&url, jwt.leeway(Duration::ZERO))
            .unwrap()
            .require_scope("tools");
        let ping = FnTool::new("ping", "Answers.", |(), _| async { Ok("pong") });
        let host = Host::embedded();
        let app = axum::Router::new().fallback_service(host.service());
        let rack = Runtime::builder()
            .plugin(McpServer::tools(
                ToolSet::builder().tool(ping).build().unwrap(),
            ))
            .plugin(Auth::new().strategy(tokens))
            .plugin(host);
        let _rack = rack.start().await.unwrap();
        tokio::spawn(async { axum::serve(listener, app).await });
        Self { url, _rack }
    }
}
