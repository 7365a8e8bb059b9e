//! A resource's id in one spelling, since its server reads many as the same.

use percent_encoding::percent_decode_str;

/// How many layers of `%` escapes are taken off.
const MAX_LAYERS: usize = 4;

/// `id`, which is `resource:SERVER/URI` or a pattern on that, without what a server would see
/// through: escapes, blanks, backslashes, empty and `.` segments, capitals in the scheme and the
/// host, and a file's `localhost`.
pub(super) fn plain(id: &str) -> String {
    let Some((server, uri)) = id.split_once('/') else {
        return id.to_owned();
    };
    let mut uri = uri.to_owned();
    for _ in 0..MAX_LAYERS {
        if !uri.contains(['\t', '\n', '\r', '%']) {
            break;
        }
        uri = uri.replace(['\t', '\n', '\r'], "");
        uri = percent_decode_str(&uri).decode_utf8_lossy().into_owned();
    }
    let uri = uri.trim_matches(|it| it <= ' ').replace('\\', "/");
    let (scheme, rest) = match uri.split_once(':') {
        Some((scheme, rest)) if !scheme.contains('*') => (scheme.to_lowercase() + ":", rest),
        _ => (String::new(), &*uri),
    };
    let (host, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None => ("", rest),
    };
    let host = host.to_lowercase();
    let start = match (&*scheme, &*host) {
        ("file:", "" | "localhost") if path.starts_with(['/', '*']) => "//".to_owned(),
        ("file:", "" | "localhost") => "///".to_owned(),
        _ if rest.starts_with("//") => format!("//{host}"),
        _ => String::new(),
    };
    let last = path.matches('/').count();
    let segments = path.split('/').enumerate().filter_map(|(at, it)| match it {
        "" | "." if at == 0 || at == last => Some(""),
        "" | "." => None,
        name => Some(name),
    });
    let path = Vec::from_iter(segments).join("/");
    format!("{server}/{scheme}{start}{path}")
}

/// Other spellings of a [`plain`] id that a restriction holds for: in lower case, as some file
/// systems are; then without a query, a fragment or a last `/`; then without a user, a port or a
/// file's host.
pub(super) fn likenesses(plain: &str) -> [String; 3] {
    let lower = plain.to_lowercase();
    let bare = lower.split(['?', '#']).next().unwrap_or_default();
    let bare = bare.trim_end_matches('/');
    let anywhere = bare.split_once("://").map(|(start, rest)| {
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let host = authority
            .rsplit('@')
            .next()
            .and_then(|it| it.split(':').next());
        let host = host.filter(|_| !start.ends_with("/file"));
        let host = host.unwrap_or_default().trim_end_matches('.');
        format!("{start}://{host}{path}")
    });
    [anywhere.unwrap_or_default(), bare.to_owned(), lower]
}

/// Whether servers disagree on where `id` leads: it has a `..` segment, or parsers would find
/// different hosts in it.
pub(super) fn is_unclear(id: &str) -> bool {
    let (plain, id) = (plain(id), id.replace(['\t', '\n', '\r'], ""));
    let [(scheme, _), (_, rest)] = [&plain, &id].map(|id| {
        let uri = id.split_once('/').unwrap_or_default().1;
        uri.split_once(':').unwrap_or_default()
    });
    let rest = rest.strip_prefix("//");
    let authority = rest.and_then(|it| it.split(['/', '?', '#']).next());
    let authority = authority.unwrap_or_default();
    let has_odd_host = match scheme {
        "http" | "https" | "ws" | "wss" | "ftp" => {
            authority.is_empty() || authority.contains(['%', '\\']) || !authority.is_ascii()
        }
        _ => authority
            .rsplit_once('@')
            .is_some_and(|(user, _)| user.contains(['%', '\\'])),
    };
    has_odd_host || plain.split(['/', '?', '#', ':', '=']).any(|it| it == "..")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_file_come_out_alike() {
        for uri in [
            "file:///srv/a b",
            "FILE://localhost/srv/a%20b",
            "file:///srv/./a%2520b",
            "file:/srv//a b",
            "file:srv\\a b",
            " file:///s\trv/a b\n",
        ] {
            assert_eq!(plain(&format!("s/{uri}")), "s/file:///srv/a b", "{uri}");
        }
    }

    #[test]
    fn a_host_that_parsers_disagree_on_is_unclear() {
        for uri in [
            "https://a%2F@inside/x",
            "https://a\\@inside/x",
            "https://docs%2F.outside/x",
            "HTTPS:///inside/x",
            "https:inside/x",
            "https://ｉnside/x",
            "db://a%3F@inside/x",
            "file:///a/%2e%2e/b",
        ] {
            assert!(is_unclear(&format!("resource:s/{uri}")), "{uri}");
        }
        for uri in [
            "https://me@a/%2F?b@c",
            "user://me%40a/b..c",
            "file:///a",
            "urn:a",
        ] {
            assert!(!is_unclear(&format!("resource:s/{uri}")), "{uri}");
        }
    }

    #[test]
    fn a_pattern_keeps_its_meaning() {
        for pattern in ["*", "file://*", "file:///*", "db://t/A/*", "db://*", "*:A/"] {
            assert_eq!(plain(&format!("s/{pattern}")), format!("s/{pattern}"));
        }
    }
}
