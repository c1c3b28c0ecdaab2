//! The table of built-in metrics. docs/metrics.md defines them, and `metrics` computes them.
//!
//! An *analysis version* numbers the set of metrics and their definitions. Each run records the one that it used.
//!
//! # Analysis versions
//!
//! A run keeps the definitions that it was written with. The reference gives those of version 2. In version 1:
//!
//! - A decode rate is all counted tokens, less those of the first chunk, over the time from the first chunk to the
//!   last. That is too high if the server hides reasoning, or counts its end of text after its finish reason.
//! - A task counts as uncached unless the server says otherwise, and a stream that stops before any token has worked.
//! - Reasoning is kept apart from the answer only if the answer opens with `<think>`.
//! - There is no `cached_share`, `mean_concurrency`, `cost_per_million_tokens` or `server.NAME`.
//!
//! # Beside other tools
//!
//! A name may mean another thing elsewhere. [tools.md](tools.md) has each difference.
//!
//! | `plan` | llama-bench | llama-benchy | `vllm bench serve` | AIPerf |
//! |---|---|---|---|---|
//! | `prefill_tok_s` | `pp` | Not `pp`, which counts cached tokens and subtracts a latency | | Not its prefill throughput, which counts cached tokens |
//! | `decode_tok_s` | `tg` | `tg` for one request | 1000 / TPOT | Output token throughput per user |
//! | `ttft_ms` | | `e2e_ttft`, not `ttfr` | TTFT | Time to first token |
//! | `tpot_ms` | | | TPOT | **Inter-token latency** |
//! | `chunk_gap_ms` | | | **ITL** | Inter-chunk latency |
//! | `response_s` | | | E2EL | Request latency |
//! | `total_gen_tok_s` | | | Output token throughput | Output token throughput |
//! | `total_decode_tok_s` | | `tg` in total | | |
//! | ± | Within one process | Within one process | Between requests | Between requests |

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The direction in which a metric improves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Better {
    Higher,
    Lower,
}

impl Better {
    /// The direction of a built-in metric, or of the share of answers that pass a check.
    pub fn of_undeclared(name: &str) -> Option<Self> {
        match Metric::named(name) {
            Some(metric) => metric.better(),
            None => name.starts_with(Metric::CHECK_PREFIX).then_some(Self::Higher),
        }
    }

    /// Turns a change, which is the logarithm of new / old, into a *loss*: the same size, with its sign chosen so that
    /// more is worse. Since it only sets the sign, it also turns a loss back into a change.
    pub fn loss(self, change: f64) -> f64 {
        match self {
            Self::Higher => -change,
            Self::Lower => change,
        }
    }

    /// Returns the largest loss that a tolerance allows, such as −ln 0.95 for a rate that may fall by 5%.
    pub fn tolerated_loss(self, tolerance: f64) -> f64 {
        match self {
            Self::Higher => -(1.0 - tolerance).ln(),
            Self::Lower => (1.0 + tolerance).ln(),
        }
    }
}

/// A row of the table.
struct MetricInfo {
    name: &'static str,
    better: Option<Better>,
    /// The first analysis version that has the metric.
    since: u32,
}

