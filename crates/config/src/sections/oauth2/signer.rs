//! The signer of an `oauth2` table, any of whose strings may rotate.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use parking_lot::Mutex;
use toolrack_auth_oauth2::{ClientCredentials, ClientCredentialsBuilder as Builder, SecretSource};
use toolrack_core::{Error, ErrorKind, Result, Secret, async_trait};
use toolrack_http::{OutgoingRequest, Signer};

use super::{OAuth2Section, ONE_PROOF};
use crate::text::{Expander, Rotating, Text};

/// How long a request that could go with the token in hand waits for the table's strings.
const PATIENCE: Duration = Duration::from_millis(250);

type Start = fn(String, SecretSource) -> Builder;
type Set = fn(Builder, &str) -> Result<Builder>;

impl OAuth2Section {
    /// With `read_now`, a reference that gives nothing fails here and not at the first request.
    pub(crate) async fn build(&self, expand: &Expander, read_now: bool) -> Result<Arc<dyn Signer>> {
        let (start, proof) = self.proof()?;
        let credential = if proof.can_change() {
            if read_now {
                expand.text(proof).await?;
            }
            SecretSource::provider(Rotating::new(proof, expand).await?, "credential")
        } else {
            expand.text(proof).await?.into()
        };

        let mut can_change = self.client_id.can_change();
        let mut strings = Vec::new();
        for (key, text) in self.strings() {
            can_change |= text.can_change();
            strings.push((key, Rotating::new(text, expand).await?));
        }
        let signer = Rebuilding {
            start,
            credential,
            client_id: Rotating::new(&self.client_id, expand).await?,
            strings,
            default_lifetime: expand.setting(&self.default_lifetime).await?,
            timeout: expand.setting(&self.timeout).await?,
            allow_http: self.allow_http,
            ca_certificate: expand.file_at(&self.ca_file).await?,
            place: expand.source.place(self.client_id.offset),
            built: Mutex::default(),
        };
        if !can_change {
            return Ok(signer.current().await?);
        }
        if read_now {
            signer.current().await?;
        }
        Ok(Arc::new(Following {
            table: Arc::new(signer),
            reading: Arc::default(),
        }))
    }

    fn proof(&self) -> Result<(Start, &Text)> {
        match self.proofs() {
            [Some(secret), ..] => Ok((ClientCredentials::with_secret, secret)),
            [_, Some(key), ..] => Ok((ClientCredentials::with_private_key, key)),
            [.., Some(jwt), _] => Ok((ClientCredentials::with_client_assertion, jwt)),
            [.., Some(jwt)] => Ok((ClientCredentials::with_assertion, jwt)),
            _ => Err(Error::new(ErrorKind::InvalidConfig, ONE_PROOF)),
        }
    }

    fn strings(&self) -> Vec<(Key, &Text)> {
        let settings: [(_, Set); _] = [
            (&self.token_url, |b, url| Ok(b.token_url(url))),
            (&self.issuer, |b, url| Ok(b.issuer(url))),
            (&self.scope, |b, scope| Ok(b.scope(scope))),
            (&self.audience, |b, name| Ok(b.audience(name))),
            (&self.resource, |b, name| Ok(b.resource(name))),
            (&self.key_id, |b, id| Ok(b.key_id(id))),
            (&self.certificate, |b, pem| Ok(b.certificate(pem))),
            (&self.assertion_audience, |b, name| {
                Ok(b.assertion_audience(name))
            }),
            (&self.auth_method, |b, name| {
                Ok(b.auth_method(name.trim().to_lowercase().parse()?))
            }),
        ];
        let settings = settings
            .into_iter()
            .filter_map(|(text, set)| Some((Key::Setting(set), text.as_ref()?)));
        let fields = self
            .fields
            .iter()
            .map(|(name, text)| (Key::Field(name.clone()), text));
        settings.chain(fields).collect()
    }
}

enum Key {
    Setting(Set),
    Field(String),
}

