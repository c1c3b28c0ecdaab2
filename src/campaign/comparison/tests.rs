//! The error rates of the real policy, on a simulated machine with drift, bursts, heavy tails and launches that differ.
//!
//! `PLAN_SIMULATIONS=60 cargo test --lib comparison::tests -- --nocapture` gives the figures of docs/accuracy.md.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::campaign::{Campaign, Decision, LaunchSpec, Step};
use crate::compile::{Sources, compile};
use crate::format::{
    Answer, BenchTest, BenchTiming, CaseId, CaseOutcome, Commit, DecodeSpan, Graph, LaunchEnd, LaunchId, Pins, Record,
    RequestSample, RunStart, Sample, SampleStatus, Verdict, Work,
};
use crate::language::{self, Diagnostics};
use crate::util::SeededRandom;

const USUAL_SIMULATIONS: u64 = 20;

const PROMPT_TOKENS: u64 = 16;
const GEN_TOKENS: u64 = 8;
const PREFILL_SECONDS: f64 = 0.25;
const DECODE_SECONDS: f64 = 0.15;
const LOAD_SECONDS: f64 = 0.75;

/// How a simulated machine disturbs its measurements. Each spread is a standard deviation of the logarithm of a time.
#[derive(Clone, Copy)]
struct Disturbances {
    name: &'static str,
    /// The spread between the processes of one build.
    launch_spread: f64,
    /// How far the machine's speed wanders in a second.
    drift: f64,
    /// The scale of each timing's own noise, which follows Student's t with three degrees of freedom.
    noise: f64,
    /// The most that a neighbour slows the machine by, in bursts that cover half of the time.
    burst: f64,
}

const MACHINES: [Disturbances; 3] = [
    Disturbances { name: "calm", launch_spread: 0.02, drift: 0.005, noise: 0.02, burst: 0.0 },
    Disturbances { name: "bursts", launch_spread: 0.02, drift: 0.01, noise: 0.03, burst: 0.8 },
    Disturbances { name: "uneven", launch_spread: 0.07, drift: 0.03, noise: 0.08, burst: 0.3 },
];

/// A machine with a clock, on which the engine `new` has `true_ratio` times the speed of `old`.
struct SimulatedMachine {
    disturbances: Disturbances,
    true_ratio: f64,
    random: SeededRandom,
    seconds: f64,
    /// The logarithm of how much longer than usual everything takes by now.
    drifted: f64,
    /// The same for the current burst, and the time at which that or the calm after it ends.
    burst: f64,
    burst_ends: f64,
    /// The same for each launch's own process.
    launch_effects: HashMap<LaunchId, f64>,
}

impl SimulatedMachine {
    fn heavy_tailed(&mut self) -> f64 {
        let chi_squared: f64 = (0..3).map(|_| self.random.normal().powi(2)).sum();
        self.random.normal() / (chi_squared / 3.0).sqrt()
    }

    fn now_ns(&self) -> u64 {
        (self.seconds * 1e9) as u64
    }

    /// Lets some work take its time, and returns that in nanoseconds.
    fn work(&mut self, usual_seconds: f64, slowdown: f64) -> u64 {
        while self.seconds >= self.burst_ends {
            self.burst = if self.burst == 0.0 { self.disturbances.burst * self.random.uniform() } else { 0.0 };
            self.burst_ends += 0.2 + 2.8 * self.random.uniform();
        }
        // Noise mostly slows a machine down. The drift is drawn back, so that an hour does not take it anywhere.
        let noise = self.disturbances.noise * self.heavy_tailed().clamp(-2.0, 30.0);
        self.drifted = 0.99 * self.drifted + self.disturbances.drift * usual_seconds.sqrt() * self.random.normal();
        let seconds = usual_seconds * (slowdown + self.drifted + self.burst + noise).exp();
        self.seconds += seconds;
        (seconds * 1e9) as u64
    }
}

/// Takes the steps that the policy asks for, as the runner would.
struct Simulation {
    campaign: Campaign,
    machine: SimulatedMachine,
    open: HashMap<LaunchId, CaseId>,
}

impl Simulation {
    fn run(mut self) -> (Answer, f64) {
        loop {
            match self.campaign.next_step() {
                Step::Start(launch) => self.start(&launch),
                Step::Measure { launch, case, rounds, .. } => self.send_requests(launch, case, rounds),
                Step::Stop(launch) => self.stop(launch, 0),
                Step::Launch(launch) => {
                    self.start(&launch);
                    let samples = self.run_benchmark(launch.id, launch.cases[0]);
                    self.stop(launch.id, samples);
                }
                Step::Decide(Decision::Answer(answer)) => return (*answer, self.machine.seconds),
                other => panic!("a comparison has no step {other:?}"),
            }
        }
    }

    fn record(&mut self, record: Record) {
        self.campaign.accept(record.kind(), Some(record), &|_| Ok(None)).unwrap();
    }

