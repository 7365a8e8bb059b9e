//! A real nginx on loopback, which ends TLS in front of a server and offers HTTP/2.

use std::fs;

use tempfile::TempDir;
use tokio::net::TcpSocket;

use crate::certificate::Certificate;
use crate::peers;
use crate::process::{CommandLine, Listening};

/// It runs until this is dropped.
pub(crate) struct Nginx {
    /// The server's URL, through nginx.
    pub(crate) url: String,
    pub(crate) certificate: Certificate,
    folder: TempDir,
    process: Option<Listening>,
    /// nginx cannot choose its own port. This keeps other tests off it, and never listens.
    _reservation: TcpSocket,
}

impl Nginx {
    /// In front of the plain `url`, with nginx's own limits unless `directives` change them.
    pub(crate) async fn before(url: &str, directives: &str) -> Self {
        let reservation = TcpSocket::new_v4().unwrap();
        reservation.set_reuseport(true).unwrap();
        reservation.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = reservation.local_addr().unwrap();

        let url: reqwest::Url = url.parse().unwrap();
        let upstream = url.origin().ascii_serialization();
        let certificate = Certificate::of("IP:127.0.0.1").await;
        let (file, key) = (certificate.file(), certificate.key());
        // With no master process the user never changes, but under root its name must exist.
        let config = format!(
            "daemon off; master_process off; user root; pid pid; error_log stderr notice;
            events {{ worker_connections 1000; }}
            http {{
                access_log off;
                client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
                scgi_temp_path scgi; uwsgi_temp_path uwsgi;
                server {{
                    listen {address} ssl reuseport; http2 on;
                    ssl_certificate {file:?}; ssl_certificate_key {key:?};
                    proxy_http_version 1.1; proxy_buffering off; proxy_set_header Host $http_host;
                    location / {{ proxy_pass {upstream}; }}
                    {directives}
                }}
            }}"
        );
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("nginx.conf"), config).unwrap();
        let mut nginx = Self {
            url: format!("https://{address}{}", url.path()),
            certificate,
            folder,
            process: None,
            _reservation: reservation,
        };
        nginx.restart().await;
        nginx
    }

    /// Kills it if it runs, and starts it on the same port.
    pub(crate) async fn restart(&mut self) {
        if let Some(process) = self.process.take() {
            process.kill().await;
        }
        let nginx = CommandLine::new(peers::program("nginx", "nginx"))
            .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
            .arg(self.folder.path());
        // It names its version once its socket listens.
        let listens = |line: &str| line.contains(": nginx/").then(|| self.url.clone());
        self.process = Some(Listening::start(&nginx, listens).await);
    }
}
