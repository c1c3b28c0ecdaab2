//! Which cases `--only` and `--shard` choose.
//!
//! A best-of case repeats the winner among other cases, its candidates. In a campaign of shards the best-of cases
//! have the last shard to themselves, and it ranks the candidates by what the other shards measured.

use std::collections::BTreeSet;
use std::path::Path;

use globset::{Glob, GlobMatcher};

use super::options::ShardNumber;
use crate::archive::{ChainEntry, ChainReader, NextLine, RunFolder};
use crate::compile::Split;
use crate::format::{Case, Graph, Question, Record, RunStart, Scores, Setting, Shard, Subset};
use crate::util::{Error, Result};
use crate::verify::RunSet;

/// Chooses the cases that match `only` and fall into `shard`, and returns the `Subset` that a run records for them.
///
/// `split_by` lists the settings by which the plan lets a phase be split among shards. For the shard of best-of cases,
/// the candidates' scores are read from the other shards in `campaign_folder`, which must be sealed.
pub fn choose_subset(
    graph: &Graph,
    only: &[String],
    shard: Option<ShardNumber>,
    split_by: &[Setting],
    campaign_folder: &Path,
) -> Result<Subset> {
    let mut cases = choose_cases(graph, only)?;
    let mut subset = Subset { only: only.to_vec(), cases: None, shard: None };
    if let Some(shard) = shard {
        cases = Split::of(graph, &cases, split_by).shard(shard.number, shard.total)?;
        // Only a best-of case has a choice. Its scores are the figures by which its candidates are ranked.
        let has_best_of = cases.iter().any(|case| case.choice.is_some());
        let scores = if has_best_of { scores_of_earlier_shards(campaign_folder, shard)? } else { Scores::new() };
        subset.shard = Some(Shard { number: shard.number, of: shard.total, scores });
    }
    // A run of the whole graph lists no cases.
    if !only.is_empty() || shard.is_some() {
        subset.cases = Some(cases.iter().map(|case| case.id).collect());
    }
    Ok(subset)
}

/// Reads what all the shards before the last one measured of the best-of candidates. Those shards must be sealed.
fn scores_of_earlier_shards(campaign_folder: &Path, last_shard: ShardNumber) -> Result<Scores> {
    let mut scores = Scores::new();
    for number in 1..last_shard.total {
        let folder = RunFolder::of_shard(campaign_folder, number, last_shard.total);
        let earlier_shard = match open_sealed_run(&folder.0) {
            Ok(runs) => runs,
            Err(error) => {
                return Err(error
                    .about(format!("shard {} confirms the winners of the others", last_shard.number))
                    .help("let them finish first, and bring their folders here"));
            }
        };
        // A shard's folder holds exactly one run.
        scores.extend(earlier_shard.parts[0].verified_ledger()?.scores());
    }
    Ok(scores)
}

fn open_sealed_run(folder: &Path) -> Result<RunSet> {
    let runs = RunSet::open(folder)?;
    runs.require_sealed()?;
    Ok(runs)
}

/// Returns the cases that match any of the patterns, in the graph's order. A best-of case that matches brings its
/// candidates along, and a case of a comparison brings those that it is compared with.
/// Without patterns it returns every case. A pattern that matches nothing is an error.
pub fn choose_cases<'g>(graph: &'g Graph, patterns: &[String]) -> Result<Vec<&'g Case>> {
    if patterns.is_empty() {
        return Ok(graph.cases.iter().collect());
    }
    let mut matched_positions = BTreeSet::new();
    for pattern in patterns {
        matched_positions.extend(positions_matching(graph, pattern)?);
    }

    let mut chosen_ids = BTreeSet::new();
    for position in &matched_positions {
        chosen_ids.insert(graph.cases[*position].id);
        let Some(best_of) = &graph.cases[*position].choice else { continue };
        for candidate in &best_of.candidates {
            // A candidate's `source` is the id of the earlier case that it would repeat.
            chosen_ids.insert(candidate.source);
        }
    }

    for inseparable in graph.questions.iter().flat_map(Question::inseparable_cases) {
        if inseparable.iter().any(|case| chosen_ids.contains(case)) {
            chosen_ids.extend(inseparable);
        }
    }
    Ok(graph.cases.iter().filter(|case| chosen_ids.contains(&case.id)).collect())
}

/// Returns the positions in the graph of the cases whose name or phase matches the pattern. Fails if there are none.
fn positions_matching(graph: &Graph, pattern: &str) -> Result<Vec<usize>> {
    let glob = compile_glob(pattern)?;
    let mut positions = Vec::new();
    for (position, case) in graph.cases.iter().enumerate() {
        // A case's exact name always matches, even if it holds characters that are special in a glob.
        if case.name == pattern || glob.is_match(&case.name) || glob.is_match(&case.key.phase) {
            positions.push(position);
        }
    }
    if positions.is_empty() {
        let example = graph.cases.first().map_or("", |case| &case.name);
        return Err(Error::invalid(format!("--only `{pattern}` matches no case"))
            .help(format!("names look like `{example}`; `plan check` lists them")));
    }
    Ok(positions)
}

fn compile_glob(pattern: &str) -> Result<GlobMatcher> {
    match Glob::new(pattern) {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(cause) => Err(Error::invalid(format!("--only: {cause}"))),
    }
}

/// Fails if the folder holds anything that is not part of a campaign of `total` shards. It need not exist yet.
pub fn require_only_shards(campaign_folder: &Path, total: u32) -> Result<()> {
    let Ok(entries) = campaign_folder.read_dir() else { return Ok(()) };
    for entry in entries.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let belongs = match read_start_record(&RunFolder(entry.path())) {
            Some(start) => start.subset.shard.is_some_and(|shard| shard.of == total),
            // Slurm's folder, a shard that has written no record yet, and hidden files may all be there.
            None => name == "slurm" || name.starts_with("shard-") || name.starts_with('.'),
        };
        if !belongs {
            let folder = campaign_folder.display();
            return Err(Error::invalid(format!("{folder} holds `{name}`, which is not one of {total} shards"))
                .help("give each campaign a folder of its own"));
        }
    }
    Ok(())
}

/// Returns the record that a run begins with, or `None` if the folder has no such record that can be read.
fn read_start_record(folder: &RunFolder) -> Option<Box<RunStart>> {
    let mut chain = ChainReader::open(&folder.records()).ok()?;
    match chain.next() {
        Ok(NextLine::Entry(ChainEntry { record: Some(Record::Start(start)), .. })) => Some(start),
        _ => None,
    }
}
