//! A tool's questions to whoever called it.

use serde_json::{Value, json};
use toolrack_core::*;

use crate::fixtures::*;

fn asking() -> ToolSetBuilder {
    ToolSet::builder().tool(FnTool::new("ask", "", |(), call| async move {
        let count = json!({"type": "integer", "description": "For hunter2."});
        let fields = json!({"type": "object", "properties": {"count": count}});
        let question = Question::form("How many, hunter2?", fields);
        Ok(match call.ask(question).await? {
            Answer::Accepted(fields) => fields.as_json().to_string(),
            other => format!("{other:?}"),
        })
    }))
}

fn accepted(fields: Value) -> Answer {
    Answer::Accepted(Json::from(fields).as_object().unwrap())
}

async fn answered(tools: &ToolSet, answerer: impl Answerer) -> Result<Output> {
    let context = CallContext::new().with_answerer(answerer);
    tools.call_with("ask", no_arguments(), context).await
}

#[tokio::test]
async fn the_tool_gets_the_answer_or_is_declined_with_nobody_to_ask() {
    let tools = asking().build().unwrap();
    for (answer, text) in [
        (accepted(json!({"count": 2})), r#"{"count":2}"#),
        (Answer::Dismissed, "Dismissed"),
    ] {
        let output = answered(&tools, move |_: &Question| answer.clone()).await;
        assert_eq!(output.unwrap().text(), text);
    }
    assert_eq!(text_of(&tools, "ask").await, "Declined");
}

#[tokio::test]
async fn an_answer_that_does_not_fit_fails_a_call_that_may_have_run() {
    let tools = asking().build().unwrap();
    let unfit = answered(&tools, |_: &Question| accepted(json!({"count": "two"}))).await;
    let error = fails(unfit, ErrorKind::InvalidArguments, &["the answer", "count"]);
    assert!(error.may_have_run());
}

#[tokio::test]
async fn a_question_is_redacted_as_a_result_is() {
    let redact = Redact::new(|text| text.replace("hunter2", "***"));
    let (tools, journal) = (asking().hook(redact).build().unwrap(), Journal::default());
    let notes = journal.clone();
    let answerer = move |question: &Question| {
        notes.note(format!("{} {}", question.message(), question.schema()));
        Answer::Declined
    };
    answered(&tools, answerer).await.unwrap();
    let asked = journal.take().concat();
    assert_eq!(asked.matches("***").count(), 2, "{asked}");
}
