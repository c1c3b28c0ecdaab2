//! Finding a case's mismatches and warnings again, and holding those that its record states against them.

use super::cited::Cited;
use super::coverage::Derivable;
use super::rules_age::RulesAge;
use super::share::{StatedShare, place_of};
use crate::campaign::{self, RecordFault};
use crate::format::{CaseId, CaseOutcome, Mismatch, Observed, Setting, SetupCall, Warning};
use crate::workload::{
    AnsweredRequest, CALIBRATION, CALIBRATION_TOKENS, LENGTH_ESTIMATED, RequestFindings, ServerFacts, Spec,
    TEMPLATE_TOKENS, TOOLS,
};

/// What a case's findings depend on, besides its samples and its config.
pub struct Circumstances<'a> {
    /// What the engine was seen to do. A `commit` does not say.
    pub observed: Option<&'a Observed>,
    /// The warnings that the launch's logs and its exit call for.
    pub launch_warnings: &'a [Warning],
    /// Whether each request's answer has reasoning, unless the answers were withheld.
    pub has_reasoning: Option<Vec<bool>>,
    pub prompt_overhead: PromptOverhead,
}

/// The tokens that the server put around a synthetic prompt, which it may find in its cache without a mismatch.
#[derive(Clone, Copy)]
pub struct PromptOverhead {
    least: u64,
    most: u64,
}

impl PromptOverhead {
    /// `measured` is what a setup call found. Without one, the server's tokenizer counted a few special tokens.
    pub fn of(measured: Option<Option<u64>>) -> Self {
        match measured {
            Some(Some(tokens)) => Self { least: tokens, most: tokens },
            Some(None) => Self { least: 0, most: u64::from(u32::MAX) },
            None => Self { least: 0, most: TEMPLATE_TOKENS },
        }
    }
}

/// Returns the overhead that the record's setup calls measured for each of these cases, or `None` for each if they were
/// withheld.
pub fn read_prompt_overheads(
    cases: &[CaseId],
    cited: &mut Cited<'_>,
) -> Result<Vec<(CaseId, Option<u64>)>, RecordFault> {
    let Some(setup) = cited.text("setup", Derivable::Mismatches)? else {
        return Ok(cases.iter().map(|case| (*case, None)).collect());
    };
    let mut overheads = Vec::new();
    for call in serde_json::Deserializer::from_str(&setup).into_iter::<SetupCall>().map_while(Result::ok) {
        if let Some(request) = call.request.filter(|request| call.purpose == CALIBRATION && request.error.is_none()) {
            overheads.push((call.case, Some(request.prompt_tokens.unwrap_or(0).saturating_sub(CALIBRATION_TOKENS))));
        }
    }
    Ok(overheads)
}

/// Checks that no mismatch or warning was erased and, where the rules are this release's, that no mismatch was made up.
pub fn check(share: &StatedShare<'_>, circumstances: &Circumstances<'_>) -> Result<(), RecordFault> {
    let (name, stated) = (&share.case.name, share.outcome);
    let requests = answered_requests(share, circumstances);
    let mut certain = request_findings(share, circumstances, circumstances.prompt_overhead.most, &requests);
    // The requests that a signal dropped may have had drafts.
    certain.mismatches.retain(|mismatch| share.is_complete() || mismatch.setting != Setting::Speculative.name());
    if let Some(observed) = circumstances.observed.filter(|_| stated.failure.is_none()) {
        let host = &share.ledger.start.host.topology;
        campaign::add_launch_findings(&mut certain, &share.case.config, share.start, observed, host);
        certain.warnings.extend_from_slice(circumstances.launch_warnings);
    }

    for due in &certain.mismatches {
        let was_looked_for = share.rules == RulesAge::Current || is_found_by_every_release(due);
        if was_looked_for && !stated.mismatches.iter().any(|mismatch| mismatch.setting == due.setting) {
            return Err(format!("it leaves out a mismatch of `{name}`: {due}"));
        }
    }
    if share.rules != RulesAge::Current {
        return Ok(());
    }
    if let Some(due) = certain.warnings.iter().find(|due| !has_warning(stated, &due.code)) {
        return Err(format!("it leaves out the warning `{}` of `{name}`", due.code));
    }
    // A mismatch may also come from a request that a signal dropped.
    for mismatch in stated.mismatches.iter().filter(|_| share.is_complete()) {
        let is_borne_out = certain.mismatches.contains(mismatch)
            || cannot_be_derived(mismatch, share, circumstances)
            || requests.chunks(1).any(|request| {
                let possible = request_findings(share, circumstances, circumstances.prompt_overhead.least, request);
                possible.mismatches.contains(mismatch)
            });
        if !is_borne_out {
            return Err(format!("it states a mismatch of `{name}` that its records do not show: {mismatch}"));
        }
    }
    Ok(())
}

