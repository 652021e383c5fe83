//! A certificate in files. They are polled, because a Secret volume swaps a symlink that a file
//! watch would miss.

use std::{path::Path, time::Duration};

use anyhow::Context;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use super::Install;

const POLL: Duration = Duration::from_secs(2);

pub(super) async fn run(chain_file: &Path, key_file: &Path, install: impl Install) {
    let mut installed = None;
    let mut reload = || {
        let chain: Vec<_> =
            CertificateDer::pem_file_iter(chain_file).and_then(Iterator::collect).context("--tls-cert-file")?;
        if installed.as_ref() != Some(&chain) {
            // The parser's own message may quote a line of the key.
            install(
                chain.clone(),
                PrivateKeyDer::from_pem_file(key_file).ok().context("--tls-key-file holds no readable PEM key")?,
            )?;
            installed = Some(chain);
        }
        anyhow::Ok(())
    };
    loop {
        if let Err(error) = reload() {
            tracing::error!(
                cause = format!("{error:#}"),
                "certificate not loaded; the last good one, if any, stays in use"
            );
        }
        tokio::time::sleep(POLL).await;
    }
}
