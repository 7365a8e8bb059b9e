//! From a request's token to an identity.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;
use http::header::AUTHORIZATION;
use http::request::Parts;
use toolrack_core::{Result, Secret, async_trait};
use toolrack_http::{AuthStrategy, Authentication, Identity, StrategyProfile, bearer_token};

use crate::key_cache::KeyCache;
use crate::key_set::{KeySet, Signature, Token};
use crate::kind::Kind;
use crate::{Algorithm, Expected, Jwks, invalid};

/// RFC 7518's least for HS256. Any one token lets a shorter secret be guessed offline.
const MIN_SECRET_BYTES: usize = 32;

const ID_TOKEN: &str = "this is an ID token; send an access token, unless the operator sets \
                        `allow_id_tokens = true`";
const OTHER_TOKEN: &str = "this is a refresh, logout or other special token; send an access token";

type Grant = dyn Fn(Identity) -> Option<Identity> + Send + Sync;

/// The [`AuthStrategy`] for signed JSON Web Tokens, sent as `Authorization: Bearer TOKEN`.
///
/// A token needs a good signature in an accepted algorithm, the [`Expected`] issuer and audience,
/// a `sub` and an `exp`. Its `nbf` holds if it has one. Keys that it names or carries itself
/// (`jku`, `jwk`, `x5u`) are never used. The caller's id is `ISSUER#SUB`, or `AUDIENCE#ISSUER#SUB`
/// where no issuer is expected. Tokens that are known not to be access tokens, such as ID, refresh
/// and logout tokens, are refused. Clones share their keys.
///
/// ```
/// use toolrack_auth_jwt::{Algorithm, Expected, Jwt};
///
/// # fn main() -> toolrack_core::Result<()> {
/// // A front proxy has logged the user in, and passes on a token that it signed.
/// let expected = Expected::issuer("https://proxy.example.com").and_audience("tools");
/// let tokens = Jwt::jwks("https://proxy.example.com/jwks", expected)?
///     .algorithms([Algorithm::ES256])?
///     .header("x-proxy-assertion")?
///     .grant(|identity| {
///         let agent = match &*identity.claims()?.get_string("team")? {
///             "support" => "helpdesk",
///             "data" => "researcher",
///             _ => return None,
///         };
///         Some(identity.with_agent(agent))
///     });
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Jwt {
    keys: Keys,
    expected: Expected,
    algorithms: Vec<Algorithm>,
    leeway: Duration,
    header: HeaderName,
    allow_id_tokens: bool,
    agent: Option<String>,
    may_run: Vec<String>,
    grants: Vec<Arc<Grant>>,
}

#[derive(Clone)]
enum Keys {
    Shared(Arc<KeySet>),
    Published(Arc<KeyCache>),
}

impl Jwt {
    /// Accepts tokens signed by a key in a published set: a URL, or a [`Jwks`] with settings. By
    /// default any RSA, ECDSA or EdDSA algorithm is accepted that fits the key's type and `alg`.
    pub fn jwks(keys: impl Into<Jwks>, expected: Expected) -> Result<Self> {
        let algorithms = Algorithm::ALL.iter().filter(|known| !known.is_symmetric());
        let keys = Keys::Published(KeyCache::new(keys.into())?);
        Self::new(keys, expected, algorithms.copied().collect())
    }

    /// Accepts tokens signed with `secret`, which has at least 32 bytes and is no PEM key. By
    /// default only `HS256` is accepted.
    pub fn shared_secret(secret: impl Into<Secret>, expected: Expected) -> Result<Self> {
        let secret = secret.into();
        // As an HMAC secret, a public key would let anyone who has it sign tokens.
        if secret.expose().contains("-----BEGIN ") {
            return Err(invalid(
                "the JWT secret is a PEM key or certificate, which is no shared secret; give the \
                 URL of the issuer's JWKS instead",
            ));
        }
        let keys = Some(secret.expose().as_bytes()).filter(|text| text.len() >= MIN_SECRET_BYTES);
        let keys = keys.and_then(KeySet::from_secret).ok_or_else(|| {
            invalid(format!(
                "the JWT secret could be guessed; use at least {MIN_SECRET_BYTES} random bytes"
            ))
        })?;
        Self::new(Keys::Shared(keys.into()), expected, vec![Algorithm::HS256])
    }

    fn new(keys: Keys, expected: Expected, algorithms: Vec<Algorithm>) -> Result<Self> {
        expected.check()?;
        Ok(Self {
            keys,
            expected,
            algorithms,
            leeway: Duration::from_secs(5),
            header: AUTHORIZATION,
            allow_id_tokens: false,
            agent: None,
            may_run: Vec::new(),
            grants: Vec::new(),
        })
    }

    /// Accepts only these algorithms. It fails if there are none, or if one does not fit the keys.
    pub fn algorithms(mut self, algorithms: impl IntoIterator<Item = Algorithm>) -> Result<Self> {
        self.algorithms = algorithms.into_iter().collect();
        let shared = matches!(self.keys, Keys::Shared(_));
        match self
            .algorithms
            .iter()
            .find(|wanted| wanted.is_symmetric() != shared)
        {
            Some(odd) if shared => Err(invalid(format!("{odd} needs a JWKS, not a shared secret"))),
            Some(odd) => Err(invalid(format!("{odd} needs a shared secret, not a JWKS"))),
            None if self.algorithms.is_empty() => Err(invalid("name at least one JWT algorithm")),
            None => Ok(self),
        }
    }

