//! How near the machine is to running out of memory.

use std::path::Path;

use super::source::{field, number, read};
use crate::host::cgroup_folders;

/// The least of what the machine and each of our cgroups could still hand out. Page cache counts as free.
pub fn available_bytes() -> Option<u64> {
    available_under(Path::new("/")).map(|bytes| bytes as u64)
}

fn available_under(root: &Path) -> Option<f64> {
    let room = |folder: std::path::PathBuf| {
        let either = |v2: &str, v1: &str| number(folder.join(v2)).or_else(|| number(folder.join(v1)));
        let stat = read(folder.join("memory.stat"))?;
        let cached = |kind: &str| field(&stat, &format!("total_{kind}")).or(field(&stat, kind));
        let used =
            either("memory.current", "memory.usage_in_bytes")? - cached("active_file")? - cached("inactive_file")?;
        Some(either("memory.max", "memory.limit_in_bytes")? - used)
    };
    let machine = read(root.join("proc/meminfo")).and_then(|info| field(&info, "MemAvailable"));
    cgroup_folders(root, "memory").into_iter().filter_map(room).chain(machine).reduce(f64::min)
}

/// Processes that the kernel has killed for memory since it booted.
pub fn oom_kills() -> Option<u64> {
    field(&read("/proc/vmstat")?, "oom_kill").map(|count| count as u64)
}

#[cfg(test)]
mod tests {
    use super::super::source::Fixture;
    use super::*;

    #[test]
    fn a_tight_cgroup_counts_and_its_page_cache_is_free() {
        let fixture = Fixture::new(&[
            ("proc/meminfo", "MemAvailable: 9 kB"),
            ("proc/self/cgroup", "0::/job"),
            ("sys/fs/cgroup/job/memory.max", "5000"),
            ("sys/fs/cgroup/job/memory.current", "4900"),
            ("sys/fs/cgroup/job/memory.stat", "inactive_file 300\nactive_file 20"),
        ]);
        assert_eq!(available_under(fixture.0.path()), Some(420.0));
    }
}
