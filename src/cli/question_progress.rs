//! The line that says where a question stands while it is being measured.

use crate::campaign::{Campaign, CapacityStanding, JudgedGate, Ledger, Standing, Step};
use crate::format::{CaseId, Gates, Question};
use crate::metrics::TimingVerdict;
use crate::report::{describe_load, format_share};
use crate::util::text;

/// The line has room for this many figures. Those that are still undecided come first.
const MOST_FIGURES_SHOWN: usize = 2;

/// Gives the estimates, their intervals and the time left. Returns `None` if the latest block is still under way.
pub fn after_block(campaign: &Campaign, question: &Question) -> Option<String> {
    let ledger = campaign.ledger();
    let blocks = ledger.progress(&question.phase)?.blocks.len();
    let is_over = match campaign.next_step() {
        Step::Launch(next) | Step::Start(next) if (next.block as usize) < blocks => return None,
        Step::Measure { .. } | Step::Stop(_) | Step::AddCase(_) | Step::CompareAnswers(_) => return None,
        Step::Launch(_) | Step::Start(_) => false,
        Step::Decide(_) | Step::Done => true,
    };
    let standing = Standing::of(ledger, question, &Gates::default())?;
    let mut gates: Vec<&JudgedGate> = standing.rivals.iter().flat_map(|rival| &rival.gates).collect();
    gates.sort_by_key(|gate| !matches!(gate.judged.verdict, TimingVerdict::Undecided | TimingVerdict::Worse));

    let mut clauses = Vec::new();
    for gate in gates.into_iter().take(MOST_FIGURES_SHOWN) {
        if let Some(shown) = &gate.judged.shown {
            clauses.push(format!(
                "{} {}",
                gate.gate.metric,
                text::change_with_interval(shown.ratio(), shown.interval())
            ));
        }
    }
    if is_over {
        clauses.push(format!("done in {}", text::rough_duration(standing.spent)));
    } else {
        clauses
            .push(format!("at most {} left", text::rough_duration(question.budget().saturating_sub(standing.spent))));
    }
    Some(format!("{}, pair {blocks}: {}", question.phase, clauses.join(", ")))
}

/// Gives how the latest visit of a case's capacity search went, what is known so far, and the time left.
pub fn after_visit(ledger: &Ledger, case: CaseId) -> Option<String> {
    let question = ledger.graph.question(&ledger.case(case)?.key.phase)?;
    let standing = CapacityStanding::of_case(ledger, case)?;
    let visit = standing.visits.last().filter(|visit| visit.requests > 0)?;
    Some(format!(
        "{}: in a visit at {}, {} of {} met; the capacity is {}; at most {} left",
        standing.case_name,
        describe_load(&question.capacity_search()?.setting, visit.value),
        format_share(Some(visit.share_met())),
        text::counted(visit.requests as usize, "request"),
        standing.bounds(),
        text::rough_duration(question.budget().saturating_sub(visit.ended))
    ))
}
