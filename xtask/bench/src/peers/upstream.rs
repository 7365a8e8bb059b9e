//! An MCP server that does as little as one can.

use std::convert::Infallible;
use std::io::{self, BufRead, BufReader, Write};
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use clap::{Parser, ValueEnum};
use futures_util::{StreamExt, stream};
use http::{Method, Request, Response, StatusCode};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::workload::{ROW_COUNT, Rows, SCHEMA};

#[derive(Parser)]
pub(crate) struct Options {
    /// How many tools to list.
    #[arg(long, default_value_t = 3)]
    tools: usize,
    /// How many objects the tool `rows` returns.
    #[arg(long, default_value_t = ROW_COUNT)]
    rows: usize,
    /// Have prompts and resources too.
    #[arg(long)]
    documents: bool,
    /// Serve HTTP on loopback, and print the URL.
    #[arg(long)]
    http: Option<Replies>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Replies {
    Json,
    /// An event stream that is written in pieces, which is what brings out delayed-ACK stalls.
    Events,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: &'a str,
    #[serde(default, borrow)]
    params: Option<Params<'a>>,
}

#[derive(Deserialize)]
struct Params<'a> {
    name: Option<&'a str>,
    uri: Option<&'a str>,
    #[serde(default, borrow)]
    arguments: Arguments<'a>,
}

/// A tool takes its call's number as `n`, and a prompt as `id`.
#[derive(Default, Deserialize)]
struct Arguments<'a> {
    n: Option<u64>,
    id: Option<&'a str>,
}

impl<'a> Params<'a> {
    /// The name of the tool, prompt or resource, and the call's number.
    fn call(&self) -> Option<(&'a str, u64)> {
        let Some(uri) = self.uri else {
            let Arguments { n, id } = self.arguments;
            return self.name.zip(n.or_else(|| id?.parse().ok()));
        };
        let (name, n) = uri.strip_prefix("b://")?.split_once('/')?;
        Some((name, n.parse().ok()?))
    }
}

pub(crate) struct Answers {
    capabilities: &'static str,
    tools: String,
    rows: String,
    /// `rows`, as a JSON string.
    text: String,
}

