//! Holds a run's input and its answer to their schemas.

use toolrack_core::{Error, ErrorKind, Json, Output, Result};

use crate::Profile;
use crate::profile::Shape;

pub(super) fn checked_input(profile: &Profile, input: Json) -> Result<Json> {
    let (size, limit) = (input.as_str().len(), profile.limits.max_input_bytes);
    if size > limit {
        let title = profile.title();
        let message =
            format!("the input of {title} is {size} bytes, past its `max_input_bytes` of {limit}");
        return Err(Error::new(ErrorKind::LimitExceeded, message));
    }
    let is_blank = input.as_string().is_some_and(|text| text.trim().is_empty());
    let checked = match &profile.input {
        // Vendors refuse an empty message, and in a thread they would go on refusing it.
        _ if is_blank => Err(Error::new(ErrorKind::InvalidArguments, "it is empty")),
        None => Ok(input),
        Some(shape) => match shape.validate(&input) {
            Ok(()) => Ok(input),
            // A command line or a chat window can only give JSON as text.
            Err(error) => match input.as_string().and_then(|text| text.parse().ok()) {
                Some(inner) => shape.validate(&inner).map(|()| inner),
                None => Err(error),
            },
        },
    };
    checked.map_err(|error| error.context(format_args!("invalid input for {}", profile.title())))
}

/// An input as a model reads it.
pub(super) fn as_text(input: &Json) -> String {
    input
        .as_string()
        .unwrap_or(input.as_str().into())
        .into_owned()
}

pub(super) fn instruction(shape: &Shape) -> String {
    format!(
        "Your final answer must be one JSON value that fits this JSON Schema, with nothing around \
         it:\n{}",
        shape.json
    )
}

/// The run's output, or what is wrong with `answer`.
pub(super) fn output(profile: &Profile, answer: &str) -> Result<Output> {
    let Some(shape) = &profile.output else {
        return Ok(Output::from_text(answer));
    };
    let json = unfenced(answer).parse::<Json>();
    let json = json.map_err(|error| error.context("it is not JSON"))?;
    shape.validate(&json)?;
    Output::from_structured(&json)
}

/// Models put JSON in a Markdown fence, whatever they are told.
pub(crate) fn unfenced(answer: &str) -> &str {
    let fenced = answer.trim().strip_prefix("```");
    let inner = fenced.and_then(|rest| rest.strip_suffix("```"));
    inner.map_or(answer, |inner| {
        let label = inner
            .get(..4)
            .filter(|label| label.eq_ignore_ascii_case("json"));
        &inner[label.map_or(0, str::len)..]
    })
}
