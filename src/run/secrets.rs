//! Values that a child process gets and a run must never hold. In all that is stored, `[secret NAME]` stands for one.
//!
//! That text is the secret's *placeholder*. A secret is *distinctive* if it has at least `DISTINCTIVE_LENGTH` bytes.
//! A plan's *extras* are the arguments, variables and commands that it passes on as they are written.
//!
//! # How secrets are found
//!
//! Name a secret with `secret-env`, `api-key-env` or a header's `env=`. The child or the server gets its value, and the
//! run gets `[secret NAME]` in its place: in logs, answers, failure reasons, arguments, variables and the stored plan.
//!
//! - To pass one as an argument, in `extra-body` or in a URL's path, write `"[secret NAME]"` there, and export `NAME`.
//! - A key that the plan writes out is treated the same way: the password in a URL, and the value of a flag or variable
//!   whose name ends in `api-key`, `hf-token`, `hub-token`, `auth-token`, `access-token`, `secret` or `password`. A
//!   rerun asks for it under that name, such as `API_KEY`. So is a `header` whose name ends in `authorization`, `auth`,
//!   `key`, `token`, `secret`, `password` or `cookie`.
//! - Any other value that looks like a key gets a warning with its line, and **is stored as it is**, since a wrong
//!   guess would change the case. Examples are `Bearer …`, `sk-…`, `hf_…`, and the value of `--token`, `-hft` or
//!   `api_key=`.
//! - An engine's URL with credentials, or with a query other than `api-version`, is refused. So is a suite or script
//!   that holds a secret's value.
//! - A secret is recognised without the white space around it or a `Bearer` before it, and escaped for JSON, a URL or
//!   HTML. One that is encoded in another way, as in base64, is not.
//! - In logs, errors and answers, its first or last 16 bytes are enough, unless it is a path or an address. Where a
//!   log, an error or a failed answer was cut, its first 4 characters are enough.
//! - A value under 8 bytes is scrubbed only from logs and errors.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::format::{CaseConfig, Extras};
use crate::language::{self, Plan};
use crate::util::anonymous::Identity;
use crate::util::secret_search::{self, Extent, PLACEHOLDER_START, placeholder};
use crate::util::{Error, Result, text};

/// A shorter value would also be found in names and numbers, so it is scrubbed only from logs and errors.
const DISTINCTIVE_LENGTH: usize = 8;

/// A flag or an environment variable holds a key if its name ends in one of these.
const KEY_NAME_ENDINGS: [&str; 7] =
    ["API_KEY", "HF_TOKEN", "HUB_TOKEN", "AUTH_TOKEN", "ACCESS_TOKEN", "SECRET", "PASSWORD"];

/// A header holds a key if its name, in lower case, ends in one of these.
const KEY_HEADER_ENDINGS: [&str; 7] = ["authorization", "auth", "key", "token", "secret", "password", "cookie"];

#[derive(Default, Clone)]
pub struct Secrets {
    /// The value of each secret, by name.
    values: BTreeMap<String, String>,
    spellings: Vec<Spelling>,
    /// In an anonymous run, this is taken out of logs and errors too.
    pub identity: Option<Identity>,
}

/// One way in which a secret may appear in what a program writes.
#[derive(Clone)]
struct Spelling {
    name: String,
    placeholder: String,
    text: String,
    /// Whether it is so unlikely to appear by chance that it is scrubbed from everything.
    is_distinctive: bool,
}

impl Secrets {
    /// Collects what a plan could leak: the values of the variables that it names as secret, and any keys and passwords
    /// that are written out in its `source`.
    pub fn known_to(plan: &Plan, source: &str) -> Self {
        let all_extras = plan.all_extras();
        let mut secrets = Self::default();
        let declared_names = all_extras.iter().flat_map(|extras| &extras.secret_env).map(String::as_str);
        let header_values = all_extras.iter().flat_map(|extras| extras.headers.values());
        let names_in_headers = header_values.flat_map(|value| placeholder_names(value));
        for name in declared_names.chain(plan.api_key_names()).chain(names_in_headers) {
            if let Ok(value) = std::env::var(name) {
                secrets.add(name, &value);
            }
        }
        for value in plan.variables.values() {
            secrets.add_url_passwords(value);
        }
        secrets.add_url_passwords(source);
        for extras in all_extras {
            secrets.add_written_keys(extras);
        }
        secrets
    }

