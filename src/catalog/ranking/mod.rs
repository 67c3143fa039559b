//! Ranked search: field-weighted BM25, fused with embeddings where there are any.

mod lexicon;
mod words;

use std::sync::Arc;

use lexicon::{Lexicon, Term};
use rustc_hash::FxHashMap;
use serde_json::Value;
pub use words::spaced;

use super::{Catalog, Tool, schema};
use crate::text;

const K1: f32 = 1.5;
const B: f32 = 0.75;

/// How much a word counts in the name, the server's name, the title, the description,
/// a parameter's name, a parameter's description and the server's instructions.
const WEIGHTS: [f32; FIELDS] = [3.0, 2.0, 1.0, 1.0, 0.5, 0.1, 0.2];
const FIELDS: usize = 7;

/// The share of words in a fused score. The rest is meaning.
const LEXICAL_SHARE: f32 = 0.2;
/// With none of the query's words, a tool must be at least this close in meaning to be a hit.
const LEAST_SIMILARITY: f32 = 0.15;

pub struct Document {
    pub server: String,
    pub tool: Arc<Tool>,
}

pub struct Index {
    pub documents: Vec<Document>,
    lexicon: Lexicon,
    /// For each term, the documents that hold it and how strongly, from 0 to 1.
    postings: Vec<Vec<(u32, f32)>>,
    by_name: FxHashMap<String, Vec<u32>>,
    deprecated: Vec<u32>,
}

impl Index {
    pub fn new(catalog: &Catalog) -> Self {
        let mut lexicon = Lexicon::default();
        let (mut documents, mut texts) = (Vec::new(), Vec::new());
        for server in &catalog.servers {
            let instructions = lexicon.learn(&text::clip(
                server.instructions().map_or("", String::as_str),
                1000,
            ));
            for tool in server.tools() {
                let mut fields = own_fields(server.name(), tool, &mut lexicon);
                fields[FIELDS - 1].clone_from(&instructions);
                texts.push(fields);
                documents.push(Document {
                    server: server.name().into(),
                    tool: tool.clone(),
                });
            }
        }
        lexicon.split_compounds(texts.iter_mut().flat_map(|fields| &mut fields[..2]));
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        let mut deprecated = Vec::new();
        for (at, Document { tool, .. }) in (0..).zip(&documents) {
            by_name
                .entry(words::name_key(&tool.name))
                .or_default()
                .push(at);
            if is_deprecated(tool) {
                deprecated.push(at);
            }
        }
        Self {
            postings: postings(&texts, &lexicon),
            documents,
            lexicon,
            by_name,
            deprecated,
        }
    }

    /// The number of hits, and the best `count` of them in order.
    /// `similarity` holds each document's closeness in meaning to the query.
    pub fn search(
        &self,
        query: &str,
        similarity: Option<&[f32]>,
        count: usize,
    ) -> (usize, Vec<&Document>) {
        let mut scores = self.lexical_scores(query);
        if let Some(similarity) = similarity {
            fuse(&mut scores, similarity);
        }
        for at in &self.deprecated {
            scores[*at as usize] /= 2.0;
        }
        let named = self.named(query);
        if !named.is_empty() {
            let lead = 1.0 + highest(&scores);
            named.iter().for_each(|at| scores[*at as usize] += lead);
        }
        let total = scores.iter().filter(|score| **score > 0.0).count();
        (
            total,
            best(&scores, count)
                .into_iter()
                .map(|at| &self.documents[at])
                .collect(),
        )
    }

    /// The tools that the query names, by `tool` or `server/tool`. An exact spelling beats a respelling.
    fn named(&self, query: &str) -> Vec<u32> {
        let query = query.trim();
        let (server, name) = query.split_once('/').unwrap_or_default();
        let called = |name: &str| {
            self.by_name
                .get(&words::name_key(name))
                .into_iter()
                .flatten()
                .copied()
        };
        let mut named: Vec<_> = called(name)
            .filter(|at| {
                self.documents[*at as usize]
                    .server
                    .eq_ignore_ascii_case(server)
            })
            .chain(called(query))
            .collect();
        let is_exact =
            |at: &u32| [query, name].contains(&self.documents[*at as usize].tool.name.as_str());
        if named.iter().any(is_exact) {
            named.retain(is_exact);
        }
        named
    }

    fn lexical_scores(&self, query: &str) -> Vec<f32> {
        let mut scores = vec![0.0; self.documents.len()];
        // A word counts once in a document, by the best of its readings.
        let mut word_scores = vec![0.0_f32; self.documents.len()];
        for readings in self.lexicon.read(query) {
            // A rare synonym must not outweigh the common word that it stands for.
            let ceiling = readings
                .first()
                .filter(|first| first.weight >= 1.0)
                .map_or(f32::MAX, |own| self.rarity(own.term));
            for reading in readings {
                let weight = reading.weight * self.rarity(reading.term).min(ceiling);
                for &(document, strength) in &self.postings[reading.term as usize] {
                    let so_far = &mut word_scores[document as usize];
                    *so_far = so_far.max(weight * strength);
                }
            }
            for (score, of_word) in scores.iter_mut().zip(&mut word_scores) {
                *score += std::mem::take(of_word);
            }
        }
        scores
    }

