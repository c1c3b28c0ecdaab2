//! A pass over the text before the kdl crate sees it.
//!
//! The crate recurses on nesting and on comments until the stack overflows, and has only vague
//! words for the commonest slips. So comments are blanked, depth is capped, and those slips are
//! reported and patched here. Every byte keeps its offset.

use super::{Diagnostic, Diagnostics, Span};

const MAX_DEPTH: usize = 6;

/// `None` if parsing should not be tried.
pub fn prepare(source: &str, diagnostics: &mut Diagnostics) -> Option<String> {
    let mut out = String::with_capacity(source.len());
    let mut open_blocks = Vec::new();
    let mut dashes = 0;
    while let Some(first) = source[out.len()..].chars().next() {
        let (start, rest) = (out.len(), &source[out.len()..]);
        let span = |length| Span { start, end: start + length };
        let mut fatal = |length, message: &str, help: &str| {
            diagnostics.push(Diagnostic::error(span(length), message).help(help));
            None
        };
        if rest.starts_with("//") {
            out += &" ".repeat(rest.find('\n').unwrap_or(rest.len()));
        } else if rest.starts_with("/*") {
            let Some(length) = comment_length(rest) else {
                return fatal(2, "this comment never ends", "close it with */");
            };
            out += &" ".repeat(length);
        } else if rest.starts_with("/-") {
            dashes += 1;
            if dashes > 1 {
                return fatal(2, "`/-` follows another `/-`", "one is enough to comment out what follows");
            }
            out += "/-";
        } else if first.is_whitespace() {
            out.push(first);
        } else if rest.trim_start_matches('#').starts_with('"') {
            let Some(length) = string_length(rest) else {
                return fatal(
                    1,
                    "this string never ends",
                    "close it with \" on the same line; write a backslash as \\\\",
                );
            };
            dashes = 0;
            out += &rest[..length];
        } else {
            dashes = 0;
            match first {
                '{' if open_blocks.len() == MAX_DEPTH => {
                    return fatal(
                        1,
                        &format!("blocks are nested more than {MAX_DEPTH} deep"),
                        "a plan needs two levels: a phase and its cases",
                    );
                }
                '{' => open_blocks.push(span(1)),
                '}' if open_blocks.pop().is_none() => return fatal(1, "this `}` closes nothing", "remove it"),
                _ => {}
            }
            let word = &rest[..word_length(rest).max(first.len_utf8())];
            out += &patched(word, span(word.len()), diagnostics);
        }
    }
    if let Some(span) = open_blocks.pop() {
        diagnostics.push(Diagnostic::error(span, "this block never ends").help("close it with }"));
        return None;
    }
    Some(out)
}

fn word_length(rest: &str) -> usize {
    let ends = |(at, c): &(usize, char)| {
        c.is_whitespace()
            || "{}();=\"\\".contains(*c)
            || ["//", "/*", "/-"].iter().any(|opening| rest[*at..].starts_with(opening))
    };
    rest.char_indices().find(ends).map_or(rest.len(), |(at, _)| at)
}

/// A bare word, or a valid one of the same length in its place.
fn patched(word: &str, span: Span, diagnostics: &mut Diagnostics) -> String {
    let mut report = |message: String, help: String| diagnostics.push(Diagnostic::error(span, message).help(help));
    let number_like = word.trim_start_matches(['-', '+', '.']).starts_with(|c: char| c.is_ascii_digit());
    let is_number =
        || word.replace('_', "").parse::<f64>().is_ok() || ["0x", "0o", "0b"].iter().any(|base| word.starts_with(base));
    match word {
        "true" | "false" => {
            report(format!("bare `{word}` is KDL version 1"), format!("write #{word}"));
            return if word == "true" { "\"on\"" } else { "\"off\"" }.to_owned();
        }
        "#true" | "#false" | "#null" | "#nan" | "#inf" | "#-inf" => return word.to_owned(),
        _ if word.starts_with('#') => report(
            format!("`{word}` is not a KDL keyword"),
            "comments start with //; switches are #true and #false".into(),
        ),
        _ if word.starts_with(['“', '”', '‘', '’', '\'']) => {
            report("these are not KDL's quotation marks".into(), "use straight double quotes: \"".into())
        }
        _ if word.ends_with(',') && word.len() > 1 => {
            report("values are not separated by commas".into(), "separate them with spaces".into());
            return patched(word.trim_end_matches(','), span, &mut Diagnostics::default())
                + &" ".repeat(word.len() - word.trim_end_matches(',').len());
        }
        "," => {
            report("values are not separated by commas".into(), "separate them with spaces".into());
            return " ".to_owned();
        }
        _ if (number_like && !is_number())
            || word.contains(['/', '[', ']', '#'])
            || matches!(word, "null" | "nan" | "inf") =>
        {
            report(format!("`{word}` needs quotes"), format!("write \"{word}\""));
        }
        _ => return word.to_owned(),
    }
    super::syntax::PATCH.to_string().repeat(word.len())
}

fn comment_length(rest: &str) -> Option<usize> {
    let (mut depth, mut at) = (0_usize, 0);
    loop {
        match rest.as_bytes().get(at..at + 2)? {
            b"/*" => (depth, at) = (depth + 1, at + 2),
            b"*/" if depth == 1 => return Some(at + 2),
            b"*/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
}

fn string_length(rest: &str) -> Option<usize> {
    let hashes = &rest[..rest.find('"')?];
    let quotes = if rest[hashes.len()..].starts_with("\"\"\"") { "\"\"\"" } else { "\"" };
    let closing = format!("{quotes}{hashes}");
    let (bytes, mut at) = (rest.as_bytes(), closing.len());
    while !bytes.get(at..)?.starts_with(closing.as_bytes()) {
        at += match bytes.get(at)? {
            b'\\' if hashes.is_empty() => 2,
            b'\n' if quotes.len() == 1 => return None,
            _ => 1,
        };
    }
    Some(at + closing.len())
}
