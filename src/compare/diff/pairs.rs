//! Deciding which case is compared with which.
//!
//! Cases are matched by their key, which is the phase and the settings that the plan sets. A case that the old side
//! skipped has no results, so it needs no partner. One that only the new side skips is paired, and so is a finding.
//! Between an imported side and a measured one, cases are matched by their work.

use std::collections::{BTreeMap, BTreeSet};

use super::rules::DiffRules;
use super::same_work::ImportedWork;
use crate::compare::golden::{Golden, GoldenCase};
use crate::format::{FIRST_ANALYSIS, Setting, SettingValue, Settings, Status, claim};
use crate::metrics::GateChoice;
use crate::util::{Error, Result, text};

/// A case of the old side, and the case that it is compared with.
pub struct CasePair<'a> {
    pub old: &'a GoldenCase,
    /// The matching case of the new side, or `None` if it is missing there.
    pub new: Option<&'a GoldenCase>,
}

/// A pair that has a case on both sides.
#[derive(Clone, Copy)]
pub struct MatchedPair<'a> {
    /// The pair's position in [`Pairs::all`].
    pub position: usize,
    pub old: &'a GoldenCase,
    pub new: &'a GoldenCase,
}

impl<'a> MatchedPair<'a> {
    pub fn gate_choice(&self, rules: &'a DiffRules) -> GateChoice<'a> {
        GateChoice { old: self.old.into(), new: self.new.into(), overrides: &rules.gates }
    }
}

/// The two sides of a diff, with their cases paired. Within one run, both sides are the same golden.
pub struct Pairs<'a> {
    pub old: &'a Golden,
    pub new: &'a Golden,
    /// The setting that tells the sides apart within one run (`--by`), or `None` between two runs or goldens.
    pub by_setting: Option<&'a str>,
    pub all: Vec<CasePair<'a>>,
    /// The cases of the new side that have no old case to be compared with.
    pub added: Vec<&'a GoldenCase>,
    /// Within one run, those of `added` whose baseline the plan skips.
    pub with_skipped_baseline: Vec<&'a GoldenCase>,
    /// Within one run, the cases that are on neither side: those without the setting, baselines without a partner, and
    /// cases that are skipped like their baselines.
    pub left_out: Vec<&'a GoldenCase>,
    matched_by_work: bool,
}

impl<'a> Pairs<'a> {
    fn empty(old: &'a Golden, new: &'a Golden, by_setting: Option<&'a str>) -> Self {
        let (added, with_skipped_baseline, left_out) = Default::default();
        Self { old, new, by_setting, all: Vec::new(), added, with_skipped_baseline, left_out, matched_by_work: false }
    }

    /// Pairs each case of one golden with the case that has the same key in another.
    pub fn between(old: &'a Golden, new: &'a Golden) -> Self {
        let by_key = Self::by_key(old, new);
        // A map of the user's may give its rows the very keys of a plan's cases.
        if old.imported.is_some() == new.imported.is_some() || !by_key.matched().is_empty() {
            return by_key;
        }
        Self::by_work(old, new)
    }

    /// Pairs each imported case with the measured case that did its work. Several may share one.
    fn by_work(old: &'a Golden, new: &'a Golden) -> Self {
        let old_is_imported = old.imported.is_some();
        let (imported, measured) = if old_is_imported { (old, new) } else { (new, old) };
        let work = ImportedWork::of(&imported.cases);
        let measured_cases: Vec<&GoldenCase> = measured.cases.iter().filter(|case| was_run(case)).collect();

        let mut pairs = Self { matched_by_work: true, ..Self::empty(old, new, None) };
        let mut used = BTreeSet::new();
        for case in imported.cases.iter().filter(|case| was_run(case)) {
            let partner = work.partner(case, &measured_cases);
            used.extend(partner.map(|partner| &partner.name));
            match partner {
                _ if old_is_imported => pairs.all.push(CasePair { old: case, new: partner }),
                Some(partner) => pairs.all.push(CasePair { old: partner, new: Some(case) }),
                None => pairs.added.push(case),
            }
        }
        for case in measured_cases.into_iter().filter(|case| !used.contains(&case.name)) {
            if old_is_imported {
                pairs.added.push(case);
            } else {
                pairs.all.push(CasePair { old: case, new: None });
            }
        }
        pairs
    }

