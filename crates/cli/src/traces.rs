//! The export of spans. The rest of the command is the same with and without the feature `otel`.

use toolrack_config::Plan;
use toolrack_core::Result;
use tracing::Subscriber;
use tracing_subscriber::Layer;
use tracing_subscriber::registry::LookupSpan;

use crate::terminal::{self, Level};

pub(crate) struct Traces(#[cfg(feature = "otel")] toolrack_otel::Otel);

impl Traces {
    /// The exporter, if the `OTEL_*` variables ask for one.
    pub(crate) fn from_env() -> Option<Self> {
        // The variables are often set for a whole machine, so they must not stop the command.
        Self::build().unwrap_or_else(|error| {
            let warning = format!("no traces are exported: {error:#}");
            terminal::report(Level::Warning, &warning);
            None
        })
    }
}

#[cfg(feature = "otel")]
impl Traces {
    fn build() -> Result<Option<Self>> {
        let builder = toolrack_otel::Otel::builder().default_service_name("toolrack");
        Ok(builder.build()?.map(Self))
    }

    pub(crate) fn layer<S>(&self) -> impl Layer<S> + use<S>
    where
        S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync,
    {
        self.0.layer()
    }

    pub(crate) fn add_to(&self, plan: Plan) -> Plan {
        let otel = self.0.clone();
        plan.with(|builder| builder.plugin(otel))
    }

    pub(crate) async fn flush(&self) {
        self.0.flush().await;
    }
}

#[cfg(not(feature = "otel"))]
impl Traces {
    fn build() -> Result<Option<Self>> {
        let is_set = |signal| {
            let endpoint = std::env::var_os(format!("OTEL_EXPORTER_OTLP_{signal}ENDPOINT"));
            endpoint.is_some_and(|endpoint| !endpoint.is_empty())
        };
        match ["", "TRACES_", "METRICS_"].into_iter().any(is_set) {
            true => Err(crate::exit::missing_feature("otel")),
            false => Ok(None),
        }
    }

    pub(crate) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        tracing_subscriber::layer::Identity::new()
    }

    pub(crate) fn add_to(&self, plan: Plan) -> Plan {
        plan
    }

    pub(crate) async fn flush(&self) {}
}
