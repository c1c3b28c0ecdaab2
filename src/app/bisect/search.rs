//! Choosing the next commit to try, from what is known of the commits after the good one.

use std::ops::RangeInclusive;

/// After this many trials without a verdict, the rest would most likely end the same way.
const MOST_UNDECIDED: usize = 3;

/// What a trial showed about a commit, beside the good one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CommitState {
    NotSlower,
    Slower,
    Undecided,
    /// It does not build, or cannot run the plan.
    Unusable,
}

pub struct CommitSearch {
    /// The state of each commit, oldest first. The last is known to be slower.
    states: Vec<Option<CommitState>>,
}

impl CommitSearch {
    /// Begins a search among `count` commits, of which there is at least one.
    pub fn new(count: usize) -> Self {
        let mut states = vec![None; count - 1];
        states.push(Some(CommitState::Slower));
        Self { states }
    }

    pub fn record(&mut self, position: usize, state: CommitState) {
        self.states[position] = Some(state);
    }

    /// The positions of the commits that may be the first slower one.
    pub fn suspects(&self) -> RangeInclusive<usize> {
        let first_slower = self.states.iter().take_while(|state| **state != Some(CommitState::Slower)).count();
        let last_good = self.states[..first_slower].iter().rposition(|state| *state == Some(CommitState::NotSlower));
        last_good.map_or(0, |position| position + 1)..=first_slower
    }

    /// Returns the untried suspect that is nearest to their middle, or `None` if the search is over.
    pub fn next(&self) -> Option<usize> {
        if self.states.iter().filter(|state| **state == Some(CommitState::Undecided)).count() >= MOST_UNDECIDED {
            return None;
        }
        let suspects = self.suspects();
        let middle = suspects.start().midpoint(*suspects.end());
        suspects.filter(|position| self.states[*position].is_none()).min_by_key(|position| position.abs_diff(middle))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Searches 30 commits to the end, and returns the suspects and the number of trials.
    fn search(state_of: impl Fn(usize) -> CommitState) -> (RangeInclusive<usize>, usize) {
        let (mut search, mut trials) = (CommitSearch::new(30), 0);
        while let Some(position) = search.next() {
            search.record(position, state_of(position));
            trials += 1;
        }
        (search.suspects(), trials)
    }

    fn slower_from(first: usize, position: usize) -> CommitState {
        if position < first { CommitState::NotSlower } else { CommitState::Slower }
    }

    #[test]
    fn any_commit_of_thirty_is_found_in_five_trials() {
        for first in 0..30 {
            let (suspects, trials) = search(|position| slower_from(first, position));
            assert_eq!(suspects, first..=first);
            assert!(trials <= 5);
        }
    }

    #[test]
    fn only_unusable_commits_just_before_the_first_slower_one_widen_the_answer() {
        let is_unusable = |position| (12..=16).contains(&position);
        for first in 0..30 {
            let (suspects, _) =
                search(
                    |position| if is_unusable(position) { CommitState::Unusable } else { slower_from(first, position) },
                );
            assert_eq!(suspects, if (12..=17).contains(&first) { 12..=17 } else { first..=first });
        }
    }

    #[test]
    fn a_search_that_cannot_tell_stops_early() {
        assert_eq!(search(|_| CommitState::Undecided), (0..=29, MOST_UNDECIDED));
    }
}
