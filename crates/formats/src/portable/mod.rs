//! Rewrites a schema to what a vendor takes.
//!
//! The result only guides the model: the call path still checks arguments against the original.
//! So a rule that cannot be kept is loosened, and told in words.

mod drafts;
mod references;
mod root;
mod walk;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use indexmap::{IndexMap, IndexSet};
use toolrack_core::Json;

use crate::document::Document;
use crate::{Vendor, names};

/// One thing that was done to make a schema portable.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Change {
    pointer: String,
    message: String,
}

impl Change {
    /// Where in the tool's own schema, as a JSON pointer. It is empty for the root.
    pub fn pointer(&self) -> &str {
        &self.pointer
    }

    /// What was done, for people. It may quote a server.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}: {}", self.pointer, self.message)
    }
}

/// What a vendor takes, where vendors differ.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    keeps_references: bool,
    /// Whether the root may have only `type`, `properties` and `required`.
    bare_root: bool,
    formats: &'static [&'static str],
}

impl Target {
    pub(crate) const STRICTEST: Self = Self {
        keeps_references: false,
        bare_root: true,
        formats: &["date-time"],
    };

    pub(crate) fn of(vendor: Vendor) -> Self {
        match vendor {
            Vendor::OpenAiChat | Vendor::OpenAiResponses | Vendor::Anthropic => Self {
                keeps_references: true,
                bare_root: false,
                formats: &[
                    "date",
                    "date-time",
                    "duration",
                    "email",
                    "hostname",
                    "ipv4",
                    "ipv6",
                    "time",
                    "uuid",
                ],
            },
            Vendor::Gemini => Self {
                bare_root: false,
                ..Self::STRICTEST
            },
            Vendor::Bedrock => Self::STRICTEST,
        }
    }
}

pub(crate) struct Rewritten {
    pub(crate) schema: Json,
    pub(crate) changes: Vec<Change>,
    /// What the root could not keep, for the tool's description.
    pub(crate) notes: Vec<String>,
    /// From each new property key to the one it stands for.
    pub(crate) originals: BTreeMap<String, String>,
}

pub(crate) fn rewrite(schema: &Json, target: Target) -> Rewritten {
    let renames = names::stand_ins(&names::property_keys(schema));
    let mut rewriter = Rewriter::new(schema, target, &renames);
    let mut rewritten = rewriter.root(schema);
    // A kept reference is met before its target is rewritten, so this is known only now.
    if rewriter.loosened > 0 && rewriter.kept_a_reference {
        rewriter = Rewriter::new(schema, target, &renames);
        rewriter.references_loosen = true;
        rewritten = rewriter.root(schema);
    }
    let Rewriter { changes, notes, .. } = rewriter;
    Rewritten {
        schema: if changes.is_empty() {
            schema.clone()
        } else {
            rewritten
        },
        changes: changes.into_iter().collect(),
        notes,
        originals: renames.into_iter().map(|(old, new)| (new, old)).collect(),
    }
}

struct Rewriter<'a> {
    document: Document,
    target: Target,
    renames: &'a BTreeMap<String, String>,
    changes: IndexSet<Change>,
    notes: Vec<String>,
    /// How often a rule has been dropped. Under `not`, `if` or `oneOf`, that would refuse values
    /// that the tool takes, so those watch the count.
    loosened: usize,
    kept_a_reference: bool,
    references_loosen: bool,
    has_unevaluated_items: bool,
    /// By its pointer, the name under `$defs` and the text of each schema that goes there.
    definitions: IndexMap<String, (String, Json)>,
    /// The pointers being inlined, outermost first.
    inlining: Vec<String>,
    /// The pointers that have been inlined once.
    inlined: HashSet<String>,
    repeated_bytes: usize,
    /// How many definitions have asked for each name.
    definition_names: HashMap<String, u32>,
}

impl<'a> Rewriter<'a> {
    fn new(schema: &Json, target: Target, renames: &'a BTreeMap<String, String>) -> Self {
        Self {
            document: Document::new(schema),
            target,
            renames,
            changes: IndexSet::new(),
            notes: Vec::new(),
            loosened: 0,
            kept_a_reference: false,
            references_loosen: false,
            has_unevaluated_items: schema.as_str().contains("\"unevaluatedItems\""),
            definitions: IndexMap::new(),
            inlining: vec![String::new()],
            inlined: HashSet::new(),
            repeated_bytes: 0,
            definition_names: HashMap::new(),
        }
    }

    /// Records a change after which the schema means what it did.
    fn report(&mut self, pointer: &str, message: impl Into<String>) {
        let (pointer, message) = (pointer.to_owned(), message.into());
        self.changes.insert(Change { pointer, message });
    }

    /// Records a change after which the schema takes more than it did.
    fn loosen(&mut self, pointer: &str, message: impl Into<String>) {
        self.loosened += 1;
        self.report(pointer, message);
    }
}