    /// Adds a secret with all its spellings, unless one of that name is known.
    fn add(&mut self, name: &str, value: &str) {
        if self.values.contains_key(name) {
            return;
        }
        self.values.insert(name.to_owned(), value.to_owned());
        let key = secret_search::bare_key(value);
        self.add_spellings(name, key, key.len() >= DISTINCTIVE_LENGTH);
        // A list of keys has commas and a cookie has `name=value;` pairs, and a server may repeat just one value.
        for part in key.split([',', ';']) {
            let value = cookie_value(part.trim());
            if value != key && value.len() >= DISTINCTIVE_LENGTH {
                self.add_spellings(name, value, !is_a_word(value) && value.len() >= 2 * DISTINCTIVE_LENGTH);
            }
        }
    }

    fn add_spellings(&mut self, name: &str, key: &str, is_distinctive: bool) {
        for text in secret_search::spellings(key) {
            self.spellings.push(Spelling {
                name: name.to_owned(),
                placeholder: placeholder(name),
                text,
                is_distinctive,
            });
        }
    }

    /// Adds the password of each `scheme://user:password@host` in the text. A proxy's URL may have one. An engine's URL
    /// may not, but the error that says so quotes the plan's line.
    fn add_url_passwords(&mut self, content: &str) {
        for after_scheme in content.split("://").skip(1) {
            let authority = after_scheme.split(['/', '"', '\n']).next().unwrap_or_default();
            if let Some((credentials, _host)) = authority.rsplit_once('@')
                && let Some((_user, password)) = credentials.split_once(':')
            {
                self.add_if_key("URL_PASSWORD", password);
            }
        }
    }

