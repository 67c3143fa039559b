//! The words of a catalog, and the ways in which a query's words can stand for them.

use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};
use rustc_hash::{FxHashMap, FxHashSet};

use super::words;

/// A stem, or a word as it is spelled. Each has its own list of documents.
pub type Term = u32;

/// One way to understand a word of a query.
pub struct Reading {
    pub term: Term,
    pub weight: f32,
}

/// What the exact spelling adds to the stem.
const SPELLING: f32 = 0.4;
const SYNONYM: f32 = 0.6;
/// A stem that begins alike, as `visual` and `visualis` do, which stemming leaves apart.
const RELATIVE: f32 = 0.5;
const CORRECTION: f32 = 0.7;
/// Longer runs are keys or digests.
const LONGEST_WORD: usize = 40;

#[derive(Default)]
pub struct Lexicon {
    /// A word's number is also the term of its spelling.
    words: FxHashMap<Box<str>, u32>,
    stems: FxHashMap<Box<str>, Term>,
    /// For each term that is a spelling, the term of its stem.
    stem_of: Vec<Term>,
    /// Stems by their first five bytes.
    families: FxHashMap<[u8; 5], Vec<Box<str>>>,
    /// Spellings by their first letter and length, which is where a typo is looked for.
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

fn lines(text: &'static str) -> impl Iterator<Item = &'static str> {
    text.lines().filter(|line| !line.starts_with('#'))
}

fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(word).into()
}

impl Lexicon {
    /// The numbers of the words in `text`.
    pub fn learn(&mut self, text: &str) -> Vec<u32> {
        let mut numbers = Vec::new();
        words::split(text, |word| match self.words.get(word) {
            Some(number) => numbers.push(*number),
            None if STOP_WORDS.contains(word) || word.len() > LONGEST_WORD => {}
            None => numbers.push(self.add(word)),
        });
        numbers
    }

    fn add(&mut self, word: &str) -> u32 {
        let number = self.stem_of.len() as u32;
        let mut new_stem = |stem: &str| {
            if let Some(start) = stem.as_bytes().first_chunk() {
                self.families.entry(*start).or_default().push(stem.into());
            }
            number + 1
        };
        let stem = *self
            .stems
            .entry(stem(word).into())
            .or_insert_with_key(|stem| new_stem(stem));
        self.stem_of
            .extend(std::iter::repeat_n(stem, if stem > number { 2 } else { 1 }));
        self.words.insert(word.into(), number);
        self.alike
            .entry((word.as_bytes()[0], word.len()))
            .or_default()
            .push(word.into());
        number
    }

    /// Adds the known words inside names that run them together, such as `weatherforecast`.
    pub fn split_compounds<'a>(&self, names: impl Iterator<Item = &'a mut Vec<u32>>) {
        let known = |part: &str| self.words.get(part).copied();
        let mut parts = FxHashMap::default();
        for (word, number) in self
            .words
            .iter()
            .filter(|(word, _)| word.len() >= 7 && word.is_ascii())
        {
            let halves = (3..=word.len() - 3)
                .find_map(|at| Some([known(&word[..at])?, known(&word[at..])?]));
            parts.extend(halves.map(|halves| (*number, halves)));
        }
        for name in names {
            let halves: Vec<u32> = name
                .iter()
                .filter_map(|word| parts.get(word))
                .flatten()
                .filter(|half| !name.contains(half))
                .copied()
                .collect();
            name.extend(halves);
        }
    }

    pub fn term_count(&self) -> usize {
        self.stem_of.len()
    }

    pub fn terms(&self, word: u32) -> [Term; 2] {
        [word, self.stem_of[word as usize]]
    }

    /// The parts of a query that each count once. A part's own stem, if known, is its first reading.
    pub fn read(&self, query: &str) -> Vec<Vec<Reading>> {
        let mut words: Vec<String> = Vec::new();
        words::split(query, |word| words.push(word.into()));
        // `screen shot` and `check out` also mean their joined forms.
        let joined = words
            .windows(2)
            .filter(|pair| pair.iter().all(|word| word.is_ascii() && word.len() > 1))
            .map(<[_]>::concat);
        let joined: Vec<_> = joined
            .filter(|word| self.words.contains_key(word.as_str()))
            .collect();
        let mut seen = FxHashSet::default();
        let mut parts = Vec::new();
        for word in words.iter().chain(&joined).filter(|word| {
            !STOP_WORDS.contains(word.as_str()) && word.len() <= LONGEST_WORD && seen.insert(*word)
        }) {
            parts.push(self.readings(word));
            parts.extend(self.words.get(word.as_str()).map(|term| {
                vec![Reading {
                    term: *term,
                    weight: SPELLING,
                }]
            }));
        }
        parts
    }

    fn readings(&self, word: &str) -> Vec<Reading> {
        let stem = stem(word);
        let reading = |stem: &str, weight| {
            self.stems.get(stem).map(|term| Reading {
                term: *term,
                weight,
            })
        };
        let synonyms = SYNONYMS.get(&stem);
        let own = reading(&stem, 1.0);
        let corrections = if own.is_none() && synonyms.is_none() {
            self.corrections(word)
        } else {
            Vec::new()
        };
        let family = stem
            .as_bytes()
            .first_chunk()
            .and_then(|start| self.families.get(start))
            .into_iter()
            .flatten();
        let is_relative = |other: &str| {
            other != stem && other.bytes().zip(stem.bytes()).take(6).all(|(a, b)| a == b)
        };
        let relatives = family
            .filter(|other| is_relative(other))
            .take(16)
            .filter_map(|other| reading(other, RELATIVE));
        let synonyms = synonyms
            .into_iter()
            .flatten()
            .filter_map(|other| reading(other, SYNONYM));
        own.into_iter()
            .chain(corrections)
            .chain(relatives)
            .chain(synonyms)
            .collect()
    }

    /// Known words that an unknown one may be a misspelling or the beginning of.
    fn corrections(&self, word: &str) -> Vec<Reading> {
        let edits = match word.len() {
            _ if !word.is_ascii() => return Vec::new(),
            0..4 => return Vec::new(),
            4..9 => 1,
            _ => 2,
        };
        let letters = |word: &str| {
            word.bytes()
                .fold(0u32, |set, letter| set | 1 << (letter % 32))
        };
        let is_slip = |known: &str| {
            known.len().abs_diff(word.len()) <= edits
                && (letters(known) ^ letters(word)).count_ones() as usize <= 2 * edits
                && strsim::osa_distance(word, known) <= edits
        };
        let candidates = (word.len() - edits..=word.len() + 6)
            .filter_map(|length| self.alike.get(&(word.as_bytes()[0], length)))
            .flatten();
        let close = candidates.filter(|known| known.starts_with(word) || is_slip(known));
        close
            .take(8)
            .map(|known| Reading {
                term: self.stem_of[self.words[known] as usize],
                weight: CORRECTION,
            })
            .collect()
    }
}
