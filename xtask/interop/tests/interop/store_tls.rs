//! Which PostgreSQL servers the store trusts. The command runs each case, so that it has an
//! environment, a home folder and system authorities of its own.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::certificate::Certificate;
use crate::postgres::Postgres;
use crate::process::CommandLine;
use crate::toolrack::Toolrack;

/// The server by a name that is not loopback's.
const NAMED: &str = "host=db.test&hostaddr=127.0.0.1";

struct Rig {
    postgres: Postgres,
    own: Certificate,
    stranger: Certificate,
    home: TempDir,
}

impl Rig {
    /// A server that takes only TLS, with a certificate for `db.test` that the system trusts.
    async fn start() -> Self {
        let mut postgres = Postgres::start().await;
        let own = Certificate::of("DNS:db.test").await;
        postgres.write("data/server.key", fs::read(own.key()).unwrap());
        postgres.write("data/server.crt", own.pem());
        let stranger = Certificate::of("DNS:db.test").await;
        postgres.write("data/clients.crt", stranger.pem());
        let settings = "ssl = on\nssl_ca_file = 'clients.crt'";
        postgres.write("data/postgresql.auto.conf", settings);
        let rules = "hostssl template1 all 127.0.0.1/32 scram-sha-256 clientcert=verify-ca\n\
                     hostssl all all 127.0.0.1/32 scram-sha-256";
        postgres.write("data/pg_hba.conf", rules);
        postgres.restart().await;
        let home = TempDir::new().unwrap();
        Self {
            postgres,
            own,
            stranger,
            home,
        }
    }

    /// Each case is the URL's parameters, the variables, and a part of the outcome.
    async fn check(&self, cases: &[(&str, &str, &str)]) {
        let fill = |text: &str| {
            text.replace("$NAMED", NAMED)
                .replace("$OWN", self.own.file().to_str().unwrap())
                .replace("$STRANGER", self.stranger.file().to_str().unwrap())
                .replace("$KEY", self.stranger.key().to_str().unwrap())
        };
        let mut wrong = Vec::new();
        for (parameters, variables, expected) in cases {
            let url = format!("{}?{}", self.postgres.url(), fill(parameters));
            let project = Toolrack::new(&json!({"store": {"url": url}}));
            let check = project.command(&["check", "--json"]);
            let command = CommandLine::new("env")
                .args(["-i", &fill("SSL_CERT_FILE=$OWN")])
                .arg(format!("HOME={}", self.home.path().display()))
                .args(variables.split_whitespace().map(fill))
                .arg(check.command)
                .args(check.args);
            let run = command.run().await;
            let outcome = if run.code == Some(0) {
                "accepted"
            } else {
                &run.stdout
            };
            if !outcome.contains(expected) || outcome.contains("canary") {
                wrong.push(format!("{parameters} {variables}: {outcome}"));
            }
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
    }
}

#[tokio::test]
async fn sslrootcert_is_the_only_authority() {
    let rig = Rig::start().await;
    rig.check(&[
        ("sslmode=verify-ca&sslrootcert=$OWN", "", "accepted"),
        (
            "sslmode=verify-ca&sslrootcert=$STRANGER",
            "",
            "UnknownIssuer",
        ),
        (
            "sslmode=verify-full&sslrootcert=$STRANGER&$NAMED",
            "",
            "UnknownIssuer",
        ),
        ("sslmode=require&sslrootcert=$STRANGER", "", "UnknownIssuer"),
        ("sslmode=prefer&sslrootcert=$STRANGER", "", "UnknownIssuer"),
        (
            "sslmode=verify-ca",
            "PGSSLROOTCERT=$STRANGER",
            "UnknownIssuer",
        ),
        (
            "sslrootcert=$STRANGER",
            "PGSSLROOTCERT=$OWN",
            "UnknownIssuer",
        ),
        ("sslrootcert=$OWN.missing", "", "cannot read `sslrootcert`"),
        ("sslrootcert=$KEY&$NAMED", "", "no certificate"),
    ])
    .await;

    let folder = rig.home.path().join(".postgresql");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("root.crt"), rig.stranger.pem()).unwrap();
    rig.check(&[
        ("sslmode=require", "", "UnknownIssuer"),
        ("sslrootcert=system&$NAMED", "", "accepted"),
    ])
    .await;
}

#[tokio::test]
async fn each_sslmode_checks_what_libpq_does_and_the_default_is_safe() {
    let rig = Rig::start().await;
    rig.check(&[
        ("", "", "accepted"),
        ("sslmode=allow", "", "accepted"),
        (
            "sslmode=require&$NAMED",
            "SSL_CERT_FILE=$STRANGER",
            "accepted",
        ),
        ("sslmode=disable", "", "no encryption"),
        (
            "sslmode=verify-full&sslrootcert=$OWN",
            "",
            "not valid for name",
        ),
        ("$NAMED", "", "accepted"),
        ("$NAMED", "SSL_CERT_FILE=$STRANGER", "UnknownIssuer"),
        (
            "host=other.test",
            "PGHOSTADDR=127.0.0.1",
            "not valid for name",
        ),
        (
            "sslmode=verify-full",
            "PGSSLMODE=require",
            "not valid for name",
        ),
        // Anyone can get a certificate for some name from an authority of the system's.
        ("sslmode=verify-ca", "", "`sslrootcert=FILE`"),
        (
            "sslmode=require&sslrootcert=system",
            "",
            "`sslmode=verify-full`",
        ),
        ("dbname=template1", "", "client certificate"),
        (
            "dbname=template1&sslcert=$STRANGER&sslkey=$KEY",
            "",
            "accepted",
        ),
    ])
    .await;
}

#[tokio::test]
async fn no_variable_that_asks_for_a_check_is_ignored() {
    let rig = Rig::start().await;
    rig.check(&[
        ("", "PGSSLMODE=verify_full", "PGSSLMODE"),
        ("", "PGSSLCRL=revoked.pem", "PGSSLCRL"),
        ("", "PGREQUIREAUTH=scram-sha-256", "PGREQUIREAUTH"),
        ("", "PGGSSENCMODE=require", "PGGSSENCMODE"),
        (
            "",
            "PGGSSENCMODE=disable PGSSLMODE= PGSSLROOTCERT=",
            "accepted",
        ),
        ("", "PGCHANNELBINDING=require", "accepted"),
    ])
    .await;
}
