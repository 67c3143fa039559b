//! Small operations on prose and names.

use std::borrow::Cow;

/// At most `max` characters, with an ellipsis where some were left out.
pub fn clip(text: &str, max: usize) -> Cow<'_, str> {
    match text.char_indices().nth(max) {
        Some((end, _)) => format!("{}…", text[..end].trim_end()).into(),
        None => text.into(),
    }
}

/// Joins them with line breaks. The first, which is often the only one and large, is not copied again.
pub fn joined_lines<'a>(mut texts: impl Iterator<Item = Cow<'a, str>>) -> String {
    let first = texts.next().unwrap_or_default().into_owned();
    texts.fold(first, |all, text| all + "\n" + &text)
}

pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// One word of a POSIX shell command.
pub fn shell_word(word: &str) -> String {
    let printable = word.replace(char::is_control, "?");
    shlex::try_quote(&printable).map_or_else(|_| printable.clone(), Cow::into_owned)
}

/// A name without the case and separators in which spellings of it differ.
fn folded(name: &str) -> String {
    name.chars()
        .filter(|c| !matches!(c, '_' | '-' | ' '))
        .flat_map(char::to_lowercase)
        .collect()
}

pub fn differs_only_in_style(given: &str, known: &str) -> bool {
    folded(given) == folded(known)
}

/// Whether `given` is more likely a slip for `known` than a name of its own.
pub fn is_near_miss(given: &str, known: &str) -> bool {
    let (given, known) = (folded(given), folded(known));
    let digits = |name: &str| name.matches(char::is_numeric).collect::<String>();
    // `line1` and `line2` are siblings, and so are `minLength` and `maxLength`.
    if given.len().abs_diff(known.len()) > 2 || digits(&given) != digits(&known) {
        return false;
    }
    let allowed = match given.chars().count().max(known.chars().count()) {
        0..4 => 0,
        9.. if given.chars().take(4).eq(known.chars().take(4)) => 2,
        _ => 1,
    };
    strsim::osa_distance(&given, &known) <= allowed
}

/// Also `isDryRun` and `dry_run_mode` for `dryRun`: a name of two words with one short word added.
pub fn is_near_miss_or_padded(given: &str, known: &str) -> bool {
    let is_compound = known.contains(['_', '-']) || known.chars().skip(1).any(char::is_uppercase);
    let (long, short) = (folded(given), folded(known));
    is_near_miss(given, known)
        || (is_compound
            && long.len() <= short.len() + 4
            && long.contains(&short)
            && !long.contains(char::is_numeric))
}

/// Up to three names that `given` may have been meant as, best first.
pub fn nearest<'a>(given: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let given = folded(&clip(given, 200));
    let likeness = |name: &str| {
        let name = folded(&clip(name, 200));
        let contains = given.len() >= 3 && name.contains(&given);
        strsim::normalized_damerau_levenshtein(&given, &name).max(if contains { 0.6 } else { 0.0 })
    };
    let mut close: Vec<_> = names
        .into_iter()
        .map(|name| (likeness(name), name))
        .collect();
    close.retain(|(likeness, _)| *likeness >= 0.55);
    close.sort_by(|a, b| b.0.total_cmp(&a.0));
    close.into_iter().take(3).map(|(_, name)| name).collect()
}

/// A sentence that offers `names`, with a leading space, or nothing.
pub fn did_you_mean(names: &[impl std::borrow::Borrow<str>]) -> String {
    if names.is_empty() {
        String::new()
    } else {
        format!(" Did you mean {}?", names.join(" or "))
    }
}