fn has_warning(outcome: &CaseOutcome, code: &str) -> bool {
    outcome.warnings.iter().any(|warning| warning.code == code)
}

fn answered_requests<'a>(share: &'a StatedShare<'a>, circumstances: &Circumstances<'_>) -> Vec<AnsweredRequest<'a>> {
    let has_reasoning = circumstances.has_reasoning.as_deref().unwrap_or_default();
    let mut requests = Vec::new();
    for (position, sample) in share.samples.iter().enumerate() {
        let Some(request) = sample.request() else { continue };
        let task = share.task_due_at(place_of(sample)).filter(|_| request.task.is_some());
        let has_reasoning = has_reasoning.get(position).is_some_and(|has| *has);
        let lengths = share.outliner().lengths(place_of(sample));
        requests.push(AnsweredRequest {
            warmup: sample.warmup,
            request,
            has_reasoning,
            task,
            task_tokens: None,
            lengths,
        });
    }
    requests
}

fn request_findings(
    share: &StatedShare<'_>,
    circumstances: &Circumstances<'_>,
    prompt_overhead: u64,
    requests: &[AnsweredRequest<'_>],
) -> CaseOutcome {
    let mut outcome = CaseOutcome::new(share.case.id);
    let server = ServerFacts {
        prompt_overhead,
        cache_block_tokens: circumstances.observed.and_then(|observed| observed.cache_block_tokens),
        can_count_tokens: !has_warning(share.outcome, LENGTH_ESTIMATED),
    };
    RequestFindings { spec: &share.spec, server, outcome: &mut outcome }.check(requests);

    // The runner had a tokenizer's count of each task, where this has only its words.
    outcome.warnings.retain(|warning| warning.code != "prompt-cut");
    // What may be cached of a task depends on its text, and what must be of a depth on the size of the cache's blocks.
    let lacks_suite = matches!(share.spec, Spec::Tasks(_)) && share.suite.is_none();
    outcome.mismatches.retain(|mismatch| match Setting::named(&mismatch.setting) {
        Some(Setting::PromptCache) => !lacks_suite,
        Some(Setting::Depth) => circumstances.observed.is_some(),
        _ => true,
    });
    outcome
}

fn is_found_by_every_release(mismatch: &Mismatch) -> bool {
    let is_newer_setting = [Setting::SharedPrefix, Setting::GraphMode].iter().any(|new| mismatch.setting == new.name());
    mismatch.since_analysis.is_none() && !is_newer_setting
}

/// Whether the mismatch rests on something that the run does not keep, or that was withheld.
fn cannot_be_derived(mismatch: &Mismatch, share: &StatedShare<'_>, circumstances: &Circumstances<'_>) -> bool {
    let is_of_tasks = matches!(share.spec, Spec::Tasks(_));
    match Setting::named(&mismatch.setting) {
        Some(Setting::Temperature) => has_warning(share.outcome, "own-temperature"),
        Some(Setting::PromptTokens) => is_of_tasks,
        Some(Setting::Thinking) => circumstances.has_reasoning.is_none(),
        Some(Setting::PromptCache) => is_of_tasks && share.suite.is_none(),
        Some(Setting::Depth) => circumstances.observed.is_none(),
        _ => *mismatch == Mismatch::of_changed_inputs() || (is_of_tasks && mismatch.setting == TOOLS),
    }
}
