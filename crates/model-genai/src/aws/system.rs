//! How reqsign reaches the environment, files, programs and the network.

use std::env;
use std::fs::File;
use std::io::Read;
use std::process::Stdio;

use bytes::Bytes;
use http::HeaderMap;
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, Result, StaticEnv,
};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use toolrack_net::{Client, Options, Request};
use url::Url;

/// Of a file, an answer or a program's output.
const MAX_BYTES: u32 = 4 << 20;

const SECRET_HEADERS: [&str; 3] = [
    "authorization",
    "x-amz-security-token",
    "x-aws-ec2-metadata-token",
];

#[derive(Debug)]
struct System;

/// The variables that are set and not empty.
pub(super) fn environment() -> StaticEnv {
    let variables = env::vars_os()
        .filter(|(_, value)| !value.is_empty())
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    StaticEnv {
        home_dir: env::home_dir(),
        envs: variables.collect(),
    }
}

pub(super) fn context(env: StaticEnv) -> Context {
    Context::new()
        .with_env(env)
        .with_crypto(RustCryptoProvider)
        .with_file_read(System)
        .with_command_execute(System)
        .with_http_send(System)
}

impl FileRead for System {
    /// Blocks, since building a model is not async and needs the profile's region.
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut file = File::open(path)?.take(MAX_BYTES.into());
        file.read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

impl CommandExecute for System {
    async fn command_execute(&self, program: &str, args: &[&str]) -> Result<CommandOutput> {
        // Our stdin may carry MCP, and what the program says on stderr may hold secrets.
        let mut child = Command::new(program)
            .args(args)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| {
                Error::config_invalid(format!("`credential_process` cannot start: {error}"))
            })?;
        let mut stdout = Vec::new();
        if let Some(pipe) = child.stdout.take() {
            pipe.take(MAX_BYTES.into()).read_to_end(&mut stdout).await?;
        }
        Ok(CommandOutput {
            status: child.wait().await?.code().unwrap_or(-1),
            stdout,
            stderr: Vec::new(),
        })
    }
}

impl HttpSend for System {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let (head, body) = request.into_parts();
        let url = Url::parse(&head.uri.to_string()).map_err(unexpected)?;
        // Plain HTTP is for this machine's own metadata service, and a proxy would ask its own.
        let is_local = url.scheme() == "http";
        let options = Options {
            without_proxy: is_local,
            without_system_roots: is_local,
            ..Options::default()
        };
        let client = Client::with(&url, &[], &options).map_err(unexpected)?;
        let request = Request {
            method: head.method,
            url,
            headers: head.headers.clone(),
            body,
        };
        let response = client.send_once(request).await.map_err(unexpected)?;
        let status = response.status();
        let body = toolrack_net::read_body(response, MAX_BYTES as usize).await;
        let mut body = body.map_err(|_| unexpected("the answer is cut or too large"))?;
        if !status.is_success() {
            body = without_secrets(&body, &head.headers).into();
        }
        Ok(http::Response::builder().status(status).body(body)?)
    }
}

/// reqsign's errors quote a refusal, and AWS's refusals may quote the request.
fn without_secrets(refusal: &[u8], sent: &HeaderMap) -> String {
    let secrets = SECRET_HEADERS.iter();
    let secrets = secrets.filter_map(|name| sent.get(*name)?.to_str().ok());
    let text = String::from_utf8_lossy(refusal).into_owned();
    secrets.fold(text, |text, secret| text.replace(secret, "***"))
}

fn unexpected(cause: impl ToString) -> Error {
    Error::unexpected(cause.to_string())
}
