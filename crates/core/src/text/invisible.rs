//! The characters that a reader cannot see.

use std::sync::LazyLock;

use regex_syntax::hir::{Class, ClassUnicodeRange, HirKind};

/// Stored approvals hold digests of text in which exactly these are escaped, so a test pins them.
const CLASS: &str = r"[\p{Default_Ignorable_Code_Point}\p{Cc}\p{Zl}\p{Zp}\u{fff9}-\u{fffb}]";

static RANGES: LazyLock<Vec<ClassUnicodeRange>> =
    LazyLock::new(
        || match regex_syntax::parse(CLASS).map(|hir| hir.into_kind()) {
            Ok(HirKind::Class(Class::Unicode(class))) => class.ranges().to_vec(),
            _ => vec![ClassUnicodeRange::new(char::MIN, char::MAX)],
        },
    );

/// Whether `letter` is a control, a line separator, an annotation mark, or one that Unicode has a
/// display ignore. Instructions for a model are hidden from people in these.
///
/// ```
/// use toolrack_core::text::is_invisible;
///
/// assert!(is_invisible('\u{200b}') && !is_invisible('é'));
/// ```
pub fn is_invisible(letter: char) -> bool {
    if letter.is_ascii() {
        return letter.is_control();
    }
    let next = RANGES.partition_point(|range| range.end() < letter);
    RANGES
        .get(next)
        .is_some_and(|range| range.start() <= letter)
}
