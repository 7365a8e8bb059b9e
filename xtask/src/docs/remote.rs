//! Finding what a built page would fetch from the network.

/// The scripts, styles, images and frames of `page` that are on another site. A link that a reader
/// has to follow is not among them.
pub(super) fn loaded_by(page: &str) -> impl Iterator<Item = &str> {
    page.split('<')
        .filter_map(|rest| {
            let (tag, _text) = rest.split_once('>')?;
            let is_link = tag.starts_with("link ");
            let (_, value) = tag.split_once(if is_link { " href=\"" } else { " src=\"" })?;
            value.split('"').next()
        })
        .filter(|address| address.contains("://") || address.starts_with("//"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_loads_by_itself_from_elsewhere_counts() {
        let page = r#"<link rel="stylesheet" href="https://a.example/a.css">
            <script src="book.js"></script><img src="//b.example/b.png">
            <a href="https://c.example">c</a><code>&lt;img src="https://d.example"&gt;</code>"#;
        let found: Vec<_> = loaded_by(page).collect();
        assert_eq!(found, ["https://a.example/a.css", "//b.example/b.png"]);
    }
}
