//! Long results.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use toolrack_core::{
    CallContext, Content, Error, ErrorKind, Insertion, MemoryStore, Output, Record, Result, Store,
    ToolSet, async_trait,
};
use toolrack_search::{Menu, Paging};

use crate::fixtures::{object, set};

/// One caller of a menu.
struct Reader(Menu, CallContext);

impl Reader {
    fn new(paging: Paging) -> Self {
        Self(Menu::new(&set([]), None, Some(paging)), CallContext::new())
    }

    fn on(store: impl Store, paging: Paging, caller: &str) -> Self {
        let tools = ToolSet::builder().store(store).build().unwrap();
        let context = CallContext::new().with_caller(caller);
        Self(Menu::new(&tools, None, Some(paging)), context)
    }

    async fn page(&self, output: Output) -> Output {
        self.0.page("tool", output, &self.1).await
    }

    async fn keep(&self, text: &str) -> Value {
        facts(&self.page(Output::from_text(text)).await)["id"].take()
    }

    async fn read(&self, arguments: Value) -> Result<Output> {
        let Self(menu, context) = self;
        let output = menu.call_with("read_result", arguments.into(), context.clone());
        Ok(menu.page("read_result", output.await?, context).await)
    }

    async fn has(&self, id: &Value) -> bool {
        self.read(json!({"id": id})).await.is_ok()
    }

