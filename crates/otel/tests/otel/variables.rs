//! The `OTEL_*` variables, each set in a process of its own.

use toolrack_protocol_mcp_client::Server;
use toolrack_testkit::mcp::Step;

use crate::client::{Client, exporting_to, upstream};
use crate::gateway::Gateway;
use crate::receiver::{Receiver, Seen};

const ENDPOINT: (&str, &str) = ("OTEL_EXPORTER_OTLP_ENDPOINT", "$URL");

/// What a gateway exports for one call. `$URL` in a value stands for the collector.
async fn exported(variables: &[(&str, &str)]) -> Result<Seen, String> {
    let (receiver, (_server, url)) = (Receiver::start().await, upstream(Step::Echo).await);
    let values = variables
        .iter()
        .map(|it| it.1.replace("$URL", &receiver.url));
    let values: Vec<_> = values.collect();
    let variables = (variables.iter().zip(&values)).map(|(pair, value)| (pair.0, &**value));
    let gateway = Gateway::start(&url, &variables.collect::<Vec<_>>()).await?;
    let clients_own = Receiver::start().await;
    let front = Server::http("gw", &*gateway.url);
    let client = Client::start(exporting_to(&clients_own.url), front).await;
    client.call("gw__up_work").await.unwrap();
    client.stop().await;
    gateway.stop().await;
    Ok(receiver.seen())
}

#[tokio::test]
async fn endpoints_headers_and_the_resource_are_honoured() {
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "$URL/base/"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "$URL/exactly-here"),
        (
            "OTEL_EXPORTER_OTLP_HEADERS",
            "a=1, authorization = Basic%20eA==,",
        ),
        ("OTEL_EXPORTER_OTLP_METRICS_HEADERS", "authorization=other"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf"),
        ("OTEL_SERVICE_NAME", "edge"),
        ("OTEL_RESOURCE_ATTRIBUTES", "region=north"),
    ];
    let seen = exported(&variables).await.unwrap();
    assert_eq!(seen.span("edge", "tool_call").resource["region"], "north");
    assert_eq!(
        seen.points("edge", "mcp.server.operation.duration").len(),
        1
    );
    for (uri, headers, _) in &seen.requests {
        let expected = match uri.path() {
            "/exactly-here" => "Basic eA==",
            "/base/v1/metrics" => "other",
            other => panic!("{other}"),
        };
        assert_eq!(headers["authorization"], expected);
        assert_eq!(headers["content-type"], "application/x-protobuf");
    }
}

#[tokio::test]
async fn each_signal_can_be_turned_off() {
    for (variable, spans, points) in [
        (("OTEL_SDK_DISABLED", "TRUE"), 0, 0),
        (("OTEL_SDK_DISABLED", ""), 3, 2),
        (("OTEL_TRACES_EXPORTER", "none"), 0, 2),
        (("OTEL_METRICS_EXPORTER", "none"), 3, 0),
        (("OTEL_TRACES_SAMPLER", "always_off"), 0, 2),
    ] {
        let seen = exported(&[ENDPOINT, variable]).await.unwrap();
        let counts = (seen.spans.len(), seen.points.len());
        assert_eq!(counts, (spans, points), "{variable:?}");
    }
}

#[tokio::test]
async fn a_bad_variable_is_named_and_its_secret_is_not() {
    for (name, value, way_out) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "http/protobuf"),
        (
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
            "canary:4318",
            "http://",
        ),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=1,Bearer canary", "entry 2"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "5s", "milliseconds"),
        ("OTEL_TRACES_EXPORTER", "zipkin", "`otlp` or `none`"),
    ] {
        let error = exported(&[ENDPOINT, (name, value)]).await.unwrap_err();
        assert!(error.starts_with("INVALID_CONFIG"), "{error}");
        assert!(error.contains(name) && error.contains(way_out), "{error}");
        assert!(!error.contains("canary"), "{error}");
    }
}
