//! What a reader must understand in order to read a run, beyond what the first release did.
//!
//! A run's start record lists these in `requires`, each as `KIND:NAME`. A *reader* is whichever release of `plan`
//! opens the run. One that does not know an entry stops without a verdict. Otherwise it would call an honest run
//! tampered, or rerun it without a setting that it does not know. *Format 1* is that of the first release's runs.
//!
//! # Versions
//!
//! Every later version of `plan` reads a stored run, manifest or golden as it is. Each of the three has its own format
//! number.
//!
//! A run is of format 1 unless it uses something that the first release lacks. Then it is of format 2, and its `start`
//! lists those things in `requires`, as `policy:NAME`, `workload:NAME`, `setting:NAME`, `source:NAME`, `question:NAME`,
//! `suite:conversations`, `suite:rich-requests`, `recipe:imatrix`, `import:2`, `engine:custom`, `gate:require`,
//! `gate:stat`, `connection:header` or `connection:ca-file`. A version of `plan` that does not know one of them names
//! it and exits 3, whatever the command.
//!
//! `analysis` is the version of the metrics. A run keeps the metrics and definitions that it began with, even when a
//! later version resumes it or reports it.
//!
//! `rules` is the version of how plans are compiled, logs are read and mismatches are found. The first release has
//! none.
//!
//! A pin's digest is the SHA-256 of that pin's bytes in the stored graph.

use std::collections::BTreeSet;

use super::{CUSTOM_KIND, Graph, ModelPin, PIN_SOURCES, Recipe, Setting, Workload};

/// The policies, which decide what a campaign measures next. `campaign` implements them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PolicyName {
    /// Follows the launches that the graph lists. A run that names no policy has this one.
    Schedule,
    /// A policy that only unit tests have, to play a later release.
    #[cfg(test)]
    Race,
}

impl PolicyName {
    const ALL: &[Self] = &[
        Self::Schedule,
        #[cfg(test)]
        Self::Race,
    ];

    /// Returns the entry of `requires` that names the policy.
    fn requirement(self) -> &'static str {
        match self {
            Self::Schedule => "policy:schedule",
            #[cfg(test)]
            Self::Race => "policy:race",
        }
    }

    /// Returns the policy that a run's `requires` names, or `Schedule` if it names none.
    pub fn required_by(requires: &[String]) -> Self {
        for policy in Self::ALL {
            if requires.iter().any(|entry| entry == policy.requirement()) {
                return *policy;
            }
        }
        Self::Schedule
    }
}

/// Everything that a reader of format 1 understands, by kind. These lists never change, so whatever is added to the
/// program becomes a requirement of the runs that use it.
const FORMAT_1: [(&str, &str); 4] = [
    ("policy", "schedule"),
    ("workload", "bench synthetic tasks command"),
    ("source", "conda local hub derived"),
    (
        "setting",
        "workload engine model placement threads batch ubatch gpu-layers cpu-expert-layers flash-attention kv-cache \
         kv-cache-k kv-cache-v load-mode lazy-mode repack poll numa gpus tensor-parallel context slots \
         memory-fraction attention-backend graph-mode speculative draft-model draft-tokens fit context-shift \
         cache-ram serve prompt-tokens gen-tokens depth fill shared-prefix api tokenizer suite max-tokens \
         tasks-per-round thinking reasoning-effort temperature prompt-cache concurrency load rate slo-ttft slo-tpot \
         slo-response warmup launches repetitions order launch-timeout request-timeout retries memory-floor-gib \
         cooldown cooldown-below cooldown-timeout telemetry-interval",
    ),
];

/// The entries of `requires` for a case that sends headers of its own, and for one that trusts a private authority.
const HEADERS: &str = "connection:header";
const CA_FILE: &str = "connection:ca-file";

/// The entries for a case with a `require` line, and for one with a gate on another statistic than the mean.
const REQUIREMENTS: &str = "gate:require";
const GATED_STATISTICS: &str = "gate:stat";

/// The entry for a case whose engine is started by a command of the plan.
const CUSTOM_ENGINE: &str = "engine:custom";

/// The entries for a suite with conversations, and for one whose tasks have more than messages of plain text.
const CONVERSATIONS: &str = "suite:conversations";
const RICH_REQUESTS: &str = "suite:rich-requests";

