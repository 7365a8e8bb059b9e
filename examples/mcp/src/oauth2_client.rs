//! Calls `example-mcp-server` with OAuth2 tokens, until it has seen them renewed twice.
//!
//! ```text
//! SHOP_SECRET=... example-oauth2-client http://127.0.0.1:8080/mcp
//! ```

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use toolrack_auth_oauth2::{AuthMethod, ClientCredentials};
use toolrack_core::ErrorKind;
use toolrack_http::signer_fn;
use toolrack_protocol_mcp_client::Server;

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::args().nth(1).context("give the server's URL")?;
    let secret = std::env::var("SHOP_SECRET").context("set SHOP_SECRET as for the server")?;
    let shop = || Server::http("shop", &url);
    let clerk = |secret: &str| {
        ClientCredentials::with_secret("clerk", secret)
            .token_url(url.replace("/mcp", "/token"))
            .auth_method(AuthMethod::Post)
            .build()
    };

    for (title, server) in [
        ("no token", shop()),
        ("wrong secret", shop().signer(clerk("a guess")?)),
    ] {
        let error = server.connect().await.err().context("it was let in")?;
        println!("{title:15}-> {}: {error}", error.code());
        ensure!(error.kind() == ErrorKind::AuthFailed, "wrong error");
    }

    // A second signer, only so that this program can see the token change.
    let tokens = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&tokens);
    let watcher = signer_fn(move |request| async move {
        let token = request.headers().get("authorization").cloned();
        let mut seen = seen.lock().expect("no holder panics");
        if !seen.contains(&token) {
            seen.push(token);
        }
        Ok(request)
    });

    let connection = shop()
        .signer(clerk(&secret)?)
        .signer(watcher)
        .connect()
        .await?;
    let tools = connection.tools()?;
    let (started, mut calls, mut shown) = (Instant::now(), 0, 0);
    while shown < 3 {
        tools
            .call("shop__count_stock", json!({}))
            .await?
            .into_result()?;
        calls += 1;
        if tokens.lock().expect("no holder panics").len() > shown {
            shown += 1;
            println!(
                "token {shown:<9}in use after {:.1} s, at call {calls}",
                started.elapsed().as_secs_f32()
            );
        }
        ensure!(calls < 300, "the token was not renewed");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    println!(
        "{:15}{calls} calls on one connection, and none failed",
        "renewed"
    );
    connection.close().await;
    Ok(())
}