/// [`ClientCredentials`] reads its credential again by itself. This makes a new one when any other
/// string changes, as a client id does that rotates along with its secret.
struct Rebuilding {
    start: Start,
    credential: SecretSource,
    client_id: Rotating,
    strings: Vec<(Key, Rotating)>,
    default_lifetime: Option<Duration>,
    timeout: Option<Duration>,
    allow_http: bool,
    ca_certificate: Option<String>,
    place: String,
    built: Mutex<Option<(Values, Arc<ClientCredentials>)>>,
}

struct Values {
    client_id: Secret,
    strings: Vec<Secret>,
}

impl Values {
    fn iter(&self) -> impl Iterator<Item = &str> {
        self.strings
            .iter()
            .chain([&self.client_id])
            .map(Secret::expose)
    }
}

impl Rebuilding {
    async fn current(&self) -> Result<Arc<ClientCredentials>> {
        let values = match self.read().await {
            Ok(values) => values,
            // The token in hand is still good while Vault is away.
            Err(error) => return self.last().ok_or(error),
        };
        let mut built = self.built.lock();
        if let Some((known, signer)) = &*built
            && known.iter().eq(values.iter())
        {
            return Ok(Arc::clone(signer));
        }
        let signer = self
            .assemble(&values)
            .map_err(|error| error.context(&self.place))?;
        Ok(Arc::clone(&built.insert((values, Arc::new(signer))).1))
    }

    fn last(&self) -> Option<Arc<ClientCredentials>> {
        Some(Arc::clone(&self.built.lock().as_ref()?.1))
    }

    async fn read(&self) -> Result<Values> {
        let mut strings = Vec::with_capacity(self.strings.len());
        for (_, value) in &self.strings {
            strings.push(value.current().await?);
        }
        let client_id = self.client_id.current().await?;
        Ok(Values { client_id, strings })
    }

    fn assemble(&self, values: &Values) -> Result<ClientCredentials> {
        let client_id = values.client_id.expose().to_owned();
        let mut builder = (self.start)(client_id, self.credential.clone());
        for ((key, _), value) in self.strings.iter().zip(&values.strings) {
            builder = match key {
                Key::Setting(set) => set(builder, value.expose())?,
                Key::Field(name) => builder.field(name, value.clone()),
            };
        }
        if let Some(lifetime) = self.default_lifetime {
            builder = builder.default_lifetime(lifetime);
        }
        if let Some(limit) = self.timeout {
            builder = builder.timeout(limit);
        }
        if let Some(pem) = &self.ca_certificate {
            builder = builder.ca_certificate(pem.as_str());
        }
        builder.allow_http(self.allow_http).build()
    }
}

/// Signs with the newest strings that can be had without holding a request up.
struct Following {
    table: Arc<Rebuilding>,
    /// Held by the one read in progress.
    reading: Arc<tokio::sync::Mutex<()>>,
}

impl Following {
    async fn at_hand(&self) -> Result<Arc<ClientCredentials>> {
        let Some(last) = self.table.last() else {
            return self.table.current().await;
        };
        let Ok(turn) = Arc::clone(&self.reading).try_lock_owned() else {
            return Ok(last);
        };
        // A task, so that a slow answer still counts for later requests.
        let table = Arc::clone(&self.table);
        let read = tokio::spawn(async move {
            let _turn = turn;
            table.current().await
        });
        match tokio::time::timeout(PATIENCE, read).await {
            Ok(Ok(current)) => current,
            _ => Ok(last),
        }
    }
}

#[async_trait]
impl Signer for Following {
    async fn sign(&self, request: &mut OutgoingRequest) -> Result<()> {
        let signer = self.at_hand().await?;
        let refusal = match signer.sign(request).await {
            Err(error) if error.kind() == ErrorKind::AuthFailed => error,
            signed => return signed,
        };
        self.table.client_id.forget().await;
        for (_, value) in &self.table.strings {
            value.forget().await;
        }
        match self.table.current().await? {
            successor if Arc::ptr_eq(&successor, &signer) => Err(refusal),
            successor => successor.sign(request).await,
        }
    }

    async fn refused(&self, request: &OutgoingRequest, response_headers: &HeaderMap) -> Result<()> {
        match self.table.last() {
            Some(signer) => signer.refused(request, response_headers).await,
            None => Ok(()),
        }
    }
}
