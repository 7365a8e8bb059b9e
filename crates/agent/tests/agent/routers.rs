//! Routers, and the classifier that asks a model.

use std::time::Duration;

use serde_json::{Value, json};
use toolrack_agent::{
    AgentExt, Agents, Choice, Classifier, Delegates, Inquiry, Message, ModelFailure, Router,
    RuntimeBuilderExt, RuntimeExt, SuspendedRun,
};
use toolrack_core::{
    Agent, Approvals, BeforeRun, Budget, CallContext, Flow, Hook, Json, MemoryStore, Permissions,
    Result, Run, Runtime, RuntimeBuilder, async_trait,
};
use toolrack_testkit::model::{Reply, ScriptedModel};

use crate::fixtures::*;

/// The router `front`, whose agents share a model. `refund` asks.
struct Desk {
    chooser: ScriptedModel,
    model: ScriptedModel,
    refunds: Counter,
    store: MemoryStore,
}

impl Desk {
    fn new(
        choices: impl IntoIterator<Item = Reply>,
        replies: impl IntoIterator<Item = Reply>,
    ) -> Self {
        Self {
            chooser: ScriptedModel::new(choices),
            model: ScriptedModel::new(replies),
            refunds: Counter::default(),
            store: MemoryStore::new(),
        }
    }

    fn builder(&self, router: Router) -> RuntimeBuilder {
        let billing = Agent::new("billing")
            .description("Invoices.")
            .prompt("Bill.");
        let billing = billing.tool(self.refunds.tool("refund")).ask("tool:refund");
        Runtime::builder()
            .model(self.model.clone())
            .store(self.store.clone())
            .plugin(Agents::new())
            .agent(billing)
            .agent(Agent::new("support").description("Faults.").prompt("Help."))
            .agent(Agent::new("admin").prompt("Rule."))
            .agent(
                Agent::new("front")
                    .model(self.chooser.clone())
                    .router(router),
            )
    }

    async fn start(&self, router: Router) -> Runtime {
        self.builder(router).start().await.unwrap()
    }

    /// The prompt of the agent that made each request.
    fn prompts(&self) -> Vec<String> {
        let requests = self.model.requests().into_iter();
        requests.map(|it| it.system().unwrap().to_owned()).collect()
    }

    /// What the classifier was last asked about.
    fn question(&self) -> Value {
        serde_json::from_str(&transcript(&self.chooser)[0]).unwrap()
    }
}

fn both() -> Router {
    Router::new(["billing", "support"])
}

fn picks(agent: &str) -> Reply {
    Reply::text(json!({"agent": agent, "confidence": 0.8}).to_string())
}

#[tokio::test]
async fn each_agent_sees_its_own_turns_and_the_router_sees_all() {
    let replies = ["Which invoice?", "Restart it.", "Refunded."].map(Reply::text);
    let desk = Desk::new(["billing", "support", "billing"].map(picks), replies);
    let rack = desk.start(both()).await;

    rack.run("front", "I paid twice.")
        .thread("t")
        .await
        .unwrap();
    rack.run("front", "It hangs.").thread("t").await.unwrap();
    assert_eq!(transcript(&desk.model), ["It hangs."]);
    let answer = rack.run("front", "The second one.").thread("t").await;

    assert_eq!(answer.unwrap().text(), "Refunded.");
    assert_eq!(desk.prompts(), ["Bill.", "Help.", "Bill."]);
    assert_eq!(
        transcript(&desk.model),
        ["I paid twice.", "Which invoice?", "The second one."]
    );
    let conversation = json!([
        {"input": "I paid twice.", "agent": "billing", "answer": "Which invoice?"},
        {"input": "It hangs.", "agent": "support", "answer": "Restart it."},
    ]);
    assert_eq!(
        desk.question(),
        json!({"conversation": conversation, "input": "The second one."})
    );
    let system = desk.chooser.requests()[0].system().unwrap().to_owned();
    assert!(
        system.contains("Invoices.") && system.contains("Faults."),
        "{system}"
    );
}