    /// Accepts only tokens that were issued to one of these clients, as the first of `client_id`,
    /// `azp`, `appid` and `cid` says. Their tokens then need no `aud`, as Cognito's often
    /// have none. It fails if there are none.
    pub fn client_ids(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let ids: Vec<String> = ids.into_iter().map(Into::into).collect();
        if ids.is_empty() || ids.iter().any(|id| id.trim().is_empty()) {
            return Err(invalid(
                "`client_ids` must name at least one client, and no empty one",
            ));
        }
        self.expected.client_ids = ids;
        Ok(self)
    }

    /// How far the issuer's clock may be from ours, for `exp` and `nbf`. The default is 5 seconds.
    pub fn leeway(mut self, leeway: Duration) -> Self {
        self.leeway = leeway;
        self
    }

    /// Reads the token from the header `name` instead, as a front proxy may send it. It is checked
    /// like any other.
    pub fn header(mut self, name: &str) -> Result<Self> {
        self.header = HeaderName::try_from(name.trim())
            .map_err(|_| invalid(format!("{name:?} is not a valid header name")))?;
        Ok(self)
    }

    /// Accepts OpenID Connect ID tokens too, as some front proxies send. An ID token proves a
    /// log-in to the application in its `aud`, and no consent to call tools. The default is `false`.
    pub fn allow_id_tokens(mut self, allow: bool) -> Self {
        self.allow_id_tokens = allow;
        self
    }

    /// Sets the agent whose tools callers see. See [`Identity::with_agent`].
    pub fn agent(mut self, agent: impl Into<String>) -> Self {
        self.agent = Some(agent.into());
        self
    }

    /// Adds agents that callers may run, beside their own.
    pub fn may_run(mut self, agents: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.may_run.extend(agents.into_iter().map(Into::into));
        self
    }

    /// Adds a step that chooses a verified caller's agent or actions from its
    /// [claims](Identity::claims). `None` answers 403.
    pub fn grant(
        mut self,
        choose: impl Fn(Identity) -> Option<Identity> + Send + Sync + 'static,
    ) -> Self {
        self.grants.push(Arc::new(choose));
        self
    }

    /// The issuer that tokens must name.
    pub fn issuer(&self) -> Option<&str> {
        self.expected.issuer.as_deref()
    }

    /// The audience that tokens must name.
    pub fn audience(&self) -> Option<&str> {
        self.expected.audience.as_deref()
    }

    /// Whether tokens must name one of the [`client_ids`](Self::client_ids).
    pub fn checks_client(&self) -> bool {
        !self.expected.client_ids.is_empty()
    }

    /// What can be refused without keys comes first, so that another issuer's token causes no fetch.
    fn screen(&self, token: &Token<'_>) -> Result<(Algorithm, Identity), String> {
        let identity = self.expected.identify(token.claims.clone(), self.leeway)?;
        match Kind::of(&token.header, &token.claims) {
            Kind::Id if !self.allow_id_tokens => return Err(ID_TOKEN.to_owned()),
            Kind::Other => return Err(OTHER_TOKEN.to_owned()),
            Kind::Access | Kind::Id => {}
        }
        if token.header.contains_key("crit") {
            return Err("the token needs extensions (`crit`) that are not supported".to_owned());
        }
        let named = token.header.get_string("alg").unwrap_or_default();
        let Some(algorithm) = self.algorithms.iter().find(|known| known.name() == named) else {
            let accepted = Algorithm::list(&self.algorithms);
            return Err(format!("the token's `alg` is not one of {accepted}"));
        };
        Ok((*algorithm, identity))
    }

    fn admit(&self, mut identity: Identity) -> Authentication {
        if let Some(agent) = &self.agent {
            identity = identity.with_agent(agent);
        }
        let identity = identity.with_may_run(&self.may_run);
        match self
            .grants
            .iter()
            .try_fold(identity, |identity, choose| choose(identity))
        {
            Some(identity) => identity.into(),
            None => Authentication::Forbidden("the token's claims give no access here".to_owned()),
        }
    }
}

#[async_trait]
impl AuthStrategy for Jwt {
    async fn authenticate(&self, head: &Parts) -> Result<Authentication> {
        let Some(token) = bearer_token(&head.headers, &self.header).and_then(Token::parse) else {
            return Ok(Authentication::NotMine);
        };
        let (algorithm, unverified) = match self.screen(&token) {
            Ok(screened) => screened,
            Err(reason) => return Ok(Authentication::Refused(reason)),
        };
        let signature = match &self.keys {
            Keys::Shared(keys) => keys.verify(&token, algorithm),
            Keys::Published(cache) => cache.verify(&token, algorithm).await?,
        };
        let refused = |reason: &str| Authentication::Refused(reason.to_owned());
        Ok(match signature {
            Signature::Good => self.admit(unverified),
            Signature::Bad => refused("the token's signature is wrong"),
            Signature::UnknownKey => refused("the token's key is not one that the issuer lists"),
        })
    }

    fn profile(&self) -> Result<StrategyProfile> {
        let profile = StrategyProfile::new()
            .credential_header(self.header.clone())
            .agents(self.agent.iter().chain(&self.may_run));
        Ok(match (self.issuer(), self.audience()) {
            (None, Some(aud)) => profile.namespace(format!("tokens for {aud:?} from any issuer")),
            _ => profile,
        })
    }
}

impl fmt::Debug for Jwt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jwt")
            .field("expected", &self.expected)
            .field("algorithms", &self.algorithms)
            .field("header", &self.header)
            .finish_non_exhaustive()
    }
}
