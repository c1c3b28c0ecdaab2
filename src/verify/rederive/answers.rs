//! Holding requests against the stored text of their answers, and applying their tasks' checks again.

use serde_json::StreamDeserializer;
use serde_json::de::StrRead;

use super::cited::{Cited, was_scrubbed};
use super::coverage::{Derivable, Trusted};
use super::share::{StatedShare, place_of};
use crate::campaign::RecordFault;
use crate::format::AnswerText;
use crate::workload::Spec;

/// An `answers` attachment, which has one line for each request, in the order of the samples.
pub struct AnswerLines<'a>(StreamDeserializer<'a, StrRead<'a>, AnswerText>);

impl<'a> AnswerLines<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(serde_json::Deserializer::from_str(text).into_iter())
    }

    /// Takes the next line for each of the share's requests, and checks the two against each other. Returns whether
    /// each has reasoning.
    pub fn check(&mut self, share: &StatedShare<'_>, cited: &mut Cited<'_>) -> Result<Vec<bool>, RecordFault> {
        let mut has_reasoning = Vec::new();
        for sample in share.samples {
            let (Some(request), place) = (sample.request(), place_of(sample)) else { continue };
            let Some(Ok(text)) = self.0.next() else {
                return Err(format!("its answers lack that of {}", share.describe(place)));
            };
            let is_of_request = (text.case, text.warmup, text.round, text.index, &text.task, text.turn)
                == (sample.case, place.warmup, place.round, place.index, &request.task, request.turn);
            if !is_of_request || request.output.is_some_and(|digest| digest != text.digest()) {
                return Err(format!("its answers have another than that of {}", share.describe(place)));
            }
            has_reasoning.push(text.has_reasoning());
            cited.coverage.note_derived(Derivable::Answers);

            let task = share.task_due_at(place).filter(|_| request.task.is_some());
            match task {
                Some(task) if request.checks == task.check(&text, request.error.is_some()) => {
                    cited.coverage.note_derived(Derivable::Checks);
                }
                Some(_) if was_scrubbed(&text.answer) => cited.coverage.note_trusted(Trusted::ScrubbedText),
                Some(_) => {
                    return Err(format!("the checks of {} are not what its answer gives", share.describe(place)));
                }
                None => {}
            }
        }
        Ok(has_reasoning)
    }

    /// Fails if any line has not been taken.
    pub fn finish(mut self) -> Result<(), RecordFault> {
        match self.0.next() {
            Some(_) => Err("its answers have more lines than it has requests".to_owned()),
            None => Ok(()),
        }
    }
}

/// Checks what needs only the suite: that each request has its task's checks, and that a failed one passes none.
pub fn check_without_text(share: &StatedShare<'_>, cited: &mut Cited<'_>) -> Result<(), RecordFault> {
    if let (Spec::Tasks(spec), None) = (&share.spec, share.suite) {
        cited.coverage.note_wanting(Derivable::Checks, &format!("suite:{}", spec.suite));
    }
    for sample in share.samples {
        let Some(request) = sample.request().filter(|request| request.task.is_some()) else { continue };
        let Some(task) = share.task_due_at(place_of(sample)) else { continue };
        let due = task.checks_of(request.turn, request.error.is_some());
        let has_its_checks = request.checks.iter().map(|check| &check.name).eq(due.iter().map(|check| &check.name));
        if !has_its_checks || (request.error.is_some() && request.checks.iter().any(|check| check.passed)) {
            return Err(format!("the checks of {} are not those of its task", share.describe(place_of(sample))));
        }
    }
    Ok(())
}