    /// Adds the values of those long flags, environment variables and headers whose names say that they are keys.
    fn add_written_keys(&mut self, extras: &Extras) {
        // A flag may take several keys, so it holds for every word up to the next flag.
        let mut long_flag = None;
        let arguments = extras.args.iter().chain(&extras.command);
        // `--flag=value` counts as two words.
        for word in arguments.flat_map(|argument| argument.splitn(2, '=')) {
            if word.starts_with("--") {
                long_flag = Some(word);
            } else if word.starts_with('-') {
                long_flag = None;
            } else if let Some(flag) = long_flag {
                self.add_if_key(flag, word);
            }
        }
        for (variable, value) in &extras.env {
            self.add_if_key(variable, value);
        }
        for (header, value) in &extras.headers {
            let name = header.to_lowercase();
            // Headers such as `X-Routing-Key` hold a plain word, which the plan may also use as a name.
            let is_a_label = name.ends_with("key") && !name.contains("api") && is_a_word(value);
            if !is_a_label && KEY_HEADER_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
                self.add_written(&variable_named_after(header), secret_search::bare_key(value));
            }
        }
    }

    /// Adds the value as a secret if its flag or variable is named like a key.
    fn add_if_key(&mut self, flag_or_variable: &str, value: &str) {
        let name = variable_named_after(flag_or_variable);
        if KEY_NAME_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
            self.add_written(&name, value);
        }
    }

    /// Adds a value that the plan writes out, if it is distinctive, is not yet known and holds no placeholder or `${`.
    /// A number is added to the name if that is taken.
    fn add_written(&mut self, name: &str, value: &str) {
        let is_only_a_reference = value.contains(PLACEHOLDER_START) || value.contains("${");
        let is_known = self.values.values().any(|known| known == value);
        if value.len() < DISTINCTIVE_LENGTH || is_only_a_reference || is_known {
            return;
        }
        let mut free_name = name.to_owned();
        let mut number = 1;
        while self.values.contains_key(&free_name) {
            number += 1;
            free_name = format!("{name}_{number}");
        }
        self.add(&free_name, value);
    }

    /// The names of the secrets that running a case needs: its `secret-env`, and those of its placeholders.
    pub fn needed_by(config: &CaseConfig) -> BTreeSet<String> {
        let mut names: BTreeSet<String> = config.secret_env.iter().cloned().collect();
        let CaseConfig { command, client, extra_body, headers, remote, .. } = config;
        let all_texts = text::to_json(&(command, client, extra_body, headers, remote));
        names.extend(placeholder_names(&all_texts).map(str::to_owned));
        names
    }

    /// Adds, from the environment, each secret that the configs need and that is not yet known. Fails if one is unset.
    pub fn completed<'a>(mut self, configs: impl IntoIterator<Item = &'a CaseConfig>) -> Result<Self> {
        for name in configs.into_iter().flat_map(Self::needed_by) {
            if self.values.contains_key(&name) {
                continue;
            }
            let Ok(value) = std::env::var(&name) else {
                return Err(Error::invalid(format!("the plan needs the secret {name}, which is not set"))
                    .help(format!("export {name} before running")));
            };
            self.add(&name, &value);
        }
        Ok(self)
    }

    /// The secrets of these names, as variables for a child's environment.
    pub fn values(&self, names: &[String]) -> BTreeMap<String, String> {
        let mut variables = self.values.clone();
        variables.retain(|name, _| names.contains(name));
        variables
    }

    /// Hides every secret in an engine's log or error, even one of which only a piece is left.
    pub fn scrub(&self, content: &str) -> String {
        self.anonymous(hide(content, self.spellings.iter(), Extent::AnyPiece))
    }

    /// Takes the author's identity out of a text, if the run is anonymous.
    pub(super) fn anonymous(&self, content: String) -> String {
        match &self.identity {
            Some(identity) => identity.hide(&content),
            None => content,
        }
    }

    /// Hides the distinctive secrets in a text, wherever it holds as much of one as `extent` says.
    pub(super) fn scrub_distinctive(&self, content: &str, extent: Extent) -> String {
        hide(content, self.distinctive_spellings(), extent)
    }

    fn distinctive_spellings(&self) -> impl Iterator<Item = &Spelling> {
        self.spellings.iter().filter(|spelling| spelling.is_distinctive)
    }

    /// The name and value of each distinctive secret, as it is and trimmed. These are the spellings that `reveal` can
    /// put back. The longest come first, since one may hold another.
    fn revealable_values(&self) -> Vec<(&str, &str)> {
        let mut secrets = Vec::new();
        for (name, value) in &self.values {
            secrets.extend([(name.as_str(), value.as_str()), (name.as_str(), value.trim())]);
        }
        secrets.dedup();
        secrets.retain(|(_, value)| value.len() >= DISTINCTIVE_LENGTH);
        secrets.sort_by_key(|(_, value)| Reverse(value.len()));
        secrets
    }

    /// Hides the distinctive secrets in a plan's text, in such a way that it is still valid KDL.
    pub fn scrub_plan(&self, source: &str) -> String {
        let mut scrubbed = source.to_owned();
        for (name, value) in self.revealable_values() {
            scrubbed = hide_in_plan(&scrubbed, name, &secret_search::json_escaped(value));
            scrubbed = hide_in_plan(&scrubbed, name, value);
        }
        scrubbed
    }

    /// Hides the distinctive secrets in the values that the user gave to a plan's variables.
    pub fn scrub_variables(&self, mut variables: BTreeMap<String, String>) -> BTreeMap<String, String> {
        for (name, secret) in self.revealable_values() {
            for value in variables.values_mut() {
                *value = value.replace(secret, &placeholder(name));
            }
        }
        variables
    }

    /// Hides the distinctive secrets in every text within a value.
    pub fn scrub_all<T: Serialize + DeserializeOwned>(&self, value: T) -> T {
        if self.spellings.is_empty() {
            return value;
        }
        rewrite_texts(value, &|content| self.scrub_distinctive(content, Extent::Whole))
    }

    /// Puts the secrets back in place of their placeholders, for what is executed or sent. A line end after a secret,
    /// as a file from Windows leaves one, is no part of it.
    pub fn reveal<T: Serialize + DeserializeOwned>(&self, value: T) -> T {
        rewrite_texts(value, &|content| {
            let mut revealed = content.to_owned();
            for (name, secret) in &self.values {
                revealed = revealed.replace(&placeholder(name), secret.trim_end_matches(['\r', '\n']));
            }
            revealed
        })
    }

    /// Fails if a distinctive secret is in a text that has to be stored as it is. `what` names that text for the user.
    pub fn refuse_in(&self, what: &str, content: &str) -> Result<()> {
        for Spelling { name, text, .. } in self.distinctive_spellings() {
            if content.contains(text) {
                let message = format!("the value of the secret {name} is in {what}, which the run would store");
                let help = "in the plan, write \"[secret NAME]\" for the whole value and export NAME; \
                            anywhere else, take it out or choose another secret";
                return Err(Error::invalid(message).help(help));
            }
        }
        Ok(())
    }
}

/// Puts a secret's placeholder wherever one of the spellings is found.
fn hide<'a>(content: &str, spellings: impl Iterator<Item = &'a Spelling>, extent: Extent) -> String {
    let mut finds = Vec::new();
    for Spelling { placeholder, text, .. } in spellings {
        let mut ranges = secret_search::find(content, text, extent);
        // A text may be scrubbed twice. Finding the placeholder too keeps a short secret from being found within it.
        ranges.extend(secret_search::find(content, placeholder, Extent::Whole));
        for range in ranges {
            finds.push((range, placeholder.as_str()));
        }
    }
    secret_search::replace(content, finds)
}

