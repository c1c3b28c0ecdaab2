//! A case's workload as typed values. The settings are read here once, and one that is missing is an error.
//!
//! A case is measured in rounds. A round is one repetition of a benchmark, one run of a tool, or a set of requests.

use std::ops::Range;
use std::time::Duration;

use crate::format::{BenchTest, CaseConfig, Pins, Setting, Settings, Workload};

#[derive(Debug, Clone, PartialEq)]
pub enum Spec {
    Bench(BenchSpec),
    Synthetic(SyntheticSpec),
    Tasks(TasksSpec),
    Command(CommandSpec),
}

/// The engine's own benchmark program does the timing.
#[derive(Debug, Clone, PartialEq)]
pub struct BenchSpec {
    pub rounds: u64,
    /// With 0 there is no prefill test.
    pub prompt_tokens: u64,
    /// With 0 there is no decode test.
    pub gen_tokens: u64,
}

/// Another tool is run once in each round.
#[derive(Debug, Clone, PartialEq)]
pub struct CommandSpec {
    pub rounds: u64,
}

/// A server gets generated prose of an exact length.
#[derive(Debug, Clone, PartialEq)]
pub struct SyntheticSpec {
    pub served: ServedSpec,
    pub prompt_tokens: u64,
    pub gen_tokens: u64,
    /// How many untimed tokens come before the prompt, and are already in the server's cache.
    pub depth: u64,
    /// How many leading tokens all prompts have in common.
    pub shared_prefix: u64,
    /// `None` means the completions route, or the chat route if the server has only that.
    pub api: Option<PromptApi>,
}

/// A server gets the tasks of a suite.
#[derive(Debug, Clone, PartialEq)]
pub struct TasksSpec {
    pub served: ServedSpec,
    /// The suite's path, as the plan writes it.
    pub suite: String,
    pub max_tokens: u64,
    /// Whether the chat template is asked for reasoning, if the plan says.
    pub thinking: Option<bool>,
}

/// What the workloads that send requests have in common.
#[derive(Debug, Clone, PartialEq)]
pub struct ServedSpec {
    pub warmup_rounds: u64,
    pub rounds: u64,
    pub requests_per_round: u64,
    pub concurrency: u64,
    pub load: LoadShape,
    pub request_timeout: Duration,
    /// Whether the server may reuse what it computed for an earlier prompt.
    pub allows_prompt_cache: bool,
    /// How many requests the server works on at once. This is unknown for one that was already running.
    pub slots: Option<u64>,
    /// The method of speculative decoding, if the plan asks for any.
    pub speculation: Option<String>,
}

/// When requests are sent.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum LoadShape {
    /// Each round waits until the one before it has been answered.
    Waves,
    /// Each answer is followed at once by the next request.
    Closed,
    /// Requests arrive evenly, this many a second.
    Constant { rate: f64 },
    /// Requests arrive at random, this many a second on average.
    Poisson { rate: f64 },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PromptApi {
    Completions,
    Chat,
}

/// Which request of a case this is. Warm-up rounds and measured rounds each count from 0.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RequestPlace {
    pub warmup: bool,
    pub round: u64,
    /// The request's position in its round.
    pub index: u64,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SpecError {
    #[error("it has no valid `{0}`")]
    Setting(Setting),
    #[error("its suite `{0}` has no pin")]
    UnpinnedSuite(String),
}

impl Spec {
    /// Reads the spec of a case that is ready to launch. `pins` says how many tasks a suite has.
    pub fn parse(config: &CaseConfig, pins: &Pins) -> Result<Self, SpecError> {
        let settings = &config.settings;
        Ok(match config.workload {
            Workload::Bench => Self::Bench(BenchSpec {
                rounds: required_int(settings, Setting::Repetitions)?,
                prompt_tokens: required_int(settings, Setting::PromptTokens)?,
                gen_tokens: required_int(settings, Setting::GenTokens)?,
            }),
            Workload::Synthetic => Self::Synthetic(SyntheticSpec::parse(settings)?),
            Workload::Tasks => Self::Tasks(TasksSpec::parse(settings, pins)?),
            Workload::Command => Self::Command(CommandSpec { rounds: required_int(settings, Setting::Repetitions)? }),
        })
    }

