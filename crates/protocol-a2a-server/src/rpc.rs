//! The JSON-RPC binding.

use std::sync::Arc;

use a2a::{
    A2AError, CancelTaskRequest, GetTaskRequest, JsonRpcId, JsonRpcResponse, ListTasksRequest,
    SendMessageRequest, SendMessageResponse, StreamResponse, SubscribeToTaskRequest, error_code,
    methods,
};
use futures_util::{Stream, StreamExt};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use toolrack_core::{Json, JsonObject};
use toolrack_http::{Body, LongLived, respond};
use toolrack_protocol_a2ui::A2ui;

use crate::message::Incoming;
use crate::operations::{Answer, Caller, internal};
use crate::server::Server;
use crate::{a2ui, wire};

/// Leaves room for the levels that the store and our answers put around a message.
const MAX_DEPTH: usize = 100;

pub(crate) async fn answer(server: Arc<Server>, request: Request<Body>) -> Response<Body> {
    let (head, body) = request.into_parts();
    if let Some(refusal) = server.refusal(head.extensions.get()) {
        return refusal;
    }
    if head.method != Method::POST {
        return respond::only(Method::POST);
    }
    let body = body.bytes().await.unwrap_or_default();
    let request = match JsonObject::from_bytes(body.clone(), MAX_DEPTH) {
        Ok(request) => request,
        Err(error) => {
            let code = match Json::from_bytes(body) {
                Ok(_) => error_code::INVALID_REQUEST,
                Err(_) => error_code::PARSE_ERROR,
            };
            return failure(&JsonRpcId::Null, &A2AError::new(code, format!("{error:#}")));
        }
    };
    let id = request.get("id").filter(|id| id.as_str().len() <= 1024);
    let Some(id) = id.and_then(|id| id.parse().ok()) else {
        let problem = "a request needs an `id`: an integer, or a string of at most 1 KiB";
        return failure(&JsonRpcId::Null, &A2AError::invalid_request(problem));
    };
    let active = a2ui::requested(&head.headers).filter(|_| A2ui::is_used_in(&server.runtime));
    let answered = dispatch(server, &head, &id, &request).await;
    let mut response = answered.unwrap_or_else(|error| failure(&id, &error));
    if let Some(uri) = active {
        let uri = HeaderValue::from_static(uri);
        response.headers_mut().insert(a2ui::HEADER, uri);
    }
    response
}