    pub fn is_by_work(&self) -> bool {
        self.matched_by_work
    }

    fn by_key(old: &'a Golden, new: &'a Golden) -> Self {
        let mut unmatched_by_key = BTreeMap::new();
        for case in &new.cases {
            unmatched_by_key.insert(case.key_json(), case);
        }

        let mut pairs = Self::empty(old, new, None);
        for case in &old.cases {
            if was_run(case) {
                let mut partner = unmatched_by_key.remove(&case.key_json());
                if partner.is_none() && old.analysis == FIRST_ANALYSIS {
                    partner = take_with_reordered_gpus(case, &mut unmatched_by_key);
                }
                pairs.all.push(CasePair { old: case, new: partner });
            }
        }
        // Pairing took each matched case out of the map, so those that are left are new.
        for case in unmatched_by_key.into_values() {
            if was_run(case) {
                pairs.added.push(case);
            }
        }
        pairs
    }

    /// Pairs the cases of one run. The old side is the cases in which `setting` has the value `baseline`. Each case
    /// with another value is paired with the baseline case that is like it in everything else.
    pub fn within(run: &'a Golden, setting: &'a str, baseline: &str) -> Result<Self> {
        let known_settings = Settings::names(run.cases.iter().map(|case| &case.key.0.settings));
        if !known_settings.contains(&setting) {
            let help = text::suggest_or_list(setting, &known_settings);
            return Err(Error::invalid(format!("no case sets `{setting}`")).help(help));
        }

        // The baseline was given as text. A case may hold it as that text, or parsed into a number or a flag.
        let mut baseline_forms = vec![claim::value_of(setting, baseline), baseline.into()];
        // Parsing sorts a list of GPUs, so it must not add `0,1` to the baseline `1,0` of a run that has both.
        if run.cases.iter().any(|case| case.key.0.settings.by_name(setting) == Some(&baseline.into())) {
            baseline_forms = vec![baseline.into()];
        }
        let mut baseline_cases = Vec::new();
        let mut other_cases = Vec::new();
        for case in &run.cases {
            match case.key.0.settings.by_name(setting) {
                Some(value) if baseline_forms.contains(value) => baseline_cases.push(case),
                Some(_) => other_cases.push(case),
                None => {}
            }
        }
        if baseline_cases.is_empty() {
            return Err(unknown_baseline_error(run, setting, baseline));
        }

        let mut baselines_by_key = BTreeMap::new();
        for case in baseline_cases {
            baselines_by_key.insert(key_json_without(case, setting), case);
        }
        let mut pairs = Self::empty(run, run, Some(setting));
        for case in other_cases {
            match baselines_by_key.get(&key_json_without(case, setting)) {
                Some(baseline) if was_run(baseline) => pairs.all.push(CasePair { old: baseline, new: Some(case) }),
                _ if !was_run(case) => {}
                skipped_baseline => {
                    pairs.added.push(case);
                    pairs.with_skipped_baseline.extend(skipped_baseline.map(|_| case));
                }
            }
        }
        pairs.left_out = pairs.cases_on_neither_side();
        Ok(pairs)
    }

    /// Pairs the named cases of one run, each as a baseline and its rival, which differ in `setting`.
    pub fn of_names(run: &'a Golden, setting: &'a str, names: &[[String; 2]]) -> Self {
        let cases_by_name: BTreeMap<&str, &GoldenCase> = run.cases.iter().map(|case| (&*case.name, case)).collect();
        let mut pairs = Self::empty(run, run, Some(setting));
        for [baseline, rival] in names {
            if let Some(old) = cases_by_name.get(baseline.as_str()) {
                pairs.all.push(CasePair { old, new: cases_by_name.get(rival.as_str()).copied() });
            }
        }
        pairs
    }

