//! Words for what is wrong with a value.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Keyword;

use crate::text::excerpt;

/// An error lists at most this many wrong fields.
const MAX_PROBLEMS: usize = 20;

/// Each wrong field, with what was expected and what came.
pub(super) fn list<'a>(errors: impl IntoIterator<Item = ValidationError<'a>>) -> String {
    let mut problems = Vec::new();
    for error in errors.into_iter().take(MAX_PROBLEMS + 1) {
        collect(&error, &mut problems);
    }
    if problems.len() > MAX_PROBLEMS {
        problems.truncate(MAX_PROBLEMS);
        problems.push("and more".to_owned());
    }
    problems.join("; ")
}

fn collect(error: &ValidationError<'_>, problems: &mut Vec<String>) {
    match intended_alternative(error) {
        _ if problems.len() > MAX_PROBLEMS => {}
        Some(errors) => errors.iter().for_each(|inner| collect(inner, problems)),
        None => problems.push(describe(error)),
    }
}

/// The errors of the one alternative that the value was meant to be, as in `Option<Struct>` or a
/// tagged union: the others want another type, or another constant in a field.
fn intended_alternative<'a>(
    error: &'a ValidationError<'_>,
) -> Option<&'a [ValidationError<'static>]> {
    let (Keyword::AnyOf { context } | Keyword::OneOfNotValid { context }) = error.kind() else {
        return None;
    };
    let pointer = error.instance_path().as_str();
    if expectation(error.kind(), pointer).is_some() {
        return None;
    }
    let levels_down = |inner: &ValidationError<'_>| {
        let below = inner.instance_path().as_str().strip_prefix(pointer);
        below.map(|below| below.matches('/').count())
    };
    let mut candidates: Vec<_> = context.iter().collect();
    candidates.retain(|errors| {
        !(errors.iter()).any(|inner| {
            matches!(
                (inner.kind(), levels_down(inner)),
                (Keyword::Type { .. }, Some(0))
            )
        })
    });
    if candidates.len() > 1 {
        candidates.retain(|errors| {
            !(errors.iter()).any(|inner| {
                matches!(
                    (inner.kind(), levels_down(inner)),
                    (Keyword::Constant { .. }, Some(1))
                )
            })
        });
    }
    match candidates[..] {
        [only] if !only.is_empty() => Some(only),
        _ => None,
    }
}

fn describe(error: &ValidationError<'_>) -> String {
    let pointer = error.instance_path().as_str();
    let segments = pointer.split('/').skip(1);
    let path: Vec<_> = segments
        .map(|segment| segment.replace("~1", "/").replace("~0", "~"))
        .collect();
    let field = |name: &str| excerpt(&[&path[..], &[name.to_owned()]].concat().join("."));
    let problem = match error.kind() {
        Keyword::Required { property } => {
            let name = field(property.as_str().unwrap_or_default());
            return format!("`{name}`: required, but missing");
        }
        Keyword::AdditionalProperties { unexpected }
        | Keyword::UnevaluatedProperties { unexpected } => {
            let names = unexpected.iter().take(MAX_PROBLEMS);
            let names: Vec<_> = names.map(|name| format!("`{}`", field(name))).collect();
            return format!("{}: not a known field", names.join(", "));
        }
        kind => {
            let came = excerpt(&error.instance().to_string());
            match expectation(kind, pointer) {
                Some(expected) => format!("expected {expected}, got {came}"),
                None => error.masked_with(came).to_string(),
            }
        }
    };
    if path.is_empty() {
        problem
    } else {
        format!("`{}`: {problem}", excerpt(&path.join(".")))
    }
}

/// What the commonest keywords ask of the value at `pointer`.
/// The validator's own words serve for the rest.
fn expectation(keyword: &Keyword, pointer: &str) -> Option<String> {
    use jsonschema::error::TypeKind;
    Some(match keyword {
        Keyword::Type { kind } => match kind {
            TypeKind::Single(one) => one.to_string(),
            TypeKind::Multiple(many) => {
                let names: Vec<_> = many.iter().map(|one| one.to_string()).collect();
                names.join(" or ")
            }
        },
        Keyword::Enum { options } => format!("one of {}", excerpt(&options.to_string())),
        Keyword::Constant { expected_value } => excerpt(&expected_value.to_string()),
        Keyword::Minimum { limit } => format!("at least {limit}"),
        Keyword::Maximum { limit } => format!("at most {limit}"),
        Keyword::Pattern { pattern } => format!("a match for /{}/", excerpt(pattern)),
        // `Option<T>` in most schema generators: say what each alternative wanted.
        Keyword::AnyOf { context } | Keyword::OneOfNotValid { context } => {
            let each = context.iter().map(|errors| match &errors[..] {
                [only] if only.instance_path().as_str() == pointer => {
                    expectation(only.kind(), pointer)
                }
                _ => None,
            });
            each.collect::<Option<Vec<_>>>()?.join(" or ")
        }
        _ => return None,
    })
}
