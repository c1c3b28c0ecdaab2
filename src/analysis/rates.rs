//! The definition of each metric, from one launch's raw counts and nanoseconds.

use std::collections::BTreeMap;

use super::LaunchData;
use crate::domain::metric::Metric;
use crate::domain::{BenchTest, SampleStatus};

#[derive(Default)]
pub struct Values(pub BTreeMap<Metric, Vec<f64>>);

impl Values {
    /// A figure that is undefined for a sample, such as a rate over no time, is no value.
    fn push(&mut self, metric: Metric, value: impl Into<Option<f64>>) {
        if let Some(value) = value.into().filter(|value| value.is_finite()) {
            self.0.entry(metric).or_default().push(value);
        }
    }
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

pub fn of_launch(launch: &LaunchData<'_>) -> Values {
    let mut values = Values::default();
    let measured = launch.samples.iter().filter(|sample| !sample.warmup && sample.status == SampleStatus::Ok);
    for bench in measured.filter_map(|sample| sample.bench.as_ref()) {
        let metric = match bench.test {
            BenchTest::Prefill => Metric::PrefillTokS,
            BenchTest::Decode => Metric::DecodeTokS,
        };
        values.push(metric, bench.tokens as f64 / seconds(bench.duration_ns));
    }
    // A launch that failed says little about what a working one needs.
    if launch.outcome.failure.is_none() {
        values.push(Metric::LoadS, launch.load_ns.map(seconds));
        values.push(Metric::PeakRssBytes, launch.peak_rss_bytes.map(|bytes| bytes as f64));
    }
    values
}
