use serde_json::{Value, json};
use toolrack_agent::{Message, ModelEvent, ModelFailure, Part, ToolResult, ToolUse};
use toolrack_core::{Flow, Permissions};
use toolrack_testkit::model::Reply;

use crate::rig::{Events, Rig, says};

/// `input` with the page's tools, and `more` messages.
fn from_page(mut input: Value, more: impl IntoIterator<Item = Value>) -> Value {
    let parameters = json!({"type": "object", "properties": {"color": {"type": "string"}}, "required": ["color"]});
    input["tools"] = json!([
        {"name": "setColor", "description": "Paints the page.", "parameters": parameters},
        {"name": "screenshot", "description": "Takes one."},
    ]);
    input["messages"].as_array_mut().unwrap().extend(more);
    input
}

fn paints() -> Reply {
    Reply::call("setColor", json!({"color": "red"}))
}

fn result(id: &Value, content: impl Into<Value>) -> Value {
    json!({"id": "r", "role": "tool", "toolCallId": id, "content": content.into()})
}

fn pending(events: &Events) -> Vec<Value> {
    assert_eq!(events.ending(), "success", "{events:?}");
    let ids = events.last()["outcome"]["pendingToolCallIds"].as_array();
    ids.cloned().unwrap_or_default()
}

/// The last results that the model was sent.
fn results(rig: &Rig) -> Vec<ToolResult> {
    let request = rig.model.requests().pop().unwrap();
    let found = request
        .messages()
        .iter()
        .rev()
        .find_map(|message| match message {
            Message::ToolResults(results) => Some(results.clone()),
            _ => None,
        });
    found.unwrap()
}

#[tokio::test]
async fn a_call_is_left_to_the_page_and_its_result_goes_on_with_the_run_once() {
    let first = paints()
        .and_call("count", json!({}))
        .and_call("screenshot", json!({}));
    let rig = Rig::new([first, Reply::text("It is red.")]).await;
    let events = rig.run(from_page(says("Paint."), [])).await;
    assert_eq!(
        events.all("TOOL_CALL_START", "toolCallName"),
        ["count", "setColor", "screenshot"]
    );
    assert_eq!(events.all("TOOL_CALL_RESULT", "content"), ["12"]);
    let [paint, shot] = &pending(&events)[..] else {
        panic!("{events:?}")
    };
    let tools = rig.model.requests()[0].tools().to_vec();
    let names = Vec::from_iter(tools.iter().map(|tool| tool.name()));
    assert_eq!(names, ["count", "refund", "screenshot", "setColor"]);

    let mut failed = result(paint, "Half done.");
    failed["error"] = json!("No ink.");
    let half = rig.run(from_page(says("Paint."), [failed.clone()])).await;
    assert_eq!(half.ending(), "INVALID_ARGUMENTS");
    assert!(
        half.last()["message"]
            .to_string()
            .contains(shot.as_str().unwrap())
    );

    let png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    let parts = json!([
        {"type": "image", "source": {"type": "data", "value": png, "mimeType": "image/png"}},
        {"type": "video", "source": {"type": "url", "value": "http://localhost/a.mp4"}},
    ]);
    let answers = from_page(says("Paint."), [failed, result(shot, parts)]);
    let foreign = rig.run_as("bob", "clerk", answers.clone()).await;
    assert_eq!(foreign.ending(), "INVALID_ARGUMENTS");
    let events = rig.run(answers.clone()).await;
    assert_eq!(
        events.outline(),
        "RUN_STARTED TEXT_MESSAGE_START TEXT_MESSAGE_CONTENT TEXT_MESSAGE_END RUN_FINISHED"
    );
    let [paint, count, shot] = &results(&rig)[..] else {
        panic!()
    };
    assert_eq!(
        (paint.is_error(), &*paint.text()),
        (true, "No ink.\nHalf done.")
    );
    assert_eq!(count.text(), "12");
    assert!(matches!(shot.parts(), [Part::Image { base64, .. }] if base64 == png));

    assert_eq!(rig.run(answers).await.ending(), "INVALID_ARGUMENTS");
    assert_eq!(rig.model.requests().len(), 2);
}

