//! The lines of a warning or a refusal, within the room that the API server gives them.

use jiff::Timestamp;

use super::{advice::advice, redact, statement::statement};
use crate::{
    decide::{Field, Finding, Severity, Topic},
    marks::DriftKind,
    plan::Fate,
};

/// Once all warnings of a response pass 4,096 characters, the API server cuts each to 256.
const BUDGET: usize = 3800;
const MAX_STATEMENT: usize = 900;

/// The statements that fit, worst first, then a count of the rest, then the advice.
pub fn lines(findings: &[&Finding], now: Timestamp) -> Vec<String> {
    let spoken = || findings.iter().copied().filter(|finding| finding.severity != Severity::Quiet);
    let line = |text: String| format!("driftgate: {}", redact::printable(&text));

    let mut advice_lines: Vec<String> = Vec::new();
    let mut left = BUDGET;
    for text in spoken().flat_map(|finding| advice(finding, now)).map(line) {
        if left > BUDGET / 2 + text.len() && !advice_lines.contains(&text) {
            left -= text.len();
            advice_lines.push(text);
        }
    }

    let mut statements: Vec<_> = spoken()
        .flat_map(|finding| (0..finding.fields.len().max(1)).map(move |index| (finding, finding.fields.get(index))))
        .collect();
    statements.sort_by_key(|(finding, field)| mildness(finding, *field));
    let fitting = statements.iter().map(|(finding, field)| line(statement(finding, *field))).map_while(|mut text| {
        text.truncate(text.floor_char_boundary(MAX_STATEMENT));
        left = left.checked_sub(text.len())?;
        Some(text)
    });
    let mut lines: Vec<_> = fitting.collect();
    if lines.len() < statements.len() {
        lines.push(line(format!(
            "and {} more; driftgate status and driftgate audit list them.",
            statements.len() - lines.len()
        )));
    }
    lines.extend(advice_lines);
    lines
}

fn mildness(finding: &Finding, field: Option<&Field>) -> u8 {
    match (&finding.topic, field) {
        (Topic::FrozenInUpgrade { .. } | Topic::FrozenInWrite { .. }, Some(field)) => {
            u8::from(field.kind != DriftKind::Deleted)
        }
        (Topic::Unchecked { .. }, _) => 1,
        (_, Some(Field { fate: Some(Fate::Conflicts | Fate::CannotShrink | Fate::RefusesUpgrade), .. })) => 2,
        (_, Some(Field { fate: Some(fate), .. })) if fate.is_loss() => 3,
        _ => 4,
    }
}
