//! driftgate's own CA. Every replica runs the same steps, and the API server's conflicts pick a winner.
//!
//! A new CA, whether due or in place of a lost one, is first published next to the old ones. Replicas
//! switch to it once it has been trusted for a while, and the old ones leave the bundle much later.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api,
    api::{ObjectMeta, PostParams},
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio::sync::Notify;

use super::{
    CertOptions, Install,
    authority::{Authority, SECRET},
};
use crate::{
    cluster::{ApiError, CONFIGURATION, Cluster, entries, on_change},
    field::Json,
    object::Live,
};

const RETRY: Duration = Duration::from_millis(500);
const ROUND_TIMEOUT: Duration = Duration::from_secs(15);

struct Rotation<'a> {
    options: &'a CertOptions,
    cluster: &'a Cluster,
    namespace: &'a str,
    /// The CA behind the certificate in use, and when to renew that certificate.
    serving: Option<(CertificateDer<'static>, Timestamp)>,
    /// The current CA, and since when this replica has seen it in every bundle.
    published: Option<(CertificateDer<'static>, Timestamp)>,
}

pub(super) async fn run(options: &CertOptions, cluster: &Cluster, namespace: &str, install: impl Install) {
    let changed = Notify::new();
    let rotate = async {
        let mut rotation = Rotation { options, cluster, namespace, serving: None, published: None };
        loop {
            let round = tokio::time::timeout(ROUND_TIMEOUT, rotation.round(&install)).await;
            let pause = round.map_err(anyhow::Error::from).flatten().unwrap_or_else(|error| {
                if error.downcast_ref::<ApiError>().is_none_or(|error| error.code != ApiError::CONFLICT) {
                    tracing::warn!(cause = format!("{error:#}"), "certificate upkeep failed");
                }
                RETRY
            });
            let _ = tokio::time::timeout(pause, changed.notified()).await;
        }
    };
    tokio::join!(
        rotate,
        on_change(Api::<Secret>::namespaced(cluster.client.clone(), namespace), SECRET, &changed),
        cluster.on_configuration_change(&changed),
    );
}

impl Rotation<'_> {
    /// One look at everything. Returns how long until the next is due.
    async fn round(&mut self, install: &impl Install) -> anyhow::Result<Duration> {
        let settle = SignedDuration::from_secs(10).min(self.options.ca_lifetime / 20);
        let overlap = SignedDuration::from_hours(1).min(self.options.ca_lifetime / 4);

        // Read before the Secret, so that a replica with an outdated CA cannot overwrite a newer bundle.
        let configurations = self.cluster.configurations().await?;
        let authority = self.authority().await?;
        let now = Timestamp::now();

        // A bundle that someone wiped must still cover the certificate in use.
        let mut trusted = vec![authority.certificate.clone()];
        if now < authority.created + overlap {
            trusted.extend(
                configurations
                    .iter()
                    .flat_map(bundles)
                    .flatten()
                    .chain(self.serving.iter().map(|(issuer, _)| issuer.clone())),
            );
        }
        trusted.sort_by(|a, b| a.as_ref().cmp(b.as_ref()));
        trusted.dedup();
        for configuration in configurations.iter().filter(|configuration| is_managed(configuration)) {
            self.publish(configuration, &trusted).await?;
        }

        self.published.take_if(|(published, _)| *published != authority.certificate);
        let switch_at = self.published.get_or_insert_with(|| (authority.certificate.clone(), now)).1 + settle;
        let due = match &self.serving {
            Some((issuer, renew_at)) if *issuer == authority.certificate => *renew_at,
            Some((issuer, _)) if trusted.contains(issuer) => switch_at,
            // The API server needs a moment to load a bundle with a CA that is brand new.
            _ => (authority.created + SignedDuration::from_millis(1500)).min(switch_at),
        };
        if now < due {
            let events = [due, authority.renew_at(), authority.created + overlap, now + SignedDuration::from_mins(10)];
            return Ok(events
                .into_iter()
                .filter(|time| *time > now)
                .min()
                .map_or(RETRY, |next| next.duration_since(now).unsigned_abs()));
        }
        let leaf =
            authority.issue(&format!("{CONFIGURATION}.{}.svc", self.namespace), now, self.options.leaf_lifetime)?;
        install(vec![leaf.certificate], leaf.key)?;
        self.serving = Some((authority.certificate, leaf.renew_at));
        Ok(RETRY)
    }

    /// The CA in the Secret, replaced first if it is missing, corrupt or due.
    async fn authority(&self) -> anyhow::Result<Authority> {
        let secrets = Api::<Secret>::namespaced(self.cluster.client.clone(), self.namespace);
        let (stored, now) = (secrets.get_opt(SECRET).await.map_err(ApiError::from)?, Timestamp::now());
        let cause = match stored.as_ref().map(Authority::open) {
            Some(Ok(authority)) if now < authority.renew_at() => return Ok(authority),
            Some(Ok(_)) => "it is due".into(),
            Some(Err(error)) => error.to_string(),
            None => "there is none".into(),
        };
        let mut secret = stored.unwrap_or_else(|| Secret {
            metadata: ObjectMeta { name: Some(SECRET.into()), ..ObjectMeta::default() },
            ..Secret::default()
        });
        Authority::generate_into(&mut secret, now, self.options.ca_lifetime)?;
        let params = PostParams::default();
        let written = if secret.metadata.uid.is_some() {
            secrets.replace(SECRET, &params, &secret).await
        } else {
            secrets.create(&params, &secret).await
        };
        let authority = Authority::open(&written.map_err(ApiError::from)?)?;
        tracing::info!(cause, "made a new CA");
        Ok(authority)
    }

    /// Sets the bundle of each entry.
    async fn publish(&self, configuration: &Live, trusted: &[CertificateDer<'static>]) -> anyhow::Result<()> {
        let pem: Vec<_> =
            trusted.iter().map(|certificate| pem::Pem::new("CERTIFICATE", certificate.to_vec())).collect();
        let value = BASE64_STANDARD.encode(pem::encode_many(&pem));
        let outdated = |entry: Json| (bundle(entry) != trusted).then(|| value.clone());
        Ok(self.cluster.set_in_entries(configuration, "caBundle", outdated).await?)
    }
}

/// Whether the bundle is driftgate's to set. After a change of mode, old replicas run on for a while.
pub fn is_managed(configuration: &Live) -> bool {
    configuration.object.json().annotation("certificates.driftgate.io/mode").is_none_or(|mode| mode == "managed")
}

/// The CA bundle of each entry.
pub fn bundles(configuration: &Live) -> impl Iterator<Item = Vec<CertificateDer<'static>>> {
    entries(configuration).map(bundle)
}

fn bundle(entry: Json) -> Vec<CertificateDer<'static>> {
    let pem = BASE64_STANDARD.decode(entry.text(&["clientConfig", "caBundle"]).unwrap_or_default()).unwrap_or_default();
    CertificateDer::pem_slice_iter(&pem).map_while(Result::ok).collect()
}
