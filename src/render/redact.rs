//! Which values may be shown where, and how users' text is kept from acting on a terminal.

use std::borrow::Cow;

use serde_json::Value;

use crate::{
    field::{Doc, Json, Path, Place, address::is_address},
    object::ObjectId,
};

const MAX_SHOWN: usize = 200;

/// A value as it may appear anywhere: in warnings, logs and events. None for free text.
pub fn public(object: &ObjectId, path: &Path, value: Json) -> Option<String> {
    if object.is("Secret") {
        return None;
    }
    let place = Place::of(path);
    let harmless = |value: Json| {
        let text = value.scalar()?;
        let is_name = !place.is_free_form()
            && (matches!(place.key, "image" | "claimName")
                || (object.is("Service") && matches!(place.key, "type" | "loadBalancerClass")));
        let is_word = is_name && !text.is_empty() && !text.contains(char::is_whitespace);
        (value.as_str().is_none() || is_word || place.quantity(value).is_some() || is_address(&text))
            .then(|| printable(&text).into_owned())
    };
    let text = if value.is_list() {
        value.items().map(harmless).collect::<Option<Vec<_>>>()?.join(",")
    } else {
        harmless(value)?
    };
    (1..=MAX_SHOWN).contains(&text.len()).then_some(text)
}

/// A value as the command line and the DriftEvent of a reset may show it: anything but a Secret's.
pub fn private(object: &ObjectId, value: Json) -> Option<Value> {
    (!object.is("Secret")).then(|| value.to_value())
}

/// `before -> after`, if both may be shown.
pub fn transition(object: &ObjectId, path: &Path, before: Option<&Doc>, after: Option<&Doc>) -> Option<String> {
    let side = |value: Option<&Doc>| value.map_or(Some("unset".into()), |value| public(object, path, value.json()));
    before.or(after)?;
    Some(format!("{} -> {}", side(before)?, side(after)?))
}

/// Escapes control characters, and those that reorder text.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(kind: &str, path: &str, value: Value) -> Option<String> {
        public(&ObjectId { kind: kind.into(), ..ObjectId::default() }, &path.parse().unwrap(), Doc::from(&value).json())
    }

    #[test]
    fn numbers_quantities_images_and_addresses_are_public() {
        assert_eq!(shown("Deployment", "spec.replicas", json!(5)).unwrap(), "5");
        assert_eq!(shown("Pod", "resources.limits.cpu", json!("500m")).unwrap(), "500m");
        assert_eq!(shown("Pod", "containers[name=a].image", json!("nginx:1")).unwrap(), "nginx:1");
        assert_eq!(shown("Service", "spec.externalIPs", json!(["127.0.0.1", "::1"])).unwrap(), "127.0.0.1,::1");
    }

    #[test]
    fn free_text_and_anything_in_a_secret_are_not() {
        assert_eq!(shown("ConfigMap", "data.image", json!("nginx:1")), None);
        assert_eq!(shown("ConfigMap", "data.pin", json!("1234")), None);
        assert_eq!(shown("Pod", "containers[name=a].args", json!(["--token=x"])), None);
        assert_eq!(shown("Secret", "data.host", json!("127.0.0.1")), None);
    }

    #[test]
    fn escape_sequences_are_defused() {
        assert_eq!(printable("a\u{1b}[2J\n\u{9b}\u{202e}é"), r"a\u001b[2J\u000a\u009b\u202eé");
    }
}