    /// Returns the cases of the one run that are neither in a pair nor added.
    fn cases_on_neither_side(&self) -> Vec<&'a GoldenCase> {
        let mut placed: BTreeSet<&str> = self.added.iter().map(|case| case.name.as_str()).collect();
        for pair in self.matched() {
            placed.extend([pair.old.name.as_str(), pair.new.name.as_str()]);
        }
        self.new.cases.iter().filter(|case| !placed.contains(case.name.as_str())).collect()
    }

    /// Whether both cases have a pinned input in this role, such as `engine`, with the same bytes.
    pub fn have_same_pin(&self, old: &GoldenCase, new: &GoldenCase, role: &str) -> bool {
        match (self.old.pin_of(old, role), self.new.pin_of(new, role)) {
            (Some(old_pin), Some(new_pin)) => old_pin.content == new_pin.content,
            _ => false,
        }
    }

    /// Returns the pairs that have a case on both sides.
    pub fn matched(&self) -> Vec<MatchedPair<'a>> {
        let mut matched = Vec::new();
        for (position, pair) in self.all.iter().enumerate() {
            if let Some(new) = pair.new {
                matched.push(MatchedPair { position, old: pair.old, new });
            }
        }
        matched
    }

    /// Says why the timings of two cases cannot be compared. Returns `None` if they are known to have run on the same
    /// hardware.
    pub fn hardware_mismatch(&self, old: &GoldenCase, new: &GoldenCase) -> Option<String> {
        match (self.old.hardware_of(old), self.new.hardware_of(new)) {
            (Some(old_hardware), Some(new_hardware)) if old_hardware == new_hardware => None,
            (Some(old_hardware), Some(new_hardware)) => {
                Some(format!("the hardware differs, so ratios have no verdict: {old_hardware} against {new_hardware}"))
            }
            _ => Some("the hardware of a side is not stated, so ratios have no verdict".to_owned()),
        }
    }
}

fn was_run(case: &GoldenCase) -> bool {
    case.status != Status::Skipped
}

/// Takes from `unmatched` a case that differs from `old` only in the order of its `gpus`. The first release sorted that
/// list, so this is the same case of the same plan.
fn take_with_reordered_gpus<'a>(
    old: &GoldenCase,
    unmatched: &mut BTreeMap<String, &'a GoldenCase>,
) -> Option<&'a GoldenCase> {
    let old_gpus = old.key.0.settings.get(Setting::Gpus)?;
    let old_key = key_json_without(old, Setting::Gpus.name());
    for case in unmatched.values().copied() {
        if let Some(gpus) = case.key.0.settings.text(Setting::Gpus)
            && SettingValue::parse_sorted_list(gpus).as_ref() == Some(old_gpus)
            && key_json_without(case, Setting::Gpus.name()) == old_key
        {
            return unmatched.remove(&case.key_json());
        }
    }
    None
}

/// Returns a case's key as JSON, less one setting. It is equal for cases that differ only in that setting.
fn key_json_without(case: &GoldenCase, setting: &str) -> String {
    let mut key = case.key.0.clone();
    key.settings.remove_named(setting);
    text::to_json(&key)
}

/// Makes the error for a baseline value that no case has. Its help offers the values that the cases do have.
fn unknown_baseline_error(run: &Golden, setting: &str, baseline: &str) -> Error {
    let mut values = BTreeSet::new();
    for case in &run.cases {
        if let Some(value) = case.key.0.settings.by_name(setting) {
            values.insert(value.to_string());
        }
    }
    let values: Vec<&str> = values.iter().map(String::as_str).collect();
    Error::invalid(format!("no case has {setting}={baseline}")).help(text::suggest_or_list(baseline, &values))
}
