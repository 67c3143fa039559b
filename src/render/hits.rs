//! Ranked hits in few tokens: the best with signatures, ready to run, and the rest by name.

use super::readable::{first_sentence, safety};
use super::{Voice, terminal};
use crate::model::{SearchReport, text};

const HITS_WITH_SIGNATURES: usize = 3;

pub fn hits(report: &SearchReport, voice: &Voice) -> String {
    let (mut lines, mut instructed) = (Vec::new(), Vec::new());
    for (rank, hit) in report.tools.iter().enumerate() {
        let server = hit.server.as_deref().unwrap_or_default();
        let about = hit.description.as_deref().map(first_sentence);
        match hit.signature.as_ref().filter(|_| rank < HITS_WITH_SIGNATURES) {
            Some(signature) => {
                let mark = hit.safety.and_then(safety).map(|word| format!(" [{word}]")).unwrap_or_default();
                lines.push(format!("{server}/{signature}{mark}"));
                lines.extend(about.map(|about| format!("  {about}")));
            }
            None => lines.push(format!(
                "{server}/{}(…){}",
                hit.tool,
                about.map(|about| format!(" {}", text::clip(&about, 60))).unwrap_or_default()
            )),
        }
        if hit.has_instructions == Some(true) && !instructed.contains(&server) {
            instructed.push(server);
        }
    }
    if lines.is_empty() {
        lines.push(format!("No tool matches. Try other words. {}", voice.hint(&crate::model::Next::ListServers)));
    }
    lines.extend(
        instructed
            .first()
            .map(|first| format!("Instructions to read for {}: {}", instructed.join(", "), voice.inspect(first))),
    );
    lines.extend(report.page.next_cursor.iter().map(|cursor| format!("More with {}", voice.option("cursor", cursor))));
    let gaps = &report.coverage.sources;
    lines.extend(gaps.iter().take(10).map(|gap| {
        format!("Incomplete: {} is {}: {}", gap.server, gap.status, text::clip(&text::one_line(&gap.reason), 120))
    }));
    lines.extend((gaps.len() > 10).then(|| format!("Incomplete: {} more servers", gaps.len() - 10)));
    terminal::escaped(&lines.join("\n")).into()
}
