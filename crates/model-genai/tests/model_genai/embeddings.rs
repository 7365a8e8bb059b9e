//! Embeddings through OpenAI's API.

use serde_json::json;
use toolrack_core::ErrorKind;
use toolrack_model_genai::Provider;
use toolrack_search::Embedder;
use toolrack_testkit::vendor::Reply;

use crate::exchange::{Bench, KEY};

#[tokio::test]
async fn vectors_come_in_the_order_of_their_texts() {
    let data = json!({"data": [{"index": 1, "embedding": [0, 1]}, {"embedding": [0.5, 0]}]});
    let reply = Reply::raw("application/json", [data.to_string()]);
    let bench = Bench::new(Provider::OpenAi, [reply]).await;
    let vectors = bench.model().build().unwrap().embed(&["a", "b"]).await;
    assert_eq!(vectors.unwrap(), [[0.5, 0.0], [0.0, 1.0]]);

    let request = bench.last();
    assert!(request.target().ends_with("/embeddings"));
    assert_eq!(
        request.header("authorization"),
        Some(&*format!("Bearer {KEY}"))
    );
    assert_eq!(
        *request.body(),
        json!({"model": "some-model", "input": ["a", "b"]})
    );
}

#[tokio::test]
async fn a_failure_names_its_cause_and_never_the_key() {
    let replies = [
        Reply::status(401, format!("{KEY} is wrong")),
        Reply::raw("text/html", [format!("<p>{KEY}")]),
    ];
    let bench = Bench::new(Provider::OpenAi, replies).await;
    let model = bench.model().build().unwrap();
    for cause in ["check the API key", "gave no embeddings"] {
        let error = format!("{:?}", model.embed(&["a"]).await.unwrap_err());
        assert!(error.contains(cause) && !error.contains(KEY), "{error}");
    }
    let other = Bench::new(Provider::Anthropic, []).await;
    let refused = other.model().build().unwrap().embed(&["a"]).await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::InvalidConfig);
    assert!(other.vendor.requests().is_empty());
}
