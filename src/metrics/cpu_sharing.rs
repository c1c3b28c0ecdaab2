//! How much of the engine's CPUs went to other processes, or to the hypervisor, and whether that deserves a warning.
//!
//! The use by others is found by subtraction: it is the time for which those CPUs were busy, less the time of the
//! engine, of a tool that calls it, and of `plan`. The kernel counts all this in ticks of 10 ms, which say little about
//! a short time. So a long launch is judged by itself, and a case's short launches are judged together.
//!
//! # Warnings on a case
//!
//! - `shared-cores`: While [measured](telemetry.md#summaries), others used over 5% of the engine's CPUs (and over a
//!   quarter of a core), or steal was over 5%.

use super::timeline::Timeline;
use super::window::Window;
use crate::format::{FIRST_ANALYSIS, Warning};

/// A launch is judged by itself if the engine was watched for at least this long while it was measured.
const LONG_LAUNCH_SECONDS: f64 = 2.0;

/// Up to this length, all of a short launch stands for its measured time. A longer one mostly loads its model, which
/// keeps the kernel's own threads busy.
const LONGEST_LAUNCH_TO_JUDGE_WHOLE_SECONDS: f64 = 10.0;

/// Short launches are judged once they add up to this much time.
const LEAST_POOLED_SECONDS: f64 = 1.0;

/// Short launches in which the engine used less CPU time than this, all together, lost nothing to others.
const LEAST_POOLED_ENGINE_SECONDS: f64 = 0.5;

/// The share of the engine's CPUs that other processes, or the hypervisor, may take without a warning.
const MAX_CPU_SHARE_FOR_OTHERS: f64 = 0.05;

/// However few CPUs the engine has, other processes may use this much of one core without a warning.
const CORES_ALWAYS_LEFT_TO_OTHERS: f64 = 0.25;

/// Watches the CPUs of a case's launches.
#[derive(Debug, Clone, Default)]
pub struct CpuSharing {
    /// What was found in the launches that are long enough to be judged by themselves.
    warnings: Vec<Warning>,
    short_launches: CpuUse,
}

impl CpuSharing {
    /// Adds a launch. `judged` is its measured time, or all of it if the engine does not say when it measures.
    pub fn add(&mut self, timeline: &Timeline, judged: &Window, analysis: u32) {
        let while_measured = CpuUse::while_engine_is_watched(timeline, judged).unwrap_or_default();
        if while_measured.seconds >= LONG_LAUNCH_SECONDS {
            self.warnings.extend(while_measured.warnings());
        } else if analysis > FIRST_ANALYSIS {
            self.short_launches.add(CpuUse::over_short_launch(timeline).unwrap_or(while_measured));
        }
    }

    /// Returns the warnings of all launches so far, among which the same one may come several times.
    pub fn warnings(&self) -> Vec<Warning> {
        let mut warnings = self.warnings.clone();
        let pooled = &self.short_launches;
        if pooled.seconds >= LEAST_POOLED_SECONDS && pooled.engine >= LEAST_POOLED_ENGINE_SECONDS {
            warnings.extend(pooled.warnings());
        }
        warnings
    }
}

/// Who had the engine's CPUs during some time. All fields but `seconds` are in CPU seconds.
#[derive(Debug, Clone, Copy, Default)]
struct CpuUse {
    /// The length of that time.
    seconds: f64,
    /// All that the CPUs could have given.
    capacity: f64,
    engine: f64,
    others: f64,
    /// What a hypervisor gave to other virtual machines.
    stolen: f64,
}

impl CpuUse {
    /// Returns the use during that part of the window which lies between two readings of the engine's own CPU time.
    fn while_engine_is_watched(timeline: &Timeline, window: &Window) -> Option<Self> {
        let engine_time = timeline.tracks.get("process.cpu_seconds_total")?;
        let watched = window.intersection(&engine_time.span());
        // The `client` series are those of a tool that calls the engine.
        let client_seconds = timeline.rise("client.cpu_seconds_total", &watched).unwrap_or(0.0);
        Self::during(timeline, &watched, engine_time.rise(&watched), client_seconds)
    }

