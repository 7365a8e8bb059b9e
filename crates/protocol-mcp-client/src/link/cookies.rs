//! The cookies of one connection, by which load balancers keep it on one replica.
//!
//! A new connection starts with none, so that a replica which has died cannot hold on to us.

use std::cmp::Reverse;

use cookie_store::Cookie;
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use url::{Origin, Url};

use crate::redact::Redactor;

/// What RFC 6265 asks a client to hold for one host.
const MAX_COOKIES: usize = 50;
const MAX_COOKIE_BYTES: usize = 4096;

/// Oldest first. A cookie that has been replaced stays, expired, for as long as there is room,
/// since a server may still quote it.
#[derive(Default)]
pub(super) struct Cookies(Mutex<Vec<(Origin, Cookie<'static>)>>);

impl Cookies {
    /// Takes the cookies that a response from `url` sets.
    pub(super) fn store(&self, url: &Url, response: &HeaderMap) {
        let lines = response.get_all(SET_COOKIE).into_iter();
        let cookies = lines
            .filter(|line| line.len() <= MAX_COOKIE_BYTES)
            .filter_map(|line| Cookie::parse(str::from_utf8(line.as_bytes()).ok()?, url).ok());
        for new in cookies {
            let (origin, mut jar) = (url.origin(), self.0.lock());
            for (from, old) in jar.iter_mut() {
                if *from == origin && old.name() == new.name() && *old.path == *new.path {
                    old.expire();
                }
            }
            jar.push((origin, new.into_owned()));
            if jar.len() > MAX_COOKIES {
                let expired = jar.iter().position(|(_, cookie)| cookie.is_expired());
                jar.remove(expired.unwrap_or(0));
            }
        }
    }

    /// Adds those for `url` to the request's `Cookie` header, in place of any of the same name.
    pub(super) fn add_to(&self, url: &Url, request: &mut HeaderMap) {
        let jar = self.0.lock();
        let mut due: Vec<_> = jar
            .iter()
            .filter(|(from, it)| !it.is_expired() && it.matches(url) && *from == url.origin())
            .map(|(_, cookie)| cookie)
            .collect();
        if due.is_empty() {
            return;
        }
        due.sort_by_key(|cookie| Reverse(cookie.path.len()));
        let is_replaced = |pair: &&str| {
            let name = pair.split('=').next();
            due.iter().any(|cookie| Some(cookie.name()) == name)
        };
        let pairs: Vec<_> = cookie_pairs(request)
            .filter(|pair| !is_replaced(pair))
            .map(str::to_owned)
            .chain(due.iter().map(|it| format!("{}={}", it.name(), it.value())))
            .collect();
        if let Ok(mut header) = HeaderValue::try_from(pairs.join("; ").into_bytes()) {
            header.set_sensitive(true);
            request.insert(COOKIE, header);
        }
    }

    /// `text` without the value of any cookie.
    pub(super) fn redact(&self, text: &str) -> String {
        let mut redactor = Redactor::default();
        for (_, cookie) in self.0.lock().iter() {
            redactor.add(cookie.value_trimmed());
        }
        redactor.redact(text)
    }
}

/// Each `name=value` in a request's `Cookie` header.
pub(crate) fn cookie_pairs(request: &HeaderMap) -> impl Iterator<Item = &str> {
    let headers = request.get_all(COOKIE).into_iter();
    headers
        .filter_map(|header| str::from_utf8(header.as_bytes()).ok())
        .flat_map(|header| header.split(';'))
        .map(str::trim)
        .filter(|pair| !pair.is_empty())
}
