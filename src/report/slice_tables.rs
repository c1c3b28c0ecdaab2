//! The tables of a phase's latencies by the turn of a conversation, and by the length of a prompt.

use super::contents::ReportedCase;
use super::figure::{format_number, format_share};
use super::grid::Column;
use super::phase::PhaseView;
use crate::metrics::SliceFigures;
use crate::util::text;

/// A table has this many turns of each case.
const MOST_TURNS: usize = 10;

pub struct SliceTable {
    pub title: String,
    pub columns: Vec<Column>,
    /// How many of the first columns say what a row is about.
    pub key_count: usize,
}

struct SliceRow<'a> {
    /// The position of the row's case in its phase.
    case: usize,
    name: String,
    figures: &'a SliceFigures,
}

pub fn slice_tables(phase: &PhaseView<'_>) -> Vec<SliceTable> {
    let (mut by_turn, mut by_length) = (Vec::new(), Vec::new());
    for (case, result) in phase.cases.iter().enumerate() {
        for slice in result.by_turn.iter().take(MOST_TURNS) {
            by_turn.push(SliceRow { case, name: slice.turn.to_string(), figures: &slice.figures });
        }
        for slice in &result.by_prompt_length {
            let [shortest, longest] = slice.prompt_tokens;
            by_length.push(SliceRow { case, name: format!("{shortest}-{longest}"), figures: &slice.figures });
        }
    }
    let turn_title = match phase.cases.iter().map(|case| case.by_turn.len()).max() {
        Some(turns) if turns > MOST_TURNS => format!("By turn, the first {MOST_TURNS} of {turns}"),
        _ => "By turn".to_owned(),
    };
    let length_title = match phase.cases.iter().map(|case| requests_of_unknown_length(case)).sum() {
        0 => "By prompt length".to_owned(),
        count => format!("By prompt length, without {} of unknown length", text::counted(count as usize, "request")),
    };
    let tables = [table(phase, turn_title, "turn", &by_turn), table(phase, length_title, "prompt tokens", &by_length)];
    tables.into_iter().flatten().collect()
}

/// A request that fails early gets no count of its prompt from the server.
fn requests_of_unknown_length(case: &ReportedCase) -> u64 {
    let Some(requests) = case.requests.filter(|_| !case.by_prompt_length.is_empty()) else { return 0 };
    let listed: u64 = case.by_prompt_length.iter().map(|slice| slice.figures.requests).sum();
    (requests.ok + requests.failed).saturating_sub(listed)
}

fn table(phase: &PhaseView<'_>, title: String, header: &str, rows: &[SliceRow<'_>]) -> Option<SliceTable> {
    if rows.is_empty() {
        return None;
    }
    let mut columns = Vec::new();
    if phase.cases.len() > 1 {
        columns.push(Column::of_text("case", rows.iter().map(|row| phase.label_by_name(row.case)).collect()));
    }
    columns.push(Column::of_numbers(header, rows.iter().map(|row| row.name.clone()).collect()));
    let key_count = columns.len();
    columns.push(Column::of_numbers("requests", rows.iter().map(|row| row.figures.requests.to_string()).collect()));

    let mut add = |header: &str, format: fn(Option<f64>) -> String, value: fn(&SliceFigures) -> Option<f64>| {
        if rows.iter().any(|row| value(row.figures).is_some()) {
            columns.push(Column::of_numbers(header, rows.iter().map(|row| format(value(row.figures))).collect()));
        }
    };
    add("p50 TTFT ms", format_number, |slice| Some(slice.ttft_ms?.median));
    add("p99 TTFT ms", format_number, |slice| Some(slice.ttft_ms?.p99));
    add("p50 TPOT ms", format_number, |slice| Some(slice.tpot_ms?.median));
    add("cached", format_share, |slice| slice.cached_share);
    add("met", format_share, |slice| slice.slo_met);
    Some(SliceTable { title, columns, key_count })
}
