//! Starting plugins, and what they can add.

use std::sync::mpsc;

use serde_json::json;
use toolrack_core::*;

use crate::fixtures::*;

fn two(journal: &Journal, second: ScriptedPlugin) -> RuntimeBuilder {
    Runtime::builder()
        .plugin(journal.plugin("one"))
        .plugin(second)
        .agent(Agent::new("a"))
}

#[tokio::test]
async fn steps_run_in_registration_order_and_close_in_reverse() {
    let journal = Journal::default();
    let rack = two(&journal, journal.plugin("two")).start().await.unwrap();
    assert_eq!(
        journal.take(),
        [
            "one init",
            "two init",
            "one check",
            "two check",
            "one ready",
            "two ready"
        ]
    );
    rack.tools("a").await.unwrap();
    assert_eq!(journal.take(), ["one resolve", "two resolve"]);
    rack.stop().await.unwrap();
    assert_eq!(journal.take(), ["two close", "one close"]);
}

#[tokio::test]
async fn a_failed_start_closes_the_plugins_whose_init_succeeded() {
    for (step, closed) in [
        ("init", &["one close"][..]),
        ("check", &["two close", "one close"]),
        ("ready", &["two close", "one close"]),
    ] {
        for (trouble, kind, message) in [
            (Trouble::Fail, ErrorKind::Other, "two failed"),
            (
                Trouble::Panic,
                ErrorKind::Panicked,
                "plugin `two` panicked: two blew up",
            ),
        ] {
            let journal = Journal::default();
            let started = two(&journal, journal.plugin("two").trouble(step, trouble)).start();
            fails(started.await, kind, &[message]);
            let entries = journal.take();
            let failed = entries
                .iter()
                .position(|entry| *entry == format!("two {step}"));
            assert_eq!(
                entries[failed.unwrap() + 1..],
                *closed,
                "{step} {trouble:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_failed_start_ends_tasks_and_reports_the_first_failure() {
    let journal = Journal::default();
    let note = journal.on_drop("task ended");
    let first = journal
        .plugin("one")
        .trouble("close", Trouble::Fail)
        .setup(|setup| {
            setup.spawn(async move {
                let _note = note;
                std::future::pending().await
            });
        });
    let builder = Runtime::builder()
        .plugin(first)
        .plugin(journal.plugin("two").trouble("init", Trouble::Fail));
    fails(builder.start().await, ErrorKind::Other, &["two failed"]);
    assert_eq!(
        journal.take(),
        ["one init", "two init", "one close", "task ended"]
    );
}

#[tokio::test]
async fn mistakes_in_the_description_fail_before_any_plugin_starts() {
    use ErrorKind::{InvalidConfig, InvalidName, InvalidPermission};
    let journal = Journal::default();
    let base = || Runtime::builder().plugin(journal.plugin("mcp_client"));
    let configured = || Agent::new("a").plugin_config("mcp_client", json!({}));
    for (builder, kind, message) in [
        (
            base().plugin(journal.plugin("mcp_client")),
            InvalidConfig,
            "two plugins are called `mcp_client`",
        ),
        (
            base().plugin(journal.plugin("My-Plugin")),
            InvalidName,
            "My-Plugin",
        ),
        (base().agent(Agent::new("A")), InvalidName, "agent name"),
        (
            base().agent(configured()).agent(configured()),
            InvalidConfig,
            "two agents are called `a`",
        ),
        (
            base().agent(Agent::new("a").plugin_config("mcp-client", json!({}))),
            InvalidConfig,
            "did you mean `mcp_client`?",
        ),
        (
            base().agent(configured().plugin_config("mcp_client", json!({}))),
            InvalidConfig,
            "twice",
        ),
        (
            base().agent(Agent::new("a").deny("*")),
            InvalidPermission,
            "agents.a.permissions.deny",
        ),
    ] {
        fails(builder.start().await, kind, &[message]);
        assert_eq!(journal.take(), [""; 0]);
    }
}

#[tokio::test]
async fn an_agent_is_resolved_once_however_many_ask_at_a_time() {
    let journal = Journal::default();
    let rack = two(&journal, journal.plugin("two")).start().await.unwrap();
    journal.take();
    let all = futures_util::future::try_join_all((0..10).map(|_| rack.tools("a")));
    all.await.unwrap();
    assert_eq!(journal.take(), ["one resolve", "two resolve"]);
}

#[tokio::test]
async fn a_failure_to_resolve_is_not_remembered() {
    let journal = Journal::default();
    let plugin = journal.plugin("two").resolving("a", feed_of(&["t"], ""));
    let rack = two(&journal, plugin.trouble("resolve", Trouble::Fail))
        .start()
        .await
        .unwrap();
    fails(rack.tools("a").await, ErrorKind::Other, &["two failed"]);
    assert_eq!(ids(&rack.tools("a").await.unwrap()), ["plugin:two/t"]);
}

#[tokio::test]
async fn a_ready_made_agent_is_like_any_other() {
    let plugin = || {
        Journal::default().plugin("p").setup(|setup| {
            setup.add_agent(Agent::new("helper").tool(answering("own", "")));
        })
    };
    let rack = Runtime::builder()
        .plugin(plugin())
        .tool(answering("shared", ""))
        .start()
        .await
        .unwrap();
    assert_eq!(
        ids(&rack.tools("helper").await.unwrap()),
        ["tool:own", "tool:shared"]
    );
    fails(
        rack.tools("helpr").await,
        ErrorKind::AgentNotFound,
        &["did you mean `helper`?"],
    );

    let twice = Runtime::builder()
        .plugin(plugin())
        .agent(Agent::new("helper"));
    fails(
        twice.start().await,
        ErrorKind::InvalidConfig,
        &["two agents"],
    );
}

#[tokio::test]
async fn in_ready_a_plugin_sees_what_later_plugins_added() {
    struct Host(Option<Handle>, Journal);

    #[async_trait]
    impl Plugin for Host {
        fn name(&self) -> &str {
            "host"
        }

        async fn init(&mut self, setup: &mut Setup) -> Result<()> {
            let handle = self.0.insert(setup.handle());
            fails(
                handle.tools("a").await,
                ErrorKind::NotRunning,
                &["still starting"],
            );
            Ok(())
        }

        async fn ready(&self) -> Result<()> {
            let handle = self.0.as_ref().unwrap();
            self.1.note(format!("{:?}", handle.contributions::<&str>()));
            self.1
                .note(text_of(&handle.tools("a").await?, "late").await);
            Ok(())
        }
    }

    let journal = Journal::default();
    let late = Journal::default().plugin("late").setup(|setup| {
        setup.contribute("first");
        setup.contribute(7_u8);
        setup.contribute("second");
        setup.add_tool(answering("late", "answered"));
    });
    let builder = Runtime::builder()
        .plugin(Host(None, journal.clone()))
        .plugin(late);
    builder.agent(Agent::new("a")).start().await.unwrap();
    assert_eq!(journal.take(), [r#"["first", "second"]"#, "answered"]);
}

#[tokio::test]
async fn settings_and_extensions_are_read_back_by_type() {
    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Quota {
        calls: u32,
    }

    impl PluginConfig for Quota {
        fn plugin(&self) -> &str {
            "quota"
        }

        fn to_json(&self) -> Json {
            json!({"calls": self.calls}).into()
        }
    }

    let rack = Runtime::builder()
        .plugin(Journal::default().plugin("quota"))
        .extension(1_u8)
        .agent(
            Agent::new("a")
                .with(Quota { calls: 3 })
                .extension(2_u8)
                .extension(3_u8),
        )
        .agent(Agent::new("b").plugin_config("quota", json!({"calls": -1})))
        .agent(Agent::new("c"));
    let rack = rack.start().await.unwrap();
    let [a, b, c] = &rack.agents()[..] else {
        panic!()
    };
    assert_eq!(a.plugin_config("quota").unwrap(), Some(Quota { calls: 3 }));
    assert_eq!(c.plugin_config::<Quota>("quota").unwrap(), None);
    let wrong = fails(
        b.plugin_config::<Quota>("quota"),
        ErrorKind::InvalidConfig,
        &["agent `b`", "calls: "],
    );
    assert!(!wrong.to_string().contains("line"), "{wrong}");
    assert_eq!(a.extension::<u8>().as_deref(), Some(&3));
    assert_eq!(c.extension::<u8>(), None);
    assert_eq!(rack.handle().extension::<u8>().as_deref(), Some(&1));
}

#[tokio::test(start_paused = true)]
async fn handles_in_plugins_tools_and_tasks_keep_nothing_alive() {
    for stop_first in [false, true] {
        let journal = Journal::default();
        let (sender, kept) = mpsc::channel();
        let (in_tool, in_task) = (journal.on_drop("tool"), journal.on_drop("task"));
        let plugin = Journal::default().plugin("p").setup(move |setup| {
            sender.send(setup.handle()).unwrap();
            let held = (setup.handle(), in_tool);
            setup.add_tool(FnTool::new("t", "", move |(), _call| {
                let stopping = held.0.is_stopping();
                let _whole = &held;
                async move { Ok(stopping) }
            }));
            let held = (setup.handle(), in_task);
            setup.spawn(async move {
                let _held = held;
                std::future::pending().await
            });
        });
        let builder = Runtime::builder()
            .plugin(plugin)
            .extension(journal.on_drop("state"));
        let rack = builder.agent(Agent::new("a")).start().await.unwrap();
        let handle = kept.recv().unwrap();
        assert_eq!(
            text_of(&handle.tools("a").await.unwrap(), "t").await,
            "false"
        );
        if stop_first {
            rack.stop().await.unwrap();
        }
        drop(rack);
        settle().await;

        let mut dropped = journal.take();
        dropped.sort();
        assert_eq!(dropped, ["state", "task", "tool"]);
        fails(handle.tools("a").await, ErrorKind::NotRunning, &[]);
        assert!(handle.is_stopping() && handle.agents().is_empty());
        assert!(handle.subscribe().recv().await.is_none());
    }
}
