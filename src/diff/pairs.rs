//! Which case is compared with which.

use std::collections::{BTreeMap, BTreeSet};

use crate::domain::{Error, Result, Setting, Status, Value, text};
use crate::golden::{Case, Golden};

pub struct Pair<'a> {
    pub old: &'a Case,
    /// `None` if it is missing.
    pub new: Option<&'a Case>,
}

pub struct Pairs<'a> {
    pub old: &'a Golden,
    pub new: &'a Golden,
    /// The setting that tells the sides apart, within one run.
    pub by: Option<Setting>,
    pub all: Vec<Pair<'a>>,
    /// New cases without an old one.
    pub added: Vec<&'a Case>,
}

/// A skipped case promises nothing.
fn was_run(case: &&Case) -> bool {
    case.status != Status::Skipped
}

impl<'a> Pairs<'a> {
    pub fn between(old: &'a Golden, new: &'a Golden) -> Self {
        let mut unmatched: BTreeMap<String, &Case> = new.cases.iter().map(|case| (case.identity(), case)).collect();
        let all = old
            .cases
            .iter()
            .filter(was_run)
            .map(|case| Pair { old: case, new: unmatched.remove(&case.identity()) })
            .collect();
        Self { old, new, by: None, all, added: unmatched.into_values().filter(was_run).collect() }
    }

    /// Each case with the one that differs from it only in having `baseline` for the setting.
    pub fn within(run: &'a Golden, by: Setting, baseline: &str) -> Result<Self> {
        let wanted = Value::parse(by.spec().ty, baseline);
        let value = |case: &'a Case| case.key.0.settings.get(by);
        let rest = |case: &Case| {
            let mut key = case.key.0.clone();
            key.settings.remove(by);
            text::json(&key)
        };
        let (baselines, others): (Vec<&Case>, Vec<&Case>) =
            run.cases.iter().filter(|case| value(case).is_some()).partition(|case| value(case) == wanted.as_ref());
        if baselines.is_empty() {
            let values: BTreeSet<String> = others.iter().filter_map(|case| value(case)).map(Value::to_string).collect();
            let help = text::suggest_or_list(baseline, &values.iter().map(String::as_str).collect::<Vec<_>>());
            return Err(Error::invalid(format!("no case has {by}={baseline}")).help(help));
        }
        let baselines: BTreeMap<String, &Case> =
            baselines.into_iter().filter(was_run).map(|case| (rest(case), case)).collect();
        let mut pairs = Self { old: run, new: run, by: Some(by), all: Vec::new(), added: Vec::new() };
        for case in others.into_iter().filter(was_run) {
            match baselines.get(&rest(case)) {
                Some(old) => pairs.all.push(Pair { old, new: Some(case) }),
                None => pairs.added.push(case),
            }
        }
        Ok(pairs)
    }

    /// With their positions in `all`.
    pub fn matched(&self) -> impl Iterator<Item = (usize, &'a Case, &'a Case)> {
        self.all.iter().enumerate().filter_map(|(position, pair)| Some((position, pair.old, pair.new?)))
    }

    pub fn same_hardware(&self) -> bool {
        self.old.hardware() == self.new.hardware()
    }
}
