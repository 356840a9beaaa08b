//! The bare `NaN`, `Infinity` and `-Infinity` that Python writes into JSON, and strict parsers refuse.

/// Replaces each bare word with an empty list of the same length, so that every place in the text
/// stays where it was.
pub(crate) fn blank_non_finite(text: &str) -> String {
    replace_non_finite(text, |word| format!("[{}]", " ".repeat(word.len() - 2)))
}

/// Replaces `NaN`, `Infinity` and `-Infinity` wherever they stand outside a string.
pub(crate) fn replace_non_finite(text: &str, stand_in: impl Fn(&str) -> String) -> String {
    let mut out = String::with_capacity(text.len());
    let (mut rest, mut in_string, mut escaped) = (text, false, false);
    while let Some(c) = rest.chars().next() {
        let words = ["NaN", "Infinity", "-Infinity"];
        if !in_string && let Some(word) = words.into_iter().find(|word| rest.starts_with(word)) {
            out.push_str(&stand_in(word));
            rest = &rest[word.len()..];
            continue;
        }
        in_string ^= c == '"' && !escaped;
        escaped = in_string && c == '\\' && !escaped;
        out.push(c);
        rest = &rest[c.len_utf8()..];
    }
    out
}
