//! Searches for the capacity of simulated queues, whose true capacity is known from a far longer simulation.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::search::{Search, VisitedLevel};
use super::standing::seconds_wanted;
use crate::compile::levels_between;
use crate::format::{CapacitySearch, Verdict};
use crate::metrics::level::{LevelDemands, LevelJudgement, VisitOutcomes, answers_while_behind};
use crate::util::SeededRandom;

/// A server with several slots and one queue. The first token comes a fifth of the way through a request's service.
#[derive(Clone, Copy, Debug)]
struct Queue {
    is_poisson: bool,
    slots: usize,
    /// The standard deviation of the logarithm of the service time. With 1, one in a hundred is ten times the median.
    spread: f64,
    /// The objective for the first token, in mean service times.
    objective: f64,
    meet: f64,
    /// The highest rate that meets the objective over four million requests.
    capacity: f64,
    /// The requests a second that it serves when it is never idle.
    saturation: f64,
}

const FIRST_TOKEN_SHARE: f64 = 0.2;

impl Queue {
    fn mean_service(self) -> f64 {
        self.slots as f64 / self.saturation
    }

    fn saturated_at(self, saturation: f64) -> Self {
        Self { capacity: self.capacity * saturation / self.saturation, saturation, ..self }
    }

    fn visit(self, rate: f64, requests: u64, most_misses: u64, random: &mut SeededRandom) -> VisitOutcomes {
        let mut visit = VisitOutcomes { strains: vec![Vec::new()], ..VisitOutcomes::default() };
        let mut free_at = vec![0.0_f64; self.slots];
        let (mut now, mut total_response) = (0.0, 0.0);
        // The client learns of a miss only when that request ends.
        let (mut misses, mut gives_up_at) = (0, f64::INFINITY);
        while visit.requests() < requests && now < gives_up_at {
            let service = self.mean_service() * (self.spread * random.normal() - self.spread.powi(2) / 2.0).exp();
            let slot = free_at.iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap();
            let start = slot.max(now);
            *slot = start + service;
            let wait = start - now + FIRST_TOKEN_SHARE * service;
            let strain = wait / (self.objective * self.mean_service());
            misses += u64::from(strain > 1.0);
            if misses == most_misses {
                gives_up_at = gives_up_at.min(*slot);
            }
            total_response += *slot - now;
            visit.strains[0].push(strain);
            visit.waits.push(wait);
            visit.spans.push([now, *slot]);
            visit.is_late.push(false);
            (visit.sending_seconds, visit.seconds) = (now, visit.seconds.max(*slot));
            now += if self.is_poisson { random.exponential() } else { 1.0 } / rate;
        }
        (visit.arrivals, visit.planned_rate) = (visit.requests(), Some(rate));
        visit.mean_response_seconds = total_response / visit.requests() as f64;
        visit
    }

    fn meets_objective_at(self, rate: f64, requests: u64) -> bool {
        let visit = self.visit(rate, requests, u64::MAX, &mut SeededRandom::new(&"truth"));
        visit.misses(0) as f64 <= (1.0 - self.meet) * requests as f64
    }

    fn search(self, budget_seconds: f64, seed: u64) -> SearchResult {
        let mut random = SeededRandom::new(&("search", seed));
        // Each search has other levels, so that the capacity lies anywhere between two of them.
        let levels = levels_between([1.0 + random.uniform(), 1000.0], 0.1, false);
        let (setting, cases, recorded_gaps) = ("rate".to_owned(), Vec::new(), BTreeMap::new());
        let question = CapacitySearch { setting, levels, meet: self.meet, precision: 0.1, cases, recorded_gaps };
        let demands = LevelDemands {
            allowed: vec![1.0 - self.meet],
            fewest_requests: 0,
            fewest_visits: 1,
            lap: 0,
            is_open_loop: true,
        };
        let mut visited: BTreeMap<usize, VisitedLevel> = BTreeMap::new();
        let mut spent = 0.0;
        loop {
            let search = Search { question: &question, demands: &demands, visited: &visited, recorded_gap: None };
            let Some(planned) = search.next_visit(budget_seconds - spent) else {
                let bracket = search.bracket();
                let [low, high] = [bracket.low, bracket.high].map(|end| end.map(|level| question.levels[level]));
                let (is_decided, more_seconds) = (search.is_final(bracket), seconds_wanted(search, spent));
                return SearchResult { low, high, is_decided, seconds: spent, more_seconds };
            };
            let visit =
                self.visit(question.levels[planned.level], planned.requests, search.most_misses(planned), &mut random);
            spent += visit.seconds + self.mean_service();
            let mut visits = visited.remove(&planned.level).map(|level| level.visits).unwrap_or_default();
            visits.push(visit);
            let judgement = LevelJudgement::new(&visits, &demands, Verdict::Pass);
            visited.insert(planned.level, VisitedLevel { visits, judgement });
        }
    }
}

