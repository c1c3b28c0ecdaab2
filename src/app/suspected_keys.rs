//! Texts of a plan that look like keys, but that `Secrets` does not take for secrets.
//!
//! These only get a warning. A guess can be wrong, and to replace a text would change the keys and ids of its cases.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::format::Extras;
use crate::language::{EngineSource, Plan};
use crate::util::{http, secret_search, text};

/// Patterns for a key in any text, each with the words that tell the user how it was recognised.
const KEY_PATTERNS: [(&str, &str); 6] = [
    (
        r#"(?:^|[^\w-])(?:[\w-]*(?i:token|secret|password|(?:api|access|secret|master)[_-]?key)|(?i:-*key|-hft))"?[=:] ?"?(?<key>\w[\w.+/=~-]{7,})"#,
        "is named like a key",
    ),
    (r#"\b[A-Z0-9_]+_KEY"?[=:] ?"?(?<key>\w[\w.+/=~-]{7,})"#, "is named like a key"),
    (
        r#"(?:^|[\s"'])(?:--(?:[\w-]*(?i:token|secret|password|api[_-]?key)|(?i:key))|(?i:-hft))"? +["']?(?<key>\w[\w.+/=~-]{7,})"#,
        "follows a flag for a key",
    ),
    (r"(?i:\bbearer|authorization[=:] ?(?:basic|token)) +(?<key>[\w.+/=~-]{8,})", "follows a word such as `Bearer`"),
    (r"://(?<key>[\w.+=~%-]{16,}):?@", "stands before the `@` of a URL"),
    (r"\b(?<key>(?:sk-|hf_|gsk_|ghp_|xai-|nvapi-|AKIA|AIza)[a-z_-]*[A-Z0-9][\w-]{4,})", "starts like a key"),
];

/// A part of a URL's path that has this many bytes, with both letters and digits, may be a key.
const SHORTEST_KEY_IN_A_PATH: usize = 16;

/// This stands for `\w`. Telling the letters of every script from its other characters would take 4 MB.
/// The patterns ignore case only in their words, since doing so for this class would take 27 ms in every run.
const WORD_CHARACTER: &str = "[[:word:][:^ascii:]]";

static COMPILED_PATTERNS: LazyLock<[(Regex, &str); 6]> = LazyLock::new(|| {
    KEY_PATTERNS.map(|(pattern, sign)| {
        (Regex::new(&pattern.replace(r"\w", WORD_CHARACTER)).expect("the pattern is valid"), sign)
    })
});

/// Matches a URL up to the end of the string or the word in which it stands.
static URL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"://[^\s"]+"#).expect("the pattern is valid"));

/// Each suspected key, with the words that say why it is suspected.
pub struct SuspectedKeys(BTreeMap<String, &'static str>);

impl SuspectedKeys {
    /// Looks through the plan's variables, extras and URLs, and through its `source`, whose comments a run stores too.
    pub fn in_plan(plan: &Plan, source: &str) -> Self {
        let mut suspects = Self(BTreeMap::new());
        suspects.search(source);
        for (name, value) in &plan.variables {
            suspects.search(&format!("{name}={value}"));
        }
        for extras in plan.all_extras() {
            suspects.search_extras(extras);
        }
        for engine in plan.engines.values() {
            if let EngineSource::Running { url, .. } = &engine.source {
                suspects.search_url(url);
            }
        }
        suspects
    }

    fn search_extras(&mut self, extras: &Extras) {
        for words in [&extras.args, &extras.command, &extras.server_command] {
            self.search(&words.join(" "));
        }
        for (name, value) in extras.env.iter().chain(&extras.headers) {
            self.search(&format!("{name}={value}"));
        }
        self.search(&text::to_json(&extras.extra_body));
    }

    fn search_url(&mut self, url: &str) {
        self.search(url);
        let (address, fragment) = url.split_once('#').unwrap_or((url, ""));
        if !fragment.is_empty() {
            self.suspect(fragment, "follows the `#` of a URL");
        }
        let without_query = address.split('?').next().unwrap_or_default();
        let mut previous = "";
        // The first three parts are the scheme, the nothing between its slashes, and the host.
        for part in without_query.split('/').skip(3) {
            let is_mixed = part.contains(char::is_alphabetic) && part.contains(char::is_numeric);
            let names_a_model = matches!(previous, "deployments" | "models");
            if part.len() >= SHORTEST_KEY_IN_A_PATH && is_mixed && !names_a_model {
                self.suspect(part, "is a long code in a URL");
            }
            previous = part;
        }
    }

    fn search(&mut self, content: &str) {
        for (pattern, sign) in COMPILED_PATTERNS.iter() {
            for found in pattern.captures_iter(content) {
                self.suspect(&found["key"], sign);
            }
        }
    }

    fn suspect(&mut self, key: &str, sign: &'static str) {
        if !key.contains(secret_search::PLACEHOLDER_START) {
            self.0.entry(key.to_owned()).or_insert(sign);
        }
    }

    /// Returns a warning for each place that holds a suspected key: a line of the plan's `source`, or one of the
    /// `overrides` of its variables. No warning repeats the key.
    pub fn warnings(&self, source: &str, overrides: &BTreeMap<String, String>) -> Vec<String> {
        let mut warnings = Vec::new();
        for (key, sign) in &self.0 {
            let overridden = overrides.iter().find(|(_, value)| value.contains(key));
            let place = match (overridden, source.lines().position(|line| line.contains(key))) {
                (Some((name, _)), _) => format!("`--set {name}`"),
                (None, Some(index)) => format!("line {} of the plan", index + 1),
                (None, None) => "the plan".to_owned(),
            };
            warnings.push(format!(
                "{place} has a value that {sign}, and a run stores it as it is; \
                 if it is a secret, write \"[secret NAME]\" in its place and export NAME"
            ));
        }
        warnings.sort();
        warnings.dedup();
        warnings
    }
}

/// Returns a plan's text with stars in place of each suspected key, and of the credentials and the query of each URL,
/// for showing its errors. Every other byte keeps its position. The text need not be valid KDL.
pub fn with_keys_masked(source: &str) -> String {
    let mut masked = source.to_owned();
    for (pattern, _) in COMPILED_PATTERNS.iter() {
        for key in pattern.captures_iter(source).filter_map(|found| found.name("key")) {
            masked.replace_range(key.range(), &"*".repeat(key.len()));
        }
    }
    for url in URL.find_iter(source) {
        let start = url.start() + "://".len();
        let address = &source[start..url.end()];
        let (before_query, query) = address.split_once('?').unwrap_or((address, ""));
        // A password may have a slash in it, so the credentials are taken to run up to the last `@`.
        if let Some(length) = before_query.rfind('@') {
            masked.replace_range(start..start + length, &"*".repeat(length));
        }
        if !http::is_only_api_version(query) {
            masked.replace_range(url.end() - query.len()..url.end(), &"*".repeat(query.len()));
        }
    }
    masked
}
