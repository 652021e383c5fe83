//! `admission.k8s.io/v1`, reduced to what driftgate reads and writes.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

use crate::{
    decide::{Change, Operation, Target, User},
    field::{Doc, Json},
    render::{Answer, audit::AuditRecord},
};

/// Keeps the API server's audit log small; the DriftEvents have everything.
const MAX_AUDITED_PATHS: usize = 20;

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    uid: String,
    #[serde(borrow)]
    kind: Kind<'a>,
    #[serde(borrow)]
    resource: Resource<'a>,
    sub_resource: Option<&'a str>,
    operation: Operation,
    user_info: User,
    object: Option<Doc>,
    old_object: Option<Doc>,
    #[serde(default)]
    dry_run: bool,
    options: Option<Options>,
}

#[derive(Deserialize)]
struct Kind<'a> {
    kind: &'a str,
}

#[derive(Deserialize)]
struct Resource<'a> {
    group: &'a str,
    version: &'a str,
    resource: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    field_manager: Option<String>,
}

/// The error gives a position only, since the parser's own message can quote the request.
pub fn change(body: &[u8]) -> Result<Change, String> {
    // Checking the encoding once is cheaper than having the parser check each string.
    let body = str::from_utf8(body).map_err(|_| "the body is no AdmissionReview: it is not UTF-8")?;
    let Review { request } = serde_json::from_str(body).map_err(|error| {
        format!("the body is no AdmissionReview (line {}, column {})", error.line(), error.column())
    })?;
    let Resource { group, version, resource } = request.resource;
    let api_version = if group.is_empty() { version.into() } else { format!("{group}/{version}") };
    if ![&request.object, &request.old_object].into_iter().flatten().all(|object| has_metadata(object.json())) {
        return Err("an object has no well-formed metadata".into());
    }
    // In a collection delete, only the object has the name.
    let object = request.old_object.as_ref().or(request.object.as_ref()).ok_or("the request has no object")?;
    Ok(Change {
        request_uid: request.uid,
        operation: request.operation,
        target: Target::new(&api_version, request.kind.kind, object.json()),
        scale_of: (request.sub_resource == Some("scale")).then(|| resource.into()),
        user: request.user_info,
        field_manager: request.options.and_then(|options| options.field_manager).filter(|manager| !manager.is_empty()),
        dry_run: request.dry_run,
        old: request.old_object,
        new: request.object,
    })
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
        uid: &change.request_uid,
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
            let error = super::change(json!({"request": request}).to_string().as_bytes()).unwrap_err();
            assert_eq!(error, "an object has no well-formed metadata");
        }
    }
}
