//! Keeps configured values out of logs, errors, listings and caches.

use std::path::Path;

use crate::json::Json;

pub const MASK: &str = "***";

/// The values given to one backend. Any of them may be a secret, so all are treated as one,
/// except for paths and for values so short that masking them would shred ordinary text.
#[derive(Clone, Debug, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn add(&mut self, value: &str) {
        if let Some(url) = url_in(value) {
            self.add_from_url(&url);
        }
        // A log shows a key line by line, a token without its scheme, and either inside JSON.
        let is_header = value.contains(": ") || value.split(' ').count() == 2;
        let token = value.rsplit(' ').next().filter(|_| is_header);
        let quoted = Json::from(value);
        value
            .lines()
            .chain(token)
            .chain([&quoted.as_str()[1..quoted.size() - 1]])
            .for_each(|part| self.add_part(part));
    }

    fn add_part(&mut self, part: &str) {
        let (part, path) = (part.trim(), Path::new(part));
        let is_path = path.is_absolute()
            && (path.exists()
                || path
                    .parent()
                    .is_some_and(|parent| parent.parent().is_some() && parent.exists()));
        if part.len() >= 6 && !is_path && !self.0.iter().any(|known| known == part) {
            // Longest first, so that masking one cannot break up another.
            self.0.insert(
                self.0.partition_point(|known| known.len() > part.len()),
                part.into(),
            );
        }
    }

    pub fn add_from_url(&mut self, url: &url::Url) {
        url.password()
            .into_iter()
            .chain([url.username()])
            .for_each(|part| self.add_part(part));
        url.query_pairs()
            .for_each(|(_, value)| self.add_part(&value));
    }

    pub fn add_from_arguments(&mut self, arguments: &[String]) {
        for (at, argument) in arguments.iter().enumerate() {
            if let Some(url) = url_in(argument) {
                self.add_from_url(&url);
            }
            if let Some(value) = secret_part(arguments, at) {
                self.add(value);
            }
        }
    }

    pub fn mask(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text: String, secret| {
            text.replace(secret, MASK)
        })
    }

    pub fn appear_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| text.contains(secret))
    }
}

/// `URL` or `NAME=URL`.
fn url_in(word: &str) -> Option<url::Url> {
    url::Url::parse(word)
        .ok()
        .or_else(|| url::Url::parse(word.split_once('=')?.1).ok())
}

/// The value of an argument that follows, or begins with, a name such as `--api-key`.
fn secret_part(arguments: &[String], at: usize) -> Option<&str> {
    let names_secret = |name: &str| {
        let name = name.to_lowercase();
        !name.contains('/')
            && [
                "key",
                "token",
                "secret",
                "pass",
                "auth",
                "credential",
                "header",
            ]
            .iter()
            .any(|word| name.contains(word))
    };
    let follows_flag = arguments[..at]
        .last()
        .is_some_and(|flag| flag.starts_with('-') && !flag.contains('=') && names_secret(flag));
    match arguments[at].split_once('=') {
        _ if follows_flag && !arguments[at].starts_with('-') => Some(&arguments[at]),
        Some((name, value)) if names_secret(name) => Some(value),
        _ => None,
    }
}

/// A command line or URL as it may be shown. References to variables are no secret, and stay.
pub fn masked_words(words: &[String]) -> Vec<String> {
    let hide = |word: &str, part: &str| {
        if part.is_empty() || part.starts_with('$') {
            word.into()
        } else {
            word.replace(part, MASK)
        }
    };
    let mask = |(at, word): (usize, &String)| {
        let mut shown =
            secret_part(words, at).map_or_else(|| word.clone(), |part| hide(word, part));
        if let Some((_, rest)) = word.split_once("://") {
            let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
            let (authority, path) = location.split_once('/').unwrap_or((location, ""));
            let login = authority.rsplit_once('@').map(|(login, _)| login);
            // Some services put the key in the path.
            let keys = path.split('/').filter(|segment| {
                segment.len() >= 24 && segment.contains(|c: char| c.is_ascii_digit())
            });
            let values = query
                .split('&')
                .filter_map(|pair| Some(pair.split_once('=')?.1))
                .filter(|value| value.len() >= 4);
            shown = login
                .into_iter()
                .chain(keys)
                .chain(values)
                .fold(shown, |shown, part| hide(&shown, part));
        }
        shown
    };
    words.iter().enumerate().map(mask).collect()
}
