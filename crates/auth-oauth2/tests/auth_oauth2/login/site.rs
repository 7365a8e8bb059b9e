//! A server that is its own issuer, whose refresh tokens work once.

use std::collections::HashMap;
use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use http::header::WWW_AUTHENTICATE;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use toolrack_auth_oauth2::{Login, LoginBuilder, LoginStatus, TokenFolder};
use toolrack_core::Result;
use url::Url;

use crate::mock::*;

pub(super) struct Site {
    pub(super) mock: Mock,
    pub(super) folder: TempDir,
    /// The number in the tokens that were last issued.
    issued: Arc<Mutex<usize>>,
}

impl Site {
    pub(super) async fn start() -> Self {
        let site = Self {
            mock: Mock::start().await,
            folder: TempDir::new().unwrap(),
            issued: Arc::default(),
        };
        site.mock.on("/mcp", |_| {
            let challenge = [(WWW_AUTHENTICATE, r#"Bearer scope="read""#)];
            (http::StatusCode::UNAUTHORIZED, challenge).into_response()
        });
        site.name_issuer(&site.mock.url(""));
        site.mock.serve("/register", json!({"client_id": "new"}));
        site.mock.serve("/revoke", json!({}));
        site.publish(json!({}));
        site.issue_tokens();
        site
    }

    pub(super) fn url(&self) -> String {
        self.mock.url("/mcp")
    }

    pub(super) fn name_issuer(&self, issuer: &str) {
        let about = json!({"resource": self.url(), "authorization_servers": [issuer]});
        self.mock
            .serve("/.well-known/oauth-protected-resource/mcp", about);
    }

    pub(super) fn publish(&self, mut extra: Value) {
        let usual = [
            ("authorization_endpoint", json!(self.mock.url("/authorize"))),
            ("registration_endpoint", json!(self.mock.url("/register"))),
            ("revocation_endpoint", json!(self.mock.url("/revoke"))),
            ("code_challenge_methods_supported", json!(["S256"])),
        ];
        for (key, value) in usual {
            extra.as_object_mut().unwrap().entry(key).or_insert(value);
        }
        self.mock.publish(extra);
    }

    pub(super) fn issue_tokens(&self) {
        self.mock.on("/token", self.issuing());
    }

    /// Gives `canary-access-N` and `canary-refresh-N`, for an hour.
    pub(super) fn issuing(&self) -> impl Fn(&Seen) -> Response + use<> {
        let issued = Arc::clone(&self.issued);
        move |seen| {
            let mut number = issued.lock();
            let sent = seen.field("refresh_token");
            *number += 1;
            if sent.is_some_and(|sent| sent != format!("canary-refresh-{}", *number - 1)) {
                return reply(400, json!({"error": "invalid_grant"}));
            }
            let tokens = json!({
                "access_token": format!("canary-access-{number}"),
                "refresh_token": format!("canary-refresh-{number}"),
                "expires_in": 3600,
            });
            reply(200, tokens)
        }
    }

    pub(super) fn requests_to(&self, path: &str) -> Vec<Seen> {
        let seen = self.mock.seen().into_iter();
        seen.filter(|it| it.uri.path() == path).collect()
    }

    pub(super) fn store(&self) -> TokenFolder {
        TokenFolder::new(self.folder.path().join("logins"))
    }

    pub(super) fn builder(&self) -> LoginBuilder {
        let builder = Login::builder(self.url()).command("toolrack login s");
        builder.store(self.store())
    }

    /// Shares only the folder with the others, as another process would.
    pub(super) fn login(&self) -> Login {
        self.builder().build().unwrap()
    }

    pub(super) async fn logged_in() -> Self {
        let site = Self::start().await;
        log_in(&site.login()).await;
        site
    }

    /// The one log-in's file.
    pub(super) fn file(&self) -> std::path::PathBuf {
        let entry = std::fs::read_dir(self.store().path()).unwrap().next();
        entry.unwrap().unwrap().path().with_extension("json")
    }

    pub(super) fn stored(&self) -> Value {
        serde_json::from_slice(&std::fs::read(self.file()).unwrap()).unwrap()
    }

    /// Makes the stored tokens so much older.
    pub(super) fn age(&self, seconds: u64) {
        let mut stored = self.stored();
        let requested_at = &mut stored["tokens"]["requested_at"];
        *requested_at = json!(requested_at.as_u64().unwrap() - seconds * 1000);
        std::fs::write(self.file(), stored.to_string()).unwrap();
    }

    pub(super) async fn token(&self, login: &Login) -> Result<Option<String>> {
        let request = sign(login, &self.url()).await?;
        Ok(token_of(&request).map(|it| it.trim_start_matches("canary-").to_owned()))
    }
}

pub(super) type Fields = HashMap<String, String>;

pub(super) fn fields(url: &Url) -> Fields {
    url.query_pairs().into_owned().collect()
}

/// The whole response to a GET.
pub(super) async fn visit(address: &str) -> String {
    let url = Url::parse(address).unwrap();
    let host = ("127.0.0.1", url.port().unwrap());
    let mut stream = TcpStream::connect(host).await.unwrap();
    let request = format!("GET {} HTTP/1.0\r\n\r\n", &url[url::Position::BeforePath..]);
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    response
}

/// Sends the browser back with `query`, in which `STATE` is the right one. Also gives its page, and
/// what the issuer was asked.
pub(super) async fn come_back(login: &Login, query: &str) -> (Result<LoginStatus>, String, Fields) {
    let pending = login.with_browser().await.unwrap();
    let asked = fields(pending.url());
    let query = query.replace("STATE", &asked["state"]);
    let address = format!("{}?{query}", asked["redirect_uri"]);
    let (outcome, page) = tokio::join!(pending.finish(), visit(&address));
    (outcome, page, asked)
}

pub(super) async fn log_in(login: &Login) -> Fields {
    let (outcome, page, asked) = come_back(login, "code=canary-code&state=STATE").await;
    outcome.unwrap();
    assert!(page.contains("<h1>You are logged in</h1>"), "{page}");
    asked
}
