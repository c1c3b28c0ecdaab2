//! Checking that shards add up to one campaign. A shard is a run of some of a campaign's cases, on one machine.
//!
//! A *score* is the figure by which a candidate of a `best-of` case is ranked.
//!
//! # Shards
//!
//! A campaign that was [split over machines](slurm.md) is a folder with one run for each shard. A shard's `start` has
//! `subset.shard`: its `number`, the total (`of`), and the `scores` of other shards that its best-of cases were chosen
//! by. The campaign's hash is that of its shards' `run-hash` files in order: `cat DIR/shard-*/run-hash | sha256sum`.
//!
//! Every command takes the folder. A missing shard exits 3. These exit 1: a repeated shard, one of another plan or with
//! other pins, a case in two shards or in none, and scores that the other shards do not give.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::InspectedRun;
use crate::campaign::Ledger;
use crate::format::{InputName, Scores, Setting, Shard};
use crate::util::{Sha256, text};

/// The most shards that a campaign may have, which is more than a Slurm job array usually allows.
pub const MAX_SHARDS: u32 = 10_000;

/// A shard whose start record and graph could be read.
struct ReadShard<'a> {
    path: &'a Path,
    shard: &'a Shard,
    ledger: &'a Ledger,
}

/// The shard numbers, cases and pins that have been seen in the shards so far.
#[derive(Default)]
struct ShardContents<'a> {
    paths_by_number: BTreeMap<u32, &'a Path>,
    case_names: BTreeSet<&'a str>,
    pin_digests: BTreeMap<InputName, Option<Sha256>>,
}

/// Returns the numbers of the shards that are missing, or says why the runs in `parts` do not belong together.
/// `parts` must be sorted by shard number. A part whose start record or graph could not be read counts as missing,
/// but if none could be read, the list is empty.
pub fn check(parts: &[InspectedRun]) -> Result<Vec<u32>, String> {
    let mut shards = Vec::new();
    for part in parts {
        if let (Some(shard), Some(ledger)) = (part.shard(), part.ledger()) {
            shards.push(ReadShard { path: &part.path, shard, ledger });
        }
    }
    let Some(first) = shards.first() else { return Ok(Vec::new()) };

    let first_plan = plan_fingerprint(first.ledger);
    let mut coverage = ShardContents::default();
    for shard in &shards {
        if shard.shard.of != first.shard.of {
            return Err(other_campaign_message(shard, first, "number of shards"));
        }
        if plan_fingerprint(shard.ledger) != first_plan {
            return Err(other_campaign_message(shard, first, "plan"));
        }
        coverage.add(shard)?;
    }
    let missing: Vec<u32> =
        (1..=first.shard.of).filter(|number| !coverage.paths_by_number.contains_key(number)).collect();
    if !missing.is_empty() {
        return Ok(missing);
    }

    // With `--only`, some cases are meant to be in no shard.
    let plans_every_case = first.ledger.start.subset.only.is_empty();
    for case in first.ledger.graph.compiled_cases() {
        if plans_every_case && !coverage.case_names.contains(case.name.as_str()) {
            return Err(format!("the planned case `{}` is in no shard", case.name));
        }
    }
    // A withheld attachment or an unfinished shard may hide a score.
    if parts.iter().all(|part| part.run_hash.is_some()) && shards.iter().all(|shard| shard.ledger.has_all_scores()) {
        check_scores(&shards)?;
    }
    Ok(Vec::new())
}

/// Returns a text that is equal for all shards of one plan. Their whole graphs cannot be compared instead, since
/// placements differ between machines.
fn plan_fingerprint(ledger: &Ledger) -> String {
    let mut cases = Vec::new();
    for case in ledger.graph.compiled_cases() {
        let settings = &case.config.settings;
        // A case's key leaves out how often it is measured, so those two settings are added.
        cases.push((&case.key, settings.int(Setting::Launches), settings.int(Setting::Repetitions)));
    }
    text::to_json(&(cases, ledger.graph.seed, &ledger.start.subset.only))
}

/// Words the error for a shard that differs from the first in `difference`, such as "plan".
fn other_campaign_message(shard: &ReadShard<'_>, first: &ReadShard<'_>, difference: &str) -> String {
    let (path, first_path) = (shard.path.display(), first.path.display());
    format!("{path} is of another campaign than {first_path}: they differ in their {difference}")
}

impl<'a> ShardContents<'a> {
    /// Notes a shard's pins, number and cases. Fails if it pins an input differently from an earlier shard, if its
    /// number is impossible or repeated, or if an earlier shard has one of its cases.
    fn add(&mut self, read: &ReadShard<'a>) -> Result<(), String> {
        let path = read.path.display();
        // A shard's graph pins only what its machine can run, so the shards need not have the same inputs.
        let pins = &read.ledger.graph.pins;
        for input in pins.inputs() {
            let digest = pins.digest(&input);
            let first_digest = *self.pin_digests.entry(input.clone()).or_insert(digest);
            if digest != first_digest {
                return Err(format!("{path} has another pin of {input} than an earlier shard"));
            }
        }

        let Shard { number, of: total, .. } = *read.shard;
        if !(1..=total).contains(&number) || total > MAX_SHARDS {
            return Err(format!("{path} cannot be shard {number} of {total}"));
        }
        if let Some(other) = self.paths_by_number.insert(number, read.path) {
            return Err(format!("shard {number} is repeated, in {} and {path}", other.display()));
        }

        for (case, _) in read.ledger.planned_cases() {
            let is_new = self.case_names.insert(&case.name);
            if !is_new {
                return Err(format!("the case `{}` is in {path} and in another shard", case.name));
            }
        }
        Ok(())
    }
}

/// Checks that the scores by which the last shard chose its winners are those that the other shards measured.
/// Only the last shard has `best-of` cases. `Ledger::scores` has only the candidates that its own shard measured.
fn check_scores(shards: &[ReadShard<'_>]) -> Result<(), String> {
    let Some((last, earlier)) = shards.split_last() else { return Ok(()) };
    let chooses_winners = last.ledger.planned_cases().any(|(case, _)| case.choice.is_some());
    // A rerun keeps the winners of the run that it repeats.
    if !chooses_winners || earlier.is_empty() || last.ledger.start.rerun.is_some() {
        return Ok(());
    }
    let measured: Scores = earlier.iter().flat_map(|shard| shard.ledger.scores()).collect();
    if last.shard.scores != measured {
        return Err(format!("{} chose its winners by other scores than the other shards give", last.path.display()));
    }
    Ok(())
}
