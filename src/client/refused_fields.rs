//! Adapting requests to a running server that refuses one of the fields which `plan` sends unasked.
//!
//! This happens only before the server has accepted any request of the case. The refused requests are kept as setup
//! calls, and each change gets a warning.
//!
//! # Fields that a server refuses
//!
//! Hosted APIs refuse some fields that `plan` sends unasked. If a running server refuses one by name before it has
//! accepted any request of the case, `plan` changes it and starts the case again. `max_tokens` becomes
//! `max_completion_tokens`, and `ignore_eos`, `seed`, `stream_options` and `temperature` are left out. A field stays if
//! the error only lists it among those that the server takes, repeats it with the rest of the request, or finds its
//! value out of range.
//!
//! Each change gets a warning, and the refused requests are kept in the launch's `setup` attachment. A `temperature`
//! that the plan set becomes a mismatch. A field that `extra-body` sets is never changed.

use std::sync::{Arc, Mutex, PoisonError};

use serde_json::{Map, Value};

use super::RequestError;

/// The fields that a request can do without.
const OPTIONAL_FIELDS: [&str; 4] = ["ignore_eos", "seed", "stream_options", "temperature"];

/// Words by which a server says that it does not take a field, as opposed to finding its value out of range.
const WORDS_OF_REFUSAL: [&str; 10] = [
    "unsupported",
    "not support",
    "unknown",
    "unexpected",
    "unrecognized",
    "extra_forbidden",
    "not permitted",
    "not allowed",
    "deprecated",
    "additional propert",
];

/// These words refuse a field too, unless the message also has one of the `WORDS_OF_RANGE`.
const WORDS_OF_INVALIDITY: [&str; 6] =
    ["invalid param", "invalid field", "invalid argument", "invalid key", "invalid request param", "not a valid param"];

const WORDS_OF_RANGE: [&str; 9] =
    ["must be", "should be", "between", "range", "too large", "too small", "exceed", "at most", "at least"];

