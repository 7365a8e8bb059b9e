//! Values kept by type, for crates that core does not know.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;

#[derive(Clone, Default)]
pub(crate) struct Extensions(HashMap<TypeId, Vec<Arc<dyn Any + Send + Sync>>>);

impl Extensions {
    pub(crate) fn push<T: Any + Send + Sync>(&mut self, value: T) {
        let values = self.0.entry(TypeId::of::<T>()).or_default();
        values.push(Arc::new(value));
    }

    /// The `T` that was added last.
    pub(crate) fn last<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.all().next_back()
    }

    /// Every `T`, in the order added.
    pub(crate) fn all<T: Any + Send + Sync>(&self) -> impl DoubleEndedIterator<Item = Arc<T>> {
        let values = self.0.get(&TypeId::of::<T>()).into_iter().flatten();
        values.filter_map(|value| Arc::clone(value).downcast().ok())
    }
}
