//! Grouping the rows of an import into cases, and naming the cases and the rows.
//!
//! A row is one launch of one case. Rows with the same phase and settings are launches of the same case, unless their
//! marks differ. A row's marks are its engine pin, model pin, hardware, command and name, and whatever it
//! lists under `apart`. Rows with different marks are never pooled: each mark that tells them apart becomes a setting of their cases.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::audit::{DistinctRow, RowCopy};
use crate::format::claim::ClaimedRow;
use crate::format::{CaseKey, Extras, SettingValue, Settings};
use crate::util::text;

/// The setting that a row's name becomes, where it is needed to tell cases apart.
const NAME_SETTING: &str = "case";

/// The rows of an import, sorted into cases.
pub struct GroupedRows<'a> {
    /// The rows that count, in the order of the file. Those about several cases or the whole campaign are among them,
    /// but belong to no case.
    pub rows: Vec<DistinctRow<'a>>,
    /// The rows that do not count, because an earlier row has the same id.
    pub copies: Vec<RowCopy<'a>>,
    pub cases: Vec<ImportedCase>,
}

pub struct ImportedCase {
    pub name: String,
    pub key: CaseKey,
    /// The position in `GroupedRows::rows` of each of the case's launches. There is at least one.
    pub row_positions: Vec<usize>,
}

impl<'a> GroupedRows<'a> {
    /// Sets aside the copies, sorts the other rows into cases, and names the cases and the rows.
    pub fn new(claims: &'a [ClaimedRow]) -> Self {
        let mut grouped = Self { rows: Vec::new(), copies: Vec::new(), cases: Vec::new() };
        grouped.add_rows_and_copies(claims);
        grouped.cases = group_into_cases(&grouped.rows);
        grouped.name_rows_after_cases();
        grouped
    }

    /// Returns what is claimed about each launch of a case.
    pub fn launches_of(&self, case: &ImportedCase) -> Vec<&'a ClaimedRow> {
        case.row_positions.iter().map(|&position| self.rows[position].claim).collect()
    }

    /// Adds each claim to `rows`, or to `copies` if an earlier one has its id.
    fn add_rows_and_copies(&mut self, claims: &'a [ClaimedRow]) {
        let mut position_by_id: HashMap<&str, usize> = HashMap::new();
        for claim in claims {
            if let Some(id) = &claim.id {
                if let Some(&original_position) = position_by_id.get(id.0.as_str()) {
                    self.copies.push(RowCopy { original_position, claim });
                    continue;
                }
                position_by_id.insert(&id.0, self.rows.len());
            }
            // `name_rows_after_cases` later replaces this name, unless the row belongs to no case.
            let name = stated_name(claim).unwrap_or("the campaign").to_owned();
            self.rows.push(DistinctRow { name, claim, settings: claim.settings.to_settings() });
        }
    }

    /// Gives each launch the name of its case, followed by `#1`, `#2` and so on if the case has several.
    fn name_rows_after_cases(&mut self) {
        for case in &self.cases {
            let has_several_launches = case.row_positions.len() > 1;
            for (launch_number, &position) in (1..).zip(&case.row_positions) {
                self.rows[position].name =
                    if has_several_launches { format!("{} #{launch_number}", case.name) } else { case.name.clone() };
            }
        }
    }
}

