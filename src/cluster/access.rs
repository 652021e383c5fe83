//! Asking the API server what a user may do.

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::{Api, api::PostParams};

use super::{Cluster, Result};
use crate::{facts::Access, request::User};

impl Cluster {
    pub async fn may(&self, user: &User<'_>, access: &Access) -> Result<bool> {
        let (verb, group, resource, namespace, name) = match access {
            Access::Override { namespace } => ("use", "driftgate.io", "overrides".into(), namespace, None),
            Access::Patch { id, api_version } => {
                let Some(resource) = self.resource(api_version, &id.kind).await? else { return Ok(false) };
                ("patch", id.group.as_str(), resource.plural.clone(), &id.namespace, Some(id.name.clone()))
            }
        };
        let spec = SubjectAccessReviewSpec {
            user: Some(user.username.into()),
            uid: user.uid.map(Into::into),
            groups: Some(user.groups.iter().map(ToString::to_string).collect()),
            extra: user.extra.and_then(|extra| serde_json::from_value(extra.to_value()).ok()),
            resource_attributes: Some(ResourceAttributes {
                verb: Some(verb.into()),
                group: Some(group.into()),
                resource: Some(resource),
                namespace: Some(namespace.clone()),
                name,
                ..ResourceAttributes::default()
            }),
            ..SubjectAccessReviewSpec::default()
        };
        let review = Api::all(self.client.clone())
            .create(&PostParams::default(), &SubjectAccessReview { spec, ..Default::default() })
            .await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }
}
