//! The way from the tool to a transport.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use toolrack_core::{Error, ErrorKind, Json, Result};
use uuid::Uuid;

use crate::components;
use crate::view::View;

const ID_PREFIX: &str = "surface_";

/// An A2A task keeps its surfaces, so they need a cap.
const MAX_BYTES: usize = 1 << 20;

/// Where a run's surfaces go. Clones share them.
///
/// Put it into the run's context as an [extension](toolrack_core::CallContext::with_extension), and
/// [take](Self::take) from it after each event. It takes 1 MiB in all. Without one, the model is told
/// that its caller can be shown nothing.
///
/// Surfaces do not travel in a tool's result, so no server can forge one.
#[derive(Debug, Clone, Default)]
pub struct Screen(Arc<Mutex<Shown>>);

#[derive(Debug, Default)]
struct Shown {
    new: Vec<Surface>,
    bytes: usize,
}

impl Screen {
    /// A screen that has shown nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The surfaces since the last time, in order.
    pub fn take(&self) -> Vec<Surface> {
        std::mem::take(&mut self.0.lock().new)
    }

    pub(crate) fn put(&self, surface: Surface) -> Result<()> {
        let mut shown = self.0.lock();
        let bytes = shown.bytes + surface.messages.as_str().len();
        if bytes > MAX_BYTES {
            let message =
                format!("nothing was shown: one run may show {MAX_BYTES} bytes; show less");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        shown.bytes = bytes;
        shown.new.push(surface);
        Ok(())
    }
}

/// One card, list or form.
// A2A tasks store this, so fields may be added with defaults and none may change.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Surface {
    id: String,
    messages: Json,
}

impl Surface {
    pub(crate) fn of(view: &View) -> Self {
        let id = format!("{ID_PREFIX}{}", Uuid::new_v4().simple());
        let messages = components::messages(&id, view).into();
        Self { id, messages }
    }

    pub(crate) fn is_id(text: &str) -> bool {
        let rest = text.strip_prefix(ID_PREFIX);
        rest.is_some_and(|rest| Uuid::try_parse(rest).is_ok())
    }

    /// Its `surfaceId`, which no other has.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The array of A2UI messages that make it.
    pub fn messages(&self) -> &Json {
        &self.messages
    }
}
