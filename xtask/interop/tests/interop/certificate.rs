//! Certificates for servers on loopback.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::peers;
use crate::process::CommandLine;

/// A self-signed certificate with its key. Both files go when this is dropped.
pub(crate) struct Certificate(TempDir);

impl Certificate {
    /// `name` is such as `DNS:db.test` or `IP:127.0.0.1`.
    pub(crate) async fn of(name: &str) -> Self {
        let certificate = Self(TempDir::new().unwrap());
        // A subject of its own, so that no two certificates pass for each other's issuer.
        let subject = certificate.0.path().file_name().unwrap().display();
        let openssl = CommandLine::new(peers::program("nginx", "openssl"))
            .args(["req", "-x509", "-newkey", "rsa:2048", "-nodes"])
            .args(["-subj", &format!("/CN={subject}")])
            .args(["-addext", &format!("subjectAltName={name}")])
            .args(["-addext", "basicConstraints=critical,CA:FALSE"])
            .arg("-keyout")
            .arg(certificate.key())
            .arg("-out")
            .arg(certificate.file());
        openssl.run().await.text();
        certificate
    }

    pub(crate) fn file(&self) -> PathBuf {
        self.0.path().join("certificate.pem")
    }

    pub(crate) fn key(&self) -> PathBuf {
        self.0.path().join("key.pem")
    }

    pub(crate) fn pem(&self) -> Vec<u8> {
        fs::read(self.file()).unwrap()
    }
}
