//! Renders text for a person: harmless to a terminal, aligned, and coloured where that is wanted.

use std::borrow::Cow;

use console::{measure_text_width, style};

use crate::catalog::ranking::spaced;
use crate::json::{Json, Object};
use crate::text;

/// Escapes every control character except newline and tab as JSON would, so that a backend's text
/// cannot send commands to the terminal.
pub fn escaped(text: &str) -> Cow<'_, str> {
    let is_unsafe = |character: char| character.is_control() && !matches!(character, '\n' | '\t');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        if is_unsafe(character) {
            safe.push_str(&format!("\\u{:04x}", character as u32))
        } else {
            safe.push(character)
        }
    }
    safe.into()
}

/// Lays rows out in aligned columns under a bold header. Each cell is escaped and put on one line.
pub fn table(header: &[impl AsRef<str>], rows: &[Vec<String>]) -> String {
    let header: Vec<_> = header
        .iter()
        .map(|name| spaced(name.as_ref()).to_uppercase())
        .collect();
    let tidy = |cell: &String| escaped(&text::one_line(cell)).into_owned();
    let rows: Vec<Vec<_>> = rows
        .iter()
        .map(|row| row.iter().map(tidy).collect())
        .collect();

    let mut widths: Vec<_> = header.iter().map(|name| measure_text_width(name)).collect();
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = measure_text_width(cell).max(*width);
        }
    }

    let mut lines = vec![style(table_line(&header, &widths)).bold().to_string()];
    for row in &rows {
        lines.push(table_line(row, &widths));
    }
    lines.join("\n")
}

/// Pads each cell to its column's width, with two spaces between columns.
fn table_line(cells: &[String], widths: &[usize]) -> String {
    let mut line = String::new();
    for (cell, width) in cells.iter().zip(widths) {
        line += &coloured(cell).to_string();
        line += &" ".repeat(width - measure_text_width(cell) + 2);
    }
    line.trim_end().to_owned()
}

/// Colours a cell that is a status word.
fn coloured(cell: &str) -> console::StyledObject<&str> {
    match cell {
        "connected" | "enabled" | "ok" => style(cell).green(),
        "loading" | "awaiting_oauth" | "note" => style(cell).yellow(),
        "failed" | "invalid" | "problem" => style(cell).red(),
        _ => style(cell),
    }
}

/// Renders fields as `name: value` lines, except that a list of records becomes a table.
pub fn outline(fields: &Object) -> String {
    let mut entries = Vec::new();
    for (name, value) in fields.iter() {
        if name == "kind" {
            continue;
        }
        entries.push(match table_of_records(value) {
            Some(table) => format!("\n{table}\n"),
            None => field_line(&name, value),
        });
    }
    // A table has a blank line on each side, but neighbouring tables need only one between them.
    let text = entries.join("\n");
    text.trim_matches('\n').replace("\n\n\n", "\n\n")
}

/// Renders a list of objects as a table, with the keys of the first as its columns. Returns `None`
/// for any other value.
fn table_of_records(value: &Json) -> Option<String> {
    let records: Vec<_> = value.items()?.iter().filter_map(Json::object).collect();
    let header: Vec<_> = records.first()?.iter().map(|(name, _)| name).collect();
    let mut rows = Vec::new();
    for record in &records {
        let cells = header
            .iter()
            .map(|name| record.get(name).map(in_words).unwrap_or_default());
        rows.push(cells.collect());
    }
    Some(table(&header, &rows))
}

/// Renders `name: value`, and indents any further lines of the value.
fn field_line(name: &str, value: &Json) -> String {
    let value = if value.as_str() == "[]" {
        "none".into()
    } else {
        in_words(value)
    };
    let indented = escaped(value.trim_end()).replace('\n', "\n  ");
    format!("{}: {indented}", style(name).bold())
}

/// Writes a value as a person would: a string without its quotes, and a boolean as yes or no.
fn in_words(value: &Json) -> String {
    match value.as_str() {
        "true" => "yes".into(),
        "false" => "no".into(),
        "null" => "-".into(),
        json => value.text().unwrap_or(json.into()).into_owned(),
    }
}
