//! So many calls for each caller in a period.

use std::time::{Duration, SystemTime};

use toolrack_core::ErrorKind::{InvalidPermission, LimitExceeded, ServerUnavailable};
use toolrack_core::*;

use crate::fixtures::*;

const HOUR: Duration = Duration::from_secs(3600);

fn budget(selector: &str, calls: u32) -> Permissions {
    Permissions::new().budget(Budget::new(selector, calls, HOUR))
}

fn builder(permissions: Permissions) -> ToolSetBuilder {
    let tools = feed_of(&["create_a", "create_b", "read"], "done");
    ToolSet::builder().feed(tools).permissions(permissions)
}

async fn left(tools: &ToolSet, name: &str) -> Vec<u32> {
    let context = CallContext::new();
    let explained = tools
        .explain_with(name, no_arguments(), &context)
        .await
        .unwrap();
    explained.budgets().iter().map(Allowance::left).collect()
}

#[tokio::test]
async fn a_budget_counts_its_tools_together_and_each_caller_apart() {
    let tools = builder(budget("tool:create_*", 2)).build().unwrap();
    for name in ["create_a", "read", "create_b", "read"] {
        text_of(&tools, name).await;
    }
    let words = [
        "permissions.budgets[0]: 2 per 1h of tool:create_*",
        "try again in ",
    ];
    let refusal = fails(
        tools.call("create_a", no_arguments()).await,
        LimitExceeded,
        &words,
    );
    assert!(!refusal.may_have_run());
    let ada = CallContext::new().with_caller("ada");
    tools
        .call_with("create_a", no_arguments(), ada)
        .await
        .unwrap();
}

#[tokio::test]
async fn the_wait_ends_when_enough_calls_have_left_the_period() {
    let store = MemoryStore::new();
    let sized = |calls| {
        builder(budget("tool:read", calls))
            .store(store.clone())
            .build()
            .unwrap()
    };
    for _ in 0..3 {
        text_of(&sized(3), "read").await;
    }
    let records = store.list("budgets", None, "", 10).await.unwrap();
    for (record, hours) in records.iter().zip([0, 2, 4]) {
        let aged = record.clone().with_expiry(SystemTime::now() + hours * HOUR);
        store
            .replace("budgets", &aged, record.revision())
            .await
            .unwrap();
    }
    for (calls, hours) in [(3, 0), (2, 2), (1, 4)] {
        let context = CallContext::new();
        let explained = sized(calls)
            .explain_with("read", no_arguments(), &context)
            .await
            .unwrap();
        let wait = explained.budgets()[0].wait();
        assert_eq!((wait.as_secs_f64() / 3600.0).round(), f64::from(hours));
    }
    text_of(&sized(3), "read").await;
}

#[tokio::test]
async fn a_call_counts_in_all_of_its_budgets_or_in_none() {
    for narrow in ["tool:*_a", "tool:create_a"] {
        let tools = builder(budget("tool:create_*", 5)).permissions(budget(narrow, 1));
        let tools = tools.build().unwrap();
        text_of(&tools, "create_a").await;
        fails(
            tools.call("create_a", no_arguments()).await,
            LimitExceeded,
            &[narrow],
        );
        assert_eq!(left(&tools, "create_b").await, [4]);
    }
}

#[tokio::test]
async fn only_a_call_that_may_have_been_sent_counts() {
    let down = FnTool::new("down", "", |(), call| {
        call.mark_unsent();
        async { Err::<(), _>(Error::new(ServerUnavailable, "down")) }
    });
    let tools = builder(budget("tool:*", 9).ask("tool:create_a")).tool(down);
    let tools = tools
        .tool(Journal::default().flaky(&[ErrorKind::ToolError]))
        .build()
        .unwrap();
    for name in ["down", "create_a", "flaky"] {
        tools.call(name, no_arguments()).await.unwrap_err();
    }
    tools.call("read", raw("[]")).await.unwrap_err();
    assert_eq!(left(&tools, "read").await, [8]);
}

#[tokio::test]
async fn nobody_is_asked_about_a_call_past_its_budget() {
    let journal = Journal::default();
    let asked = journal.clone();
    let tools =
        builder(budget("tool:read", 1).ask("tool:read")).approver(move |_: &ApprovalRequest| {
            asked.note("asked");
            Approval::Approved
        });
    let tools = tools.build().unwrap();
    text_of(&tools, "read").await;
    fails(tools.call("read", no_arguments()).await, LimitExceeded, &[]);
    assert_eq!(journal.take(), ["asked"]);
}

#[tokio::test]
async fn a_new_policy_goes_on_with_the_count_and_a_repeated_budget_counts_once() {
    let builder = Runtime::builder()
        .tool(answering("read", ""))
        .agent(Agent::new("a"));
    let rack = builder
        .permissions(budget("tool:read", 9))
        .start()
        .await
        .unwrap();
    let tools = rack.tools("a").await.unwrap();
    text_of(&tools, "read").await;
    rack.restrict(None, budget("tool:read", 5)).unwrap();
    text_of(&tools, "read").await;
    assert_eq!(left(&tools, "read").await, [3]);
    rack.set_permissions(budget("tool:read?", 20)).unwrap();
    assert_eq!(left(&tools, "read").await, [18]);
}

#[test]
fn a_budget_that_cannot_hold_fails_the_start() {
    for (budget, words) in [
        (Budget::new("tool:read", 0, HOUR), "`calls` must be from 1"),
        (Budget::new("tool:read", 100_001, HOUR), "to 100,000"),
        (
            Budget::new("tool:read", 1, Duration::ZERO),
            "`per` must be above zero",
        ),
        (Budget::new("tool:read", 1, Duration::MAX), "a year at most"),
        (Budget::new("tool:reed", 1, HOUR), "write \"tool:reed?\""),
    ] {
        let tools = ToolSet::builder().tool(answering("read", ""));
        fails(
            tools.permissions(Permissions::new().budget(budget)).build(),
            InvalidPermission,
            &[words],
        );
    }
}
