//! A server's settings for a browser log-in, under the keys of `login` in `toolrack.toml`.

use super::file::Read;
use super::reader::Reader;
use super::template::Template;
use super::tree::{Field, Kind};

pub(super) const PORT: &str = "redirect_port";
const URI: &str = "redirect_uri";

/// Each of our keys, and how clients spell it inside `oauth` or `auth`.
const KEYS: [(&str, &[&str]); 5] = [
    ("client_id", &["clientid"]),
    ("client_secret", &["clientsecret"]),
    ("scope", &["scopes", "scope", "oauthscopes"]),
    (URI, &["redirecturi", "callbackurl"]),
    (PORT, &["callbackport"]),
];

/// The same, for those that Codex and Kiro keep beside it.
const OUTER_KEYS: [(&str, &[&str]); 2] = [
    ("scope", &["scopes", "oauthscopes"]),
    ("resource", &["oauthresource"]),
];

pub(super) type Login = Vec<(&'static str, Template)>;

impl Reader<'_> {
    pub(super) fn login(&mut self) -> Read<Login> {
        // These say no more than that the server has a log-in, or has none.
        self.take_if("authprovidertype", |it| {
            it.scalar() == Some("dynamic_discovery")
        })?;
        let mut fields = Vec::new();
        for table in ["oauth", "auth"] {
            self.take_if(table, |it| matches!(it.scalar(), Some("true" | "oauth")))?;
            let Some(table) = self.take_if(table, |it| matches!(it.kind, Kind::Map(_)))? else {
                continue;
            };
            for (key, spellings) in KEYS {
                fields.extend(self.take_from(&table.value, spellings)?.map(|it| (key, it)));
            }
            self.take_from(&table.value, &["enabled"])?;
            self.ignore_unused(&table.value);
        }
        for (key, spellings) in OUTER_KEYS {
            fields.extend(self.take(spellings)?.map(|it| (key, it)));
        }

        let mut login = Login::new();
        let has = |login: &Login, key| login.iter().any(|(known, _)| *known == key);
        for (key, field) in fields {
            if !field.value.is_blank() && !has(&login, key) {
                login.push((key, self.login_value(key, field)?));
            }
        }
        // An id is registered along with the address that its client comes back to.
        if let Some(uri) = self.client().redirect_uri
            && has(&login, "client_id")
            && !has(&login, URI)
        {
            login.push((URI, Template::literal(self.server.offset, uri)));
        }
        Ok(login)
    }

    fn login_value(&mut self, key: &str, field: &Field) -> Read<Template> {
        let text = match &field.value.kind {
            Kind::List(_) if key == "scope" => {
                Vec::from_iter(field.list()?.into_iter().map(|(_, scope)| scope)).join(" ")
            }
            _ => field.text()?.trim().to_owned(),
        };
        if key == PORT && text.parse::<u16>().is_err() {
            return Err(field.problem("must be the number of a port"));
        }
        self.value(field, &text)
    }
}
