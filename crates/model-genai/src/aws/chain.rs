//! Where AWS credentials are looked for, and in which order.
//!
//! reqsign has each source. Its own chain goes on when one fails, which hides the cause and can end
//! at the machine's role in place of the user's. This one stops there, as AWS's tools do.

use std::time::Duration;

use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, DefaultCredentialProvider,
    ECSCredentialProvider, EnvCredentialProvider, IMDSv2CredentialProvider,
    ProcessCredentialProvider, Profile, ProfileCredentialProvider, SSOCredentialProvider,
    SharedConfig,
};
use reqsign_core::{Context, Error, ProvideCredential, ProvideCredentialDyn, Result, StaticEnv};
use tokio::time::timeout;

use super::system;

/// Long enough for a `credential_process` that waits for a fingerprint.
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);
/// Away from EC2, the instance metadata service is silent.
const INSTANCE_TIMEOUT: Duration = Duration::from_secs(3);

const KEYS: [&str; 2] = ["aws_access_key_id", "aws_secret_access_key"];

/// A profile with none of these is taken to be a misspelt one.
const PROFILE_KEYS: [&str; 5] = [
    "aws_access_key_id",
    "credential_process",
    "region",
    "role_arn",
    "sso_role_name",
];

pub(super) struct Chain {
    profile: Option<String>,
    region: String,
    /// Kept between fetches, since it holds the SSO token that it renewed.
    sso: SSOCredentialProvider,
}

impl Chain {
    pub(super) fn new(profile: Option<String>, region: String) -> Self {
        Self {
            profile,
            region,
            sso: SSOCredentialProvider::new(),
        }
    }

    pub(super) async fn fetch(&self) -> Result<Credential> {
        let context = system::context(self.adjusted(system::environment()));
        let found = timeout(FETCH_TIMEOUT, self.search(&context)).await;
        found.unwrap_or_else(|_| {
            let message = format!("their source gave no answer within {FETCH_TIMEOUT:?}");
            Err(Error::unexpected(message).set_retryable(true))
        })
    }

    /// `env` with our settings in it, which is how they reach every source.
    fn adjusted(&self, mut env: StaticEnv) -> StaticEnv {
        let variables = &mut env.envs;
        variables.insert("AWS_REGION".into(), self.region.clone());
        let sts = variables.entry("AWS_STS_REGIONAL_ENDPOINTS".into());
        sts.or_insert("regional".into());
        if let Some(profile) = &self.profile {
            variables.insert("AWS_PROFILE".into(), profile.clone());
            variables.remove("AWS_ROLE_ARN");
        }
        env
    }

    async fn search(&self, context: &Context) -> Result<Credential> {
        if self.profile.is_none() {
            both_or_neither(KEYS.map(str::to_uppercase), |key| {
                context.env_var(key).is_some()
            })?;
        }
        // The variables win over AWS_PROFILE, but not over a profile that was chosen for the model.
        if self.profile.is_none()
            && let Some(found) = EnvCredentialProvider.provide_credential(context).await?
        {
            return Ok(found);
        }
        let profile = SharedConfig::new().load(context).await?;
        let name = profile.name();
        if name != "default" && PROFILE_KEYS.iter().all(|key| profile.get(key).is_none()) {
            let message = format!("the profile `{name}` is missing or empty; see `aws configure`");
            return Err(Error::config_invalid(message));
        }
        both_or_neither(KEYS.map(String::from), |key| profile.get(key).is_some())?;
        for source in self.sources(&profile) {
            if let Some(found) = source.provide_credential_dyn(context).await? {
                return Ok(found);
            }
        }
        of_instance(context).await
    }

    fn sources(
        &self,
        profile: &Profile,
    ) -> Vec<Box<dyn ProvideCredentialDyn<Credential = Credential>>> {
        if profile.get("role_arn").is_some() {
            // Only reqsign's whole chain follows a role to its source. It stops if that fails.
            let roles = DefaultCredentialProvider::builder().sso(self.sso.clone());
            let roles = match profile.get("credential_source") {
                Some("Environment") => roles,
                _ => roles.no_env(),
            };
            return vec![Box::new(roles.with_profile(profile.name()).build())];
        }
        let process = match profile.get("credential_process") {
            // It would not look in the credentials file for the command.
            Some(command) => ProcessCredentialProvider::new().with_command(command),
            None => ProcessCredentialProvider::new(),
        };
        vec![
            Box::new(AssumeRoleWithWebIdentityCredentialProvider::new()),
            Box::new(self.sso.clone()),
            Box::new(ProfileCredentialProvider::new()),
            Box::new(process),
            Box::new(ECSCredentialProvider::new()),
        ]
    }
}

/// Half a pair would be passed over, and the request signed as somebody else.
fn both_or_neither(keys: [String; 2], is_set: impl Fn(&str) -> bool) -> Result<()> {
    let [id, secret] = &keys;
    match is_set(id) == is_set(secret) {
        true => Ok(()),
        false => Err(Error::config_invalid(format!(
            "only one of {id} and {secret} is set"
        ))),
    }
}

/// The last resort, so its failure most often means that nothing was set up.
async fn of_instance(context: &Context) -> Result<Credential> {
    let instance = IMDSv2CredentialProvider::new();
    let cause = match timeout(INSTANCE_TIMEOUT, instance.provide_credential(context)).await {
        Ok(Ok(Some(found))) => return Ok(found),
        Ok(Ok(None)) => "disabled".to_owned(),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "no answer".to_owned(),
    };
    Err(Error::config_invalid(format!(
        "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, name a profile in `aws_profile` or \
         AWS_PROFILE, give this machine a role, or put a Bedrock API key in `api_key` or \
         AWS_BEARER_TOKEN_BEDROCK (instance metadata: {cause})"
    )))
}

#[cfg(test)]
mod tests;
