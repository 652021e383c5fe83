//! `admission.k8s.io/v1`, reduced to what driftgate reads and writes.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{
    Deserialize, Serialize,
    de::{self, IntoDeserializer},
};

use crate::{
    field::{Doc, Json},
    object::Target,
    render::{Answer, audit::AuditRecord},
    request::{Change, Operation, User},
};

/// Keeps the API server's audit log small; the DriftEvents have everything.
const MAX_AUDITED_PATHS: usize = 20;

/// The error gives a position only, since the parser's own message can quote the request.
pub fn parse(body: &[u8]) -> Result<Doc, String> {
    let body = str::from_utf8(body).map_err(|_| "the body is no AdmissionReview: it is not UTF-8")?;
    Doc::parse(body)
        .map_err(|error| format!("the body is no AdmissionReview (line {}, column {})", error.line(), error.column()))
}

pub fn change(review: &Doc) -> Result<Change<'_>, String> {
    let lacks = |what: &str| format!("the body is no AdmissionReview: it has no valid {what}");
    let request = review.json().get("request").ok_or_else(|| lacks("request"))?;
    let text = |keys: &[&str]| request.text(keys).ok_or_else(|| lacks(&keys.join(".")));
    let (request_uid, kind) = (text(&["uid"])?, text(&["kind", "kind"])?);
    let operation: Result<_, de::value::Error> = Operation::deserialize(text(&["operation"])?.into_deserializer());
    let (group, version) = (text(&["resource", "group"])?, text(&["resource", "version"])?);
    let api_version = if group.is_empty() { version.into() } else { format!("{group}/{version}") };
    let is_scale = request.text(&["subResource"]) == Some("scale");

    let (old, new) = (request.get("oldObject"), request.get("object"));
    if !old.into_iter().chain(new).all(has_metadata) {
        return Err("an object has no well-formed metadata".into());
    }
    Ok(Change {
        request_uid,
        operation: operation.map_err(|_| lacks("operation"))?,
        // In a collection delete, only the object has the name.
        target: Target::new(&api_version, kind, old.or(new).ok_or_else(|| lacks("object"))?),
        scale_of: is_scale.then(|| text(&["resource", "resource"])).transpose()?,
        user: user(request.get("userInfo").ok_or_else(|| lacks("userInfo"))?),
        field_manager: request.text(&["options", "fieldManager"]).filter(|manager| !manager.is_empty()),
        dry_run: request.get("dryRun").is_some_and(Json::is_true),
        old,
        new,
    })
}

fn user(info: Json<'_>) -> User<'_> {
    User {
        username: info.text(&["username"]).unwrap_or_default(),
        uid: info.text(&["uid"]),
        groups: info.get("groups").into_iter().flat_map(Json::items).filter_map(Json::as_str).collect(),
        extra: info.get("extra"),
    }
}

/// Patches rely on this much structure.
fn has_metadata(object: Json) -> bool {
    let is_sound = |metadata: Json| {
        metadata.is_map() && ["labels", "annotations"].into_iter().filter_map(|key| metadata.get(key)).all(Json::is_map)
    };
    object.get("metadata").is_some_and(is_sound)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reply<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    warnings: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    audit_annotations: Option<AuditAnnotations<'a>>,
}

#[derive(Serialize)]
struct Status<'a> {
    code: u16,
    reason: &'static str,
    message: &'a str,
}

#[derive(Serialize)]
struct AuditAnnotations<'a> {
    verdict: String,
    owner: &'a str,
    paths: String,
    events: String,
}

pub fn response(change: &Change, answer: &Answer) -> Vec<u8> {
    let patch = (!answer.patch.is_empty())
        .then(|| BASE64_STANDARD.encode(serde_json::to_vec(&answer.patch).expect("a patch is JSON")));
    let response = Response {
        uid: change.request_uid,
        allowed: answer.refusal.is_none(),
        status: answer.refusal.as_ref().map(|refusal| Status {
            code: refusal.code,
            reason: if refusal.code == 403 { "Forbidden" } else { "ServiceUnavailable" },
            message: &refusal.message,
        }),
        patch_type: patch.as_ref().map(|_| "JSONPatch"),
        patch,
        warnings: &answer.warnings,
        audit_annotations: audit_annotations(&answer.audit),
    };
    let mut body = Vec::with_capacity(2048);
    serde_json::to_writer(&mut body, &Reply { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response })
        .expect("a response is JSON");
    body
}

fn audit_annotations(records: &[AuditRecord]) -> Option<AuditAnnotations<'_>> {
    fn joined<'a>(words: impl Iterator<Item = &'a str>) -> String {
        let mut words: Vec<_> = words.take(MAX_AUDITED_PATHS).collect();
        words.dedup();
        words.join(",")
    }
    let first = records.first()?;
    Some(AuditAnnotations {
        verdict: joined(records.iter().map(|record| record.verdict.name())),
        owner: first.release.as_deref().or(first.owner.as_deref()).unwrap_or_default(),
        paths: joined(records.iter().flat_map(|record| &record.fields).map(|field| field.path.as_str())),
        events: joined(records.iter().map(|record| record.name.as_str())),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn an_object_that_no_patch_would_apply_to_is_rejected() {
        for object in [json!({}), json!({"metadata": 1}), json!({"metadata": {"labels": []}})] {
            let resource = json!({"group": "", "version": "v1", "resource": "pods"});
            let request = json!({"uid": "r", "kind": {"kind": "Pod"}, "resource": resource, "operation": "UPDATE", "userInfo": {}, "object": object, "oldObject": {"metadata": {}}});
            let error = super::change(&super::Doc::from(&json!({"request": request}))).err().unwrap();
            assert_eq!(error, "an object has no well-formed metadata");
        }
    }
}
