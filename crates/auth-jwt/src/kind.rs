//! Telling access tokens from the other tokens that an issuer signs with the same keys.
//!
//! RFC 9068 gives access tokens the type `at+jwt`, but most issuers and workload platforms do not
//! use it. So a token counts as one unless something in it says otherwise.

use toolrack_core::JsonObject;

/// Where issuers state a token's kind: Keycloak, Cognito, and two names common in frameworks.
const KIND_CLAIMS: [&str; 4] = ["typ", "token_use", "token_type", "type"];

/// Where a token has several labels, the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Access,
    Id,
    /// A refresh token, a logout token, a security event and their like.
    Other,
}

impl Kind {
    pub(crate) fn of(header: &JsonObject, claims: &JsonObject) -> Self {
        let labels = KIND_CLAIMS.iter().map(|name| claims.get_string(name));
        let labels = labels.chain([header.get_string("typ")]).flatten();
        match labels.filter_map(|label| Self::named(&label)).max() {
            _ if claims.get_object("events").is_some() => Self::Other,
            Some(kind) => kind,
            None if has_id_token_claims(claims) => Self::Id,
            None => Self::Access,
        }
    }

    fn named(label: &str) -> Option<Self> {
        let label = label.to_ascii_lowercase();
        let name = label
            .trim_start_matches("application/")
            .trim_end_matches("+jwt");
        match name.trim_end_matches("token").trim_end_matches(['_', '-']) {
            "at" | "okta-internal-at" | "access" | "bearer" => Some(Self::Access),
            "id" => Some(Self::Id),
            "refresh" | "offline" | "logout" => Some(Self::Other),
            // An explicit type is there to keep a token from being used as another (RFC 8725).
            _ => label.ends_with("+jwt").then_some(Self::Other),
        }
    }
}

fn has_id_token_claims(claims: &JsonObject) -> bool {
    let has = |name| claims.get(name).is_some();
    // Some issuers copy the nonce into access tokens, which have a scope.
    let has_nonce = has("nonce") && !has("scope") && !has("scp");
    let is_oktas = claims
        .get_string("jti")
        .is_some_and(|id| id.starts_with("ID."));
    // Entra's access tokens always name their client, and its ID tokens don't.
    let is_entras = has("tid") && has("uti") && !has("azp") && !has("appid") && !has("scp");
    has("at_hash") || has("c_hash") || has("s_hash") || has_nonce || is_oktas || is_entras
}
