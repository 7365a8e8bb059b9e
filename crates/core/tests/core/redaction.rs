//! Hooks see, and can rewrite, all that leaves a call.

use serde_json::json;
use toolrack_core::*;

use crate::fixtures::*;

const SECRET: &str = "hun\"ter/2";

fn redact() -> Redact {
    Redact::new(|text| text.replace(SECRET, "***"))
}

#[tokio::test]
async fn a_secret_leaves_in_no_result_error_report_or_event() {
    let result = FnTool::new("result", "", |(), call| async move {
        call.report(Progress::new(1.0).with_message(format!("using {SECRET}")));
        let output = Output::from_structured(&json!({SECRET: [1], "key": SECRET}))?;
        Ok(output.with_meta(json!({"debug": SECRET})))
    });
    let error = FnTool::new("error", "", |(), _call| async {
        Err::<(), _>(Error::new(ErrorKind::OutcomeUnknown, SECRET).with_source(SECRET))
    });
    let replaced = OnError::Fail(Error::new(ErrorKind::Other, SECRET));
    let replaced = Journal::default()
        .flaky(&[ErrorKind::Other])
        .with_hook(Journal::default().hook("h").erring(replaced));
    let tools = ToolSet::builder().tool(result).tool(error).tool(replaced);
    let tools = tools.hook(redact()).build().unwrap();
    let (mut events, journal) = (tools.subscribe(), Journal::default());

    for name in ["result", "error", "flaky"] {
        let reports = journal.clone();
        let context = CallContext::new().on_progress(move |it| reports.note(it.message().unwrap()));
        match tools.call_with(name, no_arguments(), context).await {
            Ok(output) => journal.note(output.as_object().as_json().as_str()),
            Err(error) => journal.note(format!("{error:?} {}", error.may_have_run())),
        }
    }
    let expected = [
        "using ***",
        r#"{"content":[{"type":"text","text":"{\"***\":[1],\"key\":\"***\"}"}],"structuredContent":{"***":[1],"key":"***"},"_meta":{"debug":"***"}}"#,
        "OUTCOME_UNKNOWN: ***: *** true",
        "OTHER: *** false",
    ];
    assert_eq!(journal.take(), expected);
    let told = json!(waiting(&mut events)).to_string();
    assert!(
        told.contains("using ***") && !told.contains("hun"),
        "{told}"
    );
}

#[test]
fn rewriting_changes_only_the_strings_that_it_changes() {
    let written = r#"{ "content": [], "a": ["\u0068unter", "\u00e9\ud83d", 1.50, 1e999] }"#;
    let output = Output::from(JsonObject::from_bytes(written, 8).unwrap());
    let output = output.map_strings(|text| text.replace("hunter", "\"x\""));
    assert_eq!(
        output.as_object().as_json().as_str(),
        written.replace(r"\u0068unter", r#"\"x\""#)
    );
}

#[tokio::test]
async fn what_a_hook_panics_on_does_not_leave() {
    let tool = FnTool::new("t", "", |(), call| async move {
        call.report(Progress::new(1.0).with_message(SECRET));
        Err::<(), _>(Error::new(ErrorKind::Other, SECRET))
    });
    let tools = ToolSet::builder()
        .tool(tool)
        .hook(Redact::new(|_| panic!("oops")));
    let tools = tools.build().unwrap();
    let mut events = tools.subscribe();
    fails(
        tools.call("t", no_arguments()).await,
        ErrorKind::Panicked,
        &[],
    );
    assert!(!json!(waiting(&mut events)).to_string().contains("hun"));
}
