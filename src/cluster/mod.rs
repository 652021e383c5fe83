//! Everything that talks to the API server on behalf of a decision or a command.

mod access;
mod amend;
mod configurations;
mod discovery;
mod lookup;
mod objects;
mod policy;
mod releases;
mod watch;

pub use configurations::{CONFIGURATION, entries};
pub use discovery::Resource;
pub use objects::Write;
pub use policy::LivePolicy;
pub use releases::{ReleaseCache, ReleaseError};
pub use watch::{Watches, on_change};

use std::sync::Arc;

/// A client, and what it has discovered about the API.
#[derive(Clone)]
pub struct Cluster {
    pub client: kube::Client,
    discovered: Arc<discovery::Discovered>,
}

impl Cluster {
    pub fn new(client: kube::Client) -> Self {
        Self { client, discovered: Arc::default() }
    }
}

/// An API failure, in words that quote no object.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, or zero.
    pub code: u16,
    message: String,
}

pub type Result<T> = std::result::Result<T, ApiError>;

impl ApiError {
    pub const FORBIDDEN: u16 = 403;
    pub const NOT_FOUND: u16 = 404;
    pub const CONFLICT: u16 = 409;

    pub fn new(code: u16, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// etcd's own limit, and that of its client, come back as internal errors.
    pub fn is_too_large(&self) -> bool {
        self.code == 413
            || ["request is too large", "message larger than max"].iter().any(|text| self.message.contains(text))
    }

    pub fn unanswered() -> Self {
        Self::new(0, "the API server did not answer in time")
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            // Validation errors repeat the rejected values.
            kube::Error::Api(status) if status.code == 422 => {
                let causes = status.details.iter().flat_map(|details| &details.causes);
                let causes: Vec<_> = causes.map(|cause| format!("{} ({})", cause.field, cause.reason)).collect();
                Self::new(422, format!("the API server rejected the write as invalid: {}", causes.join(", ")))
            }
            kube::Error::Api(status) => Self::new(status.code, status.message),
            kube::Error::SerdeError(_) => Self::new(0, "the API server's answer could not be read"),
            other => Self::new(0, format!("{:#}", anyhow::Error::from(other))),
        }
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        kube::Error::BuildRequest(error).into()
    }
}

/// Turns "not found" into none.
pub fn found<T>(result: std::result::Result<T, impl Into<ApiError>>) -> Result<Option<T>> {
    match result.map_err(Into::into) {
        Err(error) if error.code == ApiError::NOT_FOUND => Ok(None),
        result => result.map(Some),
    }
}
