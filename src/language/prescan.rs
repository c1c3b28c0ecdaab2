//! A pass over the text of a file before the kdl crate sees it.
//!
//! The crate recurses on nesting and on comments until the stack overflows, and has only vague words for the
//! commonest mistakes. So comments are blanked, depth is capped, and those mistakes are reported and replaced with
//! valid text here. Every byte keeps its offset, so spans in the prepared text also fit the original.

use super::{Diagnostic, Diagnostics, Span};

/// The deepest nesting of blocks that is accepted.
const MAX_DEPTH: usize = 6;

/// The number of mistakes after which the rest of a file is not read.
const MAX_MISTAKES: usize = 1000;

/// The character that fills the place of a word that has been reported.
const PLACEHOLDER: char = '_';

/// Returns the text for the kdl crate to parse, or `None` after an error that makes parsing pointless.
pub fn prepare(source: &str, diagnostics: &mut Diagnostics) -> Option<String> {
    let scanner = Prescanner {
        source,
        prepared: String::with_capacity(source.len()),
        open_braces: Vec::new(),
        after_slashdash: false,
    };
    match scanner.scan_all(diagnostics) {
        Ok(prepared) => Some(prepared),
        Err(fatal_error) => {
            diagnostics.push(fatal_error);
            None
        }
    }
}

/// Tells whether a word looks like one that `prepare` puts in the place of a reported word.
pub fn is_placeholder(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|character| character == PLACEHOLDER)
}

/// The state of the pass. An `Err` from any of its methods is an error after which the pass cannot go on.
struct Prescanner<'a> {
    source: &'a str,
    /// The output so far. Its length is also the offset in `source` of the next token.
    prepared: String,
    /// Where each block that is still open begins.
    open_braces: Vec<Span>,
    /// Whether the last token, apart from spaces and comments, was `/-`, which comments out what follows it.
    after_slashdash: bool,
}

impl<'a> Prescanner<'a> {
    /// Scans the whole source, and returns the prepared text.
    fn scan_all(mut self, diagnostics: &mut Diagnostics) -> Result<String, Diagnostic> {
        while let Some(first) = self.rest().chars().next() {
            if diagnostics.errors_raised() >= MAX_MISTAKES {
                return Err(Diagnostic::error(None, format!("the rest was not read, after {MAX_MISTAKES} errors")));
            }
            self.scan_token(first, diagnostics)?;
        }
        if let Some(brace) = self.open_braces.pop() {
            return Err(Diagnostic::error(brace, "this block never ends").help("close it with }"));
        }
        Ok(self.prepared)
    }

    /// Moves past the next token, whose first character is `first`.
    fn scan_token(&mut self, first: char, diagnostics: &mut Diagnostics) -> Result<(), Diagnostic> {
        let rest = self.rest();
        if rest.starts_with("//") {
            // Reading the file has turned CR and CRLF into LF.
            let line_length = rest.find('\n').unwrap_or(rest.len());
            self.push_spaces(line_length);
        } else if rest.starts_with("/*") {
            self.blank_block_comment()?;
        } else if rest.starts_with("/-") {
            self.copy_slashdash()?;
        } else if first.is_whitespace() {
            self.prepared.push(first);
        } else if rest.trim_start_matches('#').starts_with('"') {
            self.after_slashdash = false;
            self.copy_string()?;
        } else {
            self.after_slashdash = false;
            self.track_braces(first)?;
            self.copy_or_replace_word(first, diagnostics);
        }
        Ok(())
    }

    fn blank_block_comment(&mut self) -> Result<(), Diagnostic> {
        let Some(length) = block_comment_length(self.rest()) else {
            let opening = self.next_span("/*".len());
            return Err(Diagnostic::error(opening, "this comment never ends").help("close it with */"));
        };
        self.push_spaces(length);
        Ok(())
    }

    /// Copies a `/-`, and fails if it directly follows another.
    fn copy_slashdash(&mut self) -> Result<(), Diagnostic> {
        if self.after_slashdash {
            let error = Diagnostic::error(self.next_span("/-".len()), "`/-` follows another `/-`");
            return Err(error.help("one is enough to comment out what follows"));
        }
        self.after_slashdash = true;
        self.prepared += "/-";
        Ok(())
    }

