//! The values of settings, and the set of values that describes one case.
//!
//! A `Setting` is one row of the table of settings, which gives it a name and a `ValueType`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::CpuSet;
use super::setting::{Setting, ValueType};

/// The longest duration that a setting accepts is a year, which keeps every deadline far from overflowing the clock.
const LONGEST_DURATION: Duration = Duration::from_secs(366 * 24 * 3600);

/// The largest number of layers that a setting accepts, which is far more than any model has.
const MAX_LAYERS: u64 = 99_999;

/// The value of one setting. Choices, lists and durations are held as text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum SettingValue {
    Flag(bool),
    Int(u64),
    Number(f64),
    Text(String),
}

impl SettingValue {
    /// Reads text as a value of the given type. Returns `None` if the type does not accept it.
    ///
    /// Values feed digests, so equal values always get the same form. For example, `1800s` becomes `30m`.
    pub fn parse(value_type: ValueType, text: &str) -> Option<Self> {
        match value_type {
            ValueType::Int(low, high) => parse_int(text, low, high),
            ValueType::Number(low, high) => parse_number(text, low, high),
            ValueType::List => parse_list(text),
            ValueType::Proportions => parse_proportions(text),
            ValueType::Layers if text == "all" => Some(Self::from(text)),
            ValueType::Layers => parse_int(text, 0, MAX_LAYERS),
            ValueType::Flag => parse_switch(text).map(Self::Flag),
            ValueType::Choice(words) => parse_choice(text, words),
            ValueType::Text if text.is_empty() => None,
            ValueType::Text => Some(Self::from(text)),
            ValueType::Duration => parse_duration(text),
            ValueType::Percentage => parse_percentage(text).map(|percent| Self::Text(format!("{percent}%"))),
        }
    }

    /// Reads a list of numbers and ranges in rising order, which is how the first release read every list.
    pub fn parse_sorted_list(text: &str) -> Option<Self> {
        let set: CpuSet = text.parse().ok()?;
        parse_list(&set.to_string())
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Returns the value of any number, whether it is whole or not.
    pub fn as_number(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::Number(number) => Some(*number),
            _ => None,
        }
    }

    /// Returns a percentage as a share from 0 to 1.
    pub fn as_share(&self) -> Option<f64> {
        Some(parse_percentage(self.as_text()?)? / 100.0)
    }

    pub fn as_int(&self) -> Option<u64> {
        match self {
            Self::Int(number) => Some(*number),
            _ => None,
        }
    }
}

fn parse_int(text: &str, low: u64, high: u64) -> Option<SettingValue> {
    let number = text.parse().ok()?;
    if (low..=high).contains(&number) { Some(SettingValue::Int(number)) } else { None }
}

fn parse_number(text: &str, low: f64, high: f64) -> Option<SettingValue> {
    let number: f64 = text.parse().ok()?;
    (low..=high).contains(&number).then(|| SettingValue::from(number))
}

/// Reads a list of numbers and ranges, which must not be empty. Ranges are expanded and repeats are dropped, but the
/// order stays, since it decides which device is the first: `3,0-1,3` becomes `3,0,1`.
fn parse_list(text: &str) -> Option<SettingValue> {
    let mut seen = BTreeSet::new();
    let mut numbers = Vec::new();
    for part in text.split(',') {
        // The numbers need not be those of CPUs. A `CpuSet` is used only because it reads this syntax.
        let range: CpuSet = part.parse().ok()?;
        if range.is_empty() {
            return None;
        }
        for number in range.iter() {
            if seen.insert(number) {
                numbers.push(number.to_string());
            }
        }
    }
    Some(SettingValue::Text(numbers.join(",")))
}

/// Reads numbers of which at least one is above zero. llama-bench parts them with `/`, and llama-server with `,`.
fn parse_proportions(text: &str) -> Option<SettingValue> {
    let mut numbers = Vec::new();
    for part in text.split([',', '/']) {
        numbers.push(part.trim().parse::<f64>().ok().filter(|number| (0.0..=1e9).contains(number))?.abs());
    }
    let words: Vec<String> = numbers.iter().map(f64::to_string).collect();
    numbers.iter().any(|number| *number > 0.0).then(|| SettingValue::Text(words.join(",")))
}

fn parse_switch(text: &str) -> Option<bool> {
    match text {
        "true" | "#true" | "on" => Some(true),
        "false" | "#false" | "off" => Some(false),
        _ => None,
    }
}

/// Reads one of `words`. Where `on` and `off` are among them, these may also be written as true and false.
fn parse_choice(text: &str, words: &[&str]) -> Option<SettingValue> {
    let word = match parse_switch(text) {
        Some(true) => "on",
        Some(false) => "off",
        None => text,
    };
    if words.contains(&word) { Some(SettingValue::from(word)) } else { None }
}

