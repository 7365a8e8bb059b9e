//! Keeps a reader of a flood from holding its thread.

/// Well under tokio's budget of 128. Using that up would also starve the timers that are polled
/// after the reader in the same task.
const STEPS_IN_A_TURN: u8 = 64;

/// Lets timers, signals and other tasks run while a loop always has more input.
#[derive(Debug, Default)]
pub struct Pace(u8);

impl Pace {
    /// Counts one line, read or message, and now and then gives way.
    pub async fn step(&mut self) {
        self.0 = (self.0 + 1) % STEPS_IN_A_TURN;
        if self.0 == 0 {
            tokio::task::yield_now().await;
        }
    }
}
