//! The line with a long launch's figures while it is being measured.

use crate::campaign::Ledger;
use crate::format::Installment;
use crate::report::{format_number, format_share};
use crate::util::text;

/// Gives the requests so far, and the figures of the latest period. Returns `None` before the first has ended.
pub fn after_installment(installment: &Installment, ledger: &Ledger) -> Option<String> {
    let case = ledger.open_case(installment.launch, installment.outcome.case)?;
    let course = &case.totals.over_time;
    let (requests, latest) = course.so_far()?;

    let mut line =
        format!("{} in {}", text::counted(requests as usize, "request"), text::rough_duration(course.length()));
    let figures = &latest.figures;
    let mut lately = Vec::from_iter(latest.gen_tok_s.map(|rate| format!("{} tok/s", format_number(Some(rate)))));
    if let Some(ttft) = figures.ttft_ms {
        let [median, p99] = [ttft.median, ttft.p99].map(|value| format_number(Some(value)));
        lately.push(format!("TTFT p50 {median} ms, p99 {p99} ms"));
    }
    lately.extend(figures.slo_met.map(|share| format!("{} met", format_share(Some(share)))));
    lately.extend((figures.failed > 0).then(|| format!("{} failed", figures.failed)));
    line += &format!("; lately {}", lately.join(", "));
    Some(line)
}
