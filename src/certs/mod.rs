//! The serving certificate: from driftgate's own CA, or from files that someone else renews.

mod authority;
mod files;
mod managed;

pub use authority::{Authority, SECRET};
pub use managed::{bundles, is_managed};

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use parking_lot::RwLock;
use rustls::{
    RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier, danger::ClientCertVerifier},
    sign::CertifiedKey,
};

use crate::{cluster::Cluster, metrics::Metrics};

#[derive(Clone, clap::Args)]
pub struct CertOptions {
    /// Serve this PEM certificate chain instead of managing a CA; it is reloaded when it changes
    #[arg(long, requires = "tls_key_file")]
    tls_cert_file: Option<PathBuf>,
    /// The PEM key of --tls-cert-file
    #[arg(long, requires = "tls_cert_file")]
    tls_key_file: Option<PathBuf>,
    /// Also require a client certificate from one of the CAs in this PEM file; it is read at the start
    #[arg(long)]
    client_ca_file: Option<PathBuf>,
    /// Lifetime of the CA, which is replaced after two thirds of it
    #[arg(long, default_value = "87600h")]
    ca_lifetime: SignedDuration,
    /// Lifetime of a serving certificate, which is replaced after two thirds of it
    #[arg(long, default_value = "2160h")]
    leaf_lifetime: SignedDuration,
}

/// The certificate that new connections get.
#[derive(Debug, Default)]
pub struct Serving(RwLock<Option<Arc<CertifiedKey>>>);

impl Serving {
    pub fn is_ready(&self) -> bool {
        self.0.read().is_some()
    }

    pub fn tls_config(self: Arc<Self>, options: &CertOptions) -> anyhow::Result<ServerConfig> {
        let clients = match &options.client_ca_file {
            Some(file) => client_verifier(file).with_context(|| format!("--client-ca-file {}", file.display()))?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        Ok(ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients)
            .with_cert_resolver(self))
    }

    pub async fn run(&self, options: &CertOptions, cluster: &Cluster, namespace: &str, metrics: &Metrics) {
        let install = |chain: Vec<CertificateDer<'static>>, key: PrivateKeyDer<'static>| {
            let (_, expiry) = validity(chain.first().context("no certificate found")?)?;
            let certified = CertifiedKey::from_der(chain, key, &provider())?;
            *self.0.write() = Some(Arc::new(certified));
            metrics.certificate_expiry.set(expiry.as_second());
            tracing::info!(%expiry, "serving a new certificate");
            Ok(())
        };
        match (&options.tls_cert_file, &options.tls_key_file) {
            (Some(chain), Some(key)) => files::run(chain, key, install).await,
            _ => managed::run(options, cluster, namespace, install).await,
        }
    }
}

fn client_verifier(file: &Path) -> anyhow::Result<Arc<dyn ClientCertVerifier>> {
    let mut authorities = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(file)? {
        authorities.add(certificate?)?;
    }
    Ok(WebPkiClientVerifier::builder_with_provider(authorities.into(), provider().into()).build()?)
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it is kube's provider, and only one may be enabled"
)]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }
}

trait Install: Fn(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) -> anyhow::Result<()> {}

impl<F: Fn(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) -> anyhow::Result<()>> Install for F {}

fn validity(certificate: &CertificateDer) -> anyhow::Result<(Timestamp, Timestamp)> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate)?;
    let validity = parsed.validity();
    Ok((
        Timestamp::from_second(validity.not_before.timestamp())?,
        Timestamp::from_second(validity.not_after.timestamp())?,
    ))
}