/// Returns the cases, phase by phase. Phases, and the cases within each, are in the order of their first rows.
fn group_into_cases(rows: &[DistinctRow<'_>]) -> Vec<ImportedCase> {
    let mut cases: Vec<ImportedCase> = Vec::new();
    let mut names = UniqueCaseNames::default();
    for phase in split_by_phase(rows, case_settings_by_position(rows)) {
        let varying_setting_names = Settings::varying(phase.settings_by_position.values());
        // Settings cannot be hashed, so their JSON stands for them.
        let mut case_index_by_settings: HashMap<String, usize> = HashMap::new();

        for (&position, settings) in &phase.settings_by_position {
            let settings_json = text::to_json(settings);
            if let Some(&case_index) = case_index_by_settings.get(&settings_json) {
                cases[case_index].row_positions.push(position);
                continue;
            }
            let wanted_name = match stated_name(rows[position].claim) {
                Some(name) => name.to_owned(),
                None => name_from_settings(phase.name, settings, &varying_setting_names),
            };
            let key = CaseKey {
                phase: phase.name.to_owned(),
                settings: settings.clone(),
                extras: Extras::default().into(),
                best_of: None,
                tuning: None,
            };
            case_index_by_settings.insert(settings_json, cases.len());
            cases.push(ImportedCase { name: names.reserve(wanted_name), key, row_positions: vec![position] });
        }
    }
    cases
}

/// Returns the settings that identify each launch's case, by the position of its row.
///
/// They are the row's own settings, plus each mark that differs among the rows with that phase and those settings.
fn case_settings_by_position(rows: &[DistinctRow<'_>]) -> BTreeMap<usize, Settings> {
    let mut alike_rows: HashMap<String, Vec<usize>> = HashMap::new();
    for (position, row) in rows.iter().enumerate() {
        // A row about several cases or the whole campaign is no launch, and is left out.
        if row.claim.is_case() {
            let phase_and_settings = text::to_json(&(row.claim.phase(), &row.settings));
            alike_rows.entry(phase_and_settings).or_default().push(position);
        }
    }

    let mut settings_by_position = BTreeMap::new();
    for positions in alike_rows.values() {
        let differing_marks = find_differing_marks(rows, positions);
        for &position in positions {
            settings_by_position.insert(position, settings_with_marks(&rows[position], &differing_marks));
        }
    }
    settings_by_position
}

/// What says, besides its settings, what a row measured. Each mark is under the name of the setting that it becomes,
/// such as `engine-pin`. A mark on which the row is silent is absent.
fn row_marks(claim: &ClaimedRow) -> BTreeMap<&str, String> {
    let mut marks = BTreeMap::new();
    for (setting, value) in &claim.apart.0 {
        marks.insert(setting.as_str(), value.0.clone());
    }
    // The identity fields are the engine pin, the model pin, the hardware and the command.
    let name = (NAME_SETTING, stated_name(claim).map(str::to_owned));
    for (setting, value) in claim.identity_fields().into_iter().chain([name]) {
        marks.extend(value.map(|value| (setting, value)));
    }
    marks
}

/// Returns the names of the marks on which the rows at these positions do not all agree.
fn find_differing_marks<'a>(rows: &[DistinctRow<'a>], positions: &[usize]) -> BTreeSet<&'a str> {
    let mut differing = BTreeSet::new();
    let [first_position, other_positions @ ..] = positions else { return differing };
    let first_marks = row_marks(rows[*first_position].claim);
    for &position in other_positions {
        let marks = row_marks(rows[position].claim);
        for &setting in marks.keys().chain(first_marks.keys()) {
            if marks.get(setting) != first_marks.get(setting) {
                differing.insert(setting);
            }
        }
    }
    differing
}

/// Returns a row's settings, with each of its `differing_marks` added as one more. A row without settings also gets
/// its name as one. A mark that the row does not state has the value `unknown`.
fn settings_with_marks(row: &DistinctRow<'_>, differing_marks: &BTreeSet<&str>) -> Settings {
    let mut settings = row.settings.clone();
    let marks = row_marks(row.claim);
    // A diff has nothing but the name by which to match a row without settings.
    let sole_identity = row.claim.settings.0.is_empty().then_some(NAME_SETTING);
    for setting in differing_marks.iter().copied().chain(sole_identity) {
        let value = marks.get(setting).map_or("unknown", String::as_str);
        settings.set_named(setting, SettingValue::from(value));
    }
    settings
}

/// The launches of one phase.
struct ImportedPhase<'a> {
    name: &'a str,
    /// The settings that identify each launch's case, by the position of its row.
    settings_by_position: BTreeMap<usize, Settings>,
}

/// Divides the launches among their phases, which are returned in the order of their first rows.
fn split_by_phase<'a>(
    rows: &[DistinctRow<'a>],
    settings_by_position: BTreeMap<usize, Settings>,
) -> Vec<ImportedPhase<'a>> {
    let mut phases = Vec::new();
    let mut index_by_name: HashMap<&str, usize> = HashMap::new();
    for (position, settings) in settings_by_position {
        let name = rows[position].claim.phase();
        if !index_by_name.contains_key(name) {
            index_by_name.insert(name, phases.len());
            phases.push(ImportedPhase { name, settings_by_position: BTreeMap::new() });
        }
        phases[index_by_name[name]].settings_by_position.insert(position, settings);
    }
    phases
}

/// Returns the name that the map gave a row, if it gave one.
fn stated_name(claim: &ClaimedRow) -> Option<&str> {
    let name = claim.name.as_ref()?;
    Some(&name.0)
}

/// Makes a name such as `imported/threads=4` from the phase and those settings that vary within the phase.
fn name_from_settings(phase: &str, settings: &Settings, varying_setting_names: &[&str]) -> String {
    let mut name = phase.to_owned();
    for setting in varying_setting_names {
        if let Some(value) = settings.by_name(setting) {
            name += &format!("/{setting}={value}");
        }
    }
    name
}

/// Hands out case names, so that no two cases get the same one.
#[derive(Default)]
struct UniqueCaseNames {
    taken: BTreeSet<String>,
    /// How many cases have asked for each name, which saves trying the same numbers again.
    request_counts: HashMap<String, u32>,
}

impl UniqueCaseNames {
    /// Returns `wanted` if it is free, and otherwise `wanted (2)`, `wanted (3)` or the next such name that is.
    fn reserve(&mut self, wanted: String) -> String {
        let request_count = self.request_counts.entry(wanted.clone()).or_default();
        *request_count += 1;
        let mut number = *request_count;
        loop {
            let name = if number == 1 { wanted.clone() } else { format!("{wanted} ({number})") };
            let was_free = self.taken.insert(name.clone());
            if was_free {
                return name;
            }
            number += 1;
        }
    }
}
