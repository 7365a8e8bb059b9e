//! `toolrack login` and `toolrack logout`

use serde_json::json;
use toolrack_auth_oauth2::{Login, LoginStatus, Logout};
use toolrack_config::Scope;
use toolrack_core::{Error, ErrorKind, Result};
use toolrack_protocol_mcp_client::clean_name;

use super::{Invocation, LONE_SERVER};
use crate::browser;
use crate::options::{self, Account};
use crate::render;
use crate::signals::unless_stopped;
use crate::terminal::{self, Level, STRONG, Screen, Turn, escape_line, write_stderr};

pub(super) async fn login(invocation: &Invocation<'_>, options: &options::Login) -> Result<()> {
    let (name, login) = find(invocation, &options.account).await?;
    let flow = async {
        match options.device {
            true => with_device(&login).await,
            false => with_browser(&login, !options.no_browser).await,
        }
    };
    let status = unless_stopped(invocation.stop, flow).await?;
    if invocation.options.json {
        let done = json!({"server": name, "issuer": status.issuer(), "scope": status.scope()});
        return invocation.print_json(&done).await;
    }
    let text = format!("Logged in {}\n", render::login(&status));
    invocation.print(text).await
}

pub(super) async fn logout(invocation: &Invocation<'_>, account: &Account) -> Result<()> {
    let (name, login) = find(invocation, account).await?;
    let outcome = unless_stopped(invocation.stop, login.logout()).await?;
    if let Logout::NotRevoked(error) = &outcome {
        let warning = format!("the log-in is deleted, but its tokens were not revoked: {error:#}");
        terminal::report(Level::Warning, &warning);
    }
    let is_deleted = !matches!(outcome, Logout::NotLoggedIn);
    if invocation.options.json {
        let is_revoked = matches!(outcome, Logout::Revoked);
        let done = json!({"server": name, "deleted": is_deleted, "revoked": is_revoked});
        return invocation.print_json(&done).await;
    }
    let text = match is_deleted {
        true => "Logged out\n",
        false => "There was no log-in\n",
    };
    invocation.print(text.to_owned()).await
}

async fn find(invocation: &Invocation<'_>, account: &Account) -> Result<(String, Login)> {
    let name = match (&account.server, invocation.has_lone_server) {
        (Some(name), false) if !name.contains("://") => clean_name(name),
        (None, true) => LONE_SERVER.to_owned(),
        _ => {
            let message = "give either a server's name or `--url URL`";
            return Err(Error::new(ErrorKind::InvalidArguments, message));
        }
    };
    let agent = invocation.options.agent.as_ref();
    let scope = agent.map_or_else(Scope::all, Scope::agent).server(&name);
    let login = invocation.plan(&scope).await?.login(&name)?;
    Ok((name, login))
}

async fn with_browser(login: &Login, opens: bool) -> Result<LoginStatus> {
    let pending = login.with_browser().await?;
    let url = pending.url().to_string();
    write_stderr(&format!("To log in, open this address:\n\n  {url}\n\n"));
    let pasted = async {
        if opens && browser::open(&url).await {
            write_stderr("If your browser is on another machine, use --no-browser.\n");
            return std::future::pending().await;
        } else if opens {
            terminal::report(Level::Info, "no browser could be opened");
        }
        pasted_address().await
    };
    pending.finish_or(pasted).await
}

/// Without input this never returns, and the browser can still come back by itself.
async fn pasted_address() -> String {
    write_stderr("A browser on another machine ends on a page that does not load.\n");
    let mut turn = Turn::take().await;
    while let Ok(Some(line)) = turn.read("Paste that page's whole address here:").await {
        if line.contains("code=") || line.contains("error=") {
            return line;
        }
        write_stderr("That address has no `code`.\n");
    }
    drop(turn);
    std::future::pending().await
}

async fn with_device(login: &Login) -> Result<LoginStatus> {
    let pending = login.with_device().await?;
    let code = Screen::stderr().paint(STRONG, &escape_line(pending.code()));
    let url = pending.url();
    write_stderr(&format!(
        "To log in, open this address on any device:\n\n  {url}\n\nIts code is {code}\n"
    ));
    pending.finish().await
}
