//! The room that subscriptions take.

use serde_json::json;
use toolrack_core::Runtime;

use crate::peer::{Pipe, Web, call, listen, soon, text};
use crate::shelf::Shelf;

#[tokio::test]
async fn http_subscriptions_have_their_own_cap_and_leave_room_for_calls() {
    let server = Shelf::new().server().max_subscriptions(2);
    let web = Web::start(|host| {
        Runtime::builder()
            .plugin(server)
            .plugin(host.max_in_flight(1))
    })
    .await;
    let open = [
        web.post(listen(1), &[]).await,
        web.post(listen(2), &[]).await,
    ];
    assert!(open.iter().all(|response| response.status() == 200));
    assert_eq!(text(&web.ask(call(3, "count")).await), "counted");

    let refused = web.post(listen(4), &[]).await;
    assert_eq!(refused.status(), 429);
    assert_eq!(refused.headers()["retry-after"], "1");
    assert!(
        refused
            .text()
            .await
            .unwrap()
            .contains("`max_subscriptions` of 2")
    );
    drop(open);
    soon(async { while web.post(listen(5), &[]).await.status() != 200 {} }).await;
}

#[tokio::test]
async fn subscriptions_on_a_stream_have_their_own_cap_and_leave_room_for_calls() {
    let mut pipe = Pipe::new(Shelf::new().server().max_in_flight(1).max_subscriptions(1));
    let acknowledged = "notifications/subscriptions/acknowledged";
    assert_eq!(pipe.ask(listen(1)).await["method"], acknowledged);
    assert_eq!(text(&pipe.ask(call(2, "count")).await), "counted");
    let refused = pipe.ask(listen(3)).await;
    assert!(
        refused["error"]
            .to_string()
            .contains("`max_subscriptions` of 1"),
        "{refused}"
    );
    let params = json!({"requestId": 1});
    pipe.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}))
        .await;
    assert_eq!(pipe.ask(listen(4)).await["method"], acknowledged);
}