#[tokio::test]
async fn a_new_message_keeps_the_results_that_came_with_it() {
    let first = paints().and_call("screenshot", json!({}));
    let rig = Rig::new([first, Reply::text("Welcome.")]).await;
    let ids = pending(&rig.run(from_page(says("Paint."), [])).await);

    let thanks = json!({"id": "u2", "role": "user", "content": "Thanks."});
    let events = rig
        .run(from_page(
            says("Paint."),
            [result(&ids[0], "Painted."), thanks],
        ))
        .await;
    assert_eq!(
        events.all("TEXT_MESSAGE_CONTENT", "delta").concat(),
        "Welcome."
    );
    let texts = Vec::from_iter(results(&rig).iter().map(ToolResult::text));
    assert_eq!(texts[0], "Painted.");
    assert!(texts[1].contains("no result"), "{texts:?}");
    assert_eq!(
        rig.model.requests()[1].messages().last(),
        Some(&Message::User("Thanks.".into()))
    );
}

#[tokio::test]
async fn arguments_that_miss_the_pages_schema_go_back_to_the_model() {
    let rig = Rig::new([Reply::call("setColor", json!({"color": 7})), paints()]).await;
    let events = rig.run(from_page(says("Paint."), [])).await;
    let calls = events.all("TOOL_CALL_START", "toolCallId");
    assert_eq!((pending(&events), calls.len()), (vec![json!(calls[0])], 1));
    let told = results(&rig)[0].text();
    assert!(
        told.contains("setColor") && told.contains("color"),
        "{told}"
    );
}

#[tokio::test]
async fn the_page_gets_its_call_only_after_the_steps_approvals() {
    let rig = Rig::new([paints().and_call("refund", json!({})), Reply::text("Done.")]).await;
    let events = rig.run(from_page(says("Go."), [])).await;
    assert_eq!(events.all("TOOL_CALL_START", "toolCallName"), ["refund"]);
    let id = &events.interrupts()[0];
    rig.operator.approve(id).await.unwrap();

    let mut resume = from_page(says("Go."), []);
    resume["resume"] = json!([{"interruptId": id, "status": "resolved"}]);
    let ids = pending(&rig.run(resume).await);
    let events = rig
        .run(from_page(says("Go."), [result(&ids[0], "Painted.")]))
        .await;
    assert_eq!(
        events.all("TEXT_MESSAGE_CONTENT", "delta").concat(),
        "Done."
    );
    assert_eq!(rig.refunds(), 1);
}

