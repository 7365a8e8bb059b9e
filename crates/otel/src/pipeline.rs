//! The SDK's two providers, each with its bounded queue and its thread.

use std::time::Duration;

use opentelemetry::metrics::{Meter, MeterProvider};
use opentelemetry::trace::TracerProvider;
use opentelemetry::{InstrumentationScope, Key};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use tokio::sync::oneshot;
use toolrack_core::{Cancellation, Result};

use crate::collector::{Collector, Destination};
use crate::{export, variables};

pub(crate) struct Pipeline {
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
    abandoned: Cancellation,
}

impl Pipeline {
    pub(crate) fn start(
        traces: Option<Destination>,
        metrics: Option<Destination>,
        service_name: Option<&str>,
    ) -> Result<Self> {
        let resource = resource(service_name);
        let mut pipeline = Self {
            traces: None,
            metrics: None,
            abandoned: Cancellation::new(),
        };
        if let Some(destination) = traces {
            let exporter = export::Spans {
                collector: Collector::new(destination, pipeline.abandoned.clone())?,
                resource: (&resource).into(),
            };
            let builder = SdkTracerProvider::builder().with_resource(resource.clone());
            pipeline.traces = Some(builder.with_batch_exporter(exporter).build());
        }
        if let Some(destination) = metrics {
            let exporter = export::Metrics {
                collector: Collector::new(destination, pipeline.abandoned.clone())?,
                temporality: variables::temporality()?,
            };
            let builder = SdkMeterProvider::builder().with_resource(resource);
            pipeline.metrics = Some(builder.with_periodic_exporter(exporter).build());
        }
        Ok(pipeline)
    }

    pub(crate) fn tracer(&self) -> Option<SdkTracer> {
        Some(self.traces.as_ref()?.tracer_with_scope(scope()))
    }

    pub(crate) fn meter(&self) -> Option<Meter> {
        Some(self.metrics.as_ref()?.meter_with_scope(scope()))
    }

    pub(crate) async fn flush(&self, timeout: Duration) {
        let traces = (self.traces.clone()).map(|traces| detach(move || traces.force_flush()));
        let metrics = (self.metrics.clone()).map(|metrics| detach(move || metrics.force_flush()));
        let both = async {
            for flushed in traces.into_iter().chain(metrics) {
                // The collector's client has logged any failure.
                let _ = flushed.await;
            }
        };
        if tokio::time::timeout(timeout, both).await.is_err() {
            tracing::warn!("the collector did not take the last telemetry within {timeout:?}");
        }
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        // A provider's own drop waits for its exporter, and this may be an async thread.
        self.abandoned.cancel();
    }
}

/// Runs `flush` on a thread that nothing joins. Tokio's blocking pool would hold up the exit.
fn detach(
    flush: impl FnOnce() -> OTelSdkResult + Send + 'static,
) -> oneshot::Receiver<OTelSdkResult> {
    let (done, flushed) = oneshot::channel();
    let thread = std::thread::Builder::new().name("toolrack-otel-flush".to_owned());
    if let Err(error) = thread.spawn(move || done.send(flush())) {
        tracing::warn!("telemetry was not flushed: {error}");
    }
    flushed
}

fn resource(default_name: Option<&str>) -> Resource {
    let detected = Resource::builder().build();
    let name = detected.get(&Key::from_static_str("service.name"));
    let is_unnamed = name.is_none_or(|name| name.as_str().starts_with("unknown_service"));
    match default_name.filter(|_| is_unnamed) {
        Some(name) => (Resource::builder().with_service_name(name.to_owned())).build(),
        None => detected,
    }
}

fn scope() -> InstrumentationScope {
    let scope = InstrumentationScope::builder("toolrack");
    scope.with_version(env!("CARGO_PKG_VERSION")).build()
}