    fn rarity(&self, term: Term) -> f32 {
        let (all, holding) = (
            self.documents.len() as f32,
            self.postings[term as usize].len() as f32,
        );
        (1.0 + (all - holding + 0.5) / (holding + 0.5)).ln()
    }
}

/// Blends each score, as a share of the highest, with the document's closeness in meaning.
fn fuse(scores: &mut [f32], similarity: &[f32]) {
    let highest = highest(scores);
    for (score, meaning) in scores.iter_mut().zip(similarity) {
        if *score > 0.0 || *meaning >= LEAST_SIMILARITY {
            *score = LEXICAL_SHARE * *score / highest + (1.0 - LEXICAL_SHARE) * meaning.max(0.0);
        }
    }
}

fn highest(scores: &[f32]) -> f32 {
    scores.iter().copied().fold(f32::MIN_POSITIVE, f32::max)
}

/// Where the `count` highest scores above zero are, highest first. Of equals, the earlier wins.
fn best(scores: &[f32], count: usize) -> Vec<usize> {
    let shorten = |kept: &mut Vec<usize>| {
        kept.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
        kept.truncate(count);
    };
    // Most scores are below all that are kept, and cost one comparison.
    let (mut kept, mut least) = (Vec::new(), 0.0);
    for (at, score) in scores.iter().enumerate() {
        if *score > least {
            kept.push(at);
            if kept.len() / 2 > count {
                shorten(&mut kept);
                least = kept.last().map_or(f32::MAX, |last| scores[*last]);
            }
        }
    }
    shorten(&mut kept);
    kept
}

/// The words of each field, by their number in the lexicon.
type Fields = [Vec<u32>; FIELDS];

fn own_fields(server: &str, tool: &Tool, lexicon: &mut Lexicon) -> Fields {
    let definition = tool.fields();
    let annotations = definition.object("annotations").unwrap_or_default();
    let title = definition
        .text("title")
        .or(annotations.text("title"))
        .unwrap_or_default();
    let (mut names, mut details) = (String::new(), String::new());
    parameter_text(&tool.input_schema.to_value(), &mut names, &mut details);
    let description = text::clip(tool.description.as_deref().unwrap_or_default(), 4000);
    [
        &tool.name,
        server,
        &title,
        &description,
        &names,
        &details,
        "",
    ]
    .map(|text| lexicon.learn(text))
}

fn parameter_text(schema: &Value, names: &mut String, details: &mut String) {
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let values = schema::one_or_many(Some(value)).iter();
        match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(fields)) => {
                for (name, field) in fields {
                    names.extend([name, " "]);
                    parameter_text(field, names, details);
                }
            }
            ("description" | "enum", _) => details.extend(
                values
                    .filter_map(Value::as_str)
                    .flat_map(|text| [text, " "]),
            ),
            ("items" | "anyOf" | "oneOf" | "allOf", _) => {
                values.for_each(|inner| parameter_text(inner, names, details))
            }
            _ => {}
        }
    }
}

/// BM25F: each field's count is weighted and normalised by its length, and their sum saturates once.
fn postings(texts: &[Fields], lexicon: &Lexicon) -> Vec<Vec<(u32, f32)>> {
    let average: [f32; FIELDS] = std::array::from_fn(|field| {
        let lengths = texts
            .iter()
            .map(|fields| fields[field].len())
            .filter(|length| *length > 0);
        lengths.clone().sum::<usize>() as f32 / lengths.count().max(1) as f32
    });
    let mut postings = vec![Vec::<(u32, f32)>::new(); lexicon.term_count()];
    for (document, fields) in (0..).zip(texts) {
        for (field, words) in fields.iter().enumerate() {
            let weight = WEIGHTS[field] / (1.0 - B + B * words.len() as f32 / average[field]);
            for term in words.iter().flat_map(|word| lexicon.terms(*word)) {
                match postings[term as usize].last_mut() {
                    Some((last, count)) if *last == document => *count += weight,
                    _ => postings[term as usize].push((document, weight)),
                }
            }
        }
    }
    for list in &mut postings {
        list.iter_mut().for_each(|(_, count)| *count /= K1 + *count);
        list.shrink_to_fit();
    }
    postings
}

/// A tool that calls itself deprecated, as opposed to one that lists deprecated things.
fn is_deprecated(tool: &Tool) -> bool {
    let description = tool.description.as_deref().unwrap_or_default();
    let lower = description.to_lowercase();
    let marks = [
        "(deprecated",
        "[deprecated",
        "deprecated:",
        "tool is deprecated",
        ". deprecated",
    ];
    description.contains("DEPRECATED")
        || lower.trim_start().starts_with("deprecated")
        || marks.iter().any(|mark| lower.contains(mark))
}
