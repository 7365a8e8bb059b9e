//! What the targets in `src/bin` share.
//!
//! A target is `src/bin/TARGET.rs` or `src/bin/TARGET/main.rs`, with `dictionaries/TARGET.dict` and
//! `seeds/TARGET.txt`, in which a line of `---` separates seeds. It reaches a private parser with a
//! `#[path]` module, so moving that file breaks `cargo xtask fuzz --check`.
//!
//! Keep each finding as a test in the parser's crate, beside the seeded property test there.

/// The first `N` lines of `data`, if it is UTF-8. The last has all the rest; missing ones are empty.
pub fn fields<const N: usize>(data: &[u8]) -> Option<[&str; N]> {
    let mut fields = str::from_utf8(data).ok()?.splitn(N, '\n');
    Some(std::array::from_fn(|_| fields.next().unwrap_or_default()))
}

/// Whether `name` fits `^[A-Za-z_][A-Za-z0-9_]{0,63}$`, which every vendor takes.
pub fn is_portable(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether `name` fits `^[a-z][a-z0-9_]*$`, as a tool's must.
pub fn is_tool_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_lowercase())
        && name
            .chars()
            .all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'))
}

/// A tool that is only ever listed.
pub fn tool(definition: toolrack_core::ToolDefinition) -> toolrack_core::FnTool {
    toolrack_core::FnTool::from_definition(definition, |_| async {
        Ok(toolrack_core::Output::empty())
    })
}
