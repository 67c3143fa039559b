//! Text for a person: harmless to a terminal, aligned, and coloured where that is wanted.

use std::borrow::Cow;

use console::{measure_text_width, style};

use crate::catalog::ranking::spaced;
use crate::json::{Json, Object};
use crate::text;

/// Spells out every control character but newline and tab, as JSON would.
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

pub fn table(header: &[impl AsRef<str>], rows: &[Vec<String>]) -> String {
    let header: Vec<_> = header
        .iter()
        .map(|name| spaced(name.as_ref()).to_uppercase())
        .collect();
    let rows: Vec<Vec<_>> = rows
        .iter()
        .map(|row| {
            row.iter()
                .map(|cell| escaped(&text::one_line(cell)).into_owned())
                .collect()
        })
        .collect();
    let widths: Vec<_> = (0..header.len())
        .map(|at| {
            rows.iter()
                .chain([&header])
                .map(|row| measure_text_width(&row[at]))
                .max()
                .unwrap_or(0)
        })
        .collect();
    let line = |row: &[String]| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| {
            format!(
                "{}{}",
                coloured(cell),
                " ".repeat(width - measure_text_width(cell) + 2)
            )
        });
        cells.collect::<String>().trim_end().to_owned()
    };
    std::iter::once(style(line(&header)).bold().to_string())
        .chain(rows.iter().map(|row| line(row)))
        .collect::<Vec<_>>()
        .join("\n")
}

fn coloured(cell: &str) -> console::StyledObject<&str> {
    match cell {
        "connected" | "enabled" | "ok" => style(cell).green(),
        "loading" | "awaiting_oauth" | "note" => style(cell).yellow(),
        "failed" | "invalid" | "problem" => style(cell).red(),
        _ => style(cell),
    }
}

/// Fields as `name: value` lines, with a table for each list of records.
pub fn outline(fields: &Object) -> String {
    let plain = |value: &Json| match value.as_str() {
        "true" => "yes".to_owned(),
        "false" => "no".into(),
        "null" => "-".into(),
        spelled => value.text().map_or_else(|| spelled.into(), Into::into),
    };
    let entry = |(name, value): (Cow<str>, &Json)| {
        let records: Vec<_> = value
            .items()
            .unwrap_or_default()
            .iter()
            .filter_map(Json::object)
            .collect();
        let Some(first) = records.first() else {
            let value = if value.as_str() == "[]" {
                "none".into()
            } else {
                plain(value)
            };
            return format!(
                "{}: {}",
                style(name).bold(),
                escaped(value.trim_end()).replace('\n', "\n  ")
            );
        };
        let header: Vec<_> = first.iter().map(|(name, _)| name).collect();
        let rows: Vec<_> = records
            .iter()
            .map(|record| {
                header
                    .iter()
                    .map(|name| record.get(name).map(plain).unwrap_or_default())
                    .collect()
            })
            .collect();
        format!("\n{}\n", table(&header, &rows))
    };
    let text = fields
        .iter()
        .filter(|(name, _)| name != "kind")
        .map(entry)
        .collect::<Vec<_>>()
        .join("\n");
    text.trim_matches('\n').replace("\n\n\n", "\n\n")
}
