//! Writes the store and the lock file that a release leaves for the later ones to open.
//!
//! ```text
//! cargo run --bin toolrack-compat -- xtask/compat/files/VERSION
//! ```

#[path = "../tests/compat/v0_1/shop.rs"]
mod shop;

use std::path::PathBuf;

use serde_json::json;
use toolrack_agent::RuntimeExt;
use toolrack_core::{Approvals, Cancellation, Error, ErrorKind, Result};
use toolrack_store_sql::SqlStore;
use toolrack_testkit::model::{Reply, ScriptedModel};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let folder = std::env::args_os().nth(1).map(PathBuf::from);
    let folder = folder
        .filter(|folder| !folder.join(shop::STORE).exists())
        .ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidArguments,
                "name a folder that has a toolrack.toml and no store yet",
            )
        })?;

    let server = shop::server().start();
    let config = shop::config(&folder, server.listen().await?)?;
    config
        .review_lock(&Cancellation::new())
        .await?
        .accept()
        .await?;

    let refund = |order| Reply::text("Refunding.").and_call("refund", json!({"order": order}));
    let model = ScriptedModel::new([
        Reply::call("photo", json!({})),
        Reply::text("It is a lamp."),
        refund(10),
        Reply::call("clerk", json!({"input": "Refund order 11."})),
        refund(11),
        Reply::text("We have 12."),
        refund(12),
    ]);
    let shop = shop::Shop::open(&folder, model).await?;
    let approvals = Approvals::new(SqlStore::sqlite(folder.join(shop::STORE)));
    let tools = shop.rack.tools("clerk").await?;
    for order in 1..=3 {
        let waits = tools
            .call_with("refund", json!({"order": order, "note": "é"}), shop::ann())
            .await;
        match (order, waits.as_ref().err().and_then(Error::approval_id)) {
            (1, Some(id)) => drop(approvals.approve(id).await?),
            (2, Some(id)) => drop(approvals.deny(id).await?),
            _ => {}
        }
    }
    let run = |agent, input| shop.rack.run(agent, input).context(shop::ann());
    run("clerk", "What is in the photo?")
        .thread("photo")
        .await?;
    for (agent, input) in [
        ("clerk", "Refund order 10."),
        ("lead", "Have order 11 refunded."),
    ] {
        println!("{:?}", run(agent, input).thread("refunds").await.map(drop));
    }
    for text in ["How many lamps?", "Refund order 12."] {
        println!("{}", shop.send(text, None).await?["status"]["state"]);
    }
    println!("{} refunds were made", shop.refunds().len());
    shop.rack.stop().await
}
