//! Finding links and following them.

use std::fs;
use std::path::Path;

/// The targets of the inline links that are outside code.
pub(super) fn in_markdown(text: &str) -> impl Iterator<Item = &str> {
    let prose = text.split("```").step_by(2);
    prose
        .flat_map(|part| part.split('`').step_by(2))
        .flat_map(|part| part.split("](").skip(1))
        .filter_map(|rest| rest.split([')', ' ']).next())
}

/// The targets of the links and images in the body of a page that mdBook built.
pub(super) fn in_html(page: &str) -> impl Iterator<Item = &str> {
    let body = page.split_once("<main>").map_or(page, |(_, rest)| rest);
    let body = body.split_once("</main>").map_or(body, |(body, _)| body);
    body.split('<').filter_map(|rest| {
        let (tag, _text) = rest.split_once('>')?;
        let (_, value) = tag.split_once(" href=\"").or(tag.split_once(" src=\""))?;
        value.split('"').next()
    })
}

/// Whether the link `to` in the file `from` leads to something under `root`, and to an anchor that
/// exists if that is an HTML page. Links to other sites are not followed.
pub(super) fn holds(root: &Path, from: &Path, to: &str) -> bool {
    if to.contains("://") || to.starts_with("mailto:") {
        return true;
    }
    let (path, anchor) = to.split_once('#').unwrap_or((to, ""));
    let file = match path {
        "" => from.into(),
        _ => from.with_file_name(path),
    };
    let (Ok(root), Ok(file)) = (root.canonicalize(), file.canonicalize()) else {
        return false;
    };
    let has_anchors = file
        .extension()
        .is_some_and(|extension| extension == "html");
    let id = format!(" id=\"{anchor}\"");
    file.starts_with(root)
        && (anchor.is_empty()
            || !has_anchors
            || fs::read_to_string(&file).is_ok_and(|page| page.contains(&id)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_holds_no_links() {
        let text = "[`a`](a.md) `[b](b.md)`\n```\nf[0](c)\n```\n![d](d.png \"Title\")";
        assert_eq!(in_markdown(text).collect::<Vec<_>>(), ["a.md", "d.png"]);

        let page = r#"<a href="menu.html"></a><main><a class="x" href="a.html#b">a</a>
            <code>&lt;a href="c.html"&gt;</code><img src="d.png" alt=""></main>"#;
        assert_eq!(in_html(page).collect::<Vec<_>>(), ["a.html#b", "d.png"]);
    }

    #[test]
    fn a_link_must_lead_to_a_file_under_the_root() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let from = root.join("main.rs");
        assert!(holds(&root, &from, "docs/links.rs"));
        assert!(holds(&root, &from, "https://example.com/absent"));
        assert!(!holds(&root, &from, "absent.rs"));
        assert!(!holds(&root, &from, "../Cargo.toml"));
    }
}
