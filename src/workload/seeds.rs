//! The random numbers behind a case's prompts, sampling and arrivals.
//!
//! These are a stored format, because goldens hold the greedy answers to exactly these prompts. Nothing that goes into
//! a seed may change.

use serde::{Serialize, Serializer};

use super::RequestPlace;
use crate::format::setting::SettingScope;
use crate::format::{Case, FIRST_ANALYSIS, Graph, Setting, SettingValue, Settings, Workload};
use crate::util::SeededRandom;

/// The settings that seed a case. The engine and the model are not among them, so cases that differ only in those
/// get the same prompts.
const SHAPE_SETTINGS: [Setting; 7] = [
    Setting::PromptTokens,
    Setting::GenTokens,
    Setting::Depth,
    Setting::SharedPrefix,
    Setting::Concurrency,
    Setting::Load,
    Setting::Rate,
];

#[derive(Clone)]
pub struct Seeds {
    campaign_seed: u64,
    /// The case's value of each of `SHAPE_SETTINGS`.
    shape: [Option<SettingValue>; 7],
    /// The case's `prompt_variant`.
    variant: u64,
}

/// Returns 0 for a case that gets the prompts of its shape, and otherwise which other set of prompts it gets.
///
/// Cases of one shape that share a server would find each other's prompts in its cache. So where a cache is allowed,
/// each gets as its variant the number of such cases before it in the graph. Analysis version 1 has no variants.
pub fn prompt_variant(graph: &Graph, case: &Case, analysis: u32) -> u64 {
    let config = &case.config;
    // Some engines draft only with their prompt cache on, whatever the plan says.
    let may_use_cache = config.settings.caches_prompts() || config.settings.get(Setting::DraftModel).is_some();
    let is_on_our_server = matches!(config.workload, Workload::Synthetic | Workload::Trace) && config.remote.is_none();
    if analysis == FIRST_ANALYSIS || !may_use_cache || !is_on_our_server || case.choice.is_some() {
        return 0;
    }
    let earlier_cases = graph.cases.iter().take_while(|earlier| earlier.id != case.id);
    earlier_cases.filter(|earlier| shares_server_and_shape(earlier, case)).count() as u64
}

fn shares_server_and_shape(first: &Case, second: &Case) -> bool {
    let (settings, other_settings) = (&first.config.settings, &second.config.settings);
    let is_of_launch = |setting: Setting| setting.info().scope == SettingScope::Launch;
    first.key.phase == second.key.phase
        && first.config.workload == second.config.workload
        && SHAPE_SETTINGS.iter().all(|setting| settings.get(*setting) == other_settings.get(*setting))
        && settings.filtered(is_of_launch) == other_settings.filtered(is_of_launch)
}

impl Seeds {
    pub fn new(campaign_seed: u64, settings: &Settings, variant: u64) -> Self {
        Self { campaign_seed, shape: SHAPE_SETTINGS.map(|setting| settings.get(setting).cloned()), variant }
    }

    /// Returns a stream of random numbers that depends only on the seeds and on the JSON of `purpose`.
    pub fn random_for(&self, purpose: &impl Serialize) -> SeededRandom {
        SeededRandom::new(&(self.campaign_seed, &self.shape, purpose))
    }

    /// Returns the random numbers of one piece of prose, which also depend on the case's variant.
    pub fn random_for_prose(&self, label: &impl Serialize) -> SeededRandom {
        if self.variant == 0 { self.random_for(label) } else { self.random_for(&("variant", self.variant, label)) }
    }

    /// Returns the random numbers of Poisson arrivals. Each block gets other arrivals, which all its launches share, and
    /// so do rounds that are measured later in a launch.
    pub fn random_for_arrivals(&self, block: u32, first_round: u64) -> SeededRandom {
        match (block, first_round) {
            (0, 0) => self.random_for(&"arrivals"),
            _ => self.random_for(&("arrivals", block, first_round)),
        }
    }
}

/// This is the form in which a request's place goes into seeds and cache salts.
impl Serialize for RequestPlace {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.warmup, self.round, self.index).serialize(serializer)
    }
}
