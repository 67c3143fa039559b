//! Numbers the words of a catalog, and finds which of them a query's word may stand for.

use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};
use rustc_hash::{FxHashMap, FxHashSet};

use super::words;

/// The number of a stem, or of a word exactly as it is spelled. The index lists the documents that
/// hold each term.
pub type Term = u32;

/// One way to understand a word of a query: a term, and how much a match on it counts. The word's
/// own stem counts 1.
pub struct Reading {
    pub term: Term,
    pub weight: f32,
}

/// The weight that matching the exact spelling adds to matching the stem.
const SPELLING: f32 = 0.4;
/// The weight of a word from `synonyms.txt`.
const SYNONYM: f32 = 0.6;
/// The weight of a stem that begins alike. Stemming leaves some related words apart, such as
/// `visual` and `visualis`.
const RELATIVE: f32 = 0.5;
/// The weight of a word that the query's word may be a typo for, or the beginning of.
const CORRECTION: f32 = 0.7;
/// A longer word is ignored, since it is probably a key or a digest.
const LONGEST_WORD: usize = 40;

/// Every word that occurs in a catalog.
#[derive(Default)]
pub struct Lexicon {
    /// The term of each spelling, which also serves as the word's number.
    words: FxHashMap<Box<str>, Term>,
    /// The term of each stem.
    stems: FxHashMap<Box<str>, Term>,
    /// For each term, the term of its stem. A stem's entry is the stem itself.
    stem_of: Vec<Term>,
    /// The stems, grouped by their first five bytes. Relatives are looked for here.
    families: FxHashMap<[u8; 5], Vec<Box<str>>>,
    /// The spellings, grouped by first letter and length. Corrections are looked for here.
    alike: FxHashMap<(u8, usize), Vec<Box<str>>>,
}

static STOP_WORDS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| {
    lines(include_str!("stop_words.txt"))
        .flat_map(str::split_whitespace)
        .collect()
});

/// For each stem, the stems that mean much the same in software work.
static SYNONYMS: LazyLock<FxHashMap<String, Vec<String>>> = LazyLock::new(|| {
    let mut synonyms = FxHashMap::<_, Vec<_>>::default();
    for line in lines(include_str!("synonyms.txt")) {
        let (asked, meant) = line.split_once('>').unwrap_or((line, line));
        for word in asked.split_whitespace().map(stem) {
            let others: Vec<_> = meant
                .split_whitespace()
                .map(stem)
                .filter(|other| *other != word)
                .collect();
            synonyms.entry(word).or_default().extend(others);
        }
    }
    synonyms
});

/// Returns the lines of a word list, without its comments.
fn lines(text: &'static str) -> impl Iterator<Item = &'static str> {
    text.lines().filter(|line| !line.starts_with('#'))
}

fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(word).into()
}

fn is_ignored(word: &str) -> bool {
    STOP_WORDS.contains(word) || word.len() > LONGEST_WORD
}

/// Returns the letters of a word as a set of bits. Comparing two sets rules out most candidates for
/// a typo much faster than an edit distance does.
fn letter_set(word: &str) -> u32 {
    word.bytes().fold(0, |set, letter| set | 1 << (letter % 32))
}

impl Lexicon {
    /// Adds the words of `text` to the lexicon, and returns their numbers in order.
    pub fn learn(&mut self, text: &str) -> Vec<Term> {
        let mut numbers = Vec::new();
        words::split(text, |word| {
            if let Some(number) = self.words.get(word) {
                numbers.push(*number);
            } else if !is_ignored(word) {
                numbers.push(self.add(word));
            }
        });
        numbers
    }

    /// Adds a new word, and returns its number.
    fn add(&mut self, word: &str) -> Term {
        let stem_term = self.add_stem(&stem(word));
        let number = self.stem_of.len() as Term;
        self.stem_of.push(stem_term);
        self.words.insert(word.into(), number);
        let group = (word.as_bytes()[0], word.len());
        self.alike.entry(group).or_default().push(word.into());
        number
    }

    /// Returns the term of a stem, and adds the stem if it is new.
    fn add_stem(&mut self, stem: &str) -> Term {
        if let Some(term) = self.stems.get(stem) {
            return *term;
        }
        let term = self.stem_of.len() as Term;
        self.stem_of.push(term);
        self.stems.insert(stem.into(), term);
        if let Some(start) = stem.as_bytes().first_chunk() {
            self.families.entry(*start).or_default().push(stem.into());
        }
        term
    }

