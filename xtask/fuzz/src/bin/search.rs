//! A query and a text, one to a line. The text is indexed as a description, and paged as a result.
#![no_main]

use serde_json::{Value, json};
use toolrack_core::{CallContext, Output, ToolDefinition, ToolSet};
use toolrack_fuzz::{fields, tool};
use toolrack_search::{Menu, Paging, Search};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some([query, text]) = fields(data) {
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        runtime.unwrap().block_on(async {
            check_search(query, text).await;
            check_pages(query, text, 1 + data.len() % 200).await;
        });
    }
});

/// Whatever the other tool says of itself, it does not outrank a name.
async fn check_search(query: &str, text: &str) {
    let tools = ToolSet::builder()
        .tool(tool(ToolDefinition::new("loud", text)))
        .tool(tool(ToolDefinition::new("quiet_one", "")));
    let index = Search::new().index(&tools.build().unwrap());
    let hits = index.find(query, 2).await.unwrap();
    assert!(hits.iter().all(|hit| hit.score().is_finite()));
    let named = index.find("quiet_one", 1).await.unwrap();
    assert_eq!(named[0].tool().name(), "quiet_one");
}

async fn check_pages(wanted: &str, text: &str, limit: usize) {
    let tools = ToolSet::builder().build().unwrap();
    let (menu, context) = (
        Menu::new(&tools, None, Some(Paging::new(limit))),
        CallContext::new(),
    );
    let first = menu.page("t", Output::from_text(text), &context).await;
    let facts =
        |page: &Output| Some(page.meta()?.parse::<Value>().unwrap()["toolrack/page"].take());
    let Some(id) = facts(&first).map(|it| it["id"].clone()) else {
        return assert!(text.len() <= limit && first.text() == text);
    };
    let all = async |find| {
        let (mut offset, mut all) = (json!(0), String::new());
        while !offset.is_null() {
            let place = json!({"id": id, "offset": offset, "find": find});
            let page = menu.call_with("read_result", place.into(), context.clone());
            let page = page.await.unwrap();
            let blocks = Vec::from_iter(page.content());
            all.extend(blocks[..blocks.len() - 1].iter().filter_map(|it| it.text()));
            offset = facts(&page).unwrap()["next_offset"].take();
        }
        all
    };
    assert_eq!(all("").await, text);
    if (1..=1000).contains(&wanted.len()) {
        let found = all(wanted).await;
        for (index, line) in text.split('\n').enumerate() {
            let label = format!("line {}, offset ", index + 1);
            assert!(!line.contains(wanted) || found.lines().any(|it| it.starts_with(&label)));
        }
    }
}