struct SearchResult {
    low: Option<f64>,
    high: Option<f64>,
    is_decided: bool,
    seconds: f64,
    more_seconds: Option<f64>,
}

/// The shares of the searches of one queue that came out in each way.
#[derive(Debug, Default)]
struct SearchOutcomes {
    has_low: f64,
    low_above_truth: f64,
    low_within_15_percent: f64,
    high_below_truth: f64,
    decided: f64,
    mean_seconds: f64,
}

fn simulate(queue: Queue, budget_seconds: f64, searches: u64) -> SearchOutcomes {
    let truth = queue.capacity;
    let results: Vec<_> = (0..searches).into_par_iter().map(|seed| queue.search(budget_seconds, seed)).collect();
    let mut outcomes = SearchOutcomes::default();
    let share = |happened: bool| f64::from(happened) / searches as f64;
    for SearchResult { low, high, is_decided, seconds, .. } in results {
        outcomes.has_low += share(low.is_some());
        outcomes.low_above_truth += share(low.is_some_and(|low| low > truth));
        outcomes.low_within_15_percent += share(low.is_some_and(|low| (low / truth - 1.0).abs() <= 0.15));
        outcomes.high_below_truth += share(high.is_some_and(|high| high < truth));
        outcomes.decided += share(is_decided);
        outcomes.mean_seconds += seconds / searches as f64;
    }
    outcomes
}

const fn queue(is_poisson: bool, slots: usize, spread: f64, objective: f64, meet: f64, capacity: f64) -> Queue {
    Queue { is_poisson, slots, spread, objective, meet, capacity, saturation: 100.0 }
}

const QUEUES: [Queue; 14] = [
    queue(false, 1, 0.0, 10.0, 0.99, 100.0),
    queue(false, 4, 0.1, 100.0, 0.99, 100.0),
    queue(false, 1, 1.0, 30.0, 0.99, 83.8),
    queue(false, 8, 1.0, 3.0, 0.99, 84.1),
    queue(false, 4, 1.0, 10.0, 0.95, 93.7),
    queue(true, 1, 0.0, 10.0, 0.99, 79.0),
    queue(true, 4, 0.0, 2.0, 0.99, 74.2),
    queue(true, 1, 0.5, 20.0, 0.9, 92.7),
    queue(true, 4, 0.5, 3.0, 0.9, 88.4),
    queue(true, 64, 0.7, 1.0, 0.99, 92.6),
    queue(true, 1, 0.8, 50.0, 0.99, 91.6),
    queue(true, 1, 1.0, 30.0, 0.99, 76.9),
    queue(true, 8, 1.0, 3.0, 0.99, 77.6),
    queue(true, 4, 1.5, 20.0, 0.95, 84.9),
];

#[test]
fn each_queue_has_the_capacity_that_is_stated() {
    QUEUES.par_iter().for_each(|queue| {
        assert!(queue.meets_objective_at(0.93 * queue.capacity, 200_000), "{queue:?}");
        assert!(!queue.meets_objective_at(1.07 * queue.capacity, 200_000), "{queue:?}");
    });
}

/// Searches each of the `QUEUES`, and returns the means over them.
fn simulate_all(saturation: f64, budget_seconds: f64, searches: u64) -> SearchOutcomes {
    let mut all = SearchOutcomes::default();
    for queue in QUEUES.map(|queue| queue.saturated_at(saturation)) {
        let outcomes = simulate(queue, budget_seconds, searches);
        println!("{queue:?}: {outcomes:.3?}");
        all.has_low += outcomes.has_low / QUEUES.len() as f64;
        all.low_above_truth += outcomes.low_above_truth / QUEUES.len() as f64;
        all.low_within_15_percent += outcomes.low_within_15_percent / QUEUES.len() as f64;
        all.high_below_truth += outcomes.high_below_truth / QUEUES.len() as f64;
        all.decided += outcomes.decided / QUEUES.len() as f64;
        all.mean_seconds += outcomes.mean_seconds / QUEUES.len() as f64;
    }
    println!("in all: {all:.3?}");
    all
}

