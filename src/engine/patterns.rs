//! Finding things in logs.

use regex::Regex;

macro_rules! pattern {
    ($source:literal) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($source).expect("a literal pattern, used by the tests"));
        &*PATTERN
    }};
}
pub(super) use pattern;

/// The first group of the pattern's last match.
pub fn last<'a>(pattern: &Regex, log: &'a str) -> Option<&'a str> {
    Some(pattern.captures_iter(log).last()?.get(1)?.as_str())
}

pub fn last_number(pattern: &Regex, log: &str) -> Option<u64> {
    last(pattern, log)?.replace(',', "").parse().ok()
}