#[tokio::test]
async fn the_choice_is_an_event_with_its_tokens_and_no_text() {
    let desk = Desk::new(
        [picks("support").usage(5, 1)],
        [Reply::text("Hi.").usage(20, 2)],
    );
    let events = collect(desk.start(both()).await.run("front", "Hello.").stream()).await;

    assert_eq!(
        types(&events),
        "run_start usage routed text_delta usage run_end"
    );
    assert_eq!(
        (&events[2]["agent"], &events[2]["confidence"]),
        (&json!("support"), &json!(0.8))
    );
    assert_eq!(
        events[5]["usage"],
        json!({"input_tokens": 25, "output_tokens": 3})
    );
}

#[tokio::test]
async fn when_none_fits_the_default_answers_or_nothing_runs() {
    let none = Reply::text(r#"{"agent": null, "confidence": 0.9}"#);
    let unsure = Reply::text(r#"{"agent": "billing", "confidence": 0.2}"#);
    for choice in [
        picks("(none)"),
        none,
        picks("refunds"),
        picks("admin"),
        picks("front"),
        unsure,
    ] {
        let desk = Desk::new([choice.clone(), choice], [Reply::text("Hi.")]);
        let router = both().min_confidence(0.5);
        let error = desk
            .start(router.clone())
            .await
            .run("front", "Sing.")
            .await
            .unwrap_err();
        assert_eq!(error.code(), "NO_AGENT_FITS");
        assert!(
            error.to_string().contains("`billing`, `support`"),
            "{error}"
        );
        assert!(desk.prompts().is_empty());

        let rack = desk.start(router.default_agent("support")).await;
        rack.run("front", "Sing.").await.unwrap();
        assert_eq!(desk.prompts(), ["Help."]);
    }
}

#[tokio::test]
async fn a_caller_is_routed_only_to_agents_that_it_may_run() {
    let desk = Desk::new([picks("support")], []);
    let rack = desk.start(both().default_agent("support")).await;
    let run = |agent: &str| {
        let context = caller("ann").with_may_run(["front".to_owned(), agent.to_owned()]);
        rack.run("front", "It hangs.").context(context)
    };

    let error = run("billing").await.unwrap_err();
    assert_eq!(error.code(), "NO_AGENT_FITS");
    let asked = format!("{error} {:?}", desk.chooser.requests());
    assert!(!asked.contains("support"), "{asked}");
    assert_eq!(run("admin").await.unwrap_err().code(), "PERMISSION_DENIED");
    assert!(desk.prompts().is_empty());
}

#[tokio::test]
async fn an_agent_that_the_permissions_keep_out_is_not_picked() {
    for permissions in [
        Permissions::new().deny("agent:billing"),
        Permissions::new().allow("agent:support"),
    ] {
        let desk = Desk::new([picks("billing")], [Reply::text("Hi.")]);
        let builder = desk.builder(both().default_agent("support"));
        let rack = builder.permissions(permissions).start().await.unwrap();
        rack.run("front", "Refund me.").await.unwrap();
        assert_eq!(desk.prompts(), ["Help."]);
    }
}

#[tokio::test]
async fn the_permissions_of_the_agent_that_calls_a_router_hold_too() {
    let asks_front = Reply::call("front", json!({"input": "Refund me."}));
    let desk = Desk::new(
        [picks("billing")],
        [asks_front, Reply::text("Hi."), Reply::text("Over.")],
    );
    let lead = Agent::new("lead")
        .prompt("Lead.")
        .with(Delegates::new().agent("front"));
    let builder = desk.builder(both().default_agent("support"));
    let rack = builder
        .agent(lead.allow("agent:front").deny("agent:billing"))
        .start()
        .await
        .unwrap();
    rack.run("lead", "Go.").await.unwrap();
    assert_eq!(desk.prompts(), ["Lead.", "Help.", "Lead."]);
}

#[tokio::test]
async fn a_hand_off_counts_for_budgets_and_flows() {
    let budget = Budget::new("agent:billing", 1, Duration::from_secs(3600));
    for (permissions, second, code) in [
        (
            Permissions::new().budget(budget),
            "billing",
            "LIMIT_EXCEEDED",
        ),
        (
            Permissions::new().flow(Flow::deny("agent:support").after("agent:billing")),
            "support",
            "PERMISSION_DENIED",
        ),
    ] {
        let desk = Desk::new(["billing", second].map(picks), [Reply::text("Hi.")]);
        let rack = desk
            .builder(both())
            .permissions(permissions)
            .start()
            .await
            .unwrap();
        rack.run("front", "One.").thread("t").await.unwrap();
        assert_eq!(
            rack.run("front", "Two.")
                .thread("t")
                .await
                .unwrap_err()
                .code(),
            code
        );
        assert_eq!(desk.prompts(), ["Bill."]);
    }
}

#[tokio::test]
async fn a_hand_off_that_asks_waits_for_its_approval() {
    for (top, is_approved) in [("front", true), ("front", false), ("lead", true)] {
        let asks_front = Reply::call("front", json!({"input": "Refund me."}));
        let replies = [asks_front, Reply::text("Done."), Reply::text("Done.")];
        let desk = Desk::new(
            [picks("billing")],
            replies.into_iter().skip(usize::from(top == "front")),
        );
        let lead = Agent::new("lead")
            .prompt("Lead.")
            .with(Delegates::new().agent("front"));
        let builder = desk.builder(both()).agent(lead);
        let rack = builder
            .permissions(Permissions::new().ask("agent:billing"))
            .start()
            .await
            .unwrap();
        let waiting = rack.run(top, "Refund me.").await.unwrap_err();
        let (id, operator) = (
            waiting.approval_id().unwrap(),
            Approvals::new(desk.store.clone()),
        );
        assert_eq!(
            operator.get(id).await.unwrap().arguments().as_str(),
            r#"{"input":"Refund me."}"#
        );
        assert_eq!(
            rack.resume(id).await.unwrap_err().code(),
            "APPROVAL_REQUIRED"
        );
        let billed = || desk.prompts().iter().filter(|it| *it == "Bill.").count();
        assert_eq!(billed(), 0);

        match is_approved {
            true => operator.approve(id).await.unwrap(),
            false => operator.deny(id).await.unwrap(),
        };
        let ended = rack
            .resume(id)
            .await
            .map(|it| it.text())
            .map_err(|it| it.code());
        assert_eq!(
            ended,
            if is_approved {
                Ok("Done.".into())
            } else {
                Err("PERMISSION_DENIED")
            }
        );
        assert_eq!(
            rack.resume(id).await.unwrap_err().code(),
            "APPROVAL_NOT_FOUND"
        );
        assert_eq!(billed(), usize::from(is_approved));
    }
}

#[tokio::test]
async fn a_run_that_waited_goes_on_with_the_same_agent_and_thread() {
    let replies = [
        call("refund"),
        Reply::text("Refunded."),
        Reply::text("Yes."),
    ];
    let desk = Desk::new(["billing", "billing"].map(picks), replies);
    let rack = desk.start(both()).await;
    let waiting = rack
        .run("front", "Refund me.")
        .thread("t")
        .context(caller("ann"))
        .await;
    let id = waiting.unwrap_err().approval_id().unwrap().to_owned();
    let handle = rack.handle();
    let found = SuspendedRun::in_thread(&handle, "front", Some("ann"), "t").await;
    assert_eq!(found.unwrap().unwrap().agent(), "front");
    Approvals::new(desk.store.clone())
        .approve(&id)
        .await
        .unwrap();

    let rack = desk.start(both()).await;
    let demoted = caller("ann").with_may_run(["support".to_owned()]);
    let refused = rack.resume(&id).context(demoted).await.unwrap_err();
    assert_eq!(
        (refused.code(), desk.refunds.get()),
        ("PERMISSION_DENIED", 0)
    );
    assert_eq!(rack.resume(&id).await.unwrap().text(), "Refunded.");
    assert_eq!((desk.refunds.get(), desk.chooser.requests().len()), (1, 1));

    rack.run("front", "Sure?")
        .thread("t")
        .context(caller("ann"))
        .await
        .unwrap();
    let turns = [
        "Refund me.",
        "call refund",
        "refund ran",
        "Refunded.",
        "Sure?",
    ];
    assert_eq!(transcript(&desk.model), turns);
}

#[tokio::test]
async fn an_operators_resume_routes_as_the_runs_own_caller() {
    let asks_front = Reply::call("front", json!({"input": "Refund me."}));
    let desk = Desk::new([picks("billing")], [asks_front, Reply::text("No luck.")]);
    let lead = Agent::new("lead")
        .prompt("Lead.")
        .with(Delegates::new().agent("front"));
    let rack = desk
        .builder(both())
        .agent(lead.ask("agent:front"))
        .start()
        .await
        .unwrap();
    let context = caller("ann").with_may_run(["support".to_owned()]);
    let waiting = rack.run("lead", "Go.").context(context).await.unwrap_err();
    let id = waiting.approval_id().unwrap();

    Approvals::new(desk.store.clone())
        .approve(id)
        .await
        .unwrap();
    rack.resume(id).await.unwrap();
    assert_eq!(desk.prompts(), ["Lead.", "Lead."]);
    assert!(last_texts(&desk.model)[0].contains("NO_AGENT_FITS"));
}

#[tokio::test]
async fn route_gives_the_choice_and_leaves_the_thread_alone() {
    let desk = Desk::new(["billing", "nobody"].map(picks), []);
    let rack = desk.start(both().default_agent("support")).await;
    let route = |input| rack.run("front", input).thread("t").route();

    let chosen = route("I paid twice.").await.unwrap();
    assert_eq!(
        (chosen.agent(), chosen.confidence()),
        (Some("billing"), 0.8)
    );
    let none = json!({"agent": null, "confidence": 0.0, "default": "support"});
    assert_eq!(json!(route("Sing.").await.unwrap()), none);
    assert_eq!(desk.question()["conversation"], json!([]));
    let no_router = rack.run("billing", "Go.").route().await.unwrap_err();
    assert_eq!(no_router.to_string(), "agent `billing` is no router");
    assert!(desk.prompts().is_empty());
}

#[tokio::test]
async fn an_input_about_a_turn_goes_to_its_agent_unclassified() {
    let replies = ["Fill in form_7.", "Restart it.", "Thanks."].map(Reply::text);
    let desk = Desk::new(["billing", "support"].map(picks), replies);
    let rack = desk.start(both()).await;
    rack.run("front", "I paid twice.")
        .thread("t")
        .await
        .unwrap();
    rack.run("front", "form_7 hangs.")
        .thread("t")
        .await
        .unwrap();

    rack.run("front", "Done.")
        .thread("t")
        .about("form_7")
        .await
        .unwrap();
    assert_eq!(desk.prompts(), ["Bill.", "Help.", "Bill."]);

    let demoted = CallContext::new().with_may_run(["support".to_owned()]);
    let run = rack.run("front", "Done.").thread("t").about("form_7");
    assert_eq!(
        run.context(demoted).await.unwrap_err().code(),
        "PERMISSION_DENIED"
    );
}

#[tokio::test]
async fn a_choice_is_read_as_models_write_it() {
    for (answer, confidence) in [
        ("Billing\n", 0.0),
        (r#"{"agent": "billing"}"#, 0.0),
        (r#"{"agent": "billing", "confidence": "0.9"}"#, 0.9),
    ] {
        let rack = Desk::new([Reply::text(answer)], []).start(both()).await;
        let route = rack.run("front", "Refund me.").route().await.unwrap();
        assert_eq!(
            (route.agent(), route.confidence()),
            (Some("billing"), confidence)
        );
    }
}

#[tokio::test]
async fn a_hook_changes_the_input_before_the_classifier_sees_it() {
    struct Redact;

    #[async_trait]
    impl Hook for Redact {
        async fn before_run(&self, _: &Run, input: &Json) -> Result<BeforeRun> {
            Ok(BeforeRun::Replace(
                input.as_str().replace("4111", "****").parse()?,
            ))
        }
    }

    let desk = Desk::new([picks("billing")], [Reply::text("Noted.")]);
    let rack = desk.builder(both()).hook(Redact).start().await.unwrap();
    rack.run("front", "Card 4111.").await.unwrap();
    assert_eq!(desk.question()["input"], "Card ****.");
    assert_eq!(transcript(&desk.model), ["Card ****."]);
}

#[tokio::test(start_paused = true)]
async fn the_classifier_outlasts_a_fault_and_a_misfit_but_not_many() {
    let fenced = Reply::text("```json\n{\"agent\": \" Billing\", \"confidence\": 90}\n```");
    let choices = [
        Reply::fail(ModelFailure::transient("503")),
        Reply::text("Billing!"),
        fenced,
    ];
    let rack = Desk::new(choices, []).start(both()).await;
    let route = rack.run("front", "Refund me.").route().await.unwrap();
    assert_eq!((route.agent(), route.confidence()), (Some("billing"), 1.0));

    let desk = Desk::new(["Hm.", "{}", r#"{"confidence": 1}"#].map(Reply::text), []);
    let rack = desk.start(both().default_agent("support")).await;
    let error = rack.run("front", "Refund me.").await.unwrap_err();
    assert!(
        error.to_string().contains("gave no JSON with an `agent`"),
        "{error}"
    );
    assert!(desk.prompts().is_empty());
}

#[tokio::test]
async fn a_long_thread_keeps_its_last_question_within_what_the_model_takes() {
    let mut desk = Desk::new([], []);
    desk.model = ScriptedModel::from_fn(|_| Reply::text("é".repeat(9000) + " Which one?"));
    desk.chooser = ScriptedModel::from_fn(|request| match request.messages() {
        [Message::User(text)] if text.len() > 10_000 => {
            assert!(text.len() < 33_000, "{}", text.len());
            Reply::fail(ModelFailure::permanent("too long").unfit())
        }
        _ => picks("billing"),
    });
    let rack = desk.start(both()).await;
    for turn in 0..20 {
        rack.run("front", format!("Turn {turn}."))
            .thread("t")
            .await
            .unwrap();
    }
    let question = desk.question();
    let last = question["conversation"].as_array().unwrap().last().unwrap();
    assert_eq!(last["input"], "Turn 18.");
    assert!(last["answer"].as_str().unwrap().ends_with("é Which one?"));
}

#[tokio::test]
async fn a_router_with_its_own_classifier_needs_no_model() {
    struct ByCaller;

    #[async_trait]
    impl Classifier for ByCaller {
        async fn classify(&self, inquiry: &Inquiry) -> Result<Choice> {
            assert_eq!(inquiry.agents()[0].description(), Some("Faults."));
            Ok(Choice::agent(inquiry.context().caller().unwrap(), f64::NAN))
        }
    }

    let model = ScriptedModel::new([Reply::text("Hi.")]);
    let rack = Runtime::builder()
        .agent(Agent::new("support").description("Faults.").model(model))
        .agent(Agent::new("front").router(Router::new(["support"]).classifier(ByCaller)))
        .start()
        .await
        .unwrap();
    let run = |name| rack.run("front", "Hello.").context(caller(name));
    assert_eq!(run("support").await.unwrap().text(), "Hi.");
    assert_eq!(run("support").route().await.unwrap().confidence(), 0.0);
    assert_eq!(run("front").await.unwrap_err().code(), "NO_AGENT_FITS");
}

#[tokio::test]
async fn a_router_that_cannot_work_fails_the_start() {
    for (router, problem) in [
        (Router::new([""; 0]), "it has no agents"),
        (both().default_agent("suport"), "suport"),
        (Router::new(["front"]), "`front` is a router"),
    ] {
        let error = Desk::new([], []).builder(router).start().await.unwrap_err();
        let text = format!("{error:#}");
        assert!(
            text.contains("router `front`") && text.contains(problem),
            "{text}"
        );
    }
}