fn setting(variable: &str, default: f64) -> f64 {
    std::env::var(variable).map_or(default, |value| value.parse().unwrap())
}

/// docs/accuracy.md has this test's figures for more searches, and for other budgets and servers too.
#[test]
fn low_is_seldom_above_the_true_capacity_and_mostly_close_to_it() {
    let searches = setting("CAPACITY_SEARCHES", 3.0) as u64;
    let (saturation, budget) = (setting("CAPACITY_SATURATION", 100.0), setting("CAPACITY_SECONDS", 3600.0));
    let all = simulate_all(saturation, budget, searches);
    assert!(all.low_above_truth <= 0.05 && all.high_below_truth <= 0.05, "{all:?}");
    // A search that has room for fewer requests is as safe, but not as close.
    assert!(all.low_within_15_percent >= 0.9 || saturation * budget < 360_000.0, "{all:?}");
}

#[test]
fn a_slow_server_mostly_gets_a_load_that_holds_within_the_default_budget() {
    let all = simulate_all(8.0, 600.0, 5);
    assert!(all.has_low >= 0.65 && all.low_above_truth <= 0.05 && all.high_below_truth <= 0.05, "{all:?}");
}

/// docs/accuracy.md has this test's figure for more searches.
#[test]
fn the_time_that_an_undecided_search_asks_for_is_often_enough() {
    // Longer searches take too long to simulate.
    const MOST_REQUESTS: f64 = 2_000_000.0;
    let searches = setting("CAPACITY_SEARCHES", 2.0) as u64;
    let (saturation, first_budget) = (setting("CAPACITY_SATURATION", 5.0), setting("CAPACITY_SECONDS", 300.0));
    let mut advised = Vec::new();
    for queue in QUEUES.map(|queue| queue.saturated_at(saturation)) {
        for seed in 0..searches {
            let first = queue.search(first_budget, seed);
            if let SearchResult { low: Some(_), high: Some(_), more_seconds: Some(more), .. } = first {
                advised.push((queue, seed + searches, first.seconds + more));
            }
        }
    }
    let undecided = advised.len();
    advised.retain(|(.., budget)| budget * saturation <= MOST_REQUESTS);
    let decided = advised.par_iter().filter(|(queue, seed, budget)| queue.search(*budget, *seed).is_decided).count();
    println!("{undecided} asked for more time, {} were given it, and {decided} were then decided", advised.len());
    assert!(decided > 0 && decided * 3 >= advised.len(), "{decided} of {}", advised.len());
}

#[test]
fn only_a_server_that_falls_behind_shows_its_plateau() {
    let queue = queue(true, 4, 0.1, 2.0, 0.99, 74.0);
    let stretch_at = |rate: f64| answers_while_behind(&queue.visit(rate, 200, u64::MAX, &mut SeededRandom::new(&rate)));
    assert!(stretch_at(70.0).is_none());
    let with_uneven_answers = Queue { slots: 1000, spread: 1.0, ..queue };
    for seed in 0..20 {
        let unqueued = with_uneven_answers.visit(1.0, 12, u64::MAX, &mut SeededRandom::new(&seed));
        let at_once = VisitOutcomes { waits: vec![0.1; 12], ..unqueued };
        assert!(answers_while_behind(&at_once).is_none());
    }
    for rate in [150.0, 400.0] {
        let stretch = stretch_at(rate).unwrap();
        assert!((stretch.answers as f64 / stretch.seconds / queue.saturation - 1.0).abs() < 0.05, "at {rate}");
    }
}

#[test]
fn under_even_arrivals_low_leaves_room_for_a_machine_that_runs_a_little_slower() {
    for queue in &QUEUES[..2] {
        let mut mean_low = 0.0;
        for seed in 0..5 {
            let SearchResult { low, is_decided, seconds, .. } = queue.search(600.0, seed);
            assert!(is_decided && (60.0..150.0).contains(&seconds), "{queue:?}, seed {seed}: {seconds} s");
            mean_low += low.unwrap() / 5.0;
        }
        assert!((0.9..0.96).contains(&(mean_low / queue.capacity)), "{queue:?}: {mean_low}");
    }
}
