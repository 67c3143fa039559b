//! Cuts text and identifiers, in any script, into words.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// The kinds of character that decide where one word ends and the next begins.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Lower,
    Upper,
    Digit,
    /// A script that puts no spaces between words.
    Unspaced,
    Separator,
}

fn class(character: char) -> Class {
    match character {
        'a'..='z' => Class::Lower,
        'A'..='Z' => Class::Upper,
        '0'..='9' => Class::Digit,
        '\0'..='\x7f' | '\u{30fb}' => Class::Separator,
        '\u{e00}'..='\u{eff}' // Thai and Lao
        | '\u{1000}'..='\u{109f}' // Myanmar
        | '\u{1780}'..='\u{17ff}' // Khmer
        | '\u{3040}'..='\u{30ff}' // Kana
        | '\u{3400}'..='\u{9fff}' // Han
        | '\u{ac00}'..='\u{d7af}' // Hangul
        | '\u{20000}'..='\u{323af}' // Han extensions
        => Class::Unspaced,
        _ if character.is_uppercase() => Class::Upper,
        _ if character.is_alphanumeric() || is_combining_mark(character) => Class::Lower,
        _ => Class::Separator,
    }
}

/// Calls `found` with each word of `text`, in lower case and without accents.
///
/// `getHTTPUrl` gives `get`, `http` and `url`. A name of two parts is also given whole, so `GitHub`
/// gives `git`, `hub` and `github`. A script without spaces gives each character and each pair of
/// neighbours.
pub fn split(text: &str, mut found: impl FnMut(&str)) {
    let text = without_accents(text);
    // One buffer serves for all the words, which saves an allocation for each.
    let mut lower = String::new();
    let mut emit = |word: &str| {
        lower.clear();
        if word.is_ascii() {
            lower.push_str(word);
            lower.make_ascii_lowercase();
        } else {
            lower.extend(word.chars().flat_map(char::to_lowercase));
        }
        found(&lower);
    };
    for run in text.split(|character| class(character) == Class::Separator) {
        if !run.is_empty() {
            split_run(run, &mut emit);
        }
    }
}

fn without_accents(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let is_accent = |character: &char| ('\u{300}'..='\u{36f}').contains(character);
    let unaccented = text.nfkd().filter(|character| !is_accent(character));
    unaccented.nfc().collect()
}

/// Splits a run of characters that has no separators, wherever its case or script changes.
fn split_run(run: &str, emit: &mut impl FnMut(&str)) {
    let mut start = 0;
    let mut boundaries = 0;
    let mut previous = Class::Separator;
    for (at, character) in run.char_indices() {
        let current = class(character);
        let end = at + character.len_utf8();
        let is_boundary = match (previous, current) {
            (Class::Separator, _) => false,
            (Class::Lower | Class::Digit, Class::Upper) => true,
            (Class::Unspaced, _) | (_, Class::Unspaced) => true,
            // The `U` of `HTTPUrl` starts a word, but the `L` of `URLs` does not.
            (Class::Upper, Class::Upper) => {
                let rest = &run[end..];
                rest.starts_with(char::is_lowercase) && rest != "s"
            }
            _ => false,
        };
        if is_boundary {
            emit(&run[start..at]);
            if previous == Class::Unspaced && current == Class::Unspaced {
                emit(&run[start..end]);
            }
            start = at;
            boundaries += 1;
        }
        previous = current;
    }
    emit(&run[start..]);
    if boundaries == 1 && run.is_ascii() {
        emit(run);
    }
}

/// Reduces a name to its letters and digits in lower case, so that `git_log`, `gitLog` and
/// `git log` compare equal.
pub fn name_key(name: &str) -> String {
    name.chars()
        .filter(|character| character.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// Puts spaces between the words of an identifier, so that it reads like the prose that an
/// embedding model was trained on.
pub fn spaced(name: &str) -> String {
    let mut out = String::new();
    for character in name.chars() {
        if character.is_uppercase() && out.ends_with(char::is_lowercase) {
            out.push(' ');
        }
        out.push(if character.is_alphanumeric() {
            character
        } else {
            ' '
        });
    }
    out
}
