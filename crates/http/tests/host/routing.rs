use std::convert::Infallible;

use axum::Router;
use http::{HeaderValue, Request, Response, Uri};
use toolrack_core::{ErrorKind, Runtime};
use toolrack_http::{Body, Host, MatchedRoute, Middleware, Route};
use tower::ServiceExt;
use tower::util::MapResponseLayer;

use crate::site::{Adds, echo, get, loopback, start, try_start};

fn says(path: &str, text: &'static str) -> Route {
    Route::from_fn(
        path,
        move |_| async move { Response::new(Body::from(text)) },
    )
}

fn tells_uri(label: &'static str) -> Router {
    Router::new().fallback(move |uri: Uri| async move { format!("{label} {uri}") })
}

#[tokio::test]
async fn the_most_specific_route_answers() {
    let routes = vec![
        Route::nest("/api", tells_uri("api")),
        Route::nest("/api/v2/", tells_uri("v2")),
        says("/api/v2/exact", "exact"),
    ];
    let (_rack, at) = start(loopback(), routes).await;
    for (path, expected) in [
        ("/api", "api /"),
        ("/api/users?page=2", "api /users?page=2"),
        ("/api/v2/users", "v2 /users"),
        ("/api/v20", "api /v20"),
        ("/api/v2/exact", "exact"),
        ("/api/v2/exact/", "exact"),
        ("/api/v2/exact/more", "v2 /exact/more"),
    ] {
        assert_eq!(get(at, path).await.body, expected, "{path}");
    }
    assert_eq!(get(at, "/apiary").await.status, 404);
}

#[tokio::test]
async fn all_middleware_wraps_all_routes_whatever_the_plugin_order() {
    let outer = Middleware::from_fn(|request, next| async move {
        let route = request.extensions().get::<MatchedRoute>();
        let action = route.and_then(MatchedRoute::action).unwrap_or("none");
        let mark = format!("outer {action}").parse().unwrap();
        let mut response = next.run(request).await;
        response.headers_mut().append("x-seen", mark);
        response
    });
    let inner = Middleware::new(MapResponseLayer::new(|mut response: Response<Body>| {
        response
            .headers_mut()
            .append("x-seen", HeaderValue::from_static("inner"));
        response
    }));
    let host = loopback();
    let handle = host.handle();
    let _rack = Runtime::builder()
        .plugin(Adds(
            "first",
            vec![says("/a", "a").action("read_a")],
            vec![outer],
        ))
        .plugin(host)
        .plugin(Adds(
            "last",
            vec![says("/b", "b").action("read_b")],
            vec![inner],
        ))
        .start()
        .await
        .unwrap();
    for (path, action) in [("/a", "read_a"), ("/b", "read_b"), ("/unknown", "none")] {
        let head = get(handle.address().unwrap(), path).await.head;
        let marks = format!("x-seen: inner\r\nx-seen: outer {action}");
        assert!(head.contains(&marks), "{head}");
    }
}

#[tokio::test]
async fn a_route_that_fails_or_panics_costs_only_its_request() {
    let fails = tower::service_fn(|_| async { Err::<Response<Body>, _>("the password is wrong") });
    let panics = Route::from_fn("/panics", |_| async { panic!("on purpose") });
    let (_rack, at) = start(
        loopback(),
        vec![Route::new("/fails", fails), panics, echo()],
    )
    .await;
    let failed = get(at, "/fails").await;
    assert_eq!((failed.status, &*failed.body), (500, ""));
    assert_eq!(get(at, "/panics").await.status, 500);
    assert_eq!(get(at, "/echo").await.status, 200);
}

#[tokio::test]
async fn a_route_that_could_never_answer_fails_the_start() {
    for (paths, problem) in [
        (&["/a", "/a/"][..], "two routes answer at `/a/`"),
        (&["/healthz"], "two routes answer at `/healthz`"),
        (&["mcp"], "is not a path"),
        (&["/a?b"], "is not a path"),
    ] {
        let routes = paths.iter().map(|path| says(path, "")).collect();
        let error = try_start(loopback(), routes).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
        assert!(error.to_string().contains(problem), "{error}");
    }
}

#[tokio::test]
async fn the_host_mounts_in_an_axum_app_with_its_checks() -> Result<(), Infallible> {
    let host = Host::embedded();
    let handle = host.handle();
    let app = Router::new().nest_service("/tools", host.service());
    let post = |host| {
        let request = Request::post("/tools/echo").header("host", host);
        app.clone().oneshot(request.body(Body::from("hi")).unwrap())
    };
    assert_eq!(post("localhost").await?.status(), 503);

    let _rack = try_start(host, vec![echo()]).await.unwrap();
    let body = Body::new(post("localhost").await?.into_body());
    assert_eq!(body.bytes().await.unwrap(), "hi");
    assert_eq!(post("tools.test").await?.status(), 403);
    assert_eq!(handle.address(), None);
    Ok(())
}