    fn copy_string(&mut self) -> Result<(), Diagnostic> {
        let rest = self.rest();
        let Some(length) = string_length(rest) else {
            let error = Diagnostic::error(self.next_span(1), "this string never ends");
            return Err(error.help("close it with \" on the same line; write a backslash as \\\\"));
        };
        self.prepared += &rest[..length];
        Ok(())
    }

    /// Opens or closes a block if the next character is a brace.
    fn track_braces(&mut self, next: char) -> Result<(), Diagnostic> {
        let span = self.next_span(1);
        if next == '{' {
            if self.open_braces.len() == MAX_DEPTH {
                let error = Diagnostic::error(span, format!("blocks are nested more than {MAX_DEPTH} deep"));
                return Err(error.help("a plan needs two levels: a phase and its cases"));
            }
            self.open_braces.push(span);
        } else if next == '}' {
            let opening = self.open_braces.pop();
            if opening.is_none() {
                return Err(Diagnostic::error(span, "this `}` closes nothing").help("remove it"));
            }
        }
        Ok(())
    }

    /// Copies an unquoted word or one mark of punctuation. A word with a mistake is reported and replaced.
    fn copy_or_replace_word(&mut self, first: char, diagnostics: &mut Diagnostics) {
        let rest = self.rest();
        // Punctuation has a word length of 0, so at least one character is taken.
        let length = word_length(rest).max(first.len_utf8());
        let word = &rest[..length];
        if let Some(mistake) = find_mistake(word) {
            diagnostics.push(mistake.diagnostic(word, self.next_span(length)));
        }
        self.prepared += &valid_word_of_same_length(word);
    }

    /// Returns the source that has not been scanned yet.
    fn rest(&self) -> &'a str {
        &self.source[self.prepared.len()..]
    }

    /// Returns the span of the next `length` bytes.
    fn next_span(&self, length: usize) -> Span {
        let start = self.prepared.len();
        Span { start, end: start + length }
    }

    fn push_spaces(&mut self, count: usize) {
        self.prepared += &" ".repeat(count);
    }
}

/// A common mistake in an unquoted word.
#[derive(Clone, Copy)]
enum WordMistake {
    /// `true` or `false` without the `#` that KDL version 2 wants.
    BareSwitch,
    UnknownKeyword,
    WrongQuotationMarks,
    TrailingComma,
    /// Numbers that are joined by commas, as in `1,2`.
    CommaBetweenNumbers,
    NeedsQuotes,
}

impl WordMistake {
    fn diagnostic(self, word: &str, span: Span) -> Diagnostic {
        match self {
            Self::BareSwitch => {
                Diagnostic::error(span, format!("bare `{word}` is KDL version 1")).help(format!("write #{word}"))
            }
            Self::UnknownKeyword => Diagnostic::error(span, format!("`{word}` is not a KDL keyword"))
                .help("comments start with //; switches are #true and #false"),
            Self::WrongQuotationMarks => {
                Diagnostic::error(span, "these are not KDL's quotation marks").help("use straight double quotes: \"")
            }
            Self::TrailingComma => {
                Diagnostic::error(span, "values are not separated by commas").help("separate them with spaces")
            }
            Self::CommaBetweenNumbers => Diagnostic::error(span, "a list with commas needs quotes")
                .help(format!("write \"{word}\", or separate the values with spaces")),
            Self::NeedsQuotes => {
                Diagnostic::error(span, format!("`{word}` needs quotes")).help(format!("write \"{word}\""))
            }
        }
    }
}

/// Returns the mistake in an unquoted word, or `None` if it has none of the common ones.
fn find_mistake(word: &str) -> Option<WordMistake> {
    match word {
        "true" | "false" => Some(WordMistake::BareSwitch),
        "#true" | "#false" | "#null" | "#nan" | "#inf" | "#-inf" => None,
        "null" | "nan" | "inf" => Some(WordMistake::NeedsQuotes),
        _ if word.ends_with(',') && find_mistake(word.trim_end_matches(',')).is_none() => {
            Some(WordMistake::TrailingComma)
        }
        _ if word.starts_with('#') => Some(WordMistake::UnknownKeyword),
        _ if word.starts_with(['“', '”', '‘', '’', '\'']) => Some(WordMistake::WrongQuotationMarks),
        _ if word.ends_with(',') => Some(WordMistake::TrailingComma),
        _ if word.contains(',') && word.split(',').all(starts_like_a_number) => Some(WordMistake::CommaBetweenNumbers),
        _ if starts_like_a_number(word) && !is_number(word) => Some(WordMistake::NeedsQuotes),
        _ if word.contains(['/', '[', ']', '#']) => Some(WordMistake::NeedsQuotes),
        _ => None,
    }
}