    /// The first block of each page from `first` on.
    async fn follow(&self, first: Output, find: Option<&str>) -> Vec<String> {
        let (mut page, mut texts) = (first, Vec::new());
        loop {
            texts.push(first_text(&page));
            let facts = facts(&page);
            if facts["next_offset"].is_null() {
                return texts;
            }
            let next = json!({"id": facts["id"], "offset": facts["next_offset"]});
            let told = format!(r#"{{"id":{},"offset":{}}}"#, next["id"], next["offset"]);
            assert!(page.text().contains(&told), "{page:?}");
            let next = object(next).with("find", json!(find.unwrap_or_default()));
            page = self.read(next.as_json().parse().unwrap()).await.unwrap();
        }
    }

    async fn whole(&self, id: &Value) -> String {
        let first = self.read(json!({"id": id})).await.unwrap();
        self.follow(first, None).await.concat()
    }
}

fn facts(page: &Output) -> Value {
    page.meta().unwrap().parse::<Value>().unwrap()["toolrack/page"].take()
}

fn first_text(page: &Output) -> String {
    page.content().next().unwrap().text().unwrap().into()
}

#[tokio::test]
async fn any_text_comes_back_whole_in_pages_within_the_limit() {
    let mut random = fastrand::Rng::with_seed(19);
    let letters = ["a", "é", "天", "🦀", "\n", "\r\n", "\0", "\"", "\\", " "];
    for (limit, count) in [(1, 50), (7, 200), (1000, 9000), (70_000, 400_000)] {
        let reader = Reader::new(Paging::new(limit));
        let text = String::from_iter((0..count).map(|_| letters[random.usize(..10)]));
        let first = reader.page(Output::from_text(&text)).await;
        assert_eq!(facts(&first)["total_bytes"], text.len());
        assert!(first.text().len() <= limit.max(1000));
        let id = facts(&first)["id"].take();
        assert_eq!(reader.follow(first, None).await.concat(), text);

        // Also inside a character, at the edge of a stored part, and at the end.
        let edge = (256 << 10) - 4..(256 << 10) + 4;
        let offsets = Vec::from_iter((0..20).map(|_| random.usize(..text.len())).chain(edge));
        for offset in offsets.into_iter().filter(|it| *it < text.len()) {
            let page = reader.read(json!({"id": id, "offset": offset})).await;
            let (page, start) = (page.unwrap(), text.floor_char_boundary(offset));
            assert_eq!(facts(&page)["offset"], start);
            assert!(text[start..].starts_with(&first_text(&page)));
            assert!(page.text().len() <= limit.max(1000));
        }
        let end = reader.read(json!({"id": id, "offset": text.len()})).await;
        assert!(end.unwrap().text().ends_with("That is the end.]"));
        let past = reader.read(json!({"id": id, "offset": text.len() + 1}));
        assert_eq!(past.await.unwrap_err().kind(), ErrorKind::InvalidArguments);
    }
}

#[tokio::test]
async fn what_fits_is_untouched_however_long_its_escapes_and_images_are() {
    let reader = Reader::new(Paging::new(1000));
    let image = Content::from_image([0; 5000], "image/png");
    let output = Output::from_content([Content::from_text("\n".repeat(1000)), image]);
    assert_eq!(reader.page(output.clone()).await, output);
}

#[tokio::test]
async fn no_part_of_a_result_is_lost() {
    let reader = Reader::new(Paging::new(1000));
    let for_user = json!({"type": "text", "text": "aside", "annotations": {"audience": ["user"]}});
    let image = json!({"type": "image", "data": "A".repeat(4000), "mimeType": "image/png"});
    let link = json!({"type": "resource_link", "uri": "a://1", "name": "one"});
    let paged = [
        json!({"type": "text", "text": "x".repeat(2000), "_meta": {"kept": true}}),
        json!({"type": "resource", "resource": {"uri": "a://2", "text": "inside"}}),
        link.clone(),
    ];
    let rows = json!({"rows": vec!["row"; 500]});
    let result = json!({
        "content": [image, paged[0], for_user, paged[1], paged[2]],
        "structuredContent": rows, "isError": true, "_meta": {"trace": 1}, "other": 2,
    });
    let first = reader.page(object(result).into()).await;

    let page: Value = first.as_object().as_json().parse().unwrap();
    assert_eq!(
        page["content"].as_array().unwrap()[2..],
        [image.clone(), for_user]
    );
    assert_eq!([&page["_meta"]["trace"], &page["other"]], [1, 2]);
    assert!(first.is_error() && first.structured().is_none());
    let ids = facts(&first);
    let text = format!("{}\ninside\n{link}", "x".repeat(2000));
    assert_eq!(reader.whole(&ids["id"]).await, text);
    assert!(first.text().contains(ids["json_id"].as_str().unwrap()));
    let json: Value = reader.whole(&ids["json_id"]).await.parse().unwrap();
    assert_eq!(json, json!({"content": paged, "structuredContent": rows}));

    // With little text, or text that repeats it, the structured content is what is read.
    let repeated = Output::from_structured(&rows).unwrap();
    let summed_up = repeated.clone().with_content([Content::from_text("500")]);
    assert!(
        reader
            .page(summed_up.clone())
            .await
            .text()
            .ends_with("]\n500")
    );
    for output in [repeated.clone().with_content([]), summed_up, repeated] {
        let ids = facts(&reader.page(output).await);
        assert_eq!(reader.whole(&ids["id"]).await, rows.to_string());
        assert!(ids["json_id"].is_null());
    }
    let picture = json!({"content": [image], "structuredContent": {"content": [image]}});
    let first = reader.page(object(picture).into()).await;
    assert!(first.text().len() < 300 && first.structured().is_none());
    assert!(
        reader
            .whole(&facts(&first)["json_id"])
            .await
            .contains("AAAA")
    );
    let laden = json!({"type": "text", "text": "", "_meta": rows});
    let ids = facts(
        &reader
            .page(Output::from_content([Content::from_json(&laden)]))
            .await,
    );
    let json: Value = reader.whole(&ids["json_id"]).await.parse().unwrap();
    assert_eq!(json["content"][0], laden);
    let small = Output::from_text("x".repeat(2000)).with_structured(json!({"count": 1}));
    assert_eq!(
        reader.page(small.clone()).await.structured(),
        small.structured()
    );
}

#[tokio::test]
async fn find_gives_every_line_that_matches_and_the_middle_of_a_long_one() {
    let reader = Reader::new(Paging::new(1000));
    let line = |n| {
        format!(
            "row {n} {}\n",
            if n % 7 == 0 {
                "ÉrRor. error."
            } else {
                "errorx"
            }
        )
    };
    let text = String::from_iter((1..=700).map(line));
    let id = reader.keep(&text).await;
    let first = reader.read(json!({"id": id, "find": "éRROR."})).await;
    let pages = reader.follow(first.unwrap(), Some("éRROR.")).await;
    assert!(pages.len() > 5 && pages.iter().all(|page| page.len() <= 500));
    let wanted = (1..=100).map(|n| n * 7).map(|n| {
        let offset = text.find(&format!("row {n} ")).unwrap();
        format!("line {n}, offset {offset}: {}", line(n))
    });
    assert_eq!(pages.concat(), String::from_iter(wanted));

    let id = reader
        .keep(&["天".repeat(9000).as_str(); 2].join("needle"))
        .await;
    let found = reader.read(json!({"id": id, "find": "needle"})).await;
    let around = "天".repeat(41);
    let wanted = format!("line 1, offset 26877: …{around}needle{around}…\n");
    assert_eq!(first_text(&found.unwrap()), wanted);
    let none = reader.read(json!({"id": id, "find": "n.*e"})).await;
    assert!(none.unwrap().text().contains("no line matches"));
}

#[tokio::test]
async fn a_result_is_its_callers_on_every_replica_and_nobody_elses() {
    let (store, text) = (MemoryStore::new(), "x".repeat(5000));
    let replica = |caller| Reader::on(store.clone(), Paging::new(1000).shared("test"), caller);
    let id = replica("ann").keep(&text).await;
    assert_eq!(replica("ann").whole(&id).await, text);
    let refusal = async |id| replica("bo").read(json!({"id": id})).await.unwrap_err();
    let (taken, unknown) = (refusal(id).await, refusal(json!("\0")).await);
    assert_eq!(taken.to_string(), unknown.to_string());

    let (store, paging) = (MemoryStore::new(), Paging::new(1000));
    let client = |id: &str| {
        let Reader(menu, context) = Reader::on(store.clone(), paging.clone(), "ann");
        Reader(menu, context.with_client(id))
    };
    let id = client("1").keep(&text).await;
    assert!(client("1").has(&id).await && !client("2").has(&id).await);
    assert_eq!(store.list("result_parts", None, "", 9).await.unwrap(), []);
}

#[tokio::test]
async fn whoever_has_most_results_makes_room() {
    let (store, text) = (MemoryStore::new(), "x".repeat(300_000));
    let paging = Paging::new(1000).shared("test").max_kept_bytes(1_000_000);
    let [ann, bo] = ["ann", "bo"].map(|it| Reader::on(store.clone(), paging.clone(), it));
    let (hers, mut his) = (ann.keep(&text).await, Vec::new());
    for _ in 0..5 {
        his.push(bo.keep(&text).await);
    }
    assert!(ann.has(&hers).await && !bo.has(&his[2]).await && bo.has(&his[3]).await);
    let parts = store.list("result_parts", None, "", 99).await.unwrap();
    assert_eq!(parts.len(), 3 * 2);

    let too_large = Output::from_text(text.repeat(4));
    assert_eq!(bo.page(too_large.clone()).await, too_large);
    assert!(bo.has(&his[4]).await);
}

#[tokio::test]
async fn every_record_of_a_result_expires_with_its_lifetime() {
    let (store, lifetime) = (MemoryStore::new(), Duration::from_secs(600));
    let paging = Paging::new(1000).shared("test").result_lifetime(lifetime);
    let (long, earliest) = ("x".repeat(2000), SystemTime::now() + lifetime);
    Reader::on(store.clone(), paging, "ann").keep(&long).await;
    let expected = earliest - Duration::from_secs(1)..=SystemTime::now() + lifetime;
    for collection in ["results.test", "result_parts"] {
        let records = store.list(collection, None, "", 99).await.unwrap();
        assert!(matches!(&records[..], [only] if expected.contains(&only.expires_at().unwrap())));
    }

    let too_brief = Reader::new(Paging::new(1000).result_lifetime(Duration::ZERO));
    assert_eq!(too_brief.page(Output::from_text(&long)).await.text(), long);
}

#[tokio::test]
async fn replicas_that_keep_results_at_once_stay_within_the_cap() {
    let (store, text) = (MemoryStore::new(), "x".repeat(1_000_000));
    let mut racing = tokio::task::JoinSet::new();
    for _ in 0..8 {
        let paging = Paging::new(1000).shared("test").max_kept_bytes(2_500_000);
        let (reader, text) = (Reader::on(store.clone(), paging, "ann"), text.clone());
        racing.spawn(async move { reader.keep(&text).await });
    }
    assert!(racing.join_all().await.iter().all(Value::is_string));
    let parts = store.list("result_parts", None, "", 99).await.unwrap();
    assert!(parts.len() <= 2 * 4, "{} parts", parts.len());
}

struct Broken;

fn broken<T>() -> Result<T> {
    Err(Error::new(ErrorKind::StoreUnavailable, "broken"))
}

#[async_trait]
impl Store for Broken {
    async fn get(&self, _: &str, _: &str) -> Result<Option<Record>> {
        broken()
    }

    async fn insert(&self, _: &str, _: &Record, _: Option<u32>) -> Result<Insertion> {
        broken()
    }

    async fn replace(&self, _: &str, _: &Record, _: i64) -> Result<bool> {
        broken()
    }

    async fn remove(&self, _: &str, _: &str, _: i64) -> Result<bool> {
        broken()
    }

    async fn list(&self, _: &str, _: Option<&str>, _: &str, _: u32) -> Result<Vec<Record>> {
        broken()
    }
}

#[tokio::test]
async fn a_store_that_fails_loses_no_result() {
    let (reader, text) = (
        Reader::on(Broken, Paging::new(1000).shared("test"), "ann"),
        "x".repeat(5000),
    );
    assert_eq!(reader.whole(&reader.keep(&text).await).await, text);
    let unknown = reader.read(json!({"id": "0".repeat(32)})).await;
    assert_eq!(unknown.unwrap_err().kind(), ErrorKind::StoreUnavailable);
}