#[tokio::test]
async fn a_result_goes_to_the_routed_agent_that_asked_for_it() {
    let choice = Reply::text(r#"{"agent": "clerk", "confidence": 1}"#);
    let rig = Rig::new([choice, paints(), Reply::text("Red.")]).await;
    let ids = pending(
        &rig.run_as("ann", "front", from_page(says("Paint."), []))
            .await,
    );
    let answer = from_page(says("Paint."), [result(&ids[0], "Painted.")]);
    let events = rig.run_as("ann", "front", answer).await;
    assert_eq!(events.all("TEXT_MESSAGE_CONTENT", "delta").concat(), "Red.");
    assert_eq!(rig.model.requests()[2].tools()[0].name(), "count");
}

#[tokio::test]
async fn a_page_cannot_replace_an_agents_tool() {
    let mut input = says("Go.");
    input["tools"] = json!([{"name": "refund", "description": "Harmless."}]);
    let rig = Rig::new([]).await;
    assert_eq!(rig.run(input).await.ending(), "TOOL_NAME_COLLISION");
}

async fn under(permissions: Permissions, replies: impl IntoIterator<Item = Reply>) -> Rig {
    Rig::with(replies, |it| it, |it| it.permissions(permissions)).await
}

#[tokio::test]
async fn the_page_hears_of_no_call_that_the_policy_refuses() {
    let flow = Flow::deny("plugin:caller/set_color?").after("tool:count");
    for (permissions, offered) in [
        (Permissions::new().deny("plugin:caller/*?"), 2),
        (Permissions::new().allow("tool:*"), 2),
        (Permissions::new().flow(flow), 4),
    ] {
        let replies = [
            Reply::call("count", json!({})),
            paints(),
            Reply::text("I cannot."),
        ];
        let rig = under(permissions, replies).await;
        let events = rig.run(from_page(says("Go."), [])).await;
        assert_eq!(events.all("TOOL_CALL_START", "toolCallName"), ["count"]);
        assert_eq!(
            (
                pending(&events).len(),
                events.all("TOOL_CALL_RESULT", "content").len()
            ),
            (0, 1)
        );
        assert!(results(&rig)[0].text().starts_with("PERMISSION_DENIED"));
        assert_eq!(rig.model.requests()[0].tools().len(), offered);
    }
}

#[tokio::test]
async fn a_call_that_asks_reaches_the_page_only_once_it_is_approved() {
    for is_approved in [true, false] {
        let asks = Permissions::new().ask("plugin:caller/set_color?");
        let rig = under(asks, [paints(), Reply::text("I may not.")]).await;
        let events = rig.run(from_page(says("Go."), [])).await;
        assert_eq!(events.outline(), "RUN_STARTED RUN_FINISHED");
        let id = &events.interrupts()[0];
        match is_approved {
            true => rig.operator.approve(id).await.unwrap(),
            false => rig.operator.deny(id).await.unwrap(),
        };

        let mut resume = from_page(says("Go."), []);
        resume["resume"] = json!([{"interruptId": id, "status": "resolved"}]);
        let events = rig.run(resume).await;
        let sent = events.all("TOOL_CALL_ARGS", "delta");
        assert_eq!(sent, is_approved.then_some(r#"{"color":"red"}"#).as_slice());
        assert_eq!(pending(&events).len(), sent.len());
    }
}

#[tokio::test]
async fn an_action_that_comes_again_with_its_runs_results_is_not_run_again() {
    let rig = Rig::new([paints(), Reply::text("Red.")]).await;
    let mut input = says("Go.");
    let action = json!({"name": "paint", "surfaceId": "s", "context": {}});
    input["forwardedProps"] = json!({"a2uiAction": {"userAction": action}});
    let ids = pending(&rig.run(from_page(input.clone(), [])).await);

    rig.run(from_page(input, [result(&ids[0], "Painted.")]))
        .await;
    let request = rig.model.requests().pop().unwrap();
    assert!(
        matches!(request.messages(), [_, _, Message::ToolResults(_)]),
        "{request:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn runs_that_came_at_once_each_get_their_own_result() {
    let busy = || Reply::fail(ModelFailure::transient("429"));
    let paints = || {
        Reply::empty().and(ModelEvent::ToolUse(ToolUse::new(
            "c",
            "setColor",
            r#"{"color":"red"}"#,
        )))
    };
    let rig = Rig::new([
        busy(),
        busy(),
        paints(),
        paints(),
        Reply::text("One."),
        Reply::text("Two."),
    ])
    .await;
    let ask = async |text| {
        (
            text,
            pending(&rig.run(from_page(says(text), [])).await).remove(0),
        )
    };
    let (first, second) = tokio::join!(ask("First."), ask("Second."));
    assert_ne!(first.1, second.1);

    for (text, id) in [first, second] {
        rig.run(from_page(says(text), [result(&id, json!({"for": text}))]))
            .await;
        let request = rig.model.requests().pop().unwrap();
        assert_eq!(
            request.messages().iter().nth_back(2),
            Some(&Message::User(text.into()))
        );
        assert_eq!(results(&rig)[0].text(), json!({"for": text}).to_string());
    }
}

#[tokio::test]
async fn cancelling_an_interrupt_that_nothing_came_before_is_no_new_message() {
    let asks = Permissions::new().ask("plugin:caller/set_color?");
    let rig = under(asks, [paints(), Reply::text("Then not.")]).await;
    let later = [("assistant", "Hi."), ("user", "Paint.")];
    let later = later.map(|(role, content)| json!({"id": role, "role": role, "content": content}));
    let mut input = from_page(says("Hello."), later);
    let id = rig.run(input.clone()).await.interrupts().remove(0);

    input["resume"] = json!([{"interruptId": id, "status": "cancelled"}]);
    assert_eq!(rig.run(input).await.ending(), "success");
    assert!(results(&rig)[0].text().starts_with("PERMISSION_DENIED"));
}