/// After a refusal, each of these words begins a list of the fields that the server does take.
const WORDS_OF_A_LIST: [&str; 11] =
    ["supported", "allowed", "permitted", "valid", "accepted", "available", "known", "expected", "only", "use", "try"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FieldChange {
    /// `max_tokens` is sent as `max_completion_tokens`.
    RenameMaxTokens,
    LeaveOut(&'static str),
}

impl FieldChange {
    /// Lists the changes that may be made to requests. A field that the plan's `extra-body` sets is left as it is.
    pub fn all_for(extra_body: &Map<String, Value>) -> Vec<Self> {
        let mut changes = vec![Self::RenameMaxTokens];
        changes.extend(OPTIONAL_FIELDS.map(Self::LeaveOut));
        changes.retain(|change| !extra_body.contains_key(change.field()));
        changes
    }

    pub fn field(self) -> &'static str {
        match self {
            Self::RenameMaxTokens => "max_tokens",
            Self::LeaveOut(field) => field,
        }
    }

    pub fn apply(self, body: &mut Map<String, Value>) {
        let value = body.remove(self.field());
        if let (Self::RenameMaxTokens, Some(limit)) = (self, value) {
            body.insert("max_completion_tokens".to_owned(), limit);
        }
    }

    /// Says what was done, and how a plan can do it from the start.
    pub fn describe(self) -> String {
        let field = self.field();
        match self {
            Self::RenameMaxTokens => {
                "the server refused `max_tokens`, so it was sent as `max_completion_tokens`".into()
            }
            Self::LeaveOut(_) => format!(
                "the server refused `{field}`, so it was left out; `extra-body {field}=#null` does that from the start"
            ),
        }
    }

    /// Whether the error is a server's refusal of this change's field.
    fn would_cure(self, error: &RequestError) -> bool {
        let RequestError::Status { code: 400 | 422, message } = error else { return false };
        let message = message.to_lowercase();
        let is_about_a_value = WORDS_OF_RANGE.iter().any(|words| message.contains(words));
        let mut refusals = WORDS_OF_REFUSAL.to_vec();
        if !is_about_a_value {
            refusals.extend(WORDS_OF_INVALIDITY);
        }
        let message = without_echo(&message, self.field()).replace(".\n", ". ").replace("; ", ". ");
        message.split(". ").any(|sentence| refuses(sentence, self.field(), &refusals))
    }
}

/// If a message repeats the request's body, takes the field out of that, where it is a key in quotes.
fn without_echo(message: &str, field: &str) -> String {
    let mut message = message.replace('\\', "").replace('\'', "\"");
    if ["\"model\":", "\"messages\":", "\"prompt\":"].iter().any(|key| message.contains(key)) {
        message = message.replace(&format!("\"{field}\":"), "");
    }
    message
}

/// Whether the sentence has one of the `refusals`, and names the field before any list of those that the server takes.
fn refuses(sentence: &str, field: &str, refusals: &[&str]) -> bool {
    let Some(refusal_at) = refusals.iter().filter_map(|words| sentence.find(words)).min() else { return false };
    let (before, after) = sentence.split_at(refusal_at);
    if words_of(before).contains(&field) {
        return true;
    }
    let words = words_of(after);
    for (position, word) in words.iter().enumerate() {
        let is_negated = matches!(words[..position], [.., "not"] | [.., "not", "a"]);
        if WORDS_OF_A_LIST.contains(word) && !is_negated {
            return false;
        }
        if *word == field {
            return true;
        }
    }
    false
}

fn words_of(text: &str) -> Vec<&str> {
    let pieces = text.split(|character: char| !character.is_alphanumeric() && character != '_');
    pieces.filter(|piece| !piece.is_empty()).collect()
}

/// Looks at the end of each request for a refusal that a change would cure. All clones share one state.
#[derive(Clone, Default)]
pub struct RefusalWatch(Arc<Mutex<WatchState>>);

#[derive(Default)]
struct WatchState {
    /// The changes that have not been made. This is emptied once the server has accepted a request.
    possible: Vec<FieldChange>,
    needed: Option<FieldChange>,
}

impl RefusalWatch {
    pub fn new(possible: Vec<FieldChange>) -> Self {
        Self(Arc::new(Mutex::new(WatchState { possible, needed: None })))
    }

    /// Takes in how a request ended.
    pub fn note(&self, error: Option<&RequestError>) {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if state.needed.is_some() {
            return;
        }
        let Some(error) = error else { return state.possible.clear() };
        if let Some(position) = state.possible.iter().position(|change| change.would_cure(error)) {
            state.needed = Some(state.possible.remove(position));
        }
    }

    /// Whether further requests would be refused until a change is made.
    pub fn needs_change(&self) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).needed.is_some()
    }

    /// Rules out any further change, unless one is needed already. Returns whether none is.
    pub fn settle(&self) -> bool {
        self.note(None);
        !self.needs_change()
    }

    /// Returns the change that is needed, if any, and watches for the next.
    pub fn take_change(&self) -> Option<FieldChange> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).needed.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_fields_that_a_message_refuses_are_changed() {
        let cases: [(&str, &[&str]); 11] = [
            ("Invalid parameter: ignore_eos", &["ignore_eos"]),
            ("Invalid parameter: temperature must be between 0 and 1", &[]),
            ("Invalid parameter: 'max_tokens'. It exceeds the context.", &[]),
            ("Unknown parameter 'ignore_eos'. Supported parameters: max_tokens, seed, temperature", &["ignore_eos"]),
            ("unknown field `top_k`, expected one of `max_tokens`, `seed`, `temperature`", &[]),
            ("seed is not supported (allowed: max_tokens, temperature)", &["seed"]),
            ("Unrecognized request arguments supplied: ignore_eos, seed", &["ignore_eos", "seed"]),
            ("Additional properties are not allowed ('seed' was unexpected)", &["seed"]),
            ("1 validation error\nignore_eos\n  Extra inputs are not permitted", &["ignore_eos"]),
            ("Unknown field seed in {'max_tokens': 3, 'model': 'm', 'seed': 1, 'temperature': 0}", &["seed"]),
            ("Unsupported value: 'temperature' does not support 0. Only the default is supported.", &["temperature"]),
        ];
        for (message, expected) in cases {
            let error = RequestError::Status { code: 400, message: message.to_owned() };
            let mut changes = FieldChange::all_for(&Map::new());
            changes.retain(|change| change.would_cure(&error));
            let fields: Vec<&str> = changes.into_iter().map(FieldChange::field).collect();
            assert_eq!(fields, expected, "{message}");
        }
    }
}