    fn start(&mut self, launch: &LaunchSpec) {
        let config = &self.campaign.ledger().case(launch.cases[0]).unwrap().config;
        let mut effect = self.machine.disturbances.launch_spread * self.machine.random.normal();
        if config.engine() == "new" {
            effect -= self.machine.true_ratio.ln();
        }
        let start = serde_json::json!({
            "launch": launch.id, "attempt": 0, "block": launch.block, "cases": launch.cases, "references": {},
            "argv": config.command.bind_argv(&BTreeMap::new()), "env": config.command.bind_env(&BTreeMap::new()),
            "secret_env": [], "start_ns": self.machine.now_ns(),
        });
        self.record(Record::LaunchStart(serde_json::from_value(start).unwrap()));
        self.machine.launch_effects.insert(launch.id, effect);
        self.open.insert(launch.id, launch.cases[0]);
        self.machine.work(LOAD_SECONDS, 0.0);
    }

    fn add_sample(&mut self, launch: LaunchId, case: CaseId, round: u64, work: Work) {
        let sample = Sample { case, launch, attempt: 0, round, warmup: false, status: SampleStatus::Ok, work };
        self.record(Record::Sample(Box::new(sample)));
    }

    fn send_requests(&mut self, launch: LaunchId, case: CaseId, rounds: Range<u64>) {
        let slowdown = self.machine.launch_effects[&launch];
        let sent_ns = self.machine.now_ns();
        let first_ns = sent_ns + self.machine.work(PREFILL_SECONDS, slowdown);
        let end_ns = first_ns + self.machine.work(DECODE_SECONDS, slowdown);
        let request = RequestSample {
            sent_ns,
            first_token_ns: Some(first_ns),
            last_token_ns: Some(end_ns),
            end_ns,
            chunks: GEN_TOKENS,
            prompt_tokens: Some(PROMPT_TOKENS),
            cached_tokens: Some(0),
            gen_tokens: Some(GEN_TOKENS),
            first_chunk_tokens: Some(1),
            decode: Some(DecodeSpan { from_ns: first_ns, to_ns: end_ns, tokens: GEN_TOKENS - 1 }),
            ..RequestSample::default()
        };
        self.add_sample(launch, case, rounds.start, Work::Request(Box::new(request)));
        let outcome = CaseOutcome { samples: 1, ..CaseOutcome::new(case) };
        self.record(Record::Commit(Box::new(Commit {
            launch,
            attempt: 0,
            rounds,
            visit: None,
            end_ns,
            outcome,
            files: BTreeMap::new(),
        })));
    }

    /// Adds the samples of llama-bench's three repetitions, and returns their number.
    fn run_benchmark(&mut self, launch: LaunchId, case: CaseId) -> u64 {
        let slowdown = self.machine.launch_effects[&launch];
        for (test, tokens, seconds) in
            [(BenchTest::Prefill, PROMPT_TOKENS, PREFILL_SECONDS), (BenchTest::Decode, GEN_TOKENS, DECODE_SECONDS)]
        {
            for round in 0..3 {
                let duration_ns = self.machine.work(seconds, slowdown);
                self.add_sample(
                    launch,
                    case,
                    round,
                    Work::Bench(BenchTiming { test, tokens, duration_ns, start_ns: None }),
                );
            }
        }
        6
    }

    fn stop(&mut self, launch: LaunchId, samples: u64) {
        let outcome = CaseOutcome { samples, ..CaseOutcome::new(self.open[&launch]) };
        self.record(Record::LaunchEnd(Box::new(LaunchEnd {
            launch,
            attempt: 0,
            end_ns: self.machine.now_ns(),
            exit: None,
            load_ns: None,
            observed: Default::default(),
            sensors: Default::default(),
            cases: vec![outcome],
            retried: false,
            files: BTreeMap::new(),
        })));
    }
}

/// Compiles a comparison of two builds at a tolerance of 5%, and makes the start of its run.
fn begin_run(workload: &str, budget: &str) -> (RunStart, Graph) {
    let source = format!(
        r#"
        engine "old" kind="llama.cpp" path="old"
        engine "new" kind="llama.cpp" path="new"
        model "m" path="m.gguf"
        phase "gate" {{
            workload "{workload}"; engine "old" "new"; model "m"; prompt-tokens {PROMPT_TOKENS}; gen-tokens {GEN_TOKENS}
            warmup 0; compare "engine" baseline="old"; budget "{budget}"
        }}"#
    );
    let mut diagnostics = Diagnostics::default();
    let plan = language::parse(&source, &BTreeMap::new(), &mut diagnostics).unwrap();
    let host = crate::host::detect().unwrap();
    let sources = Sources {
        plan: &plan,
        pins: &Pins::default(),
        suites: &BTreeMap::new(),
        traces: &BTreeMap::new(),
        texts: &Default::default(),
        host: &host,
        skip_unfit: false,
    };
    let graph = compile(sources, &mut diagnostics);
    assert_eq!(diagnostics.errors(), 0, "{}", diagnostics.render("plan", &source, false));
    let start = serde_json::json!({
        "format": 2, "analysis": 2, "runner": {"version": "0"}, "campaign": "simulation",
        "host": crate::telemetry::describe_machine(&host), "notes": [], "limits": [], "subset": {"only": []},
        "variables": {}, "inputs": {}, "together": ["gate"], "files": {},
    });
    (serde_json::from_value(start).unwrap(), graph)
}