/// Reads a duration such as `1800s`, and returns it as text in its standard spelling, such as `30m`.
fn parse_duration(text: &str) -> Option<SettingValue> {
    let duration = humantime::parse_duration(text).ok()?;
    if duration > LONGEST_DURATION {
        return None;
    }
    Some(SettingValue::Text(humantime::format_duration(duration).to_string()))
}

/// Reads a percentage from 0 to below 100, such as `50%`, as the number before its sign.
fn parse_percentage(text: &str) -> Option<f64> {
    let percent: f64 = text.strip_suffix('%')?.trim_end().parse().ok()?;
    (0.0..100.0).contains(&percent).then_some(percent.abs())
}

impl From<f64> for SettingValue {
    /// A whole number that is not negative becomes an `Int`, so that `2` and `2.0` are the same value.
    fn from(number: f64) -> Self {
        if number.fract() == 0.0 && number >= 0.0 { Self::Int(number as u64) } else { Self::Number(number) }
    }
}

impl From<&str> for SettingValue {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl fmt::Display for SettingValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(flag) => flag.fmt(f),
            Self::Int(number) => number.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

/// The settings of a case, with their values.
///
/// They are keyed by name, so that a stored run keeps settings that this release does not know. A getter for one type,
/// such as `int`, returns `None` if the setting is not set or has another type.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Settings {
    /// These are in the order of their names. Cases share those that they have in common.
    entries: Vec<Arc<NamedValue>>,
}

#[derive(Debug, PartialEq)]
struct NamedValue {
    name: SettingName,
    value: SettingValue,
}

#[derive(Debug, PartialEq)]
enum SettingName {
    Known(Setting),
    Unknown(Box<str>),
}

impl NamedValue {
    fn name(&self) -> &str {
        match &self.name {
            SettingName::Known(setting) => setting.name(),
            SettingName::Unknown(name) => name,
        }
    }

    fn setting(&self) -> Option<Setting> {
        match self.name {
            SettingName::Known(setting) => Some(setting),
            SettingName::Unknown(_) => None,
        }
    }
}

impl Settings {
    pub fn get(&self, setting: Setting) -> Option<&SettingValue> {
        self.entries.iter().find(|entry| entry.setting() == Some(setting)).map(|entry| &entry.value)
    }

    pub fn by_name(&self, name: &str) -> Option<&SettingValue> {
        Some(&self.entries[self.find_place(name).ok()?].value)
    }

    /// Returns the position of the entry with this name, or as the error the position that it would have.
    fn find_place(&self, name: &str) -> Result<usize, usize> {
        self.entries.binary_search_by(|entry| entry.name().cmp(name))
    }

    pub fn set(&mut self, setting: Setting, value: SettingValue) {
        self.insert(NamedValue { name: SettingName::Known(setting), value });
    }

    /// Sets a value under any name. Imported results may have settings that are not in the table.
    pub fn set_named(&mut self, name: &str, value: SettingValue) {
        match Setting::named(name) {
            Some(setting) => self.set(setting, value),
            None => self.insert(NamedValue { name: SettingName::Unknown(name.into()), value }),
        }
    }

    fn insert(&mut self, entry: NamedValue) {
        match self.find_place(entry.name()) {
            Ok(position) => self.entries[position] = Arc::new(entry),
            Err(position) => self.entries.insert(position, Arc::new(entry)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn remove_named(&mut self, name: &str) {
        self.entries.retain(|entry| entry.name() != name);
    }

    /// Sets the value only if the setting has none yet.
    pub fn set_default(&mut self, setting: Setting, value: SettingValue) {
        if self.get(setting).is_none() {
            self.set(setting, value);
        }
    }

    pub fn remove(&mut self, setting: Setting) {
        self.remove_named(setting.name());
    }

    /// Replaces each entry that `other` has too with that one.
    pub fn share_memory_with(&mut self, other: &Self) {
        for entry in &mut self.entries {
            if let Some(equal) = other.entries.iter().find(|others| *others == entry) {
                *entry = equal.clone();
            }
        }
        self.entries.shrink_to_fit();
    }

    /// Returns every name with its value, in alphabetical order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &SettingValue)> {
        self.entries.iter().map(|entry| (entry.name(), &entry.value))
    }

    /// Returns every name that any of the cases has. The known settings come first, in the order of the table, and the
    /// others follow in alphabetical order.
    pub fn names<'a>(cases: impl IntoIterator<Item = &'a Self>) -> Vec<&'a str> {
        let mut distinct_names = BTreeSet::new();
        for settings in cases {
            for (name, _) in settings.iter() {
                distinct_names.insert(name);
            }
        }
        let mut names = Vec::from_iter(distinct_names);
        names.sort_by_key(|name| position_in_table(name));
        names
    }

