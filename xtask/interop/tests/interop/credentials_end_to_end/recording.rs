//! Everything that a piece of work logs: at every level, from every crate, on `tracing` or `log`.

use std::io;
use std::sync::{Arc, Mutex};

use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, Level, dispatcher};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::util::SubscriberInitExt;

#[derive(Clone, Default)]
struct Buffer(Arc<Mutex<Vec<u8>>>);

impl io::Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs `work` on a runtime of its own, so that the test's helpers and the other tests, which
/// handle secrets freely, stay out of the log. Gives what `work` returned, and then the log.
pub(super) async fn record(work: impl Future<Output = String> + Send + 'static) -> String {
    let buffer = Buffer::default();
    let writer = buffer.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(Level::TRACE)
        .with_span_events(FmtSpan::NEW | FmtSpan::CLOSE)
        .with_ansi(false)
        .with_writer(move || writer.clone());
    let dispatch = Dispatch::new(subscriber.finish());
    // With only one subscriber alive, `tracing` asks whichever thread first meets a log statement
    // whether it is wanted, and another test's thread would say no.
    let _second = Dispatch::new(NoSubscriber::new());

    let run = move || {
        // This also sends the records of `log` to `tracing`.
        let _default = dispatch.clone().set_default();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .on_thread_start(move || std::mem::forget(dispatcher::set_default(&dispatch)))
            .build();
        runtime.unwrap().block_on(work)
    };
    let returned = tokio::task::spawn_blocking(run).await.unwrap();
    returned + &String::from_utf8_lossy(&buffer.0.lock().unwrap())
}
