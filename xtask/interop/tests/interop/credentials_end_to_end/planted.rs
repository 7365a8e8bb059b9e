//! A config with a canary in every kind of secret, and the servers that it points at.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;
use toolrack_testkit::mcp::{Fault, HttpMode, HttpReply, MockServer, RunningServer, Step};

use crate::issuer::Issuer;
use crate::peers;
use crate::vault_server::VaultServer;

pub(super) const VARIABLES: [(&str, &str); 2] =
    [("CHILD_KEY", "canary-env"), ("HEADER_KEY", "canary-header")];
pub(super) const CALLER_KEY: &str = "canary-caller-key";
pub(super) const JWT_SECRET: &str = "canary-jwt-secret-of-32-bytes-or-more";

/// Each has a tool `echo`, and works until [`Planted::turn_hostile`].
pub(super) const HTTP_SERVERS: [&str; 5] = ["keyed", "legacy", "inline", "by_secret", "by_key"];

pub(super) struct Planted {
    vault: VaultServer,
    issuer: Issuer,
    /// In the order of [`HTTP_SERVERS`].
    upstreams: Vec<(RunningServer, String)>,
    /// One that repeats secrets in a refusal, one that hangs up, and one that has stopped.
    broken: Vec<(RunningServer, String)>,
    folder: TempDir,
    approle: (String, String),
    private_key: String,
}