/// Returns what follows the name in `name=value`, or else the whole text. A base64 key may end in `=`.
fn cookie_value(pair: &str) -> &str {
    match pair.trim_end_matches('=').split_once('=') {
        Some((name, _)) => pair[name.len() + 1..].trim_matches('"'),
        None => pair,
    }
}

fn is_a_word(value: &str) -> bool {
    value.chars().all(|character| character.is_ascii_lowercase() || "-_.".contains(character))
}

/// Turns the name of a flag or a header, such as `--api-key`, into that of a variable, such as `API_KEY`.
fn variable_named_after(name: &str) -> String {
    name.trim_start_matches('-').to_uppercase().replace('-', "_")
}

/// Lists the name in each placeholder of the text.
fn placeholder_names(content: &str) -> impl Iterator<Item = &str> {
    let after_each_start = content.split(PLACEHOLDER_START).skip(1);
    after_each_start.filter_map(|rest| rest.split_once(']')).map(|(name, _)| name)
}

/// Replaces one spelling of a secret by its placeholder in the text of a plan. A placeholder has a space in it, so
/// outside a quoted string it gets quotes of its own.
fn hide_in_plan(source: &str, name: &str, spelling: &str) -> String {
    let strings = language::string_ranges(source);
    let mut hidden = String::new();
    let mut done = 0;
    for (start, _) in source.match_indices(spelling) {
        let next_string = strings.partition_point(|string| string.end <= start);
        let is_inside_quotes = strings.get(next_string).is_some_and(|string| string.contains(&start));
        let quote = if is_inside_quotes { "" } else { "\"" };
        hidden += &format!("{}{quote}{}{quote}", &source[done..start], placeholder(name));
        done = start + spelling.len();
    }
    hidden + &source[done..]
}

/// Rewrites every text within a value, by way of its JSON. The keys of maps are left alone. So is a text that its type
/// does not let change, such as a digest or the name of a variant, in which a secret can appear only by chance.
fn rewrite_texts<T: Serialize + DeserializeOwned>(value: T, rewrite: &dyn Fn(&str) -> String) -> T {
    let mut json = serde_json::to_value(&value).expect("our types have string keys and cannot fail to serialise");
    let mut changes = Vec::new();
    list_changes(&json, "", rewrite, &mut changes);
    if changes.is_empty() {
        return value;
    }
    // Each change is tried alone, so that one which the type refuses does not undo the others.
    for (pointer, new_text) in changes {
        let mut changed = json.clone();
        if let Some(place) = changed.pointer_mut(&pointer) {
            *place = Value::String(new_text.clone());
        }
        // An enum may read a name that it does not know as some other variant, so the text must also come back.
        if let Ok(typed) = T::deserialize(&changed)
            && text::to_json(&typed).contains(&text::to_json(&new_text))
        {
            json = changed;
        }
    }
    T::deserialize(&json).expect("our types read what they have written")
}

/// Adds the JSON pointer and the new text of each string that `rewrite` changes. `pointer` leads to `json` itself.
fn list_changes(json: &Value, pointer: &str, rewrite: &dyn Fn(&str) -> String, changes: &mut Vec<(String, String)>) {
    match json {
        Value::String(content) => {
            let new_text = rewrite(content);
            if new_text != *content {
                changes.push((pointer.to_owned(), new_text));
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                list_changes(item, &format!("{pointer}/{index}"), rewrite, changes);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                let step = name.replace('~', "~0").replace('/', "~1");
                list_changes(field, &format!("{pointer}/{step}"), rewrite, changes);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only(value: &str) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.add("K", value);
        secrets
    }

    #[test]
    fn a_value_is_found_quoted_and_cut_short() {
        let scrubbed = only("ab\"cdefgh").scrub("ab\"cdefgh, ab\\\"cdefgh, ab\"cd…, ab\\\"c…, ab\"cd.");
        assert_eq!(scrubbed, "[secret K], [secret K], [secret K]…, [secret K]…, ab\"cd.");
    }

    #[test]
    fn each_value_of_a_list_or_a_cookie_is_found() {
        assert_eq!(only("first-key,second-key").scrub("bad key second-key"), "bad key [secret K]");
        assert_eq!(only("theme=dark; session=Zm9vYmFyMTIz==").scrub("no Zm9vYmFyMTIz==, dark"), "no [secret K], dark");
    }

    #[test]
    fn scrubbing_twice_leaves_the_placeholder_whole() {
        let secrets = only("cre");
        assert_eq!(secrets.scrub(&secrets.scrub("key cre")), "key [secret K]");
    }
}