    /// The part of the spec that says how requests are sent, or `None` for a workload in which `plan` sends none.
    pub fn served(&self) -> Option<&ServedSpec> {
        match self {
            Self::Synthetic(spec) => Some(&spec.served),
            Self::Tasks(spec) => Some(&spec.served),
            Self::Bench(_) | Self::Command(_) => None,
        }
    }

    /// The most tokens that one request asks for, or 0 if the workload sends none.
    pub fn max_answer_tokens(&self) -> u64 {
        match self {
            Self::Synthetic(spec) => spec.gen_tokens,
            Self::Tasks(spec) => spec.max_tokens,
            Self::Bench(_) | Self::Command(_) => 0,
        }
    }

    /// The measured rounds that the plan asks of one launch.
    pub fn planned_rounds(&self) -> Range<u64> {
        let count = match self {
            Self::Bench(spec) => spec.rounds,
            Self::Synthetic(spec) => spec.served.rounds,
            Self::Tasks(spec) => spec.served.rounds,
            Self::Command(spec) => spec.rounds,
        };
        0..count
    }

    /// How many samples these rounds give if nothing fails, with the warm-up that comes before round 0.
    pub fn sample_count(&self, rounds: &Range<u64>) -> u64 {
        let round_count = rounds.end.saturating_sub(rounds.start);
        match self {
            Self::Bench(spec) => {
                // Each round gives one sample for the prefill test and one for the decode test, if the case has them.
                let tests = u64::from(spec.prompt_tokens > 0) + u64::from(spec.gen_tokens > 0);
                round_count.saturating_mul(tests)
            }
            Self::Synthetic(SyntheticSpec { served, .. }) | Self::Tasks(TasksSpec { served, .. }) => {
                let with_warmup = round_count.saturating_add(served.warmup_before(rounds));
                with_warmup.saturating_mul(served.requests_per_round)
            }
            Self::Command(_) => round_count,
        }
    }
}

impl BenchSpec {
    pub fn tokens_of(&self, test: BenchTest) -> u64 {
        match test {
            BenchTest::Prefill => self.prompt_tokens,
            BenchTest::Decode => self.gen_tokens,
        }
    }
}

impl SyntheticSpec {
    fn parse(settings: &Settings) -> Result<Self, SpecError> {
        let api = match settings.text(Setting::Api) {
            None => None,
            Some("completions") => Some(PromptApi::Completions),
            Some("chat") => Some(PromptApi::Chat),
            Some(_) => return Err(SpecError::Setting(Setting::Api)),
        };
        // A synthetic round has one request for each lane.
        let requests_per_round = required_int(settings, Setting::Concurrency)?;
        Ok(Self {
            served: ServedSpec::parse(settings, requests_per_round)?,
            prompt_tokens: required_int(settings, Setting::PromptTokens)?,
            gen_tokens: required_int(settings, Setting::GenTokens)?,
            depth: required_int(settings, Setting::Depth)?,
            shared_prefix: settings.int(Setting::SharedPrefix).unwrap_or(0),
            api,
        })
    }
}

impl TasksSpec {
    fn parse(settings: &Settings, pins: &Pins) -> Result<Self, SpecError> {
        let suite = settings.text(Setting::Suite).ok_or(SpecError::Setting(Setting::Suite))?.to_owned();
        let requests_per_round = match (settings.int(Setting::TasksPerRound), pins.suites.get(&suite)) {
            (Some(chosen), _) => chosen,
            (None, Some(pin)) => pin.tasks as u64,
            (None, None) => return Err(SpecError::UnpinnedSuite(suite)),
        };
        Ok(Self {
            served: ServedSpec::parse(settings, requests_per_round)?,
            suite,
            max_tokens: required_int(settings, Setting::MaxTokens)?,
            thinking: settings.flag(Setting::Thinking),
        })
    }

