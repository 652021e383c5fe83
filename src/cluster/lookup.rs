//! Meeting a lookup from the API server, for the webhook and the command line alike.

use std::sync::Arc;

use super::{Cluster, ReleaseCache, ReleaseError, Resource};
use crate::facts::{Facts, Lookup};

impl Cluster {
    pub async fn look_up(
        &self,
        lookup: Lookup,
        facts: &mut Facts,
        releases: &ReleaseCache,
    ) -> Result<(), ReleaseError> {
        match lookup {
            Lookup::Fresh => facts.refresh(),
            Lookup::History(storage) => {
                let history = self.history(&storage).await?;
                facts.histories.push((storage, Arc::new(history)));
            }
            Lookup::Namespace(name) => {
                let namespace = self.get(&Resource::core("Namespace"), "", &name).await?;
                facts.namespaces.push((name, namespace.map(|namespace| Arc::new(namespace.object))));
            }
            Lookup::Release(id) => match releases.get(self, &id).await {
                // The history that named it is out of date.
                Err(ReleaseError::Gone(_)) => facts.refresh(),
                decoded => facts.releases.push((id, decoded?)),
            },
            Lookup::Unreadable(id, error) => return Err(ReleaseError::Unreadable(id.name(), error)),
        }
        Ok(())
    }
}
