//! A gateway's answers to `toolrack reload` and `toolrack status`.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::task::JoinSet;
use toolrack_config::{Config, UsedVariables};
use toolrack_core::{Result, Runtime};

use super::sockets::Bound;
use super::{Channel, Company, Reloaded, Report, Request, Sockets};

/// It is bound before the start, so that a command which comes during that waits for it.
pub(crate) struct Listener(Bound);

/// What the commands need of a gateway, beside its runtime.
#[derive(Clone)]
pub(crate) struct Gateway {
    mode: &'static str,
    pub(crate) clients: Arc<AtomicUsize>,
    pub(crate) log: Option<String>,
    pub(crate) company: Arc<Company>,
}

impl Gateway {
    pub(crate) fn new(mode: &'static str, clients: usize) -> Self {
        Self {
            mode,
            clients: Arc::new(clients.into()),
            log: None,
            company: Arc::default(),
        }
    }
}

impl Listener {
    pub(crate) fn bind(config: &Path) -> Result<Self> {
        Sockets::of(config)?.bind_own().map(Self)
    }

    /// Never returns.
    pub(crate) async fn serve(self, config: Config, runtime: Runtime, gateway: Gateway) {
        let mut answers = JoinSet::new();
        loop {
            let channel = self.0.accept().await;
            while answers.try_join_next().is_some() {}
            answers.spawn(answer(
                channel,
                config.clone(),
                runtime.clone(),
                gateway.clone(),
            ));
        }
    }
}

async fn answer(
    mut channel: Channel,
    config: Config,
    runtime: Runtime,
    gateway: Gateway,
) -> Option<()> {
    match channel.request().await? {
        Ok(Request::Reload) => {
            channel
                .answer(reload(&config, &runtime, &gateway.company).await)
                .await
        }
        Ok(Request::Status) => {
            let report = config.status(&runtime).await.map(|status| Report {
                pid: Some(std::process::id()),
                mode: Some(gateway.mode.to_owned()),
                clients: gateway.clients.load(Ordering::Relaxed),
                log: gateway.log,
                status,
            });
            channel.answer(report).await
        }
        Err(error) => channel.answer(Err::<(), _>(error)).await,
    }
}

async fn reload(config: &Config, runtime: &Runtime, company: &Company) -> Result<Reloaded> {
    let mut variables = UsedVariables::default();
    let check = |used: UsedVariables| {
        variables = used.clone();
        company.agree_on(used)
    };
    let changes = config.reload_if(runtime, check).await?;
    company.settle_on(&variables);
    tracing::info!("reloaded the config");
    let servers = config.status(runtime).await?.servers;
    Ok(Reloaded {
        added: changes.added,
        changed: changes.changed,
        removed: changes.removed,
        warnings: servers.into_iter().filter_map(|it| it.error).collect(),
    })
}