/// Makes the enum `Metric`, and a `MetricInfo` for each variant, from rows of `Variant "name" direction, since N;`.
macro_rules! metrics {
    ($($(#[$condition:meta])* $variant:ident $name:literal $better:expr, since $since:literal;)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Metric { $($(#[$condition])* $variant),* }

        impl Metric {
            pub const ALL: &[Self] = &[$($(#[$condition])* Self::$variant),*];

            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($(#[$condition])* $name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            const fn info(self) -> MetricInfo {
                use Better::{Higher, Lower};
                match self {
                    $($(#[$condition])* Self::$variant => MetricInfo { name: $name, better: $better, since: $since }),*
                }
            }
        }
    };
}

metrics! {
    PrefillTokS "prefill_tok_s" Some(Higher), since 1;
    DecodeTokS "decode_tok_s" Some(Higher), since 1;
    ServerPrefillTokS "server_prefill_tok_s" Some(Higher), since 1;
    ServerDecodeTokS "server_decode_tok_s" Some(Higher), since 1;
    TtftMs "ttft_ms" Some(Lower), since 1;
    AnswerMs "answer_ms" Some(Lower), since 1;
    TpotMs "tpot_ms" Some(Lower), since 1;
    ChunkGapMs "chunk_gap_ms" Some(Lower), since 1;
    ResponseS "response_s" Some(Lower), since 1;
    E2eTokS "e2e_tok_s" Some(Higher), since 1;
    TotalGenTokS "total_gen_tok_s" Some(Higher), since 1;
    TotalPromptTokS "total_prompt_tok_s" Some(Higher), since 1;
    TotalPrefillTokS "total_prefill_tok_s" Some(Higher), since 1;
    TotalDecodeTokS "total_decode_tok_s" Some(Higher), since 1;
    TasksPerHour "tasks_per_hour" Some(Higher), since 1;
    RoundS "round_s" Some(Lower), since 1;
    PromptTokens "prompt_tokens" None, since 1;
    GenTokens "gen_tokens" None, since 1;
    CachedTokens "cached_tokens" None, since 1;
    DraftAcceptance "draft_acceptance" Some(Higher), since 1;
    SendLagMs "send_lag_ms" Some(Lower), since 1;
    ScheduledTtftMs "scheduled_ttft_ms" Some(Lower), since 1;
    ScheduledResponseS "scheduled_response_s" Some(Lower), since 1;
    OfferedReqS "offered_req_s" None, since 1;
    SentReqS "sent_req_s" None, since 1;
    AchievedReqS "achieved_req_s" Some(Higher), since 1;
    GoodputReqS "goodput_req_s" Some(Higher), since 1;
    SloMet "slo_met" Some(Higher), since 1;
    Usable "usable" Some(Higher), since 1;
    UsableResponseS "usable_response_s" Some(Lower), since 1;
    LoadS "load_s" Some(Lower), since 1;
    PeakRssBytes "peak_rss_bytes" Some(Lower), since 1;
    JoulesPerToken "joules_per_token" Some(Lower), since 1;
    CachedShare "cached_share" None, since 2;
    MeanConcurrency "mean_concurrency" None, since 2;
    CostPerMillionTokens "cost_per_million_tokens" Some(Lower), since 2;
    TtftErrorMs "ttft_error_ms" None, since 2;
    ClientLagMs "client_lag_ms" None, since 2;
    ReusedConnections "reused_connections" None, since 2;
    ServerQueued "server.queued" Some(Lower), since 2;
    ServerRunning "server.running" None, since 2;
    ServerKvUse "server.kv_use" None, since 2;
    ServerCacheHit "server.cache_hit" Some(Higher), since 2;
    ServerPreemptions "server.preemptions" Some(Lower), since 2;
    Perplexity "perplexity" Some(Lower), since 2;
    PerplexityStderr "perplexity_stderr" None, since 2;
    KlDivergence "kl_divergence" Some(Lower), since 2;
    KlDivergenceStderr "kl_divergence_stderr" None, since 2;
    TopTokenAgreement "top_token_agreement" Some(Higher), since 2;
    TopTokenAgreementStderr "top_token_agreement_stderr" None, since 2;
    ReferencePerplexity "reference_perplexity" None, since 2;
    ReferencePerplexityStderr "reference_perplexity_stderr" None, since 2;
    TextChunks "text_chunks" None, since 2;
    #[cfg(test)] SamplesPerLaunch "samples_per_launch" None, since 3;
}

/// The analysis version of new runs. It is raised whenever a metric is added or its definition changes.
/// It is higher in unit tests, which add a metric in order to play a later release.
pub const ANALYSIS_VERSION: u32 = if cfg!(test) { 3 } else { 2 };

/// A metric whose name is that of another with this ending is the standard error of that one.
pub const STANDARD_ERROR_ENDING: &str = "_stderr";

/// The analysis version of the first release.
pub const FIRST_ANALYSIS: u32 = 1;

impl Metric {
    /// With the name of a suite's check after it, this names the share of answers that passed that check.
    pub const CHECK_PREFIX: &str = "check.";

    pub fn name(self) -> &'static str {
        self.info().name
    }

    /// Returns the direction in which the metric improves, or `None` if neither is better, as for `prompt_tokens`.
    pub fn better(self) -> Option<Better> {
        self.info().better
    }

    /// Finds a metric whose name a plan may not declare for itself. Those that came after the first release are not
    /// reserved, since a plan may have used their names already. Its own metric then wins.
    pub fn reserved(name: &str) -> Option<Self> {
        Self::named(name).filter(|metric| metric.exists_in(FIRST_ANALYSIS))
    }

    /// Whether the metric is a time that each request has, unless it fails.
    pub fn is_latency(self) -> bool {
        matches!(
            self,
            Self::TtftMs
                | Self::AnswerMs
                | Self::TpotMs
                | Self::ResponseS
                | Self::ScheduledTtftMs
                | Self::ScheduledResponseS
        )
    }

    /// Whether the metric comes from the `quality` workload.
    pub fn is_of_quality(self) -> bool {
        (Self::Perplexity..=Self::TextChunks).contains(&self)
    }

    /// Whether the metric comes from the launch or its telemetry, and not from samples alone.
    pub fn is_of_launch(self) -> bool {
        matches!(self, Self::LoadS | Self::PeakRssBytes | Self::JoulesPerToken) || self.name().starts_with("server.")
    }

    /// Whether the metric is a rate or a duration, which the unit at the end of its name tells.
    pub fn is_speed_or_time(self) -> bool {
        self.better().is_some() && ["_s", "_ms", "_per_hour"].iter().any(|unit| self.name().ends_with(unit))
    }

    /// Whether runs of this analysis version have the metric. An old run never gains a metric that was added later.
    pub fn exists_in(self, analysis: u32) -> bool {
        self.info().since <= analysis
    }
}
