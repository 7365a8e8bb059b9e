//! From the names that others use to the names that models get.

use heck::ToSnakeCase;
use sha2::{Digest, Sha256};

/// The snake_case form of a server's or a tool's name, which fits `^[a-z][a-z0-9_]*$` and has no
/// `__`.
///
/// A name that would start with a digit gets `t_` in front. One without ASCII letters or digits
/// gets `t_` and a digest of itself.
///
/// ```
/// use toolrack_core::text::clean_name;
///
/// assert_eq!(clean_name("getHTTPUrl"), "get_http_url");
/// assert_eq!(clean_name("fs.read"), "fs_read");
/// assert_eq!(clean_name("3d-view"), "t_3d_view");
/// ```
pub fn clean_name(name: &str) -> String {
    let ascii = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let snake = ascii.to_snake_case();
    match snake.bytes().next() {
        Some(b'a'..=b'z') => snake,
        Some(_) => format!("t_{snake}"),
        None => {
            let digest = Sha256::digest(name);
            let start = digest.iter().take(4).map(|byte| format!("{byte:02x}"));
            format!("t_{}", String::from_iter(start))
        }
    }
}
