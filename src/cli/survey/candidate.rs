//! An object that may be owned. Its owner and its plan come from the same code as in the webhook.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Drifted, Unknown, releases::FoundRelease};
use crate::{
    cli::{installation::Installation, session::Session},
    facts::{Facts, Lookup},
    field::Doc,
    marks::DriftRecord,
    object::{Live, Target},
    owner::{Owners, Ownership, Stored},
    plan::{self, OwnedObject},
};

pub struct Candidate<'a> {
    pub target: Target,
    /// None if it does not exist.
    pub live: Option<Doc>,
    pub listed_by: Option<&'a FoundRelease>,
}

impl Candidate<'_> {
    pub fn unlisted(live: Live) -> Self {
        Self { target: live.target, live: Some(live.object), listed_by: None }
    }

    /// None if nobody owns it. One without drift has no fields.
    pub async fn inspect(
        self,
        session: &Session,
        installation: &Installation,
        namespaces: &BTreeMap<String, Doc>,
    ) -> Result<Option<Drifted>, Unknown> {
        let mut facts = self.listed_by.map(|release| release.facts.clone()).unwrap_or_default();
        (facts.now, facts.fresh) = (Timestamp::now(), true);
        let planned = session.answer(&mut facts, |facts| self.plan(installation, namespaces, facts)).await;
        let Some(mut object) = planned.map_err(|error| Unknown::new(&self.target.id, error))? else { return Ok(None) };
        object.live = self.live;
        object.forget_pruned_fields(session).await;
        Ok(Some(object))
    }

    fn plan(
        &self,
        installation: &Installation,
        namespaces: &BTreeMap<String, Doc>,
        facts: &Facts,
    ) -> Result<Option<Drifted>, Lookup> {
        let Some(ownership) = self.ownership(&installation.policy.owners, facts)? else { return Ok(None) };
        let (id, declared) = (&self.target.id, ownership.last_good().clone());
        let namespace = namespaces.get(OwnedObject::namespace_of(id, &ownership)).map(Doc::json);
        let policy = installation.policy_in(namespace.filter(|_| !id.namespace.is_empty()));
        let stored = self.live.as_ref().map_or(declared.json(), Doc::json);
        let object = OwnedObject::new(&self.target, ownership, stored, namespace, policy, facts.now);
        Ok(Some(Drifted {
            target: self.target.clone(),
            owner: object.ownership.to_ref(),
            server_side: object.ownership.is_server_side(),
            fields: plan::status(&object, self.live.is_none()),
            declared: declared.clone(),
            live: None,
        }))
    }

    /// A release that lists the object owns it even if the object is gone, or has lost its annotations unseen.
    fn ownership<'a>(&self, owners: &'a Owners, facts: &'a Facts) -> Result<Option<Ownership<'a>>, Lookup> {
        let id = &self.target.id;
        match (self.listed_by, self.live.as_ref().map(Doc::json)) {
            (Some(release), _) => release.ownership(id, owners, facts),
            (None, Some(object)) => owners.owner_of(&Stored { id, object, record: &DriftRecord::of(object) }, facts),
            (None, None) => Ok(None),
        }
    }
}
