//! Checking the records of an imported run one by one, and deriving its cases, audit and seal from them.
//!
//! A claim is a record that holds one row of someone else's results. `plan import` and `plan verify` both pass records
//! through `Claims::accept`, so an import cannot write a record that would not verify.
//!
//! Most rows describe one launch of one case. A row for which `is_case` is false is about several cases or the whole
//! campaign. `GroupedRows` sorts rows into cases, and sets aside as *copies* those that repeat an earlier row's id.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::audit::{Audit, Finding, audit_rows};
use super::case_result::{case_result, case_status};
use super::grouping::GroupedRows;
use super::map_faults::MapFaults;
use crate::format::claim::{self, ClaimedRow, ClaimedStatistic, ClaimedText};
use crate::format::{Claim, ImportStart, Record, Seal, Warning, seal};
use crate::metrics::CaseResult;
use crate::util::{Sha256, text};

/// The inputs that a row may give a pin for.
const PIN_ROLES: [&str; 2] = ["engine", "model"];

/// The spans of time that a row may give telemetry for.
const TELEMETRY_WINDOWS: [&str; 2] = ["launch", "measured"];

/// The number of characters to which a row that is left out is shortened in the warning about it.
const MAX_QUOTED_ROW: usize = 120;

/// How many rows a run has so far, and how many parts of its files are left out.
#[derive(Clone, Copy)]
pub struct ImportProgress {
    rows: usize,
    left_out: usize,
}

/// An imported run, as far as its records have been accepted.
pub struct Claims {
    /// The run's first record.
    pub start: ImportStart,
    /// The digest of each claim, in order. `verify` compares them with the rows that the map gives now.
    pub digests: Vec<Sha256>,
    rows: Vec<ClaimedRow>,
    /// The parts of the files that gave no row, in words.
    left_out: Vec<String>,
    map_faults: MapFaults,
    /// The number of records of each kind so far, which the seal must state.
    record_counts: BTreeMap<String, u64>,
}

impl Claims {
    /// Begins a run that so far has only its first record.
    pub fn new(start: ImportStart) -> Self {
        let record_counts = BTreeMap::from([("start".to_owned(), 1)]);
        Self {
            start,
            digests: Vec::new(),
            rows: Vec::new(),
            left_out: Vec::new(),
            map_faults: MapFaults::default(),
            record_counts,
        }
    }

    /// Checks the run's next record and adds it. The error says what is wrong with the record.
    ///
    /// `record` is `None` if this build does not know the `kind`. Such a record is only counted.
    pub fn accept(&mut self, kind: &str, record: Option<&Record>) -> Result<(), String> {
        match record {
            Some(Record::Claim(claim)) => {
                self.add_row(claim, parse_row(claim)?);
                self.digests.push(Sha256::of_json(claim));
            }
            // A stored seal must agree with the one that the records so far give.
            Some(Record::Seal(stated)) => seal::check(stated, &self.seal())?,
            Some(_) => return Err("it does not belong in an imported run".to_owned()),
            None => {}
        }
        *self.record_counts.entry(kind.to_owned()).or_default() += 1;
        Ok(())
    }

    fn add_row(&mut self, claim: &Claim, mut row: ClaimedRow) {
        let in_file = claim.file.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
        if !row.left_out.0.is_empty() {
            self.left_out.extend(row.left_out.0.iter().map(|part| format!("{in_file}{part}")));
            if !row.is_case() {
                return;
            }
        }
        if row.is_case() && row.metrics.0.is_empty() && row.requests.is_none() && row.status.is_none() {
            let quoted = text::shorten(claim.row.get(), MAX_QUOTED_ROW);
            self.left_out.push(format!("{in_file}a row with no metric, requests or status: {quoted}"));
            return;
        }
        // Runs of the first release keep the warnings that they had.
        if row.is_case() && !self.start.requires.is_empty() {
            self.map_faults.add(claim, &row);
        }
        // Two files may be of different servers, unless both state the build and the hardware.
        if let Some(name) = &claim.file
            && (row.pin("engine").is_none() || row.hardware.is_none())
        {
            row.apart.0.insert("file".to_owned(), ClaimedText(name.clone()));
        }
        self.rows.push(row);
    }

    pub fn progress(&self) -> ImportProgress {
        ImportProgress { rows: self.rows.len(), left_out: self.left_out.len() }
    }

    /// If the claims since `earlier` gave no row at all, says what became of the first.
    pub fn why_all_was_left_out(&self, earlier: ImportProgress) -> Option<String> {
        let first = self.left_out.get(earlier.left_out).filter(|_| self.rows.len() == earlier.rows)?;
        let hint = if first.contains("no metric") { "; do the map's field names match the file's?" } else { "" };
        Some(format!("all of it was left out, first {first}{hint}"))
    }

