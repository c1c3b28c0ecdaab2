//! Defines the metrics that come from a server's own Prometheus metrics, which telemetry has as the source `server`.
//!
//! # The server's own view
//!
//! `plan` reads the Prometheus metrics of the llama.cpp, vLLM and SGLang servers that it starts, at most once a second.
//! For a running server, give `metrics-url=`. The API key and headers go along only to the server's own origin. What a
//! server does not publish is absent.
//!
//! | Metric | Definition |
//! |---|---|
//! | `server.queued`, `server.running` | The requests that wait, and those being worked on, at each reading |
//! | `server.kv_use` | The share of the KV cache in use, at each reading |
//! | `server.cache_hit` | The share of prompt tokens that were found in the cache |
//! | `server.preemptions` | How often a request was put aside for want of memory |
//!
//! They cover the time from the first measured request to the last, and count other clients' requests too. Replicas are
//! added up, and of a model that is split over GPUs only the first rank is read.

use super::timeline::Timeline;
use super::values::ValuesByMetric;
use super::window::Window;
use crate::format::metric::Metric;

/// The metrics that are a level at each moment. Each has the name of its series.
pub const SERVER_GAUGES: [Metric; 3] = [Metric::ServerQueued, Metric::ServerRunning, Metric::ServerKvUse];

/// Adds what the server said from the first measured request to the last. `busy` is when any was in flight.
pub fn add_server_metrics(timeline: &Timeline, busy: &Window, values: &mut ValuesByMetric) {
    let measured = busy.hull();
    for metric in SERVER_GAUGES {
        for value in timeline.tracks.get(metric.name()).into_iter().flat_map(|track| track.values_in(&measured)) {
            values.push(metric, Some(value));
        }
    }
    let rise = |series: &str| timeline.tracks.get(series)?.rise_around(&measured);
    values.push(Metric::ServerPreemptions, rise("server.preemptions_total"));
    if let (Some(cached), Some(looked_for)) = (rise("server.cached_tokens_total"), rise("server.cache_queries_total")) {
        values.push(Metric::ServerCacheHit, Some(cached / looked_for));
    }
}
