//! Reading the telemetry of a report's launches, and reducing it to what the HTML page draws.
//!
//! A launch's telemetry is a set of named series, such as `nvidia.gpu0.power_watts`. A trace holds a few of them over
//! time, together with the times at which samples were being measured.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::format::{CaseId, LaunchEnd, Sample};
use crate::metrics::{EngineDevices, Timeline, Window};
use crate::report::contents::{Report, ReportedCase};
use crate::report::display_metric::BYTES_PER_MIB;
use crate::util::{Error, Result};
use crate::verify::{CountedLaunch, InspectedRun, RunSet};

/// The most cases of one run or shard that get a trace of their own. More would only make the page heavy.
const MAX_CASE_TRACES: usize = 200;

/// A line keeps only its lowest and highest point within each of this many slices of time.
const SLICE_COUNT: f64 = 300.0;

/// A rate needs readings more than this far apart, because CPU time is counted in ticks too coarse for shorter spans.
const SHORTEST_RATE_SECONDS: f64 = 0.1;

/// The duration that stands in for zero, so that nothing is divided by zero.
pub const SHORTEST_DURATION_SECONDS: f64 = 1e-9;

const NANOSECONDS_PER_SECOND: f64 = 1e9;

/// A kind of series that the page draws.
struct DrawnSeries {
    /// The end of the series' name. What comes before it is either nothing, or the name of a GPU.
    name_ending: &'static str,
    title: &'static str,
    /// The number by which a reading is divided to be in the title's unit.
    divisor: f64,
}

const DRAWN_SERIES: &[DrawnSeries] = &[
    DrawnSeries { name_ending: "process.cpu_seconds_total", title: "engine CPU (cores)", divisor: 1.0 },
    DrawnSeries { name_ending: "process.rss_bytes", title: "engine RSS (MiB)", divisor: BYTES_PER_MIB },
    DrawnSeries { name_ending: "server.queued", title: "requests queued", divisor: 1.0 },
    DrawnSeries { name_ending: "server.kv_use", title: "KV cache in use (%)", divisor: 0.01 },
    DrawnSeries { name_ending: ".power_watts", title: "power (W)", divisor: 1.0 },
    DrawnSeries { name_ending: ".utilization_percent", title: "use (%)", divisor: 1.0 },
    DrawnSeries { name_ending: ".memory_bytes", title: "memory (MiB)", divisor: BYTES_PER_MIB },
];

#[derive(Clone, Copy)]
pub struct TracePoint {
    pub seconds: f64,
    pub value: f64,
}

/// The points of one series during one launch, in order of time.
pub type TraceLine = Vec<TracePoint>;

/// The telemetry of one launch, or of several laid end to end. Times are seconds from the start of the first.
#[derive(Default)]
pub struct TelemetryTrace {
    pub duration_seconds: f64,
    /// The times at which samples were being measured, in rising order.
    pub measured_times: Vec<Range<f64>>,
    /// For each series' title, one line for each launch.
    pub lines_by_title: BTreeMap<String, Vec<TraceLine>>,
}

/// The trace of all the launches of one run or shard.
pub struct RunTrace {
    /// The run's label, followed by the shard's number if it is a shard.
    pub caption: String,
    pub trace: TelemetryTrace,
}

/// All the traces of a report that have something to draw.
#[derive(Default)]
pub struct ReportTraces {
    pub runs: Vec<RunTrace>,
    /// The trace of each case's first launch, by the position of the case's run and by the case's id.
    first_launches: BTreeMap<(usize, CaseId), TelemetryTrace>,
}

impl ReportTraces {
    /// Reads the telemetry of every launch. `run_sets` are the runs that the report was made of.
    pub fn read(report: &Report, run_sets: &[RunSet]) -> Result<Self> {
        let mut traces = Self::default();
        for (run_position, run_set) in run_sets.iter().enumerate() {
            for part in &run_set.parts {
                traces.read_part(part, run_position, &report.runs[run_position].label)?;
            }
        }
        Ok(traces)
    }