    /// Returns the seal that would close the run now, with its counts of cases and records.
    pub fn seal(&self) -> Seal {
        let grouped = GroupedRows::new(&self.rows);
        let mut statuses = Vec::new();
        for case in &grouped.cases {
            statuses.push(case_status(&grouped.launches_of(case)));
        }
        let case_counts = seal::count_cases(statuses.into_iter());
        seal::new_seal(case_counts, self.record_counts.clone())
    }

    /// Checks the rows against themselves and against each other.
    pub fn audit(&self) -> Audit {
        let grouped = GroupedRows::new(&self.rows);
        let mut audit = audit_rows(&grouped.rows, &grouped.copies);
        for (rule, message) in self.reading_warnings() {
            audit.warnings.add_about_import(rule, message);
        }
        audit
    }

    /// Returns what went amiss between the files and the rows, each with its rule of the audit.
    pub fn reading_warnings(&self) -> Vec<(&'static str, String)> {
        let left_out = self.left_out.iter().map(|part| ("left-out", part.clone()));
        left_out.chain(self.map_faults.warnings().into_iter().map(|warning| ("map", warning))).collect()
    }

    /// Returns the notes of the rows that are about several cases or the whole campaign.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for row in &self.rows {
            if !row.is_case() {
                notes.extend_from_slice(&row.notes.0);
            }
        }
        notes
    }

    /// Returns each distinct pin of an engine or a model, without placeholders such as `latest`.
    /// The cases of an import name their inputs by these pins.
    pub fn pins(&self) -> BTreeSet<&str> {
        let mut pins = BTreeSet::new();
        for row in &self.rows {
            for role in PIN_ROLES {
                if let Some(pin) = row.pin(role) {
                    pins.insert(pin);
                }
            }
        }
        pins
    }

    /// Returns the name of each case, with the rows that are its launches.
    pub fn launches(&self) -> Vec<(String, Vec<&ClaimedRow>)> {
        let grouped = GroupedRows::new(&self.rows);
        let mut launches = Vec::new();
        for case in &grouped.cases {
            launches.push((case.name.clone(), grouped.launches_of(case)));
        }
        launches
    }

    /// Returns the result of each case, with what the audit found about its launches as warnings.
    pub fn results(&self) -> Vec<CaseResult> {
        let grouped = GroupedRows::new(&self.rows);
        let audit = audit_rows(&grouped.rows, &grouped.copies);
        let warnings_by_row = warnings_by_row_name(&audit);

        let mut results = Vec::new();
        for case in &grouped.cases {
            let mut distinct_warnings = BTreeSet::new();
            for &position in &case.row_positions {
                let row_name = grouped.rows[position].name.as_str();
                if let Some(warnings) = warnings_by_row.get(row_name) {
                    distinct_warnings.extend(warnings.iter().cloned());
                }
            }
            results.push(case_result(case, &grouped.launches_of(case), Vec::from_iter(distinct_warnings)));
        }
        results
    }
}

/// Parses and checks the row in a claim. Metrics that give no figure are dropped.
fn parse_row(claim: &Claim) -> Result<ClaimedRow, String> {
    if !claim.row.get().starts_with('{') {
        return Err("it is not an object; `.[]` gives the rows of an array one by one".to_owned());
    }
    let mut row: ClaimedRow = claim::parse_raw(&claim.row)?;
    row.metrics.0.retain(|_name, statistic| has_any_figure(statistic));

    for role in row.pins.0.keys() {
        require_known_field(role, PIN_ROLES)?;
    }
    for window in row.telemetry.0.keys() {
        require_known_field(window, TELEMETRY_WINDOWS)?;
    }
    Ok(row)
}

/// Returns whether a statistic has a mean, a standard deviation, a percentile such as the median, or samples.
fn has_any_figure(statistic: &ClaimedStatistic) -> bool {
    statistic.mean.is_some() || statistic.stddev.is_some() || !statistic.ranks.is_empty() || statistic.samples.is_some()
}

fn require_known_field(name: &str, known: [&str; 2]) -> Result<(), String> {
    if known.contains(&name) {
        return Ok(());
    }
    Err(format!("unknown field `{name}`, expected `{}` or `{}`", known[0], known[1]))
}

/// Turns the audit's contradictions and warnings into case warnings, under the name of each row that they are about.
fn warnings_by_row_name(audit: &Audit) -> HashMap<&str, Vec<Warning>> {
    let mut warnings = HashMap::new();
    for finding in audit.contradiction_findings() {
        add_warning(&mut warnings, "contradiction", &finding);
    }
    for finding in audit.warnings.iter() {
        add_warning(&mut warnings, finding.rule, &finding);
    }
    warnings
}

/// Adds a warning with this code and the finding's message to each row that the finding is about.
/// A `Finding` is any entry of the audit, so it may itself be a mere warning.
fn add_warning<'a>(warnings_by_row: &mut HashMap<&'a str, Vec<Warning>>, code: &str, finding: &Finding<'a>) {
    for row_name in finding.rows {
        warnings_by_row.entry(row_name).or_default().push(Warning::new(code, finding.message));
    }
}
