//! Which cases `--only` and `--shard` choose.
//!
//! A best-of case repeats the winner among other cases, its candidates. In a campaign of shards the best-of cases
//! have the last shard to themselves, and it ranks the candidates by what the other shards measured.

use std::path::Path;

use super::options::ShardNumber;
use crate::archive::{ChainEntry, ChainReader, NextLine, RunFolder};
use crate::compile::{Split, choose_cases};
use crate::format::{Graph, Record, RunStart, Scores, Setting, Shard, Subset};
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
