//! A tool's result in each format, and the previews of saved ones.

use super::{Voice, toon};
use crate::api::{Block, Excerpt, Output, Saved, Structure, ToolResult};
use crate::json::Json;
use crate::text;

/// Logs and records take twice the tokens of prose, so a preview of them ends sooner.
const PREVIEW_TOKENS: f32 = 1000.0;

/// `structuredContent`, else the `content` array.
pub fn data(result: &ToolResult) -> Json {
    result
        .structured()
        .or(result.0.get("content"))
        .cloned()
        .unwrap_or_else(|| Json::array([]))
}

/// The text as it is, unless the structured content is all that there is to it.
pub fn default(output: &Output, stand_in: impl FnMut(&Block) -> String) -> String {
    let (result, text) = (&output.result, blocks(&output.result, stand_in));
    match result.structured().filter(|_| !output.selected) {
        Some(value) if text.is_empty() && result.structure("") != Structure::Wrapper => toon(value),
        Some(value) if value.is_object() && result.structure(&text) == Structure::Repeated => {
            toon(value)
        }
        _ => text,
    }
}

/// The blocks, one after another. `stand_in` speaks for those that are not text.
pub fn blocks(result: &ToolResult, mut stand_in: impl FnMut(&Block) -> String) -> String {
    let blocks = result.blocks();
    text::joined_lines(
        blocks
            .iter()
            .map(|block| block.text().unwrap_or_else(|| stand_in(block).into())),
    )
}

/// Such as `[image: image/png]`.
pub fn label(block: &Block) -> String {
    // The contents of a resource that was read have no type.
    let unnamed = if block.field("uri").is_some() {
        "resource"
    } else {
        "unknown"
    };
    let detail = block
        .field("uri")
        .or(block.field("mimeType"))
        .map(|detail| format!(": {detail}"));
    format!(
        "[{}{}]",
        block.field("type").unwrap_or(unnamed.into()),
        detail.unwrap_or_default()
    )
}

/// At most `max` characters, the note about the cut included. It names the handle if there is room.
pub fn compact(text: &str, max: usize, saved: Option<&Saved>) -> String {
    if max == 0 || text.chars().nth(max).is_none() {
        return text.into();
    }
    let telling = saved.map(|saved| {
        format!(
            "... [truncated: {} bytes of {} saved as {}]",
            saved.bytes,
            text::clip(&saved.shape, max / 8),
            saved.handle
        )
    });
    let note = telling
        .filter(|note| note.chars().count() <= max * 3 / 4)
        .unwrap_or_else(|| "... [truncated]".into());
    text.chars()
        .take(max.saturating_sub(note.chars().count()))
        .chain(note.chars())
        .take(max)
        .collect()
}

/// Replaces all text and structured content by one preview. Other blocks stay as they are.
pub fn bound(output: &mut Output, voice: &Voice) {
    let Some(saved) = &output.saved else { return };
    let shown = preview(&output.opening);
    let note = format!(
        "[Cut after {} of {} bytes, {} lines. Saved as {}, shape: {}. Page through it with {}, adding {} to find lines or {} to filter.]",
        shown.len(),
        saved.bytes,
        saved.lines,
        saved.handle,
        saved.shape,
        voice.inspect(&saved.handle),
        voice.option("match", "TEXT"),
        voice.option("select", "JQ"),
    );
    let others = output
        .result
        .blocks()
        .into_iter()
        .filter(|block| !block.has_text());
    output.result.set_blocks(
        &std::iter::once(Block::of_text(&format!("{shown}\n{note}")))
            .chain(others)
            .collect::<Vec<_>>(),
    );
    output.result.0.remove("structuredContent");
}

fn preview(text: &str) -> &str {
    let tokens = |character: char| match character {
        'a'..='z' | 'A'..='Z' => 0.22,
        '0'..='9' => 0.55,
        ' ' => 0.15,
        _ => 1.0,
    };
    let mut spent = 0.0;
    let end = text.char_indices().find(|(_, character)| {
        spent += tokens(*character);
        spent > PREVIEW_TOKENS
    });
    let shown = &text[..end.map_or(text.len(), |(at, _)| at)];
    shown
        .rfind('\n')
        .filter(|at| *at > shown.len() / 2)
        .map_or(shown, |at| &shown[..at])
}

pub fn excerpt(excerpt: &Excerpt, voice: &Voice) -> String {
    match (&excerpt.next_cursor, excerpt.matches) {
        (_, Some(0)) => format!("[No line of {} matches.]", excerpt.saved.handle),
        (Some(cursor), matches) => {
            let count = matches
                .map(|count| format!("{count} matches. "))
                .unwrap_or_default();
            format!(
                "{}\n[{count}More with {}]",
                excerpt.text.strip_suffix('\n').unwrap_or(&excerpt.text),
                voice.option("cursor", cursor)
            )
        }
        (None, _) => excerpt.text.clone(),
    }
}
