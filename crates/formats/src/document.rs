//! A schema as a document in which references can be looked up.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use toolrack_core::Json;

/// One level of an object, in the order of its text. The values stay as they were written.
pub(crate) type Members = IndexMap<String, Json>;

/// The longest pointer that is followed, in segments.
const MAX_SEGMENTS: usize = 128;

/// The members of `json`; none, if it is not an object.
pub(crate) fn members(json: &Json) -> Members {
    let object = json.as_object().unwrap_or_default();
    object
        .iter()
        .map(|(key, value)| (key.into_owned(), value))
        .collect()
}

/// `pointer` with one more segment.
pub(crate) fn child(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

pub(crate) struct Document {
    root: Json,
    /// Each container is indexed once, however many references pass through it.
    opened: RefCell<HashMap<String, Rc<Members>>>,
}

impl Document {
    pub(crate) fn new(root: &Json) -> Self {
        Self {
            root: root.clone(),
            opened: RefCell::default(),
        }
    }

    /// The JSON pointer and the value that a `$ref` names, if they are in this document.
    pub(crate) fn resolve(&self, reference: &Json) -> Option<(String, Json)> {
        let reference = reference.as_string()?;
        let fragment = percent_decode_str(reference.strip_prefix('#')?).decode_utf8_lossy();
        let mut segments = fragment.split('/');
        if segments.next() != Some("") || segments.clone().count() > MAX_SEGMENTS {
            return None;
        }
        segments.try_fold((String::new(), self.root.clone()), |(at, json), segment| {
            let key = segment.replace("~1", "/").replace("~0", "~");
            let value = self.open(&at, &json).get(&key)?.clone();
            Some((child(&at, &key), value))
        })
    }

    /// The members or the numbered items of `json`, which is at `pointer`.
    pub(crate) fn open(&self, pointer: &str, json: &Json) -> Rc<Members> {
        let index = || match json.items() {
            Some(items) => items
                .enumerate()
                .map(|(at, item)| (at.to_string(), item))
                .collect(),
            None => members(json),
        };
        let mut opened = self.opened.borrow_mut();
        Rc::clone(
            opened
                .entry(pointer.to_owned())
                .or_insert_with(|| Rc::new(index())),
        )
    }
}
