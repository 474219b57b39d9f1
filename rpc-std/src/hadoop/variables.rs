//! `${key}` and `${env.NAME}` in a value, expanded by the rules of Java's `Configuration`.

use std::env;
use std::ops::Range;

/// How many variables Java expands in one value.
pub(super) const MAX_EXPANSIONS: usize = 20;

/// Expands variables from left to right, up to the first one that has no value. A value that refers to itself
/// stays as it is. Gives `None` if there are too many, as when two keys refer to each other.
pub(super) fn expand<'a>(value: &str, lookup: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    let mut text = value.to_owned();
    for _ in 0..MAX_EXPANSIONS {
        let Some(span) = first_variable(&text) else { return Some(text) };
        let name = &text[span.start + 2..span.end - 1];
        let Some(found) = from_environment(name).or_else(|| lookup(name).map(Into::into)) else {
            return Some(text);
        };
        if found.contains(&text[span.clone()]) {
            return Some(value.into());
        }
        text.replace_range(span, &found);
    }
    None
}

/// The first `${name}` whose name has no space or `$`. Of nested variables, that is the inner one.
fn first_variable(text: &str) -> Option<Range<usize>> {
    text.match_indices("${").find_map(|(start, _)| {
        let rest = &text[start + 2..];
        let len = rest.find(['}', ' ', '$']).filter(|&len| len > 0 && rest[len..].starts_with('}'))?;
        Some(start..start + len + 3)
    })
}

/// The value of `env.NAME`, `env.NAME-default` (if unset) or `env.NAME:-default` (if unset or empty).
fn from_environment(name: &str) -> Option<String> {
    let name = name.strip_prefix("env.")?;
    let Some((variable, default)) = name.split_once('-') else { return env::var(name).ok() };
    let value = match variable.strip_suffix(':') {
        Some(variable) => env::var(variable).ok().filter(|value| !value.is_empty()),
        None => env::var(variable).ok(),
    };
    Some(value.unwrap_or_else(|| default.into()))
}