    /// Adds the traces of one run, or of one shard of a campaign.
    fn read_part(&mut self, part: &InspectedRun, run_position: usize, run_label: &str) -> Result<()> {
        let mut collector = TraceCollector::default();
        part.each_launch(|launch| collector.add_launch(part, &launch))?;

        for (case_id, trace) in collector.first_launches {
            if trace.has_a_line_to_draw() {
                self.first_launches.insert((run_position, case_id), trace);
            }
        }
        if collector.all_launches.has_a_line_to_draw() {
            let caption = match part.shard() {
                Some(shard) => format!("{run_label}, shard {}", shard.number),
                None => run_label.to_owned(),
            };
            self.runs.push(RunTrace { caption, trace: collector.all_launches });
        }
        Ok(())
    }

    /// Returns the trace of a case's first launch, or `None` if it has none to draw.
    pub fn first_launch_of(&self, case: &ReportedCase) -> Option<&TelemetryTrace> {
        self.first_launches.get(&(case.run, case.id))
    }
}

/// The traces of one run or shard, as far as its launches have been read.
#[derive(Default)]
struct TraceCollector {
    all_launches: TelemetryTrace,
    first_launches: BTreeMap<CaseId, TelemetryTrace>,
}

impl TraceCollector {
    /// Appends a launch to the trace of all launches, and makes a trace for each of its cases that has none yet,
    /// until [`MAX_CASE_TRACES`] cases have one.
    fn add_launch(&mut self, part: &InspectedRun, launch: &CountedLaunch) -> Result<()> {
        // A launch that was interrupted has no telemetry.
        let Some(end) = &launch.end else { return Ok(()) };
        let timeline = read_timeline(part, launch, end)?;
        let analysis = part.verified_ledger()?.start.analysis;
        let gpus = EngineDevices::find(&timeline, Some(&end.observed), analysis).gpus;
        self.all_launches.append(TelemetryTrace::from_launch(launch, end.end_ns, &timeline, &gpus, None));

        // One launch of a server can measure several cases.
        for &case_id in &launch.start.cases {
            if self.first_launches.len() < MAX_CASE_TRACES && !self.first_launches.contains_key(&case_id) {
                self.first_launches
                    .insert(case_id, TelemetryTrace::from_launch(launch, end.end_ns, &timeline, &gpus, Some(case_id)));
            }
        }
        Ok(())
    }
}

/// Reads the series of one launch. There are none if it has no telemetry, or if that attachment is missing.
fn read_timeline(part: &InspectedRun, launch: &CountedLaunch, end: &LaunchEnd) -> Result<Timeline> {
    let mut timeline = Timeline::default();
    for digest in &launch.telemetry {
        let readings = part.folder.read(*digest).map_err(Error::invalid)?.unwrap_or_default();
        timeline.read(&readings).map_err(Error::invalid)?;
    }
    timeline.settle(launch.start.start_ns, end.end_ns, &end.sensors);
    Ok(timeline)
}

impl TelemetryTrace {
    /// Builds the trace of one launch. With `only_case`, only that case's samples count as measured time.
    fn from_launch(
        launch: &CountedLaunch,
        end_ns: u64,
        timeline: &Timeline,
        used_gpus: &[&str],
        only_case: Option<CaseId>,
    ) -> Self {
        let duration_seconds = seconds_into(launch, end_ns);

        let mut lines_by_title = BTreeMap::new();
        for (series_name, track) in &timeline.tracks {
            for drawn in DRAWN_SERIES {
                let Some(title) = drawn.title_for(series_name, used_gpus) else {
                    continue;
                };
                let mut line = Vec::new();
                for &(time_ns, reading) in track.points() {
                    line.push(TracePoint { seconds: seconds_into(launch, time_ns), value: reading / drawn.divisor });
                }
                // A name that ends in `_total` is that of a counter, which only rises, and so is shown as its rate.
                if series_name.ends_with("_total") {
                    line = rate_of_counter(&line);
                }
                if !line.is_empty() {
                    lines_by_title.insert(title, vec![thin_out(&line, duration_seconds)]);
                }
            }
        }
        Self { duration_seconds, measured_times: measured_times(launch, only_case), lines_by_title }
    }

