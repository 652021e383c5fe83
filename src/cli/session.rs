//! kubectl's flags, the connection that they describe, and finding things by the names that users type.

use anyhow::Context;
use futures::{StreamExt, stream};
use hyper::{Response, header::WARNING};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kube::client::ClientBuilder;
use tokio::sync::OnceCell;
use tower::util::MapResponseLayer;

use super::{
    kubeconfig::Connection,
    output::{self, Format},
};
use crate::{
    cluster::{ApiError, Cluster, ReleaseCache, ReleaseError, Resource, Write},
    facts::{Facts, Lookup},
    object::Live,
};

const DEFAULT_HOME: &str = "driftgate-system";
const CONCURRENT_REQUESTS: usize = 16;
const CONCURRENT_DECODERS: usize = 8;

/// The name makes the webhook treat these writes like kubectl's.
pub const WRITE: Write = Write { manager: "kubectl-driftgate", dry_run: false };

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// The namespace; for serve, driftgate's own
    #[arg(short, long, global = true)]
    namespace: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long, global = true)]
    all_namespaces: bool,
    #[command(flatten)]
    connection: Connection,
    /// Print JSON or YAML instead of a table
    #[arg(short, long, global = true)]
    output: Option<Format>,
    /// Where driftgate is installed [default: from its webhook configuration, else driftgate-system]
    #[arg(long, global = true)]
    driftgate_namespace: Option<String>,
}

pub struct Session {
    pub cluster: Cluster,
    pub releases: ReleaseCache,
    pub namespace: String,
    pub all_namespaces: bool,
    pub format: Option<Format>,
    home: Option<String>,
    configurations: OnceCell<Result<Vec<Live>, ApiError>>,
}

impl Session {
    pub async fn connect(globals: Globals) -> anyhow::Result<Self> {
        let config = globals.connection.config().await?;
        let namespace = globals.namespace.unwrap_or_else(|| config.default_namespace.clone());
        let client = ClientBuilder::try_from(config).map_err(ApiError::from)?;
        let cluster = Cluster::new(client.with_layer(&MapResponseLayer::new(print_warnings)).build());
        Ok(Self {
            cluster,
            releases: ReleaseCache::new(CONCURRENT_DECODERS),
            namespace,
            all_namespaces: globals.all_namespaces,
            format: globals.output,
            home: globals.driftgate_namespace,
            configurations: OnceCell::new(),
        })
    }

    /// The namespace to list in; empty for all.
    pub fn scope(&self) -> &str {
        if self.all_namespaces { "" } else { &self.namespace }
    }

    /// driftgate's webhook configurations that exist, the mutating one first.
    pub async fn configurations(&self) -> Result<&[Live], ApiError> {
        self.configurations.get_or_init(|| self.cluster.configurations()).await.as_deref().map_err(Clone::clone)
    }

    /// driftgate's own namespace.
    pub async fn home(&self) -> &str {
        let configured = async || {
            let entry = self.configurations().await.ok()?.first()?.object.json().get("webhooks")?.items().next()?;
            entry.text(&["clientConfig", "service", "namespace"])
        };
        match &self.home {
            Some(home) => home,
            None => configured().await.unwrap_or(DEFAULT_HOME),
        }
    }

    /// Asks a pure `question` until `facts` have all that it looks up, as the webhook does.
    pub async fn answer<T>(
        &self,
        facts: &mut Facts,
        question: impl Fn(&Facts) -> Result<T, Lookup>,
    ) -> Result<T, ReleaseError> {
        loop {
            match question(facts) {
                Ok(answer) => return Ok(answer),
                Err(lookup) => self.cluster.look_up(lookup, facts, &self.releases).await?,
            }
        }
    }

    /// Reads `KIND/NAME` as kubectl does: `deploy/web`, `Deployment/web`, `widgets.example.com/a`.
    pub async fn resolve<'a>(&self, reference: &'a str) -> anyhow::Result<(Resource, &'a str)> {
        let (kind, name) = reference
            .split_once('/')
            .with_context(|| format!("expected KIND/NAME, such as deployment/web, not {reference:?}"))?;
        let typed = kind.to_lowercase();
        let (word, group) = typed.split_once('.').map_or((typed.as_str(), None), |(word, group)| (word, Some(group)));
        let is_named = |resource: &Resource| {
            resource.plural == word
                || resource.kind.eq_ignore_ascii_case(word)
                || resource.short_names.iter().any(|short| short == word)
        };
        let found = self
            .cluster
            .all_resources()
            .await?
            .into_iter()
            .find(|resource| is_named(resource) && group.is_none_or(|group| group == resource.group));
        Ok((found.with_context(|| format!("the server has no resource type {kind:?}"))?, name))
    }

    pub async fn object(&self, reference: &str) -> anyhow::Result<Live> {
        let (resource, name) = self.resolve(reference).await?;
        let live = self.cluster.get(&resource, &self.namespace, name).await?;
        live.with_context(|| self.not_found(&resource, reference))
    }

    pub fn not_found(&self, resource: &Resource, reference: &str) -> String {
        let place = if resource.namespaced { format!(" in namespace {}", self.namespace) } else { String::new() };
        format!("{reference} was not found{place}")
    }
}

/// Passes on the webhook's warnings, as kubectl does. Others are mostly about deprecated kinds that a scan lists.
fn print_warnings<B>(response: Response<B>) -> Response<B> {
    let quoted =
        response.headers().get_all(WARNING).iter().filter_map(|header| header.as_bytes().strip_prefix(b"299 - "));
    let warnings = quoted.filter_map(|quoted| serde_json::from_slice::<String>(quoted).ok());
    warnings.filter(|text| text.starts_with("driftgate:")).for_each(|text| output::note(&format!("Warning: {text}")));
    response
}

/// Runs many requests, in order and a few at a time, with a progress bar if standard error is a terminal.
pub async fn in_parallel<T, F: Future<Output = T>>(
    what: &'static str,
    requests: impl IntoIterator<Item = F>,
) -> Vec<T> {
    let requests: Vec<_> = requests.into_iter().collect();
    let style = ProgressStyle::with_template("{msg} {bar:30} {pos}/{len}").expect("the template is valid");
    let bar = ProgressBar::new(requests.len() as u64)
        .with_style(style)
        .with_message(what)
        .with_finish(ProgressFinish::AndClear);
    stream::iter(requests).buffered(CONCURRENT_REQUESTS).inspect(|_| bar.inc(1)).collect().await
}
