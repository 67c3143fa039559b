//! Ranked hits in few tokens: the best with signatures, ready to run, and the rest by name.

use super::readable::{first_sentence, safety};
use super::{Voice, terminal};
use crate::api::{Next, SearchReport};
use crate::text;

const HITS_WITH_SIGNATURES: usize = 3;
const NAMED_GAPS: usize = 10;

pub fn hits(report: &SearchReport, voice: &Voice) -> String {
    let (mut lines, mut instructed) = (Vec::new(), Vec::new());
    for (rank, hit) in report.tools.iter().enumerate() {
        let server = hit.server.as_deref().unwrap_or_default();
        let about = hit.description.as_deref().map(first_sentence);
        match hit
            .signature
            .as_ref()
            .filter(|_| rank < HITS_WITH_SIGNATURES)
        {
            Some(signature) => {
                let mark = hit
                    .safety
                    .and_then(safety)
                    .map(|word| format!(" [{word}]"))
                    .unwrap_or_default();
                lines.push(format!("{server}/{signature}{mark}"));
                lines.extend(about.map(|about| format!("  {about}")));
            }
            None => lines.push(format!(
                "{server}/{}(…){}",
                hit.tool,
                about
                    .map(|about| format!(" {}", text::clip(&about, 60)))
                    .unwrap_or_default()
            )),
        }
        if hit.has_instructions == Some(true) && !instructed.contains(&server) {
            instructed.push(server);
        }
    }
    if lines.is_empty() {
        lines.push(format!(
            "No tool matches. Try other words. {}",
            voice.hint(&Next::ListServers)
        ));
    }
    if let Some(first) = instructed.first() {
        lines.push(format!(
            "Instructions to read for {}: {}",
            instructed.join(", "),
            voice.inspect(first)
        ));
    }
    if let Some(cursor) = &report.page.next_cursor {
        lines.push(format!("More with {}", voice.option("cursor", cursor)));
    }
    let gaps = &report.coverage.sources;
    for gap in gaps.iter().take(NAMED_GAPS) {
        let reason = text::one_line(&gap.reason);
        lines.push(format!(
            "Incomplete: {} is {}: {}",
            gap.server,
            gap.status,
            text::clip(&reason, 120)
        ));
    }
    if gaps.len() > NAMED_GAPS {
        lines.push(format!(
            "Incomplete: {} more servers",
            gaps.len() - NAMED_GAPS
        ));
    }
    terminal::escaped(&lines.join("\n")).into()
}
