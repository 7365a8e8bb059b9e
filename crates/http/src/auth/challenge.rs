//! The `WWW-Authenticate` header.

use std::fmt::{self, Write};

/// One challenge in `WWW-Authenticate`: a scheme and its parameters.
///
/// ```
/// use toolrack_http::Challenge;
///
/// let challenge = Challenge::bearer().param("scope", "tools");
/// assert_eq!(challenge.to_string(), r#"Bearer realm="toolrack", scope="tools""#);
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Challenge {
    scheme: &'static str,
    params: Vec<(&'static str, String)>,
}

impl Challenge {
    /// A challenge for `scheme`, in the realm `toolrack`.
    pub fn new(scheme: &'static str) -> Self {
        let params = vec![("realm", "toolrack".to_owned())];
        Self { scheme, params }
    }

    /// A challenge for a bearer token.
    pub fn bearer() -> Self {
        Self::new("Bearer")
    }

    /// Sets a parameter. The value is quoted, and what a header cannot hold becomes `?`.
    pub fn param(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.params.retain(|(known, _)| *known != name);
        self.params.push((name, value.into()));
        self
    }

    /// One challenge for each scheme, since clients read only the first that they understand.
    pub(super) fn merge(all: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut merged: Vec<Self> = Vec::new();
        for challenge in all {
            let same = |known: &&mut Self| known.scheme.eq_ignore_ascii_case(challenge.scheme);
            let Some(known) = merged.iter_mut().find(same) else {
                merged.push(challenge);
                continue;
            };
            for (name, value) in challenge.params {
                if known.params.iter().all(|(taken, _)| *taken != name) {
                    known.params.push((name, value));
                }
            }
        }
        merged
    }
}

impl fmt::Display for Challenge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.scheme)?;
        for (index, (name, value)) in self.params.iter().enumerate() {
            let separator = if index == 0 { " " } else { ", " };
            write!(f, "{separator}{name}=\"")?;
            for character in value.chars() {
                match character {
                    '"' | '\\' => write!(f, "\\{character}")?,
                    ' '..='~' => f.write_char(character)?,
                    _ => f.write_char('?')?,
                }
            }
            f.write_char('"')?;
        }
        Ok(())
    }
}
