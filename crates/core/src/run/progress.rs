//! How far a run has come.

use serde::Serialize;

/// A report from a running tool. It serialises as `{"progress", "total", "message"}`.
///
/// ```
/// use toolrack_core::Progress;
///
/// let progress = Progress::new(3.0).with_total(10.0).with_message("indexing");
/// assert_eq!(progress.total(), Some(10.0));
/// ```
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Progress {
    #[serde(rename = "progress")]
    pub(super) done: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

impl Progress {
    /// `done` units of work are finished. It should grow with every report.
    pub fn new(done: f64) -> Self {
        Self {
            done,
            total: None,
            message: None,
        }
    }

    /// Sets how many units there are in all.
    #[must_use]
    pub fn with_total(mut self, total: f64) -> Self {
        self.total = Some(total);
        self
    }

    /// Sets what the tool is doing now.
    #[must_use]
    pub fn with_message(mut self, message: impl Into<String>) -> Self {
        self.message = Some(message.into());
        self
    }

    /// How many units of work are finished.
    pub fn done(&self) -> f64 {
        self.done
    }

    /// How many units there are in all.
    pub fn total(&self) -> Option<f64> {
        self.total
    }

    /// What the tool is doing now.
    pub fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }
}
