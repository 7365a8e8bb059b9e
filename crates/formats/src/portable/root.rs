//! The root, which vendors want to be one plain object.

use indexmap::{IndexMap, IndexSet};
use toolrack_core::Json;

use super::Rewriter;
use super::walk::Place;
use crate::document::{Members, members};
use crate::text::{excerpt, object, string, strings};

/// The longest rule that is quoted in a description, in bytes.
const MAX_RULE: usize = 600;

impl Rewriter<'_> {
    pub(super) fn root(&mut self, json: &Json) -> Json {
        let place = Place {
            pointer: "",
            depth: 0,
            at_root: true,
        };
        let mut root = self.schema(json, place);
        let lost_a_rule = self.fold(&mut root, true);
        if lost_a_rule && root.shift_remove("unevaluatedProperties").is_some() {
            self.loosen(
                "",
                "dropped `unevaluatedProperties`, which rests on a dropped rule",
            );
        }

        let kind = string("object");
        if root.insert("type".to_owned(), kind.clone()) != Some(kind) {
            self.report("", "set `type` to `object`");
        }
        if !root.contains_key("properties") {
            root.insert("properties".to_owned(), object(Members::new()));
            self.report("", "added `properties`");
        }
        root.retain(|key, value| self.stays_at_root(key, value));
        let definitions = self.rewritten_definitions();
        if !definitions.is_empty() {
            root.insert("$defs".to_owned(), object(definitions));
        }
        object(root)
    }

    fn stays_at_root(&mut self, key: &str, value: &Json) -> bool {
        let refused = match key {
            "type" | "properties" | "required" => false,
            "not" | "enum" | "const" => true,
            _ => self.target.bare_root,
        };
        if !refused {
            return true;
        }
        let note = match (key, value.as_str()) {
            ("description", _) => value.as_string().map(Into::into),
            ("additionalProperties", "false") => Some("It takes no other arguments.".to_owned()),
            ("additionalProperties", "true" | "{}") | ("title" | "$comment", _) => None,
            _ => Some(quoted_rule(key, value)),
        };
        match note.filter(|note| !note.trim().is_empty()) {
            Some(note) => {
                self.notes.push(note);
                self.report("", format!("moved `{key}` to the tool's description"));
            }
            None => self.report("", format!("dropped `{key}`")),
        }
        false
    }

    /// Folds the branches of each combinator into `schema`. `binding` says whether `schema` holds
    /// for all arguments, so that a rule which it loses can be stated on its own. Returns
    /// whether a branch lost one.
    fn fold(&mut self, schema: &mut Members, binding: bool) -> bool {
        let mut lost_a_rule = false;
        for key in ["allOf", "anyOf", "oneOf"] {
            let Some(list) = schema.shift_remove(key) else {
                continue;
            };
            let all = key == "allOf";
            let mut branches: Vec<_> = list
                .items()
                .into_iter()
                .flatten()
                .map(|b| members(&b))
                .collect();
            // Arguments are always an object, so a branch for anything else is never taken.
            let for_objects = |kind: &Json| kind.as_str().contains("\"object\"");
            branches.retain(|branch| branch.get("type").is_none_or(for_objects));
            if binding && !all {
                self.notes.push(choice(key, &branches, &list));
            }
            for branch in &mut branches {
                lost_a_rule |= self.fold(branch, binding && all);
                lost_a_rule |= !branch.keys().all(|key| is_folded(key));
                if binding && all {
                    let lost = branch.iter().filter(|(key, _)| !is_folded(key));
                    self.notes
                        .extend(lost.map(|(key, rule)| quoted_rule(key, rule)));
                }
            }
            join_properties(schema, &branches, all);
            join_required(schema, &branches, all);
            self.report("", format!("folded `{key}` into one object"));
        }
        lost_a_rule
    }
}

/// Whether a branch's keyword needs no words once the branch is folded.
fn is_folded(key: &str) -> bool {
    matches!(
        key,
        "type" | "properties" | "required" | "title" | "description"
    )
}

fn quoted_rule(key: &str, rule: &Json) -> String {
    let schema = object([(key, rule.clone())]);
    format!(
        "The arguments must also fit {}",
        excerpt(schema.as_str(), MAX_RULE)
    )
}

/// The rule of an `anyOf` or a `oneOf`, in words where it is only about which arguments to give.
fn choice(key: &str, branches: &[Members], list: &Json) -> String {
    let in_words = |branch: &Members| {
        let names: Vec<_> = strings(branch.get("required")?).collect();
        let plain = branch.keys().all(|key| key == "required" || key == "type");
        plain.then(|| format!("`{}`", names.join("` and `")))
    };
    match branches.iter().map(in_words).collect::<Option<Vec<_>>>() {
        Some(options) if !options.is_empty() => {
            let count = if key == "oneOf" {
                "exactly"
            } else {
                "at least"
            };
            format!(
                "Give {count} one of: {}.",
                excerpt(&options.join("; "), MAX_RULE)
            )
        }
        _ => quoted_rule(key, list),
    }
}

fn join_properties(schema: &mut Members, branches: &[Members], all: bool) {
    let properties = |schema: &Members| schema.get("properties").map(members).unwrap_or_default();
    let combined = |key: &str, mut forms: IndexSet<Json>| match forms.len() {
        1 => forms.pop(),
        _ => Some(object([(key, Json::array(forms))])),
    };
    let mut declared = IndexMap::<String, Vec<Json>>::new();
    for (name, form) in branches.iter().flat_map(properties) {
        declared.entry(name).or_default().push(form);
    }
    let mut joined = properties(schema);
    for (name, forms) in declared {
        let binds = all || forms.len() == branches.len();
        let form = combined(
            if all { "allOf" } else { "anyOf" },
            forms.into_iter().collect(),
        );
        let form = match joined.get(&name).cloned() {
            Some(own) if binds => combined("allOf", [own].into_iter().chain(form).collect()),
            own => own.or(form),
        };
        joined.extend(form.map(|form| (name, form)));
    }
    schema.insert("properties".to_owned(), object(joined));
}

fn join_required(schema: &mut Members, branches: &[Members], all: bool) {
    let required = |schema: &Members| -> IndexSet<String> {
        schema
            .get("required")
            .into_iter()
            .flat_map(strings)
            .collect()
    };
    let shared = branches
        .iter()
        .map(required)
        .reduce(|a, b| if all { &a | &b } else { &a & &b });
    let names = &required(schema) | &shared.unwrap_or_default();
    if !names.is_empty() {
        schema.insert(
            "required".to_owned(),
            Json::array(names.iter().map(|name| string(name))),
        );
    }
}