    /// Adds another trace after the end of this one.
    fn append(&mut self, next: Self) {
        let offset = self.duration_seconds;
        for time in next.measured_times {
            self.measured_times.push(time.start + offset..time.end + offset);
        }
        for (title, mut lines) in next.lines_by_title {
            for point in lines.iter_mut().flatten() {
                point.seconds += offset;
            }
            self.lines_by_title.entry(title).or_default().extend(lines);
        }
        self.duration_seconds += next.duration_seconds;
    }

    fn has_a_line_to_draw(&self) -> bool {
        self.lines_by_title.values().flatten().any(|line| line.len() >= 2)
    }
}

impl DrawnSeries {
    /// Returns the title of a series, or `None` if it is of another kind or of a GPU that the engine did not use.
    fn title_for(&self, series_name: &str, used_gpus: &[&str]) -> Option<String> {
        let device = series_name.strip_suffix(self.name_ending)?;
        if device.is_empty() {
            Some(self.title.to_owned())
        } else if used_gpus.contains(&device) {
            Some(format!("{device} {}", self.title))
        } else {
            None
        }
    }
}

/// Converts a reading of the run's clock to seconds since the launch started.
fn seconds_into(launch: &CountedLaunch, time_ns: u64) -> f64 {
    time_ns.saturating_sub(launch.start.start_ns) as f64 / NANOSECONDS_PER_SECOND
}

/// Returns the times at which any sample was under way, or with `only_case` any sample of that case.
fn measured_times(launch: &CountedLaunch, only_case: Option<CaseId>) -> Vec<Range<f64>> {
    let samples = launch.samples.iter().filter(|sample| only_case.is_none() || only_case == Some(sample.case));
    let merged_intervals = Window::union(samples.filter_map(Sample::interval));

    let mut times = Vec::new();
    for &(start_ns, end_ns) in merged_intervals.stretches() {
        times.push(seconds_into(launch, start_ns)..seconds_into(launch, end_ns));
    }
    times
}

/// Turns a counter into its rise per second, as level steps. Each step passes over the readings that are too close to
/// its start, and ends at the first that is not.
fn rate_of_counter(readings: &[TracePoint]) -> TraceLine {
    let mut steps = Vec::new();
    let Some(mut earlier) = readings.first() else { return steps };
    for later in readings {
        let elapsed = later.seconds - earlier.seconds;
        if elapsed > SHORTEST_RATE_SECONDS {
            let rate = (later.value - earlier.value) / elapsed;
            steps.push(TracePoint { seconds: earlier.seconds, value: rate });
            steps.push(TracePoint { seconds: later.seconds, value: rate });
            earlier = later;
        }
    }
    steps
}

/// Drops the points that a chart of this duration is too narrow to show. Peaks and dips stay.
pub fn thin_out(line: &[TracePoint], duration_seconds: f64) -> TraceLine {
    let mut kept = Vec::new();
    for slice in line.chunk_by(|a, b| slice_number(a, duration_seconds) == slice_number(b, duration_seconds)) {
        // Taking the first lowest and the last highest point keeps both ends of a level stretch.
        let mut lowest = 0;
        let mut highest = 0;
        for (position, point) in slice.iter().enumerate() {
            if point.value.total_cmp(&slice[lowest].value).is_lt() {
                lowest = position;
            }
            if point.value.total_cmp(&slice[highest].value).is_ge() {
                highest = position;
            }
        }
        for (position, point) in slice.iter().enumerate() {
            if position == lowest || position == highest {
                kept.push(*point);
            }
        }
    }
    kept
}

/// Returns which of the [`SLICE_COUNT`] equal slices of the duration a point lies in.
fn slice_number(point: &TracePoint, duration_seconds: f64) -> u64 {
    (point.seconds / duration_seconds.max(SHORTEST_DURATION_SECONDS) * SLICE_COUNT) as u64
}
