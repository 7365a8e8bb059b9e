//! Whether a connection is encrypted, and which servers it trusts.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use toolrack_core::{Error, Result};

use crate::database::unavailable;

/// Anyone can get a certificate for a name of their own from an authority of the system's.
const ANY_NAME: &str = "the system's authorities prove nothing unless the server's name is \
                        checked; set `sslmode=verify-full`, or `sslrootcert=FILE`";

pub(super) struct Tls {
    pub(super) mode: SslMode,
    pub(super) connector: MakeRustlsConnect,
    /// Nobody asked for `verify-full`, so a failure has to explain it.
    is_strict_by_default: bool,
}

impl Tls {
    /// `get` gives libpq's parameters by name.
    pub(super) fn new<'a>(
        get: impl Fn(&str) -> Option<&'a str>,
        is_loopback: bool,
    ) -> Result<Self> {
        let wants_system = get("sslrootcert") == Some("system");
        let default = match is_loopback && !wants_system {
            true => "prefer",
            false => "verify-full",
        };
        let mode = get("sslmode").unwrap_or(default);
        let file = get("sslrootcert").map(PathBuf::from).or_else(default_file);
        let authorities = match (mode, file.filter(|_| !wants_system)) {
            ("verify-full", None) => Some(system_authorities()),
            (_, None) if wants_system || mode == "verify-ca" => return Err(unavailable(ANY_NAME)),
            ("disable", _) | (_, None) => None,
            (_, Some(file)) => Some(authorities_in(&file)?),
        };

        let provider = aws_lc_rs::default_provider();
        let verifier = Verifier {
            authorities,
            checks_name: mode == "verify-full",
            algorithms: provider.signature_verification_algorithms,
        };
        let config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(|error| unavailable(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let config = match (get("sslcert"), get("sslkey")) {
            (Some(chain), Some(key)) if mode != "disable" => {
                let key = PrivateKeyDer::from_pem_slice(&read("sslkey", key.as_ref())?)
                    .map_err(|_| unavailable("`sslkey` holds no unencrypted PEM key"))?;
                config
                    .with_client_auth_cert(certificates("sslcert", chain.as_ref())?, key)
                    .map_err(|error| unavailable(format!("`sslcert` and `sslkey`: {error}")))?
            }
            (Some(_), None) | (None, Some(_)) if mode != "disable" => {
                return Err(unavailable("give `sslcert` and `sslkey` together"));
            }
            _ => config.with_no_client_auth(),
        };
        Ok(Self {
            mode: match mode {
                "disable" => SslMode::Disable,
                "allow" | "prefer" => SslMode::Prefer,
                _ => SslMode::Require,
            },
            connector: MakeRustlsConnect::new(config),
            is_strict_by_default: !is_loopback && get("sslmode").is_none(),
        })
    }

    /// For a Unix socket, on which PostgreSQL has no TLS.
    pub(super) fn off() -> Result<Self> {
        Self::new(|name| (name == "sslmode").then_some("disable"), true)
    }

    /// Adds the way out to a failure to connect.
    pub(super) fn advise(&self, error: Error) -> Error {
        // tokio-postgres has no other way to tell a failed handshake.
        if !self.is_strict_by_default || !error.to_string().contains("TLS") {
            return error;
        }
        unavailable(format!(
            "{error}; beyond loopback the default is `sslmode=verify-full`, so name the server's \
             authority with `sslrootcert=FILE`, or set `sslmode=disable` on a network that you trust"
        ))
    }
}

/// libpq's `sslrootcert` when none is given.
fn default_file() -> Option<PathBuf> {
    let folder = match cfg!(windows) {
        true => PathBuf::from(env::var_os("APPDATA")?).join("postgresql"),
        false => env::home_dir()?.join(".postgresql"),
    };
    Some(folder.join("root.crt")).filter(|file| file.exists())
}

fn system_authorities() -> RootCertStore {
    let mut authorities = RootCertStore::empty();
    authorities.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    authorities
}

fn authorities_in(file: &Path) -> Result<RootCertStore> {
    let mut authorities = RootCertStore::empty();
    for certificate in certificates("sslrootcert", file)? {
        let added = authorities.add(certificate);
        added.map_err(|error| unavailable(format!("`sslrootcert`: {error}")))?;
    }
    Ok(authorities)
}

fn certificates(parameter: &str, file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let pem = read(parameter, file)?;
    match CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(unavailable(format!(
            "`{parameter}` holds no certificate in PEM"
        ))),
    }
}

fn read(parameter: &str, file: &Path) -> Result<Vec<u8>> {
    std::fs::read(file).map_err(|error| unavailable(format!("cannot read `{parameter}`: {error}")))
}

/// rustls's own verifier is `verify-full` only.
#[derive(Debug)]
struct Verifier {
    /// With none, any certificate will do.
    authorities: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.authorities {
            let (parsed, all) = (
                ParsedCertificate::try_from(certificate)?,
                self.algorithms.all,
            );
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, all)?;
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
