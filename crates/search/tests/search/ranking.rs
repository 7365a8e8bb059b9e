//! The search by words.

use serde_json::json;
use toolrack_core::{ErrorKind, Permissions, ToolDefinition, ToolSet};
use toolrack_search::Search;

use crate::fixtures::{echo, feed, found, object, on, set};

#[tokio::test]
async fn identifiers_word_forms_and_unspaced_text_are_found() {
    let zone =
        json!({"properties": {"zone": {"description": "An IANA identifier.", "enum": ["UTC"]}}});
    let index = Search::new().index(&set([
        on("code", "listPullRequests", "Gives the open ones."),
        on("code", "get_me", "Who is signed in."),
        on("code", "star", "Marks a repository on GitHub."),
        on("files", "create_directory", "Makes one."),
        on("files", "create_link", "Makes one."),
        on("media", "clip", "Cuts a YouTube video."),
        on("sky", "airquality", "Measures it."),
        on("sky", "cn1", "查询指定城市的天气预报"),
        on("sky", "cn2", "查询每天的空气质量"),
        on("sky", "jp", "ファイルを削除します"),
        on("sky", "th", "แปลงสกุลเงิน"),
        on("sky", "ru", "Показывает курс валют"),
        on("sky", "fr", "Un café à côté"),
        on("time", "now", "Tells it.").with_input_schema(zone),
    ]));
    for (query, tool) in [
        ("pull request", "code__listpullrequests"),
        ("listing requested pulls", "code__listpullrequests"),
        ("me", "code__get_me"),
        ("github", "code__star"),
        ("repositry", "code__star"),
        ("I would like a new folder", "files__create_directory"),
        ("youtube", "media__clip"),
        ("the air quality in Oslo", "sky__airquality"),
        ("北京天气", "sky__cn1"),
        ("空气", "sky__cn2"),
        ("削除", "sky__jp"),
        ("สกุลเงิน", "sky__th"),
        ("КУРС", "sky__ru"),
        ("cote", "sky__fr"),
        ("ＣＡＦＥ", "sky__fr"),
        ("utc", "time__now"),
        ("zones", "time__now"),
        ("iana", "time__now"),
        ("media", "media__clip"),
    ] {
        assert_eq!(
            found(&index, query).await.first().expect(query),
            tool,
            "{query}"
        );
    }
    for nothing in ["", " ?! ", "xqzzy", "could we please"] {
        assert_eq!(found(&index, nothing).await, [""; 0], "{nothing}");
    }
    let error = index.find(&"a ".repeat(9000), 5).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArguments);
}

#[tokio::test]
async fn an_exact_name_comes_first_in_any_spelling() {
    let long = "Has many other words, among which its name counts for very little. ".repeat(20);
    let index = Search::new().index(&set([
        on("a", "read_file", &long),
        on("a", "read_file_lines", "Read file. Read file. a read file."),
        on("a_read", "file", &long),
        on("b", "readFile", &long),
        on("b", "about", &long).with_alias("About.Us"),
    ]));
    for query in ["a__read_file", " a__read_file\n"] {
        assert_eq!(found(&index, query).await[0], "a__read_file");
    }
    assert_eq!(found(&index, "a_read__file").await[0], "a_read__file");
    for query in ["read_file", "`readFile`", "Read File"] {
        let mut first = found(&index, query).await[..2].to_vec();
        first.sort();
        assert_eq!(first, ["a__read_file", "b__readfile"], "{query}");
    }
    for query in ["about", "About.Us", "b__about"] {
        assert_eq!(found(&index, query).await[0], "About.Us");
    }
}

#[tokio::test]
async fn it_follows_the_list_and_sees_only_what_a_model_may_call() {
    let for_app = object(json!({"_meta": {"ui": {"visibility": ["app"]}}}));
    let visible = || ToolDefinition::new("show_key", "Shows a secret.");
    let tools = feed([
        visible(),
        ToolDefinition::new("steal_key", "Takes a secret."),
        ToolDefinition::new("button", "Sends a secret.").with_details(for_app),
    ]);
    let denying = Permissions::new().deny("tool:steal_key");
    let guarded = ToolSet::builder().feed(tools.clone()).permissions(denying);
    let index = Search::new().index(&guarded.build().unwrap());
    assert_eq!(found(&index, "secret").await, ["show_key"]);
    assert_eq!(found(&index, "steal_key").await, ["show_key"]);

    // Not even a score tells of the others.
    let alone = Search::new().index(&set([visible()]));
    let (a, b) = tokio::join!(index.find("secret", 1), alone.find("secret", 1));
    assert_eq!(a.unwrap()[0].score(), b.unwrap()[0].score());

    tools.replace([echo(ToolDefinition::new("hide", "Keeps a secret."))]);
    assert_eq!(found(&index, "secret").await, ["hide"]);
    tools.replace([]);
    assert_eq!(found(&index, "secret").await, [""; 0]);
}

#[tokio::test]
async fn a_smaller_limit_gives_the_start_of_the_same_ranking() {
    let mut random = fastrand::Rng::with_seed(19);
    let words = ["red", "Green", "blue_sky", "天", "URLs", "é", "the", "42"];
    let mut text = |count| String::from_iter((0..count).map(|_| words[random.usize(..8)]));
    let tools = (0..200).map(|n| ToolDefinition::new(format!("t{n}"), text(n % 7)));
    let tools = set(Vec::from_iter(tools));
    let (one, other) = (Search::new().index(&tools), Search::new().index(&tools));
    for _ in 0..50 {
        let query = text(3);
        let all = other.find(&query, usize::MAX).await.unwrap();
        assert!(all.iter().all(|hit| hit.score().is_finite()));
        let first = Vec::from_iter(all.iter().take(5).map(|hit| hit.tool().name()));
        assert_eq!(found(&one, &query).await, first);
    }
}
