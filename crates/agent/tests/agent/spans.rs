//! How a run's spans nest.

use std::sync::Arc;

use parking_lot::Mutex;
use toolrack_agent::RuntimeExt;
use toolrack_core::Agent;
use toolrack_testkit::model::{Reply, ScriptedModel};
use tracing::span::{Attributes, Id};
use tracing_subscriber::Registry;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::fixtures::*;

struct Paths(Arc<Mutex<Vec<String>>>, std::thread::ThreadId);

impl Layer<Registry> for Paths {
    fn on_new_span(&self, _: &Attributes<'_>, id: &Id, context: Context<'_, Registry>) {
        if std::thread::current().id() == self.1 {
            let names = context
                .span_scope(id)
                .unwrap()
                .from_root()
                .map(|span| span.name());
            self.0.lock().push(Vec::from_iter(names).join("/"));
        }
    }
}

#[tokio::test]
async fn model_calls_and_tool_calls_nest_under_their_run() {
    let paths = Arc::default();
    // Global, since tests on other threads could make a scoped one miss a call site.
    let layer = Paths(Arc::clone(&paths), std::thread::current().id());
    tracing::subscriber::set_global_default(Registry::default().with(layer)).unwrap();
    let model = ScriptedModel::new([call("look"), Reply::text("Done.")]);
    let rack = start(
        &model,
        Agent::new("a").tool(Counter::default().tool("look")),
    )
    .await;

    collect(rack.run("a", "Go.").stream()).await;

    let expected = [
        "agent_run",
        "agent_run/model_call",
        "agent_run/tool_call",
        "agent_run/model_call",
    ];
    assert_eq!(*paths.lock(), expected);
}
