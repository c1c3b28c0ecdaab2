//! Our control group, under cgroup v1 or v2. Engines inherit it.

use std::path::{Path, PathBuf};

use super::source::{Source, Values, field, number, read};
use crate::host::cgroup_folders;

pub struct Cgroup {
    memory: Option<PathBuf>,
    cpu: Option<PathBuf>,
}

impl Cgroup {
    pub fn open(root: &Path) -> Result<Self, String> {
        let holding = |controller, files: &[&str]| {
            cgroup_folders(root, controller)
                .into_iter()
                .find(|folder| files.iter().any(|file| folder.join(file).exists()))
        };
        match (holding("memory", &["memory.current", "memory.usage_in_bytes"]), holding("cpu", &["cpu.stat"])) {
            (None, None) => Err("no cgroup is mounted under /sys/fs/cgroup".to_owned()),
            (memory, cpu) => Ok(Self { memory, cpu }),
        }
    }
}

impl Source for Cgroup {
    fn read(&mut self, _: &[i32], values: &mut Values) -> Result<(), String> {
        if let Some(folder) = &self.memory {
            let either =
                |v2: &str, v1: &str| read(folder.join(v2)).or_else(|| read(folder.join(v1))).unwrap_or_default();
            values.set(
                "memory_bytes",
                number(folder.join("memory.current")).or_else(|| number(folder.join("memory.usage_in_bytes"))),
            );
            // No limit is `max` under v2, and nearly 2^63 under v1.
            values.set(
                "memory_limit_bytes",
                either("memory.max", "memory.limit_in_bytes").parse().ok().filter(|limit| *limit < 9e15),
            );
            values.set("oom_kills_total", field(&either("memory.events", "memory.oom_control"), "oom_kill"));
        }
        if let Some(stat) = self.cpu.as_ref().and_then(|folder| read(folder.join("cpu.stat"))) {
            let throttled =
                field(&stat, "throttled_usec")
                    .map(|micros| micros / 1e6)
                    .or(field(&stat, "throttled_time").map(|nanos| nanos / 1e9));
            values.set("throttled_seconds_total", throttled);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::source::{Fixture, reading};
    use super::*;

    fn listed(files: &[(&str, &str)]) -> String {
        let fixture = Fixture::new(files);
        Cgroup::open(fixture.0.path()).map_or_else(|absent| absent, |mut cgroup| reading(&mut cgroup, &[]).listed())
    }

    #[test]
    fn both_versions_give_the_same_series() {
        let v2 = listed(&[
            ("proc/self/cgroup", "0::/job"),
            ("sys/fs/cgroup/job/memory.current", "4096"),
            ("sys/fs/cgroup/job/memory.max", "max"),
            ("sys/fs/cgroup/job/memory.events", "oom 3\noom_kill 1"),
            ("sys/fs/cgroup/job/cpu.stat", "usage_usec 9\nthrottled_usec 2500000"),
        ]);
        // In a container the group's own folder is mounted in place of the root.
        let v1 = listed(&[
            ("proc/self/cgroup", "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "4096"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712"),
            ("sys/fs/cgroup/memory/memory.oom_control", "oom_kill_disable 0\noom_kill 1"),
            ("sys/fs/cgroup/cpu/cpu.stat", "throttled_time 2500000000"),
        ]);
        assert_eq!([&v1, &v2], ["memory_bytes=4096 oom_kills_total=1 throttled_seconds_total=2.5"; 2]);
        assert!(listed(&[("proc/self/cgroup", "0::/")]).starts_with("no cgroup"));
    }
}
