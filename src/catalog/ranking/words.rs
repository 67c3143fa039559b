//! Cuts text and identifiers, in any script, into words.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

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
        // Thai and Lao, Myanmar, Khmer, kana, Han and Hangul.
        '\u{e00}'..='\u{eff}'
        | '\u{1000}'..='\u{109f}'
        | '\u{1780}'..='\u{17ff}'
        | '\u{3040}'..='\u{30ff}' => Class::Unspaced,
        '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{323af}' => {
            Class::Unspaced
        }
        _ if character.is_uppercase() => Class::Upper,
        _ if character.is_alphanumeric() || is_combining_mark(character) => Class::Lower,
        _ => Class::Separator,
    }
}

/// Calls `found` with each word in lower case. `getHTTPUrl` is three words, and `GitHub` is
/// two and then one. An unspaced script yields each character and each pair.
pub fn split(text: &str, mut found: impl FnMut(&str)) {
    let plain;
    let text = if text.is_ascii() {
        text
    } else {
        let is_accent = |character: &char| ('\u{300}'..='\u{36f}').contains(character);
        plain = text
            .nfkd()
            .filter(|character| !is_accent(character))
            .nfc()
            .collect::<String>();
        &plain
    };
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
    for run in text
        .split(|character| class(character) == Class::Separator)
        .filter(|run| !run.is_empty())
    {
        split_run(run, &mut emit);
    }
}

fn split_run(run: &str, emit: &mut impl FnMut(&str)) {
    let (mut start, mut parts, mut previous) = (0, 0, Class::Separator);
    for (at, character) in run.char_indices() {
        let (own, end) = (class(character), at + character.len_utf8());
        // The `s` of `URLs` starts no word.
        let starts_word = || run[end..].starts_with(char::is_lowercase) && &run[end..] != "s";
        let is_boundary = match (previous, own) {
            (Class::Separator, _) => false,
            (Class::Lower | Class::Digit, Class::Upper)
            | (Class::Unspaced, _)
            | (_, Class::Unspaced) => true,
            (Class::Upper, Class::Upper) => starts_word(),
            _ => false,
        };
        if is_boundary {
            emit(&run[start..at]);
            if (previous, own) == (Class::Unspaced, Class::Unspaced) {
                emit(&run[start..end]);
            }
            (start, parts) = (at, parts + 1);
        }
        previous = own;
    }
    emit(&run[start..]);
    if parts == 1 && run.is_ascii() {
        emit(run);
    }
}

/// Equal for `git_log`, `gitLog` and `git log`.
pub fn name_key(name: &str) -> String {
    name.chars()
        .filter(|character| character.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// An identifier as a model would have met it in prose.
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
