//! Keeps a gateway in step with its config: by watching the file, and by `toolrack reload`.

use tokio::task::JoinSet;
use toolrack_config::Config;
use toolrack_core::Runtime;

use super::Invocation;
#[cfg(unix)]
use crate::control::{Gateway, Listener};

pub(super) struct Following {
    /// Unless there is no file.
    config: Option<Config>,
    #[cfg(unix)]
    listener: Option<Listener>,
    #[cfg(unix)]
    pub(super) gateway: Gateway,
}

impl Following {
    /// A gateway that cannot be reached still serves.
    #[cfg_attr(not(unix), allow(unused_variables))]
    pub(super) fn prepare(invocation: &Invocation<'_>, mode: &'static str, clients: usize) -> Self {
        let file = invocation.file().ok();
        Self {
            config: file.map(|_| invocation.config.clone()),
            #[cfg(unix)]
            listener: file.and_then(|file| {
                let warn =
                    |error: &_| tracing::warn!("`reload` cannot reach this gateway: {error}");
                Listener::bind(file).inspect_err(warn).ok()
            }),
            #[cfg(unix)]
            gateway: Gateway::new(mode, clients),
        }
    }

    /// It goes on until the tasks are dropped.
    pub(super) fn start(self, runtime: &Runtime) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        let Some(config) = self.config else {
            return tasks;
        };
        #[cfg(unix)]
        if let Some(listener) = self.listener {
            tasks.spawn(listener.serve(config.clone(), runtime.clone(), self.gateway));
        }
        let runtime = runtime.clone();
        tasks.spawn(async move { drop(config.watch(&runtime).await) });
        tasks
    }
}