fn starts_like_a_number(word: &str) -> bool {
    let digits = word.trim_start_matches(['-', '+', '.']);
    digits.starts_with(|character: char| character.is_ascii_digit())
}

/// Accepts a decimal number, and anything with the prefix of another base, whose digits the kdl crate checks.
fn is_number(word: &str) -> bool {
    let is_decimal = word.replace('_', "").parse::<f64>().is_ok();
    is_decimal || word.starts_with("0x") || word.starts_with("0o") || word.starts_with("0b")
}

/// Returns the word itself if it has no mistake. Otherwise it returns a correction if one is clear, or a placeholder.
fn valid_word_of_same_length(word: &str) -> String {
    match find_mistake(word) {
        None => word.to_owned(),
        // A plan may write a switch as "on" or "off". With their quotes, these are as long as `true` and `false`.
        Some(WordMistake::BareSwitch) if word == "true" => "\"on\"".to_owned(),
        Some(WordMistake::BareSwitch) => "\"off\"".to_owned(),
        Some(WordMistake::TrailingComma) => {
            let without_commas = word.trim_end_matches(',');
            let padding = " ".repeat(word.len() - without_commas.len());
            valid_word_of_same_length(without_commas) + &padding
        }
        Some(_) => PLACEHOLDER.to_string().repeat(word.len()),
    }
}

/// Returns the length of the unquoted word that `text` starts with, which is 0 if it starts with punctuation.
fn word_length(text: &str) -> usize {
    for (offset, character) in text.char_indices() {
        let rest = &text[offset..];
        let is_separator = character.is_whitespace() || "{}();=\"\\".contains(character);
        let starts_comment = rest.starts_with("//") || rest.starts_with("/*") || rest.starts_with("/-");
        if is_separator || starts_comment {
            return offset;
        }
    }
    text.len()
}

/// Returns the length of the `/* */` comment that `text` starts with, or `None` if it never ends. Comments nest.
pub fn block_comment_length(text: &str) -> Option<usize> {
    let mut depth: usize = 0;
    let mut offset = 0;
    loop {
        match text.as_bytes().get(offset..offset + 2)? {
            b"/*" => {
                depth += 1;
                offset += 2;
            }
            b"*/" => {
                depth -= 1;
                offset += 2;
                if depth == 0 {
                    return Some(offset);
                }
            }
            _ => offset += 1,
        }
    }
}

/// Returns the length of the string that `text` starts with, quotes included, or `None` if it never ends.
///
/// A raw string, such as `#"a"#`, has no escapes. A string goes on over several lines only if it is in `"""`, or if a
/// backslash escapes the line end.
pub fn string_length(text: &str) -> Option<usize> {
    let (hashes, after_hashes) = text.split_at(text.find('"')?);
    let is_raw = !hashes.is_empty();
    let is_multi_line = after_hashes.starts_with("\"\"\"");
    let quotes = if is_multi_line { "\"\"\"" } else { "\"" };
    let closing = format!("{quotes}{hashes}");

    let bytes = text.as_bytes();
    let mut offset = hashes.len() + quotes.len();
    while !bytes.get(offset..)?.starts_with(closing.as_bytes()) {
        match bytes.get(offset)? {
            b'\\' if !is_raw => offset += escape_length(&text[offset..]),
            b'\n' if !is_multi_line => return None,
            _ => offset += 1,
        }
    }
    Some(offset + closing.len())
}

/// Returns the length of the escape that `text` starts with: a backslash and all the white space after it, or else a
/// backslash and one byte.
fn escape_length(text: &str) -> usize {
    let after_white_space = text[1..].trim_start();
    (text.len() - after_white_space.len()).max(2)
}
