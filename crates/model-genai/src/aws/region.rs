//! Which AWS region a request is for.

use futures_util::FutureExt;
use reqsign_aws_v4::SharedConfig;
use toolrack_core::{Error, ErrorKind, Result};
use url::Url;

use super::{AwsSettings, system};

const DEFAULT_REGION: &str = "us-east-1";

/// The region in `url`, if that is Bedrock's own address: public, FIPS or a VPC endpoint.
pub(crate) fn region_of(url: &Url) -> Option<&str> {
    let host = url.host_str();
    let host = host.filter(|_| url.scheme() == "https" && url.port().is_none())?;
    let (service, region) = match Vec::from_iter(host.split('.'))[..] {
        [service, region, "amazonaws", "com"]
        | [service, region, "api", "aws"]
        | [_, service, region, "vpce", "amazonaws", "com"] => (service, region),
        _ => return None,
    };
    // The label must look like a region: under `s3`, say, the name would be anybody's bucket.
    let is_bedrock = matches!(service, "bedrock-runtime" | "bedrock-runtime-fips");
    (is_bedrock && is_region(region)).then_some(region)
}

fn is_region(name: &str) -> bool {
    name.rsplit_once('-').is_some_and(|(area, number)| {
        number.parse::<u8>().is_ok() && area.bytes().all(|b| b.is_ascii_lowercase() || b == b'-')
    })
}

impl AwsSettings {
    /// The chosen region, else the environment's, else the profile's if `in_profile`.
    pub(crate) fn region(&self, in_profile: bool) -> Result<String> {
        let invalid = |message: String| Error::new(ErrorKind::InvalidConfig, message);
        let mut env = system::environment();
        let chosen = [("AWS_PROFILE", &self.profile), ("AWS_REGION", &self.region)];
        for (name, value) in chosen {
            env.envs.extend(value.clone().map(|it| (name.into(), it)));
        }
        let context = match in_profile {
            true => system::context(env),
            false => reqsign_core::Context::new().with_env(env),
        };
        // This only reads files, which `system` does at once.
        let found = SharedConfig::new().resolve_region(&context).now_or_never();
        let found = found.unwrap_or(Ok(None));
        match found.map_err(|error| invalid(error.to_string()))? {
            None => Ok(DEFAULT_REGION.to_owned()),
            Some(region) if is_region(&region) => Ok(region),
            Some(_) => Err(invalid(format!(
                "the AWS region is not a name like `{DEFAULT_REGION}`; check `aws_region`, \
                 AWS_REGION and the profile"
            ))),
        }
    }
}
