//! Printing: tables, ages, JSON and YAML. Colour reaches only a terminal, and not under NO_COLOR.

use std::io::{ErrorKind, Write};

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use serde::Serialize;
use tabwriter::TabWriter;

use crate::render::redact::printable;

pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const BOLD: Style = Style::new().bold();

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

/// False once the reader has gone, as after `| head`, which is no error.
pub fn print(text: &str) -> anyhow::Result<bool> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        result => Ok(result.map(|()| true)?),
    }
}

/// One line that may hold users' text.
pub fn styled(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}\n", printable(text))
}

pub fn say(text: &str) -> anyhow::Result<bool> {
    print(&styled(Style::new(), text))
}

/// To standard error.
pub fn note(text: &str) {
    let _ = anstream::stderr()
        .write_all(text.lines().map(|line| styled(Style::new(), line)).collect::<String>().as_bytes());
}

pub fn encode(format: Format, value: &impl Serialize) -> anyhow::Result<String> {
    let text = match format {
        Format::Json => serde_json::to_string_pretty(value)?,
        // In a block scalar, an escaped tab would no longer be a tab.
        Format::Yaml => {
            serde_saphyr::to_string_with_options(value, serde_saphyr::ser_options! { prefer_block_scalars: false })?
        }
    };
    // JSON escapes only the first 32 control characters; the same escape serves for the others.
    Ok(text.lines().map(|line| styled(Style::new(), line)).collect())
}

/// Prints nothing for no rows. An empty header is left out.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> anyhow::Result<bool> {
    let mut rows = rows.into_iter().peekable();
    let mut writer = TabWriter::new(Vec::new()).padding(3);
    if rows.peek().is_some() && !header.is_empty() {
        writeln!(writer, "{}", header.join("\t"))?;
    }
    for row in rows {
        let cells: Vec<_> = row.iter().map(|cell| if cell.is_empty() { "-".into() } else { printable(cell) }).collect();
        writeln!(writer, "{}", cells.join("\t"))?;
    }
    print(&String::from_utf8(writer.into_inner()?)?)
}

pub fn age(time: Option<Timestamp>) -> String {
    let Some(seconds) = time.map(|time| Timestamp::now().duration_since(time).as_secs().max(0)) else {
        return String::new();
    };
    let (size, unit) =
        [(86_400, 'd'), (3600, 'h'), (60, 'm')].into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn escaped_output_reads_back_as_the_same_value() {
        let value = json!({"file": "a:\n\tb\n", "odd": "\u{1b}\u{9b}", "word": "yes"});
        for format in [Format::Json, Format::Yaml] {
            let text = encode(format, &value).unwrap();
            assert!(!text.contains(['\t', '\u{1b}', '\u{9b}']));
            assert_eq!(serde_saphyr::from_str::<Value>(&text).unwrap(), value, "{text}");
        }
    }
}
