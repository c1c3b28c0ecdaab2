//! The *outline* of a generated request: its lengths, and which parts of its prompt it has in common with others.
//! `verify` works the lengths out again, so they are a stored format.

use super::trace::TraceRequest;
use super::{RequestPlace, Seeds, Spec};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Lengths {
    /// This includes any `depth`, and whatever the server puts around the text.
    pub prompt_tokens: u64,
    pub gen_tokens: u64,
}

/// Gives the outline of each request of one case.
#[derive(Clone, Copy)]
pub struct Outliner<'a> {
    pub spec: &'a Spec,
    pub seeds: &'a Seeds,
    /// The requests that a trace replays. It is empty for other workloads, and if the trace was withheld.
    pub recorded: &'a [TraceRequest],
}

impl<'a> Outliner<'a> {
    /// Returns the lengths that the request asks for, or `None` if it is not generated or they are not known.
    pub fn lengths(self, place: RequestPlace) -> Option<Lengths> {
        let Spec::Synthetic(spec) = self.spec else {
            let (recorded, _lap) = self.recorded_request(place)?;
            return Some(Lengths { prompt_tokens: recorded.prompt_tokens, gen_tokens: recorded.gen_tokens });
        };
        let mut lengths = [spec.prompt_tokens, spec.gen_tokens];
        if spec.length_spread > 0.0 {
            let mut random = self.seeds.random_for(&("lengths", place));
            for length in &mut lengths {
                let [least, most] = Lengths::range(*length, spec.length_spread);
                *length = least + random.below((most - least + 1) as usize) as u64;
            }
        }
        Some(Lengths { prompt_tokens: spec.depth + lengths[0], gen_tokens: lengths[1] })
    }

    /// Returns the trace's request for this place, and how often the trace has been replayed whole before it.
    pub fn recorded_request(self, place: RequestPlace) -> Option<(&'a TraceRequest, u64)> {
        let number = self.spec.served()?.number_of(place);
        let lap = number.checked_div(self.recorded.len() as u64)?;
        Some((&self.recorded[number as usize % self.recorded.len()], lap))
    }
}

impl Lengths {
    /// Returns the shortest and the longest length within a `spread` of the set one. Both are equally far from it.
    pub fn range(length: u64, spread: f64) -> [u64; 2] {
        let reach = ((length as f64 * spread).round() as u64).min(length.saturating_sub(1));
        [length - reach, length + reach]
    }
}
