//! Asking an issuer to revoke a log-in's tokens (RFC 7009).

use oauth2::{RevocationUrl, StandardRevocableToken};
use toolrack_core::{Error, ErrorKind, Result};

use super::account::Account;
use super::record::Record;

impl Account {
    pub(super) async fn revoke(&self, Record { grant, tokens, .. }: &Record) -> Result<()> {
        let other = |message: &str| Error::new(ErrorKind::Other, message);
        let url = grant.revocation_endpoint.as_ref();
        let url = url.ok_or_else(|| other("the issuer has no `revocation_endpoint`"))?;
        let client = self.client(grant).await;
        let endpoint = client.endpoint("revocation", url, &self.transport)?;
        // The oauth2 crate refuses plain http even on loopback, and `endpoint` ignores this address.
        let stand_in = RevocationUrl::new("https://issuer.invalid".to_owned());
        let stand_in = stand_in.map_err(|error| other(&error.to_string()))?;
        let oauth = client.oauth().set_revocation_url(stand_in);
        let send = |request| endpoint.send(request);
        let revoke = async |token: StandardRevocableToken| {
            let request = oauth.revoke_token(token);
            let request = request.map_err(|error| other(&error.to_string()))?;
            endpoint
                .answer(Box::pin(request.request_async(&send)))
                .await
        };
        let access = (&tokens.access_token).into();
        let Some(refresh) = &tokens.refresh_token else {
            return revoke(access).await;
        };
        revoke(refresh.into()).await?;
        // Most issuers have revoked it along with the other, and some revoke no access tokens.
        let _ = revoke(access).await;
        Ok(())
    }
}