async fn dispatch(
    server: Arc<Server>,
    head: &Parts,
    id: &JsonRpcId,
    request: &JsonObject,
) -> Answer<Response<Body>> {
    let method = request.get_string("method");
    let method = method.filter(|_| request.get_string("jsonrpc").as_deref() == Some("2.0"));
    let method = method.ok_or_else(|| {
        A2AError::invalid_request(r#"a request needs `"jsonrpc": "2.0"` and a `method`"#)
    })?;
    check_version(head)?;
    let limit = server.settings.max_values;
    if request.as_json().has_more_values_than(limit) {
        return Err(A2AError::invalid_params(format!(
            "the request holds more JSON values than the server's `max_values` of {limit}; send \
             fewer, or raise that under `[serve.a2a_limits]`"
        )));
    }
    let params = request.get_object("params").unwrap_or_default();
    let caller = Caller::new(Arc::clone(&server), head.extensions.get().cloned())?;
    let no_push = A2AError::push_notification_not_supported;

    match &*method {
        methods::SEND_MESSAGE | methods::SEND_STREAMING_MESSAGE => {
            let SendMessageRequest {
                message,
                configuration,
                ..
            } = parse(&params)?;
            let options = configuration.as_ref();
            if options.is_some_and(|options| options.task_push_notification_config.is_some()) {
                return Err(no_push());
            }
            let history = history_length(options.and_then(|options| options.history_length))?;
            // A copy, since a part of the request would keep all of it for as long as the task runs.
            let raw = Json::new(&params.get("message")).map_err(internal)?;
            let mut message = Incoming::new(message, raw, server.settings.max_message_bytes)?;
            message.takes_a2ui |= a2ui::requested(&head.headers).is_some();
            let mut task = caller.send(message).await?;
            if method == methods::SEND_STREAMING_MESSAGE {
                return Ok(events(id, task.updates(history, false)));
            }
            if options.and_then(|options| options.return_immediately) != Some(true) {
                task.settled().await.map_err(internal)?;
            }
            Ok(success(
                id,
                SendMessageResponse::Task(task.snapshot(history)),
            ))
        }
        methods::GET_TASK => {
            let request: GetTaskRequest = parse(&params)?;
            let history = history_length(request.history_length)?;
            Ok(success(
                id,
                wire::task(&caller.get(&request.id).await?, history),
            ))
        }
        methods::LIST_TASKS => {
            // Ignored like other unknown fields, a filter would silently list too much.
            if params.iter().any(|(key, _)| key.contains('_')) {
                return Err(A2AError::invalid_params(
                    "write each field in camelCase, as `contextId`",
                ));
            }
            let request: ListTasksRequest = parse(&params)?;
            let history = history_length(request.history_length)?;
            Ok(success(id, caller.list(&request, history).await?))
        }
        methods::CANCEL_TASK => {
            let request: CancelTaskRequest = parse(&params)?;
            Ok(success(
                id,
                wire::task(&caller.cancel(&request.id).await?, None),
            ))
        }
        methods::SUBSCRIBE_TO_TASK => {
            let request: SubscribeToTaskRequest = parse(&params)?;
            let slot = server.followers.take(head.extensions.get()).ok_or_else(|| {
                A2AError::internal(
                    "LIMIT_EXCEEDED: this caller has its share of the server's `max_followers`; \
                     poll with `GetTask`",
                )
            })?;
            let updates = caller.subscribe(&request.id).await?.updates(None, true);
            let mut response = events(
                id,
                updates.inspect(move |_| {
                    let _held = &slot;
                }),
            );
            response.extensions_mut().insert(LongLived);
            Ok(response)
        }
        methods::CREATE_PUSH_CONFIG
        | methods::GET_PUSH_CONFIG
        | methods::LIST_PUSH_CONFIGS
        | methods::DELETE_PUSH_CONFIG => Err(no_push()),
        methods::GET_EXTENDED_AGENT_CARD => Err(A2AError::unsupported_operation(format!(
            "this server has no `{method}`"
        ))),
        other => Err(A2AError::method_not_found(
            &other[..other.floor_char_boundary(64)],
        )),
    }
}

/// The specification reads a missing version as 0.3.
fn check_version(head: &Parts) -> Answer<()> {
    let in_header = head
        .headers
        .get("a2a-version")
        .and_then(|version| version.to_str().ok());
    let pairs = head
        .uri
        .query()
        .into_iter()
        .flat_map(|query| query.split('&'));
    let mut in_query = pairs.filter_map(|pair| pair.split_once('='));
    let in_query = in_query.find(|(key, _)| key.eq_ignore_ascii_case("a2a-version"));
    let version = in_header
        .or(in_query.map(|(_, version)| version))
        .unwrap_or_default();
    if version.trim().split('.').take(2).eq(["1", "0"]) {
        return Ok(());
    }
    let message = "this server speaks A2A 1.0 only; send the header `A2A-Version: 1.0`";
    Err(A2AError::new(error_code::VERSION_NOT_SUPPORTED, message))
}

fn parse<T: DeserializeOwned>(params: &JsonObject) -> Answer<T> {
    let mut json = serde_json::Deserializer::from_str(params.as_json().as_str());
    serde_path_to_error::deserialize(&mut json).map_err(|error| {
        let problem = error.to_string();
        A2AError::invalid_params(&problem[..problem.floor_char_boundary(512)])
    })
}

fn history_length(given: Option<i32>) -> Answer<Option<usize>> {
    let length = given.map(usize::try_from).transpose();
    length.map_err(|_| A2AError::invalid_params("`historyLength` cannot be negative"))
}

fn events(
    id: &JsonRpcId,
    updates: impl Stream<Item = toolrack_core::Result<StreamResponse>> + Send + 'static,
) -> Response<Body> {
    let id = id.clone();
    respond::events(updates.map(move |update| reply(&id, update.map_err(internal).as_ref())))
}

fn success(id: &JsonRpcId, result: impl Serialize) -> Response<Body> {
    respond::json(&reply(id, Ok(result)))
}

fn failure(id: &JsonRpcId, error: &A2AError) -> Response<Body> {
    respond::json(&reply(id, Err::<(), _>(error)))
}

fn reply(id: &JsonRpcId, outcome: Result<impl Serialize, &A2AError>) -> Json {
    let failed = |error: &A2AError| JsonRpcResponse::error(id.clone(), error.to_jsonrpc_error());
    let reply = match outcome.map(serde_json::to_value) {
        Ok(Ok(result)) => JsonRpcResponse::success(id.clone(), result),
        Ok(Err(error)) => failed(&A2AError::internal(error.to_string())),
        Err(error) => failed(error),
    };
    Json::new(&reply).unwrap_or(Json::NULL)
}