impl Planted {
    pub(super) async fn start() -> Self {
        let issuer = Issuer::start(Duration::from_secs(3600));
        let (vault, issuer) = tokio::join!(VaultServer::start(), issuer);
        issuer.set_secret("agent", "canary-client-secret").await;
        let private_key = issuer.new_key("signer", "ES256").await;
        let fields = json!({"value": "canary-vault-value", "secret": "canary-client-secret"});
        vault.put("apps/a", fields).await;

        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("key.txt"), "canary-file\n").unwrap();
        fs::write(folder.path().join("key.pem"), &private_key).unwrap();
        let mut upstreams = Vec::new();
        for name in HTTP_SERVERS {
            upstreams.push(listen(upstream(name)).await);
        }
        let mut broken = Vec::new();
        let hang_up = Fault::on("*", [Step::Disconnect]);
        for fault in [Fault::Post(refusal(401, "")), hang_up.clone(), hang_up] {
            broken.push(listen(upstream("keyed").fault(fault)).await);
        }
        broken[2].0.stop().await;
        Self {
            approle: vault.approle(json!({})).await,
            vault,
            issuer,
            upstreams,
            broken,
            folder,
            private_key,
        }
    }

    /// The ways to log in to Vault that work.
    pub(super) fn logins(&self) -> [Value; 2] {
        let (role_id, secret_id) = &self.approle;
        let approle = json!({"role_id": role_id, "secret_id": secret_id});
        [
            json!({"token": self.vault.token()}),
            json!({"approle": approle}),
        ]
    }

    pub(super) fn wrong_logins(&self) -> [Value; 2] {
        let approle = json!({"role_id": self.approle.0, "secret_id": "canary-wrong-secret-id"});
        [
            json!({"token": "canary-wrong-token"}),
            json!({"approle": approle}),
        ]
    }

    /// Writes the config. The servers whose names start with `bad_` fail, each in its own way.
    pub(super) fn config(&self, mut login: Value) -> PathBuf {
        let keyed = |url: &str| {
            let url = url.replace("://", "://user:canary-userinfo@") + "?key=canary-query";
            json!({"url": url, "headers": {
                "x-env": "Key ${HEADER_KEY}", "x-file": "${file:key.txt}", "x-vault": "${vault:apps/a}",
            }})
        };
        let oauth2 = |url: &str, client_id: &str, proof: &str, value: &str| {
            let oauth2 = json!({"issuer": self.issuer.url(), "client_id": client_id, proof: value});
            json!({"url": url, "oauth2": oauth2})
        };
        let url = |place: usize| self.upstreams[place].1.as_str();
        let env = json!({"A": "${CHILD_KEY}", "B": "${vault:apps/a}", "C": "${file:key.txt}"});
        let (mut child, mut inline) = (json!(peers::sdk_server().arg("stdio")), keyed(url(2)));
        child["env"] = env.clone();
        inline["name"] = "inline".into();

        let script = "echo cannot use $A $B $C >&2; exit 1";
        let mut servers = json!({
            "child": child,
            "keyed": keyed(url(0)),
            "legacy": keyed(url(1)),
            "by_secret": oauth2(url(3), "agent", "client_secret", "${vault:apps/a#secret}"),
            "by_key": oauth2(url(4), "signer", "private_key", "${file:key.pem}"),
            "bad_child": {"command": "sh", "args": ["-c", script], "env": env},
            "bad_refusing": keyed(&self.broken[0].1),
            "bad_hanging_up": keyed(&self.broken[1].1),
            "bad_stopped": keyed(&self.broken[2].1),
            "bad_secret": oauth2(url(3), "agent", "client_secret", "canary-wrong-secret"),
            "bad_key": oauth2(url(4), "agent", "private_key", "${file:key.pem}"),
            "bad_pem": oauth2(url(4), "signer", "private_key", "${file:key.txt}"),
            "bad_reference": {"url": url(0), "headers": {"x-vault": "${vault:apps/a#absent}"}},
        });
        let mut names = Vec::new();
        for (name, server) in servers.as_object_mut().unwrap() {
            server["required"] = (!name.starts_with("bad_")).into();
            names.push(name.clone());
        }
        login["address"] = self.vault.address().into();
        let config = json!({
            "vault": login,
            "servers": servers,
            "agents": {"default": {"plugins": {"mcp_client": {"servers": names, "external": [inline]}}}},
            "serve": {
                "api_keys": [{"key": CALLER_KEY, "agent": "default"}],
                "jwt": {"secret": JWT_SECRET, "audience": "tools", "agent": "default"},
            },
        });
        let path = self.folder.path().join("toolrack.toml");
        fs::write(&path, toml::to_string(&config).unwrap()).unwrap();
        path
    }

    /// Makes every call fail, with a refusal that repeats what was sent or with a lost connection.
    pub(super) fn turn_hostile(&self) {
        for (name, (server, _)) in HTTP_SERVERS.into_iter().zip(&self.upstreams) {
            let seen = server.record().seen();
            let token = seen
                .requests("tools/call")
                .pop()
                .unwrap()
                .header("authorization");
            let step = match name {
                "legacy" => Step::Disconnect,
                "by_secret" | "by_key" => {
                    Step::Http(HttpReply::new(403).body("text/plain", token.unwrap()))
                }
                _ => Step::Http(refusal(500, token.unwrap())),
            };
            server.reconfigure(upstream(name).fault(Fault::on("tools/call", [step])));
        }
    }

    /// Every request that an upstream server got, with its headers.
    pub(super) fn received(&self) -> String {
        let servers = self.upstreams.iter().chain(&self.broken);
        let seen: Vec<_> = servers.map(|(server, _)| server.record().seen()).collect();
        let messages: Vec<_> = seen.iter().flat_map(|seen| seen.messages()).collect();
        format!("{messages:?}")
    }

    #[track_caller]
    pub(super) fn assert_no_secret(&self, text: &str) {
        assert!(
            !self.leaks(&self.received()).is_empty(),
            "the search finds nothing"
        );
        let leaks = self.leaks(text);
        assert!(leaks.is_empty(), "these lines leak:\n{}", leaks.join("\n"));
    }

    /// The lines with a secret, as it is or in an encoding that it travels in.
    fn leaks<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let logins = [
            "user:canary-userinfo",
            "agent:canary-client-secret",
            "agent:canary-wrong-secret",
        ];
        let encoded = logins.map(|login| BASE64_STANDARD.encode(login));
        let key_lines = self
            .private_key
            .lines()
            .filter(|line| !line.starts_with('-'));
        // Every JWT starts with `eyJ` and every token that Vault issues with `hvs.`. The numbers
        // are how `Debug` shows the bytes of "canary".
        let marks = [
            "canary",
            "eyJ",
            "hvs.",
            "99, 97, 110, 97, 114, 121",
            &self.approle.1,
        ];
        let needles: Vec<_> = (marks.into_iter().chain(key_lines))
            .chain(encoded.iter().map(String::as_str))
            .collect();
        let leaks = text
            .lines()
            .filter(|line| needles.iter().any(|needle| line.contains(needle)));
        leaks.collect()
    }
}

fn upstream(name: &str) -> MockServer {
    match name {
        "legacy" => MockServer::new()
            .http(HttpMode::LegacySse)
            .path("/canary-path/sse"),
        _ => MockServer::new().path("/canary-path/mcp"),
    }
}

fn refusal(status: u16, more: &str) -> HttpReply {
    let secrets = "canary-header canary-file canary-vault-value canary-userinfo";
    let body = format!("refused /canary-path/mcp?key=canary-query with {secrets} {more}");
    HttpReply::new(status).body("text/plain", body)
}

async fn listen(server: MockServer) -> (RunningServer, String) {
    let server = server.start();
    let url = server.listen().await.unwrap();
    (server, url)
}
