//! Finding the quoted strings in the text of a plan, for those who edit that text without parsing it.

use std::ops::Range;

use super::prescan::{block_comment_length, string_length};

/// Returns the byte range of each quoted string, raw string and string of several lines, with its quotes.
pub fn string_ranges(source: &str) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut position = 0;
    while let Some(character) = source[position..].chars().next() {
        let rest = &source[position..];
        let hashes = rest.len() - rest.trim_start_matches('#').len();
        let length = if rest.starts_with("//") {
            rest.find('\n').unwrap_or(rest.len())
        } else if rest.starts_with("/*") {
            block_comment_length(rest).unwrap_or(rest.len())
        } else if rest[hashes..].starts_with('"') {
            let length = string_length(rest).unwrap_or(rest.len());
            ranges.push(position..position + length);
            length
        } else {
            hashes.max(character.len_utf8())
        };
        position += length;
    }
    ranges
}