    /// Adds to each name the two known words that one of its words runs together, so that
    /// `weatherforecast` is also found by `weather` and by `forecast`.
    pub fn split_compounds<'a>(&self, names: impl Iterator<Item = &'a mut Vec<Term>>) {
        let mut compounds = FxHashMap::default();
        for (word, number) in &self.words {
            if let Some(halves) = self.halves(word) {
                compounds.insert(*number, halves);
            }
        }
        for name in names {
            let missing: Vec<Term> = name
                .iter()
                .filter_map(|word| compounds.get(word))
                .flatten()
                .filter(|half| !name.contains(half))
                .copied()
                .collect();
            name.extend(missing);
        }
    }

    /// Splits a word into two known words of at least three letters each, if it can be.
    fn halves(&self, word: &str) -> Option<[Term; 2]> {
        if word.len() < 7 || !word.is_ascii() {
            return None;
        }
        (3..=word.len() - 3).find_map(|at| {
            let (first, second) = word.split_at(at);
            Some([*self.words.get(first)?, *self.words.get(second)?])
        })
    }

    pub fn term_count(&self) -> usize {
        self.stem_of.len()
    }

    /// Returns the two terms that a word is indexed under: its spelling and its stem.
    pub fn terms(&self, word: Term) -> [Term; 2] {
        [word, self.stem_of[word as usize]]
    }

    /// Breaks a query into parts, each of which is a list of alternative readings and counts once
    /// in a score. Each word gives one part for its meanings, and a second for its exact spelling
    /// if the catalog has that.
    pub fn read(&self, query: &str) -> Vec<Vec<Reading>> {
        let mut words: Vec<String> = Vec::new();
        words::split(query, |word| words.push(word.into()));
        words.extend(self.joined_pairs(&words));

        let mut seen = FxHashSet::default();
        let mut parts = Vec::new();
        for word in &words {
            if is_ignored(word) || !seen.insert(word) {
                continue;
            }
            parts.push(self.readings(word));
            if let Some(&term) = self.words.get(word.as_str()) {
                parts.push(vec![Reading {
                    term,
                    weight: SPELLING,
                }]);
            }
        }
        parts
    }

    /// Returns the known words that two neighbours make when joined, so that `screen shot` also
    /// finds `screenshot` and `check out` finds `checkout`.
    fn joined_pairs(&self, words: &[String]) -> Vec<String> {
        words
            .windows(2)
            .filter(|pair| pair.iter().all(|word| word.is_ascii() && word.len() > 1))
            .map(|pair| pair.concat())
            .filter(|joined| self.words.contains_key(joined.as_str()))
            .collect()
    }

    /// Returns the stems that a query's word may stand for. Its own stem comes first, if the
    /// catalog has it.
    fn readings(&self, word: &str) -> Vec<Reading> {
        let stem = stem(word);
        let synonyms = SYNONYMS.get(&stem);
        let mut readings = Vec::new();
        if let Some(own) = self.reading(&stem, 1.0) {
            readings.push(own);
        } else if synonyms.is_none() {
            // Only a word that is known nowhere is taken for a typo.
            readings = self.corrections(word);
        }
        readings.extend(self.relatives(&stem));
        if let Some(synonyms) = synonyms {
            let known = synonyms
                .iter()
                .filter_map(|other| self.reading(other, SYNONYM));
            readings.extend(known);
        }
        readings
    }

    /// Returns a reading for `stem`, or `None` if the catalog does not have that stem.
    fn reading(&self, stem: &str, weight: f32) -> Option<Reading> {
        let term = *self.stems.get(stem)?;
        Some(Reading { term, weight })
    }

    /// Returns up to 16 other stems that share their first six bytes with `stem`, or their first
    /// five if one of the two has no more.
    fn relatives(&self, stem: &str) -> Vec<Reading> {
        let start = stem.as_bytes().first_chunk();
        let Some(family) = start.and_then(|start| self.families.get(start)) else {
            return Vec::new();
        };
        let is_relative = |other: &str| {
            other != stem && other.bytes().zip(stem.bytes()).take(6).all(|(a, b)| a == b)
        };
        family
            .iter()
            .filter(|other| is_relative(other))
            .take(16)
            .filter_map(|other| self.reading(other, RELATIVE))
            .collect()
    }

    /// Returns up to eight known words that an unknown one may be a typo for, or the beginning of.
    fn corrections(&self, word: &str) -> Vec<Reading> {
        if word.len() < 4 || !word.is_ascii() {
            return Vec::new();
        }
        let edits = if word.len() < 9 { 1 } else { 2 };
        let letters = letter_set(word);
        let is_typo_for = |known: &str| {
            known.len().abs_diff(word.len()) <= edits
                && (letter_set(known) ^ letters).count_ones() as usize <= 2 * edits
                && strsim::osa_distance(word, known) <= edits
        };
        let first_letter = word.as_bytes()[0];
        let lengths = word.len() - edits..=word.len() + 6;
        lengths
            .filter_map(|length| self.alike.get(&(first_letter, length)))
            .flatten()
            .filter(|known| known.starts_with(word) || is_typo_for(known))
            .take(8)
            .map(|known| Reading {
                term: self.stem_of[self.words[known] as usize],
                weight: CORRECTION,
            })
            .collect()
    }
}