/// The entry for a model that is quantised with an importance matrix.
const IMPORTANCE_MATRIX: &str = "recipe:imatrix";

/// The entry of every import, whose files, rows and maps may have what the first release would refuse.
pub const IMPORT_REQUIREMENT: &str = "import:2";

/// Lists what a run of this graph under this policy uses that format 1 lacks.
pub fn required_features(graph: &Graph, policy: PolicyName) -> Vec<String> {
    let mut workloads = BTreeSet::new();
    let mut settings = BTreeSet::new();
    let mut features = BTreeSet::new();
    for case in &graph.cases {
        // `configs` gives nothing for a skipped case, but its `config` is stored too, so a reader has to parse it.
        for config in case.configs().chain([&case.config]) {
            workloads.insert(config.workload);
            if config.kind == CUSTOM_KIND {
                features.insert(CUSTOM_ENGINE.to_owned());
            }
            if !config.headers.is_empty() {
                features.insert(HEADERS.to_owned());
            }
            if config.remote.as_ref().is_some_and(|server| server.ca_file.is_some()) {
                features.insert(CA_FILE.to_owned());
            }
            if !config.requirements.is_empty() {
                features.insert(REQUIREMENTS.to_owned());
            }
            if config.gates.other_figures().next().is_some() {
                features.insert(GATED_STATISTICS.to_owned());
            }
            settings.extend(config.settings.iter().map(|(name, _)| name));
        }
    }
    for suite in graph.pins.suites.values() {
        features.extend(suite.conversations.then(|| CONVERSATIONS.to_owned()));
        features.extend(suite.rich_requests.then(|| RICH_REQUESTS.to_owned()));
    }

    for pin in graph.pins.models.values() {
        if let ModelPin::Derived { recipe: Recipe::Quantize { imatrix: Some(_), .. }, .. } = pin {
            features.insert(IMPORTANCE_MATRIX.to_owned());
        }
    }

    let mut used = BTreeSet::from([policy.requirement().to_owned()]);
    used.extend(workloads.iter().map(|workload| format!("workload:{workload}")));
    used.extend(settings.iter().map(|setting| format!("setting:{setting}")));
    used.extend(graph.pins.sources().map(|source| format!("source:{source}")));
    used.extend(graph.questions.iter().map(|question| format!("question:{}", question.keyword())));
    used.extend(features);
    for (kind, names) in FORMAT_1 {
        for name in names.split_whitespace() {
            used.remove(&format!("{kind}:{name}"));
        }
    }
    Vec::from_iter(used)
}

/// Whether a reader of format 1 knows the setting. A plan from before any other may have its name in braces as text.
pub fn is_setting_of_format_1(setting: Setting) -> bool {
    FORMAT_1
        .iter()
        .any(|(kind, names)| *kind == "setting" && names.split_whitespace().any(|name| name == setting.name()))
}

/// Whether this release understands an entry of `requires`.
pub fn is_understood(requirement: &str) -> bool {
    match requirement.split_once(':') {
        Some(("policy", _)) => PolicyName::ALL.iter().any(|policy| policy.requirement() == requirement),
        Some(("workload", name)) => Workload::named(name).is_some(),
        Some(("setting", name)) => Setting::named(name).is_some(),
        Some(("source", name)) => PIN_SOURCES.contains(&name),
        Some(("connection", _)) => [HEADERS, CA_FILE].contains(&requirement),
        Some(("gate", _)) => [REQUIREMENTS, GATED_STATISTICS].contains(&requirement),
        Some(("engine", _)) => requirement == CUSTOM_ENGINE,
        Some(("recipe", _)) => requirement == IMPORTANCE_MATRIX,
        Some(("import", _)) => requirement == IMPORT_REQUIREMENT,
        Some(("question", keyword)) => ["compare", "capacity", "tune"].contains(&keyword),
        Some(("suite", _)) => [CONVERSATIONS, RICH_REQUESTS].contains(&requirement),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_of_format_1_is_still_understood() {
        for (kind, names) in FORMAT_1 {
            for name in names.split_whitespace() {
                assert!(is_understood(&format!("{kind}:{name}")), "{kind}:{name}");
            }
        }
        assert!(!is_understood("setting:warp-factor"));
        assert!(!is_understood("threads"));
    }
}