    /// Returns the use over a whole launch, which is known even if the engine ended before its second reading. Returns
    /// `None` if the launch is too long for that, or if no process was seen to end in it.
    fn over_short_launch(timeline: &Timeline) -> Option<Self> {
        let ended_processes = timeline.tracks.get("host.ended_children_cpu_seconds_total")?;
        let watched = ended_processes.span();
        // This includes any tool that called the engine.
        let engine_seconds = ended_processes.rise(&watched);
        if watched.seconds() > LONGEST_LAUNCH_TO_JUDGE_WHOLE_SECONDS || engine_seconds <= 0.0 {
            return None;
        }
        Self::during(timeline, &watched, engine_seconds, 0.0)
    }

    /// Returns the use during a window in which the engine and its client used so many CPU seconds.
    fn during(timeline: &Timeline, window: &Window, engine: f64, client: f64) -> Option<Self> {
        let bound_cpus = timeline.max("host.bound_cpus", &timeline.whole)?;
        let busy = timeline.rise("host.bound_busy_seconds_total", window).unwrap_or(0.0);
        let plan = timeline.rise("host.plan_cpu_seconds_total", window).unwrap_or(0.0);
        Some(Self {
            seconds: window.seconds(),
            capacity: bound_cpus * window.seconds(),
            engine,
            others: busy - engine - client - plan,
            stolen: timeline.rise("host.bound_steal_seconds_total", window).unwrap_or(0.0),
        })
    }

    fn add(&mut self, more: Self) {
        self.seconds += more.seconds;
        self.capacity += more.capacity;
        self.engine += more.engine;
        self.others += more.others;
        self.stolen += more.stolen;
    }

    fn warnings(&self) -> Vec<Warning> {
        let tolerated = MAX_CPU_SHARE_FOR_OTHERS * self.capacity;
        let mut warnings = Vec::new();
        if self.others > tolerated.max(CORES_ALWAYS_LEFT_TO_OTHERS * self.seconds) {
            warnings.push(Warning::new("shared-cores", "other processes used the engine's CPUs"));
        }
        if self.stolen > tolerated {
            warnings
                .push(Warning::new("shared-cores", "the hypervisor gave over 5% of the engine's CPU time to others"));
        }
        warnings
    }
}

#[cfg(test)]
mod tests {
    use super::super::timeline::tests::{SECOND, timeline};
    use super::*;
    use crate::format::ANALYSIS_VERSION;

    /// Adds the series to a launch whose engine keeps one of two CPUs busy, and which is measured from second 2 to
    /// second 4. Returns the number of its warnings.
    fn warnings_of_long_launch(series: (&str, &[f64])) -> usize {
        let engine: (&str, &[f64]) = ("process.cpu_seconds_total", &[0.0, 1.0, 2.0, 3.0, 4.0]);
        let timeline = timeline(&[engine, ("host.bound_cpus", &[2.0]), series]);
        let mut sharing = CpuSharing::default();
        sharing.add(&timeline, &Window::union([(2 * SECOND, 4 * SECOND)]), FIRST_ANALYSIS);
        sharing.warnings().len()
    }

    #[test]
    fn only_the_work_of_others_during_the_measurement_is_a_warning() {
        assert_eq!(warnings_of_long_launch(("host.bound_busy_seconds_total", &[0.0, 2.0, 4.0, 5.1, 6.2])), 0);
        assert_eq!(warnings_of_long_launch(("host.bound_busy_seconds_total", &[0.0, 2.0, 4.0, 6.0, 8.0])), 1);
        assert_eq!(warnings_of_long_launch(("host.bound_steal_seconds_total", &[0.0, 0.0, 0.0, 0.2, 0.4])), 1);
    }

    /// Returns the number of warnings of three launches of one second, in each of which the engine had 0.4 of its CPU.
    fn warnings_of_short_launches(busy_seconds: f64, analysis: u32) -> usize {
        let timeline = timeline(&[
            ("host.bound_cpus", &[1.0]),
            ("host.bound_busy_seconds_total", &[0.0, busy_seconds]),
            ("host.ended_children_cpu_seconds_total", &[7.0, 7.4]),
        ]);
        let mut sharing = CpuSharing::default();
        for _ in 0..3 {
            sharing.add(&timeline, &Window::union([(SECOND / 2, SECOND)]), analysis);
        }
        sharing.warnings().len()
    }

    #[test]
    fn short_launches_are_judged_together_except_by_the_first_analysis() {
        assert_eq!(warnings_of_short_launches(1.0, ANALYSIS_VERSION), 1);
        assert_eq!(warnings_of_short_launches(0.5, ANALYSIS_VERSION), 0);
        assert_eq!(warnings_of_short_launches(1.0, FIRST_ANALYSIS), 0);
    }
}
