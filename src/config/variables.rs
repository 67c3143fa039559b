//! References such as `${NAME}` in a config.

#[derive(Debug, PartialEq, Eq)]
pub enum Reference<'a> {
    Variable(&'a str),
    /// VS Code's `${input:id}`, which is read from the variable of that name in upper snake case.
    Input(String),
    File(&'a str),
}

/// Replaces each reference by what `lookup` finds. What is filled in is never expanded again.
/// The error is the first reference that has neither a value nor a default.
pub fn expand<'a>(
    text: &'a str,
    mut lookup: impl FnMut(&Reference) -> Option<String>,
) -> Result<String, Reference<'a>> {
    let (mut out, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        out.push_str(before);
        rest = after;
        if let Some(escaped) = after
            .strip_prefix('$')
            .filter(|next| starts_reference(next))
        {
            out.push('$');
            rest = escaped;
        } else if let Some((reference, default, after)) = braced(after) {
            // As in a shell, the default also stands in for an empty value.
            let value = lookup(&reference).filter(|value| default.is_none() || !value.is_empty());
            out.push_str(&value.or(default.map(Into::into)).ok_or(reference)?);
            rest = after;
        } else {
            let name = leading_name(after);
            match (!name.is_empty())
                .then(|| lookup(&Reference::Variable(name)))
                .flatten()
            {
                Some(value) => (out, rest) = (out + &value, &after[name.len()..]),
                // `$sword` in a password or `$x` in a script is no reference, but `$API_KEY` is.
                None if name.len() < 2 || name.contains(char::is_lowercase) => out.push('$'),
                None => return Err(Reference::Variable(name)),
            }
        }
    }
    Ok(out + rest)
}

fn braced(text: &str) -> Option<(Reference<'_>, Option<&str>, &str)> {
    let (inner, after) = text.strip_prefix('{')?.split_once('}')?;
    let (name, default) = inner
        .split_once(":-")
        .map_or((inner, None), |(name, default)| (name, Some(default)));
    let reference = match name.split_once(':') {
        Some(("env", name)) => Reference::Variable(name),
        Some(("input", id)) => Reference::Input(
            id.to_uppercase()
                .replace(|c: char| !c.is_ascii_alphanumeric(), "_"),
        ),
        Some(("file", path)) => Reference::File(path),
        None if !name.is_empty() && leading_name(name) == name => Reference::Variable(name),
        _ => return None,
    };
    Some((reference, default, after))
}

fn leading_name(text: &str) -> &str {
    let end = text
        .find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .unwrap_or(text.len());
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        ""
    } else {
        &text[..end]
    }
}

fn starts_reference(after_dollar: &str) -> bool {
    after_dollar.starts_with('{') || !leading_name(after_dollar).is_empty()
}

/// Whether a value such as `${TOKEN}` or `Bearer ${TOKEN}` holds no secret of its own.
pub fn is_only_reference(text: &str) -> bool {
    !text.contains(":-")
        && expand(text, |_| Some(String::new()))
            .is_ok_and(|rest| rest != text && ["", "Bearer", "Basic"].contains(&rest.trim()))
}

/// What counts as a reference in some client's config.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Ours,
    /// `${NAME}` but not `$NAME`.
    Braced,
    /// `{env:NAME}` and `{file:path}`.
    OpenCode,
    None,
}

/// Rewrites `text` so that we read it as its own client does.
pub fn respell(text: &str, syntax: Syntax) -> String {
    let mut out = String::new();
    for (at, character) in text.char_indices() {
        let after = &text[at + character.len_utf8()..];
        let needs_dollar = match (character, syntax) {
            ('$', Syntax::Braced) => !leading_name(after).is_empty(),
            ('$', Syntax::None | Syntax::OpenCode) => starts_reference(after),
            ('{', Syntax::OpenCode) => after.starts_with("env:") || after.starts_with("file:"),
            _ => false,
        };
        if needs_dollar {
            out.push('$');
        }
        out.push(character);
    }
    out
}
