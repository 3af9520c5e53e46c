//! Printing. Data goes to standard output, and remarks to standard error.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use comfy_table::{Table, presets};
use serde::Serialize;
use serde_json::Value;

use super::{Context, Outcome};

/// A column's heading, and the JSON pointer to its value in each row.
pub(super) type Column<'a> = (&'a str, &'a str);

/// Other people's text must not steer the terminal.
fn harmless(text: impl Display) -> String {
    text.to_string().replace(|character: char| character.is_control() && !matches!(character, '\n' | '\t'), "\u{fffd}")
}

pub(super) fn line(text: impl Display) -> Outcome {
    Ok(writeln!(io::stdout(), "{}", harmless(text))?)
}

/// For what programs read, which must stay as it is.
pub(super) fn exact(text: impl Display) -> Outcome {
    Ok(writeln!(io::stdout(), "{}", text.to_string().trim_end())?)
}

pub(super) fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", harmless(text));
}

pub(super) fn json(value: &impl Serialize) -> Outcome {
    exact(serde_json::to_string_pretty(value)?)
}

pub(super) fn yaml(value: &impl Serialize) -> Outcome {
    exact(serde_saphyr::to_string(value).map_err(io::Error::other)?)
}

pub(super) fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        Value::Object(members) => {
            members.get("name").or(members.get("topic")).map_or_else(|| members.keys().cloned().collect(), cell)
        }
        other => other.to_string(),
    }
}

/// Prints `if_empty` when there are no rows.
pub(super) fn table(rows: &Value, columns: &[Column<'_>], if_empty: &str) -> Outcome {
    draw(rows, columns, if_empty, false)
}

pub(super) fn draw(rows: &Value, columns: &[Column<'_>], if_empty: &str, is_markdown: bool) -> Outcome {
    let Some(rows) = rows.as_array().filter(|rows| !rows.is_empty()) else { return line(if_empty) };
    let text = |row: &Value, pointer| {
        row.pointer(pointer).map(cell).map(|text| if is_markdown { markdown(&text) } else { text }).unwrap_or_default()
    };
    let mut table = Table::new();
    table.load_style(if is_markdown { presets::ASCII_MARKDOWN } else { presets::NOTHING });
    table.set_header(
        columns.iter().map(|(heading, _)| if is_markdown { (*heading).into() } else { heading.to_uppercase() }),
    );
    table.add_rows(rows.iter().map(|row| columns.iter().map(|(_, pointer)| text(row, pointer)).collect::<Vec<_>>()));
    table.column_iter_mut().filter(|_| !is_markdown).for_each(|column| _ = column.set_padding((0, 2)));
    line(table.trim_fmt())
}

/// Text that stays text in Markdown.
pub(super) fn markdown(text: &str) -> String {
    let escaped = |character: char| {
        if "\\`*_[]<>|#&~@!".contains(character) { format!("\\{character}") } else { character.into() }
    };
    text.replace('\n', " ").chars().map(escaped).collect()
}

impl Context {
    /// Prints the value as JSON if that was asked for, and otherwise for people.
    pub(super) fn show<T: Serialize>(&self, value: &T, for_people: impl FnOnce(&T) -> Outcome) -> Outcome {
        if self.json { json(value) } else { for_people(value) }
    }
}

/// Reports on work once it has gone on for a second: in place on a terminal, and a line now and then in a log.
pub(super) fn progress(doing: &str) -> impl FnMut(u64, u64) {
    let (is_terminal, mut due, mut has_spoken) =
        (io::stderr().is_terminal(), Instant::now() + Duration::from_secs(1), false);
    move |done, total| {
        if Instant::now() >= due || (has_spoken && done >= total) {
            let ending = if is_terminal && done < total { '\r' } else { '\n' };
            let _ = write!(io::stderr(), "{doing}: {}%{ending}", 100 * done / total.max(1));
            (due, has_spoken) =
                (Instant::now() + Duration::from_millis(if is_terminal { 200 } else { 5000 }), done < total);
        }
    }
}
