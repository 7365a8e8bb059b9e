//! Captures what the current thread logs.

use std::cell::RefCell;
use std::io::{self, Write};
use std::sync::Once;

thread_local!(static LOG: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });

pub(crate) struct Log(());

impl Log {
    /// One subscriber serves every test: scoped ones race over tracing's call-site cache.
    pub(crate) fn capture() -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            tracing_subscriber::fmt()
                .with_max_level(tracing::Level::TRACE)
                .with_span_events(tracing_subscriber::fmt::format::FmtSpan::CLOSE)
                .with_ansi(false)
                .with_writer(|| Log(()))
                .init();
        });
        LOG.take();
        Self(())
    }

    pub(crate) fn text(&self) -> String {
        LOG.with_borrow(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let text = self.text();
        let lines = text.lines().filter(|line| line.contains("WARN"));
        lines.map(str::to_owned).collect()
    }
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| log.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
