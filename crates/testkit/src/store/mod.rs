//! The contract that every [`Store`] keeps, as checks to call from a test.
//!
//! Each function here panics with the rule that was broken.
//!
//! ```
//! use toolrack_core::MemoryStore;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let store = MemoryStore::new();
//! toolrack_testkit::store::check(|| store.clone()).await;
//! # }
//! ```

mod collection;
mod races;
mod rules;

use std::fmt::Debug;
use std::sync::Arc;

use toolrack_core::{ErrorKind, Store};

use self::collection::{CANARY, Collection, answer, record};

const HANDLES: usize = 4;

/// Checks a store that is working.
///
/// - Values come back as the same text, and names are compared and sorted by their bytes.
/// - A change needs the current revision. Of those who race for a key or a revision, one wins.
/// - A group's limit holds, also in a race.
/// - An expired record is absent, and gives up its key and its place in its group.
/// - A cancelled insertion blocks no other.
/// - `Debug` output holds no value.
///
/// `open` gives a handle on the same records each time. The handles race, so they should share no
/// more than two processes would. The store need not be empty: the suite writes to new collections
/// whose names start with `contract_`, and leaves them there.
pub async fn check<S: Store + Debug>(open: impl Fn() -> S) {
    let handles: Vec<_> = (0..HANDLES).map(|_| Arc::new(open())).collect();
    let stores = handles
        .iter()
        .map(|handle| handle.clone() as Arc<dyn Store>);
    let stores: Vec<_> = stores.collect();
    let fresh = || Collection::new(&stores);

    // First, so that the handles of a new store also race to set it up.
    races::one_key(fresh()).await;
    rules::exact_text(fresh()).await;
    rules::exact_names(fresh()).await;
    rules::revisions(fresh()).await;
    rules::listing(fresh()).await;
    rules::group_limits(fresh()).await;
    rules::expiry(fresh()).await;
    races::one_revision(fresh()).await;
    races::one_group(fresh()).await;
    races::cancellation(fresh()).await;

    assert!(
        !format!("{handles:?} {handles:#?}").contains(CANARY),
        "broken rule: `Debug` shows no value"
    );
}

/// Checks a store that you have cut off from its records: each method must fail with
/// `STORE_UNAVAILABLE`, and no error may hold a value.
pub async fn check_unavailable(store: &impl Store) {
    let (name, record) = ("contract_unavailable", record("key"));
    for (method, error) in [
        ("get", answer(store.get(name, "key")).await.err()),
        (
            "insert",
            answer(store.insert(name, &record, None)).await.err(),
        ),
        (
            "replace",
            answer(store.replace(name, &record, 1)).await.err(),
        ),
        ("remove", answer(store.remove(name, "key", 1)).await.err()),
        ("list", answer(store.list(name, None, "", 1)).await.err()),
    ] {
        assert!(
            error
                .as_ref()
                .is_some_and(|error| error.kind() == ErrorKind::StoreUnavailable),
            "broken rule: a store that cannot answer is STORE_UNAVAILABLE; `{method}` gave {error:?}"
        );
        assert!(
            !format!("{error:?}").contains(CANARY),
            "broken rule: an error shows no value"
        );
    }
}