impl Answers {
    /// Appends the answer to `message`, and says whether it has one.
    fn write(&self, message: &[u8], out: &mut Vec<u8>) -> io::Result<bool> {
        let message: Message = serde_json::from_slice(message)?;
        let call = message.params.and_then(|params| params.call());
        let Some(id) = message.id.filter(|_| !matches!(call, Some(("hang", _)))) else {
            return Ok(false);
        };
        write!(out, r#"{{"jsonrpc":"2.0","id":{id},"#)?;
        match (message.method, call) {
            ("tools/call", Some(("large", n))) => {
                let text = "x".repeat(n as usize);
                write!(out, r#""result":{{"content":[{{"type":"text","text":"{text}"}}]}}"#)?;
            }
            ("tools/call", Some((name, n))) => {
                out.extend(br#""result":{"content":"#);
                self.write_texts(out, (name, n), [r#"{"type":"text","text":"#, "}"])?;
                if name == "rows" {
                    write!(out, r#","structuredContent":{}"#, self.rows)?;
                }
                out.push(b'}');
            }
            ("prompts/get", Some(call)) => {
                out.extend(br#""result":{"messages":"#);
                let before = r#"{"role":"user","content":{"type":"text","text":"#;
                self.write_texts(out, call, [before, "}}"])?;
                out.push(b'}');
            }
            ("resources/read", Some((name, n))) => {
                out.extend(br#""result":{"contents":"#);
                let before = format!(r#"{{"uri":"b://{name}/{n}","text":"#);
                self.write_texts(out, (name, n), [&before, "}"])?;
                out.push(b'}');
            }
            ("tools/list", _) => write!(out, r#""result":{{"tools":[{}]}}"#, self.tools)?,
            ("prompts/list", _) => {
                let arguments = r#""arguments":[{"name":"id","required":true},{"name":"query"}]"#;
                let prompts = ["small", "text"].map(|it| format!(r#"{{"name":"{it}",{arguments}}}"#));
                write!(out, r#""result":{{"prompts":[{}]}}"#, prompts.join(","))?;
            }
            ("resources/list", _) => out.extend(br#""result":{"resources":[]}"#),
            ("resources/templates/list", _) => out.extend(
                br#""result":{"resourceTemplates":[{"name":"all","uriTemplate":"b://{name}/{n}"}]}"#,
            ),
            ("initialize", _) => write!(
                out,
                r#""result":{{"protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{{"name":"upstream","version":"0"}}}}"#,
                self.capabilities
            )?,
            ("ping", _) => out.extend(br#""result":{}"#),
            _ => out.extend(br#""error":{"code":-32601,"message":"no such method"}"#),
        }
        out.push(b'}');
        Ok(true)
    }

    /// Appends a list of the call's texts, each between `before` and `after`.
    fn write_texts(
        &self,
        out: &mut Vec<u8>,
        (name, n): (&str, u64),
        [before, after]: [&str; 2],
    ) -> io::Result<()> {
        write!(out, r#"[{before}"ok {n}"{after}"#)?;
        if name == "text" {
            write!(out, ",{before}{}{after}", self.text)?;
        }
        write!(out, "]")
    }

    pub(crate) fn new(options: &Options) -> Result<Self> {
        // `hang` never answers, and `large` answers with `n` bytes. Both take any other arguments.
        let named = ["small", "rows", "wipe", "hang", "large", "text"].map(String::from);
        let names = named
            .into_iter()
            .chain((6..).map(|index| format!("tool_{index}")));
        let tools = names.take(options.tools).map(|name| {
            let schema = match name.as_str() {
                "hang" | "large" => r#"{"type":"object"}"#,
                _ => SCHEMA,
            };
            format!(
                r#"{{"name":"{name}","description":"Answers at once.","inputSchema":{schema}}}"#
            )
        });
        let rows = serde_json::to_string(&Rows::with(options.rows))?;
        Ok(Self {
            capabilities: match options.documents {
                true => r#"{"tools":{},"prompts":{},"resources":{}}"#,
                false => r#"{"tools":{}}"#,
            },
            tools: tools.collect::<Vec<_>>().join(","),
            text: serde_json::to_string(&rows)?,
            rows,
        })
    }
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let answers = Answers::new(options)?;
    match options.http {
        None => serve_stdio(&answers),
        Some(replies) => {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_io()
                .build()?;
            runtime.block_on(serve_http(Arc::new(answers), replies))
        }
    }
}

fn serve_stdio(answers: &Answers) -> Result<()> {
    let mut input = BufReader::with_capacity(1 << 16, io::stdin());
    let (mut output, mut line, mut out) = (io::stdout().lock(), Vec::new(), Vec::new());
    while input.read_until(b'\n', &mut line)? > 0 {
        if answers.write(&line, &mut out)? {
            out.push(b'\n');
        }
        line.clear();
        if input.buffer().is_empty() || out.len() > 1 << 20 {
            if output.write_all(&out).is_err() {
                break;
            }
            out.clear();
        }
    }
    Ok(())
}

async fn serve_http(answers: Arc<Answers>, replies: Replies) -> Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}/mcp", listener.local_addr()?);
    std::thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(0);
    });
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let answers = Arc::clone(&answers);
        let service = hyper::service::service_fn(move |request| {
            respond(Arc::clone(&answers), replies, request)
        });
        let http1 = hyper::server::conn::http1::Builder::new();
        tokio::spawn(http1.serve_connection(TokioIo::new(socket), service));
    }
}

pub(crate) async fn respond(
    answers: Arc<Answers>,
    replies: Replies,
    request: Request<Incoming>,
) -> Result<Response<BoxBody<Bytes, Infallible>>> {
    let bare = |status| Response::builder().status(status).body(BoxBody::default());
    if request.method() != Method::POST {
        return Ok(bare(StatusCode::METHOD_NOT_ALLOWED)?);
    }
    let mut answer = Vec::new();
    if !answers.write(&request.collect().await?.to_bytes(), &mut answer)? {
        return Ok(bare(StatusCode::ACCEPTED)?);
    }
    let typed = |media_type| Response::builder().header("content-type", media_type);
    if replies == Replies::Json {
        return Ok(typed("application/json").body(Full::from(answer).boxed())?);
    }
    let event = [&b"data: "[..], &answer, b"\n\n"].concat();
    let pieces = stream::once(async {
        tokio::task::yield_now().await;
        Ok(Frame::data(event.into()))
    });
    Ok(typed("text/event-stream").body(BodyExt::boxed(StreamBody::new(pieces.fuse())))?)
}