    /// Returns the names whose value is not the same in all the cases, in the same order as `names`.
    /// A name that only some of the cases have is among them.
    pub fn varying<'a>(cases: impl IntoIterator<Item = &'a Self>) -> Vec<&'a str> {
        let cases = Vec::from_iter(cases);
        let mut varying = Vec::new();
        for name in Self::names(cases.iter().copied()) {
            let first_value = cases[0].by_name(name);
            if cases.iter().any(|settings| settings.by_name(name) != first_value) {
                varying.push(name);
            }
        }
        varying
    }

    /// Returns the settings that are in the table, with their values, in alphabetical order.
    pub fn known(&self) -> impl Iterator<Item = (Setting, &SettingValue)> {
        self.entries.iter().filter_map(|entry| Some((entry.setting()?, &entry.value)))
    }

    /// Returns a copy that has only the settings which are in the table and for which `keep` is true.
    pub fn filtered(&self, keep: impl Fn(Setting) -> bool) -> Self {
        let kept = self.entries.iter().filter(|entry| entry.setting().is_some_and(&keep));
        Self { entries: kept.cloned().collect() }
    }

    pub fn int(&self, setting: Setting) -> Option<u64> {
        self.get(setting)?.as_int()
    }

    /// Returns a count for which being unset means the same as zero, such as `depth`.
    pub fn int_or_zero(&self, setting: Setting) -> u64 {
        self.int(setting).unwrap_or(0)
    }

    pub fn number(&self, setting: Setting) -> Option<f64> {
        self.get(setting)?.as_number()
    }

    /// Whether the setting is set to this word.
    pub fn is(&self, setting: Setting, word: &str) -> bool {
        self.text(setting) == Some(word)
    }

    /// Whether the server may reuse earlier prompts, either because the plan allows it or because `depth` needs it.
    pub fn caches_prompts(&self) -> bool {
        self.is(Setting::PromptCache, "auto") || self.int_or_zero(Setting::Depth) > 0
    }

    /// Whether requests reuse connections. In a graph of the first release, which lacks the setting, they do not.
    pub fn keeps_connections(&self) -> bool {
        self.is(Setting::Connections, "keep-alive")
    }

    /// Whether each request has a time of its own, however many are in flight.
    pub fn schedules_requests(&self) -> bool {
        ["constant", "poisson", "recorded"].iter().any(|load| self.is(Setting::Load, load))
    }

    /// Whether requests are meant to differ in length.
    pub fn varies_lengths(&self) -> bool {
        self.get(Setting::Trace).is_some() || self.get(Setting::LengthSpread).is_some()
    }

    pub fn text(&self, setting: Setting) -> Option<&str> {
        self.get(setting)?.as_text()
    }

    pub fn flag(&self, setting: Setting) -> Option<bool> {
        match self.get(setting)? {
            SettingValue::Flag(flag) => Some(*flag),
            _ => None,
        }
    }

    pub fn duration(&self, setting: Setting) -> Option<Duration> {
        humantime::parse_duration(self.text(setting)?).ok()
    }

    /// Returns the type of the K cache or the V cache, for a `side` of `KvCacheK` or `KvCacheV`. If that setting is not
    /// set, `kv-cache` applies.
    pub fn kv_type(&self, side: Setting) -> Option<&str> {
        self.text(side).or(self.text(Setting::KvCache))
    }
}

/// Returns the index of the setting's row in the table, as a sort key. An unknown name sorts after all others.
fn position_in_table(name: &str) -> usize {
    match Setting::named(name) {
        // Imported results had these before `plan` knew them, and their columns must not move.
        Some(Setting::SplitMode | Setting::TensorSplit | Setting::Connections) | None => usize::MAX,
        Some(setting) => setting as usize,
    }
}

impl FromIterator<(Setting, SettingValue)> for Settings {
    fn from_iter<I: IntoIterator<Item = (Setting, SettingValue)>>(pairs: I) -> Self {
        let mut settings = Self::default();
        for (setting, value) in pairs {
            settings.set(setting, value);
        }
        settings
    }
}

impl Serialize for Settings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut settings = Self::default();
        for (name, value) in BTreeMap::<String, SettingValue>::deserialize(deserializer)? {
            settings.set_named(&name, value);
        }
        Ok(settings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_default_has_its_settings_type() {
        for setting in Setting::ALL {
            let info = setting.info();
            if let Some(default) = info.default {
                assert!(SettingValue::parse(info.ty, default).is_some(), "{setting}");
            }
        }
    }

    #[test]
    fn equal_values_have_one_spelling() {
        assert_eq!(SettingValue::parse(ValueType::Duration, "1800s"), Some("30m".into()));
        assert_eq!(SettingValue::parse(Setting::FlashAttention.info().ty, "true"), Some("on".into()));
    }
}
