//! Keeps a gateway in step with its config: by watching the file, and by `toolrack reload`.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use tokio::task::JoinSet;
use toolrack_config::Config;
use toolrack_core::Runtime;

use super::Invocation;
#[cfg(unix)]
use crate::control::{Company, Gateway, Listener};

pub(super) struct Following {
    /// Unless there is no file.
    config: Option<Config>,
    #[cfg(unix)]
    control: Option<(Listener, Gateway)>,
}

impl Following {
    /// A gateway that cannot be reached still serves.
    #[cfg_attr(not(unix), allow(unused_variables))]
    pub(super) fn prepare(
        invocation: &Invocation<'_>,
        mode: &'static str,
        clients: Arc<AtomicUsize>,
        log: Option<PathBuf>,
    ) -> Self {
        let file = invocation.file().ok();
        Self {
            config: file.map(|_| invocation.config.clone()),
            #[cfg(unix)]
            control: file.and_then(|file| {
                let warn =
                    |error: &_| tracing::warn!("`reload` cannot reach this gateway: {error}");
                let listener = Listener::bind(file).inspect_err(warn).ok()?;
                Some((
                    listener,
                    Gateway {
                        mode,
                        clients,
                        log,
                        company: Arc::default(),
                    },
                ))
            }),
        }
    }

    /// Has a reload heed the clients of `company`.
    #[cfg(unix)]
    pub(super) fn with_company(mut self, company: &Arc<Company>) -> Self {
        if let Some((_, gateway)) = &mut self.control {
            gateway.company = Arc::clone(company);
        }
        self
    }

    /// It goes on until the tasks are dropped.
    pub(super) fn start(self, runtime: &Runtime) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        let Some(config) = self.config else {
            return tasks;
        };
        #[cfg(unix)]
        if let Some((listener, gateway)) = self.control {
            tasks.spawn(listener.serve(config.clone(), runtime.clone(), gateway));
        }
        let runtime = runtime.clone();
        tasks.spawn(async move { drop(config.watch(&runtime).await) });
        tasks
    }
}