    /// The position in the suite of the task to send. Tasks are taken in turn, from the first again after the warm-up.
    pub fn task_position(&self, place: RequestPlace, suite_length: usize) -> usize {
        let number = place.round.wrapping_mul(self.served.requests_per_round).wrapping_add(place.index);
        number as usize % suite_length
    }
}

impl ServedSpec {
    fn parse(settings: &Settings, requests_per_round: u64) -> Result<Self, SpecError> {
        let load = match (settings.text(Setting::Load), settings.number(Setting::Rate)) {
            (Some("waves"), None) => LoadShape::Waves,
            (Some("closed"), None) => LoadShape::Closed,
            (Some("constant"), Some(rate)) => LoadShape::Constant { rate },
            (Some("poisson"), Some(rate)) => LoadShape::Poisson { rate },
            _ => return Err(SpecError::Setting(Setting::Load)),
        };
        let speculation = match settings.text(Setting::Speculative) {
            None | Some("none") => None,
            Some(method) => Some(method.to_owned()),
        };
        let request_timeout = settings.duration(Setting::RequestTimeout);
        Ok(Self {
            warmup_rounds: required_int(settings, Setting::Warmup)?,
            rounds: required_int(settings, Setting::Repetitions)?,
            requests_per_round,
            concurrency: required_int(settings, Setting::Concurrency)?,
            load,
            request_timeout: request_timeout.ok_or(SpecError::Setting(Setting::RequestTimeout))?,
            allows_prompt_cache: settings.caches_prompts(),
            slots: settings.int(Setting::Slots),
            speculation,
        })
    }

    /// How many warm-up rounds are sent before these rounds. Only the first rounds of a launch have any.
    pub fn warmup_before(&self, rounds: &Range<u64>) -> u64 {
        if rounds.start == 0 { self.warmup_rounds } else { 0 }
    }

    /// Lists the requests of these rounds and of their warm-up, in the order in which they are sent.
    pub fn requests(&self, rounds: &Range<u64>) -> Vec<RequestPlace> {
        let mut places = Vec::new();
        for (warmup, rounds) in [(true, 0..self.warmup_before(rounds)), (false, rounds.clone())] {
            for round in rounds {
                for index in 0..self.requests_per_round {
                    places.push(RequestPlace { warmup, round, index });
                }
            }
        }
        places
    }
}

fn required_int(settings: &Settings, setting: Setting) -> Result<u64, SpecError> {
    settings.int(setting).ok_or(SpecError::Setting(setting))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn synthetic_settings() -> Settings {
        let settings = json!({
            "prompt-tokens": 8, "gen-tokens": 4, "depth": 0, "concurrency": 2, "load": "waves", "warmup": 1,
            "repetitions": 3, "request-timeout": "1m",
        });
        serde_json::from_value(settings).unwrap()
    }

    #[test]
    fn a_missing_setting_is_an_error_and_not_zero() {
        let mut settings = synthetic_settings();
        settings.remove(Setting::GenTokens);
        assert_eq!(SyntheticSpec::parse(&settings), Err(SpecError::Setting(Setting::GenTokens)));
    }

    #[test]
    fn rounds_that_are_measured_in_parts_send_the_same_requests() {
        let synthetic = SyntheticSpec::parse(&synthetic_settings()).unwrap();
        let in_parts = [synthetic.served.requests(&(0..1)), synthetic.served.requests(&(1..3))];
        assert_eq!(in_parts.concat(), synthetic.served.requests(&(0..3)));

        let spec = Spec::Synthetic(synthetic);
        assert_eq!([spec.sample_count(&(0..1)), spec.sample_count(&(1..3))], [4, 4]);
        assert_eq!([in_parts[0].len(), in_parts[1].len()], [4, 4]);
    }
}
