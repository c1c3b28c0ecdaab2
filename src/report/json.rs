//! The report as one JSON document.
//!
//! # JSON
//!
//! With `--samples` it is an array of the CSV's rows, as objects. Otherwise it has `cases`, `runs` and `decisions`.
//! Each run has `campaign`, `label`, `run_hash` (`null` if unsealed), `started`, `host`, `imported`, `missing_shards`,
//! `labels`, `notes`, `limits` and `pins`; those of a single run are also at the top level.
//!
//! If a run has both speed and quality for its models, `quality` lists those tables. Each of their `rows` has a
//! `label`, `model_bytes`, `unbeaten`, and the names of its `quality_case` and `speed_case`.
//!
//! - `name`, `id`, `key`, `phase`: Its [identity](language.md#names-keys-and-ids).
//! - `run`, `host`, `hardware`, `imported`: Its position in `runs`, the machine that measured it, and whether it is
//!   another tool's.
//! - `status`, `launches`, `retries`: Its status, how many launches ended, and how many attempts were left out.
//! - `command`, `inputs`: The command with its references unbound; keys of the run's `pins`, by role.
//! - `settings`, `observed`: What was asked, with defaults filled in, and what was seen.
//! - `requests`, `finish_reasons`: Measured requests: `ok` and `failed`, and counts by reason. Bench repetitions are
//!   not requests.
//! - `metrics`: Statistics by metric name. Of an imported case, any figure, and `requests`, may be `null`.
//! - `by_turn`, `by_prompt_length`, `over_time`: Where it has them: for each `turn`, range of `prompt_tokens` or period
//!   of `seconds`, its `requests`, `failed`, `slo_met`, `cached_share`, and percentiles of `ttft_ms` and `tpot_ms`. A
//!   period also has `gen_tok_s` and the server's gauges.
//! - `telemetry`: [Summaries](telemetry.md#summaries).
//! - `warnings`, `notes`: Each `code` and `message`; the plan's notes.
//! - `requirements`: Each requirement, with the figure that it was judged by.
//! - `winner`, `labelled_by`: The case that a best-of case confirms; the givers of each label.
//!
//! - `run`, `phase`, `kind`: Which phase asked, and its question, which is `compare`, `tune` or `capacity`.
//! - `decided`, `verdict`, `answer`: Whether it knows; `pass`, `fail` or `undecided`; and the sentence.
//! - `setting`: What was compared or searched.
//! - `baseline`, `together`: The value that others were held against, and whether servers took turns.
//! - `ratios`: For each `case`, `metric` and `stat`: the `ratio` of that side over the baseline, its `low` and `high`,
//!   `tolerance`, `verdict`, `pairs`, its `basis` (`all-rounds` or `best-rounds`) and `ratio_of_all_rounds`.
//! - `findings`: What fails the phase apart from its timings.
//! - `per`, `metric`, `better`, `tolerance`, `points`: In a tuning, which has a decision for each group: the group's
//!   settings, what was asked, and the size of the space.
//! - `winner`, `ties`: The winner's settings, or `null`; and those of each candidate that cannot be told from it.
//! - `gain`, `winner_mean`, `baseline_mean`: From the fresh `pairs`: the `ratio` of the winner's mean over the
//!   baseline's, with its `low` and `high`. Where lower is better, a gain is below 1.
//! - `recommended`, `command`, `env`, `baseline_command`: `winner` or `baseline`; the winner's command and its
//!   variables; the baseline's command.
//! - `launches`, `candidates`: How many launches it took; and each tried point's `settings`, `launches`, `mean` and why
//!   it was `ruled_out`.
//! - `effects`, `shared_words`: For each `setting`, whether it `matters`, and each value's estimated `share` of the
//!   winner's figure; and the result of the check of answers.
//! - `case`, `low`, `high`: In a capacity search, which has a decision for each case: the highest load shown to hold,
//!   and the lowest shown not to. Each may be `null`.
//! - `meet`, `precision`, `slots`, `client_limit`: What it asked for, the engine's slots, and the lowest load that the
//!   client could not send.
//! - `plateau`: The requests a second that the server answered while it was behind, or `null` if it never was.
//! - `levels`: For each `value`: its `requests`, the share that `met` the objectives, `queue_growing` and `metrics`.
//!   `shown` is `holds`, `fails`, `near-saturation`, `client-limited` or `open`. `holds` is true if it is no higher
//!   than `low` and its own requests say nothing else.
//! - `seconds`, `budget_seconds`, `more_seconds`: The time taken and allowed, and about how much more would decide it.
//!
//! ```sh
//! plan report RUN --format json | jq -r '.cases[] | [.name, .metrics.decode_tok_s.mean] | @tsv'
//! ```

use serde::Serialize;

use super::contents::Report;
use super::quality::{QualityTable, quality_tables};
use crate::util::text;

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    report: &'a Report,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    quality: Vec<QualityTable<'a>>,
}

pub fn json(report: &Report) -> String {
    text::to_pretty_json(&Document { report, quality: quality_tables(report) })
}