/// What many simulated comparisons came to.
#[derive(Default)]
struct Outcomes {
    verdicts: BTreeMap<Verdict, u64>,
    intervals: u64,
    intervals_with_the_truth: u64,
    /// The most by which any comparison overran its budget, as a share of that.
    worst_overrun: f64,
}

impl Outcomes {
    fn share(&self, verdict: Verdict) -> f64 {
        self.verdicts.get(&verdict).copied().unwrap_or(0) as f64 / self.verdicts.values().sum::<u64>() as f64
    }

    fn coverage(&self) -> f64 {
        self.intervals_with_the_truth as f64 / self.intervals as f64
    }
}

/// Runs many comparisons on each of the machines, prints what they came to, and returns that by machine.
fn simulate(workload: &str, budget: &str, true_ratio: f64) -> Vec<Outcomes> {
    let count = std::env::var("PLAN_SIMULATIONS").map_or(USUAL_SIMULATIONS, |count| count.parse().unwrap());
    let (start, graph) = begin_run(workload, budget);
    let mut by_machine = Vec::new();
    for disturbances in MACHINES {
        let mut outcomes = Outcomes::default();
        for seed in 0..count {
            let machine = SimulatedMachine {
                disturbances,
                true_ratio,
                random: SeededRandom::new(&(workload, budget, disturbances.name, true_ratio, seed)),
                seconds: 0.0,
                drifted: 0.0,
                burst: 0.0,
                burst_ends: 0.0,
                launch_effects: HashMap::new(),
            };
            let campaign = Campaign::new(start.clone(), Graph { seed, ..graph.clone() }).unwrap();
            let (answer, seconds) = Simulation { campaign, machine, open: HashMap::new() }.run();

            *outcomes.verdicts.entry(answer.verdict).or_default() += 1;
            outcomes.worst_overrun =
                outcomes.worst_overrun.max(seconds / graph.questions[0].budget().as_secs_f64() - 1.0);
            assert_eq!(answer.ratios.len(), 2);
            for (low, high) in answer.ratios.iter().filter_map(|ratio| ratio.low.zip(ratio.high)) {
                outcomes.intervals += 1;
                outcomes.intervals_with_the_truth += u64::from((low..=high).contains(&true_ratio));
            }
        }
        println!(
            "{workload} {budget} {} at {true_ratio}: pass {:.1}%, fail {:.1}%, coverage {:.1}%, overrun {:.1}%",
            disturbances.name,
            100.0 * outcomes.share(Verdict::Pass),
            100.0 * outcomes.share(Verdict::Fail),
            100.0 * outcomes.coverage(),
            100.0 * outcomes.worst_overrun,
        );
        by_machine.push(outcomes);
    }
    by_machine
}

/// Checks the promised rates over all machines together, since the usual count is too small to check each by itself.
fn check_rates(workload: &str, budget: &str, true_ratio: f64, wrong: Verdict) -> Vec<Outcomes> {
    let by_machine = simulate(workload, budget, true_ratio);
    let mean = |figure: &dyn Fn(&Outcomes) -> f64| by_machine.iter().map(figure).sum::<f64>() / MACHINES.len() as f64;
    assert!(mean(&|outcomes| outcomes.share(wrong)) <= 0.02);
    assert!(mean(&Outcomes::coverage) >= 0.93);
    assert!(by_machine.iter().all(|outcomes| outcomes.worst_overrun < 0.25));
    by_machine
}

#[test]
fn unchanged_servers_hardly_ever_fail_and_mostly_pass() {
    check_rates("synthetic", "1m", 1.0, Verdict::Fail);
    assert!(check_rates("synthetic", "5m", 1.0, Verdict::Fail)[0].share(Verdict::Pass) > 0.9);
}

#[test]
fn servers_that_lose_twice_the_tolerance_hardly_ever_pass_and_mostly_fail() {
    check_rates("synthetic", "1m", 0.9, Verdict::Pass);
    assert!(check_rates("synthetic", "5m", 0.9, Verdict::Pass)[0].share(Verdict::Fail) > 0.9);
}

#[test]
fn unchanged_benchmarks_hardly_ever_fail_whatever_the_budget() {
    for budget in ["1m", "30m"] {
        check_rates("bench", budget, 1.0, Verdict::Fail);
    }
}

#[test]
fn benchmarks_that_lose_twice_the_tolerance_hardly_ever_pass_whatever_the_budget() {
    for budget in ["1m", "30m"] {
        check_rates("bench", budget, 0.9, Verdict::Pass);
    }
}
