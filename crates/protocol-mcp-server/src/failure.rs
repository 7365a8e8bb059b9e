//! An error in the terms of the caller's era.

use serde_json::json;
use toolrack_core::{Error, ErrorKind};
use toolrack_mcp_wire::RpcError;
use toolrack_mcp_wire::names::{Era, code};

use crate::abilities::Abilities;
use crate::handler::Handler;
use crate::reply::Reply;
use crate::request::{Kind, Request, excerpt};

impl Handler {
    /// The reply to a call of the tool, prompt or resource `name` that failed.
    pub(crate) fn failure(&self, request: &Request, name: &str, error: Error) -> Reply {
        use ErrorKind::{DefinitionChanged, PermissionDenied, ToolNotFound};
        // What is denied must look like what does not exist. A listed tool can fail with these
        // kinds too, as when an approver says no, and that is for the model to read.
        let is_hidden = match (request.kind, error.kind()) {
            (Kind::Read, kind) => kind == PermissionDenied && error.approval_id().is_none(),
            (Kind::Get, ToolNotFound | PermissionDenied | DefinitionChanged) => {
                self.view.prompts.list().get(name).is_none()
            }
            (_, ToolNotFound | PermissionDenied) => self.view.tools.list().get(name).is_none(),
            _ => false,
        };
        if is_hidden && request.was_wrapped {
            // The tool that the client called exists. The mistake is the model's, to read and mend.
            let name = excerpt(name).escape_debug();
            let message = format!("there is no tool `{name}`; search for one, and use its `name`");
            request.fail(&Error::new(ToolNotFound, message))
        } else if is_hidden {
            request.reply(Err(not_found(request, name)))
        } else if request.kind != Kind::Call || self.is_for_client(request, &error) {
            request.reply(Err(self.rpc_error(request, error)))
        } else {
            let error = self.for_caller(error).without_causes();
            let menus = self.view.menu.iter();
            request.fail(&menus.fold(error, |error, menu| menu.with_schema(name, error)))
        }
    }

    /// `error` as a JSON-RPC error. A server's own keeps its code and its data.
    pub(crate) fn rpc_error(&self, request: &Request, error: Error) -> RpcError {
        if error.kind() == ErrorKind::ToolNotFound {
            return not_found(request, &request.subject().unwrap_or_default());
        }
        let names_uri = || error.rpc_data()?.as_object()?.get("uri");
        let code = match (error.rpc_code(), request.era) {
            (Some(code), _) if self.is_for_client(request, &error) => code,
            (Some(code::RESOURCE_NOT_FOUND), Era::Modern) => code::INVALID_PARAMS,
            (Some(code::INVALID_PARAMS), Era::Legacy) if names_uri().is_some() => {
                code::RESOURCE_NOT_FOUND
            }
            // These are about our request to the server, and would mislead about the caller's.
            (
                Some(
                    code::PARSE_ERROR
                    | code::INVALID_REQUEST
                    | code::METHOD_NOT_FOUND
                    | code::HEADER_MISMATCH
                    | code::MISSING_CAPABILITY
                    | code::UNSUPPORTED_VERSION
                    | code::PAGE_REQUIRED,
                ),
                _,
            ) => code::INTERNAL_ERROR,
            (Some(code), _) => code,
            (None, _) if error.kind() == ErrorKind::InvalidArguments => code::INVALID_PARAMS,
            (None, _) => code::INTERNAL_ERROR,
        };
        let error = self.for_caller(error).without_causes();
        RpcError {
            code,
            message: format!("{}: {error}", error.code()),
            data: error.rpc_data().cloned(),
        }
    }

    /// Whether it is a server's error that the client, and not its model, can act on.
    fn is_for_client(&self, request: &Request, error: &Error) -> bool {
        let needed = || {
            error
                .rpc_data()?
                .as_object()?
                .get_object("requiredCapabilities")
        };
        match (error.rpc_code(), request.era) {
            (Some(code::PAGE_REQUIRED), Era::Legacy) => true,
            (Some(code::MISSING_CAPABILITY), Era::Modern) => needed().is_some_and(|it| {
                self.abilities_of(request)
                    .lacks_any_of(Abilities::declared(&it))
            }),
            _ => false,
        }
    }

    fn for_caller(&self, error: Error) -> Error {
        match self.caller {
            Some(_) => error.for_remote_caller(),
            None => error,
        }
    }
}

fn not_found(request: &Request, name: &str) -> RpcError {
    let (noun, code) = match (request.kind, request.era) {
        (Kind::Call, _) => ("tool", code::INVALID_PARAMS),
        (Kind::Get, _) => ("prompt", code::INVALID_PARAMS),
        (Kind::Complete, _) => {
            let message = "TOOL_NOT_FOUND: there is no such prompt or resource template";
            return RpcError::new(code::INVALID_PARAMS, message);
        }
        (_, Era::Legacy) => ("resource", code::RESOURCE_NOT_FOUND),
        (_, Era::Modern) => ("resource", code::INVALID_PARAMS),
    };
    let (kind, shown) = (ErrorKind::ToolNotFound.code(), excerpt(name).escape_debug());
    RpcError {
        data: (noun == "resource").then(|| json!({"uri": name}).into()),
        ..RpcError::new(code, format!("{kind}: there is no {noun} `{shown}`"))
    }
}
