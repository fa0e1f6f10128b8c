//! Keeps secrets out of messages.

use crate::environment::Substitution;
use crate::suggest;

/// The length from which a value is hidden even inside a word. A shorter value is hidden only as a
/// whole word, or `1` would be found in every number.
const SHORTEST_HIDDEN_ANYWHERE: usize = 4;

const SECRET_WORDS: [&str; 4] = ["password", "passphrase", "secret", "token"];
const SECRET_KEY_ENDINGS: [&str; 6] =
    ["password", "secret", "token", "key.pem", "api_key", ".config"];

/// Replaces resolved values, also as Rust and JSON quote them, with their references.
pub(crate) fn redact<'a>(
    text: &str,
    substitutions: impl IntoIterator<Item = &'a Substitution>,
) -> String {
    let mut spellings = Vec::new();
    for Substitution { reference, value } in
        substitutions.into_iter().filter(|s| !s.value.is_empty())
    {
        spellings.push((value.clone(), reference));
        for quoted in [format!("{value:?}"), serde_json::Value::from(value.as_str()).to_string()] {
            spellings.push((quoted[1..quoted.len() - 1].to_owned(), reference));
        }
    }
    spellings.sort_by_key(|(spelling, _)| std::cmp::Reverse(spelling.len()));

    let mut redacted = String::new();
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        let found = spellings.iter().find_map(|(spelling, reference)| {
            let after = rest.strip_prefix(spelling.as_str())?;
            let is_word = !redacted.ends_with(char::is_alphanumeric)
                && !after.starts_with(char::is_alphanumeric);
            (is_word || spelling.len() >= SHORTEST_HIDDEN_ANYWHERE)
                .then_some((reference.as_str(), after))
        });
        let (shown, after) = found.unwrap_or_else(|| rest.split_at(next.len_utf8()));
        redacted.push_str(shown);
        rest = after;
    }
    redacted
}

/// Replaces the values of secret-looking keys with `*`, one for each character.
/// It works on lines of text, since a file with a syntax error has no structure.
pub(crate) fn mask(text: &str) -> String {
    text.split('\n').map(|line| mask_line(&mask_urls(line))).collect::<Vec<_>>().join("\n")
}

/// Masks the password in a URL that has `USER:PASSWORD@` before its host.
fn mask_urls(line: &str) -> String {
    let parts = line.split("://").enumerate().map(|(index, part)| {
        let url = part.split(char::is_whitespace).next().filter(|_| index > 0);
        let credentials = url.and_then(|url| url.rsplit_once('@')?.0.split_once(':'));
        match credentials.filter(|(_, password)| !is_reference(password)) {
            Some((user, password)) => {
                let rest = &part[user.len() + 1 + password.len()..];
                format!("{user}:{}{rest}", "*".repeat(password.chars().count()))
            }
            None => part.to_owned(),
        }
    });
    parts.collect::<Vec<_>>().join("://")
}

fn mask_line(line: &str) -> String {
    let mut masked = String::with_capacity(line.len());
    let mut rest = line;
    let mut in_flow = false;
    while let Some(colon) = rest.find(':') {
        let (key, after) = rest.split_at(colon + 1);
        masked.push_str(key);
        in_flow |= key.contains('{');
        rest = after;
        // A mapping is no secret itself: its key may be a node named `tokens`.
        if is_secret(&key[..colon]) && !rest.trim_start().starts_with('{') {
            let value = rest.trim_start();
            masked.push_str(&rest[..rest.len() - value.len()]);
            let (value, after) = value.split_at(value_length(value, in_flow));
            if is_reference(value) {
                masked.push_str(value);
            } else {
                masked.extend(value.chars().map(|_| '*'));
            }
            rest = after;
        }
    }
    masked + rest
}

fn is_secret(key: &str) -> bool {
    let key = key.trim_end_matches(['"', '\'', ' ']).to_ascii_lowercase();
    // A misspelt key is the likeliest to be shown.
    let last_word = key.rsplit(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
    SECRET_KEY_ENDINGS.iter().any(|ending| key.ends_with(ending))
        || suggest::nearest(last_word, &SECRET_WORDS).is_some()
}

fn value_length(value: &str, in_flow: bool) -> usize {
    if !in_flow {
        return value.len();
    }
    let end = match value.chars().next() {
        // Where the quotes hold escapes, hide the rest of the line rather than parse them.
        Some('"' | '\'') if value.contains('\\') || value.contains("''") => None,
        Some(quote @ ('"' | '\'')) => value[1..].find(quote).map(|at| at + 2),
        Some('$') => value.find('}').map(|at| at + 1),
        // Up to the next key: an unquoted comma may be part of the secret.
        _ => value.find(": ").and_then(|key_end| value[..key_end].rfind(',')).or(value.rfind('}')),
    };
    end.unwrap_or(value.len())
}

/// Whether the value is a lone `${..}` with no default, which only names its secret.
fn is_reference(value: &str) -> bool {
    let inner = value.trim_matches(['"', '\'', ' ']).strip_prefix("${");
    inner
        .and_then(|inner| inner.strip_suffix('}'))
        .is_some_and(|name| !name.contains(":-") && !name.contains('}'))
}
