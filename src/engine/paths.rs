//! Makes a path that was typed in a shell mean the same to a server that runs elsewhere.

use std::path::{Path, PathBuf};

use crate::catalog::schema::Shape;

/// A parameter whose name ends in one of these words, or its plural, names a file or a folder.
const PATH_WORDS: &[&str] = &[
    "path",
    "file",
    "filename",
    "filepath",
    "dir",
    "directory",
    "directories",
    "folder",
    "cwd",
    "workdir",
    "root",
    "repo",
    "repository",
    "source",
    "src",
    "destination",
    "dest",
    "dst",
];

/// These words show that a path leads into a document or a site, and not to a file.
const OTHER_PATH_WORDS: &[&str] = &[
    "json", "jsonpath", "jq", "xpath", "xml", "yaml", "url", "selector", "remote",
];

/// Whether a parameter's name, format or description says that it takes a path.
pub fn is_path(name: &str, shape: &Shape) -> bool {
    let name = words_of(name);
    let description = words_of(shape.description().unwrap_or_default());
    let has = |words: &[String], wanted: &[&str]| {
        words.iter().any(|word| wanted.contains(&word.as_str()))
    };
    if has(&name, OTHER_PATH_WORDS) || has(&description, &["jsonpath", "xpath", "jq"]) {
        return false;
    }
    let is_named_so = name.last().is_some_and(|last| {
        PATH_WORDS.contains(&last.as_str()) || PATH_WORDS.contains(&last.trim_end_matches('s'))
    });
    let has_format = shape.keyword("format").any(|format| {
        format
            .as_str()
            .is_some_and(|format| format.ends_with("path"))
    });
    let opening = &description[..description.len().min(3)];
    is_named_so
        || has_format
        || (has(opening, &["path", "paths", "directory", "folder"])
            && !has(opening, OTHER_PATH_WORDS))
}

/// Splits a text into lowercase words, also where a capital follows a small letter.
fn words_of(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for letter in text.chars() {
        if letter.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(letter);
        previous = letter;
    }
    let words = spaced.split(|letter: char| !letter.is_alphanumeric());
    words
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// Resolves the dots at the start of `value` against `cwd`, which holds no symlinks.
pub fn absolute(value: &str, cwd: &Path) -> String {
    let mut path = PathBuf::from(cwd);
    let mut rest = value;
    loop {
        let (first, after) = rest
            .split_once(std::path::is_separator)
            .unwrap_or((rest, ""));
        match first {
            "" if after.is_empty() => return path.display().to_string(),
            "" | "." => {}
            ".." => drop(path.pop()),
            _ => return path.join(rest).display().to_string(),
        }
        rest = after;
    }
}
