//! Results and their blocks.

use serde_json::{Value, json};
use toolrack_core::*;

use crate::fixtures::*;

fn output(text: &str) -> Output {
    raw(text).as_object().unwrap().into()
}

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Sum {
    sum: u128,
}

#[test]
fn every_block_is_kept_and_has_the_results_meta() {
    use ContentKind::*;
    let text = r#"{"content": [
        {"type":"text","text":"a\nb","_meta":{"own":1}},
        {"type":"image","data":"AQID","mimeType":"image/png"},
        {"type":"audio","data":"AQ\nI","mimeType":"audio/wav"},
        {"type":"resource","resource":{"uri":"a://1","text":"inside","mimeType":"text/plain"}},
        {"type":"resource","resource":{"uri":"a://2","blob":"AQ=="}},
        {"type":"resource_link","uri":"a://3"},
        {"type":"hologram","depth":1e999}, 7,
        {"type":"text","text":"c"}
    ], "_meta": {"trace":1}, "future": 1.50}"#;
    let result = output(text);
    let blocks: Vec<_> = result.content().collect();
    let kinds: Vec<_> = blocks.iter().map(Content::kind).collect();
    assert_eq!(
        kinds,
        [
            Text,
            Image,
            Audio,
            Resource,
            Resource,
            ResourceLink,
            Unknown,
            Unknown,
            Text
        ]
    );
    assert!(
        blocks
            .iter()
            .all(|block| block.result_meta() == Some(&raw(r#"{"trace":1}"#)))
    );
    assert_eq!(blocks[0].meta(), Some(raw(r#"{"own":1}"#)));
    let data = [0, 1, 2, 4].map(|index| blocks[index].data().unwrap());
    assert_eq!(
        data,
        [None, Some(vec![1, 2, 3]), Some(vec![1, 2]), Some(vec![1])]
    );
    assert_eq!(
        [
            blocks[3].text(),
            blocks[3].mime_type(),
            blocks[3].uri(),
            blocks[5].uri()
        ]
        .map(Option::unwrap),
        ["inside", "text/plain", "a://1", "a://3"]
    );
    assert_eq!(
        blocks[6].as_json().as_str(),
        r#"{"type":"hologram","depth":1e999}"#
    );
    assert_eq!(result.text(), "a\nb\nc");
    assert_eq!(serde_json::to_string(&result).unwrap(), text);
}

#[test]
fn a_malformed_result_reads_as_empty_and_bad_base64_is_an_error() {
    for text in [
        "{}",
        r#"{"content":null}"#,
        r#"{"content":"x","isError":null}"#,
    ] {
        assert!(output(text).content().next().is_none() && !output(text).is_error());
    }
    fails(
        Content::from_json(json!({"type": "image", "data": "!"})).data(),
        ErrorKind::InvalidOutput,
        &["Base64"],
    );
}

#[test]
fn an_edit_leaves_the_rest_as_it_was_written() {
    let edited = output(r#"{"content":[1],"future":1.50}"#)
        .with_content([Content::from_audio([1], "a/\"b")])
        .with_meta(raw("{}"));
    assert_eq!(
        edited.as_object().as_json().as_str(),
        r#"{"future":1.50,"content":[{"type":"audio","data":"AQ==","mimeType":"a/\"b"}],"_meta":{}}"#
    );
}

#[test]
fn parsing_takes_the_structured_content_or_else_the_text() {
    let big = Sum { sum: u128::MAX };
    assert_eq!(
        Output::from_structured(&big)
            .unwrap()
            .parse::<Sum>()
            .unwrap(),
        big
    );
    let text = || Output::from_text(r#"{"sum":1}"#);
    assert_eq!(
        text()
            .with_structured(json!({"sum": 2}))
            .parse::<Sum>()
            .unwrap()
            .sum,
        2
    );
    assert_eq!(
        text()
            .with_structured(Json::NULL)
            .parse::<Sum>()
            .unwrap()
            .sum,
        1
    );
    fails(
        text().with_structured(json!({"sum": "2"})).parse::<Sum>(),
        ErrorKind::InvalidOutput,
        &["Sum", "sum: "],
    );
}

#[test]
fn a_reported_failure_becomes_an_error_with_its_own_words() {
    fails(
        Output::error("quota used up").parse::<Sum>(),
        ErrorKind::ToolError,
        &["quota used up"],
    );
    fails(
        output(r#"{"isError":true,"structuredContent":{"why":1}}"#).into_result(),
        ErrorKind::ToolError,
        &["why"],
    );
    fails(
        output(r#"{"isError":true}"#).into_result(),
        ErrorKind::ToolError,
        &["no reason"],
    );
}

#[test]
fn a_closures_return_type_decides_the_result_and_its_schema() {
    fn check<T: IntoOutput>(value: T, text: &str, structured: bool) {
        let output = value.into_output().unwrap();
        assert_eq!(output.text(), text);
        assert_eq!(
            (output.structured().is_some(), T::schema().is_some()),
            (structured, structured)
        );
    }

    check(Sum { sum: 1 }, r#"{"sum":1}"#, true);
    check("a \"b\"", "a \"b\"", false);
    check((), "", false);
    check(None::<Sum>, "", false);
    check(vec![1, 2], "[1,2]", false);
}

#[tokio::test]
async fn results_are_checked_only_on_request_and_failures_never() {
    let call = async |validate, result: Value| {
        let definition =
            ToolDefinition::new("t", "").with_output_schema(json!({"required": ["sum"]}));
        let tool = FnTool::from_definition(definition, |call| async move {
            Ok(call.arguments().as_object().unwrap().into())
        });
        ToolSet::builder()
            .tool(tool)
            .validate_output(validate)
            .build()?
            .call("t", result)
            .await
    };
    call(false, json!({"structuredContent": {}})).await.unwrap();
    call(true, json!({"structuredContent": {"sum": 1}}))
        .await
        .unwrap();
    assert!(
        call(true, json!({"isError": true}))
            .await
            .unwrap()
            .is_error()
    );
    fails(
        call(true, json!({"structuredContent": {}})).await,
        ErrorKind::InvalidOutput,
        &["`sum`: required"],
    );
    fails(
        call(true, json!({})).await,
        ErrorKind::InvalidOutput,
        &["no structured content"],
    );
}
