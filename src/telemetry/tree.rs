//! The launch's process tree.

use std::collections::BTreeMap;

use procfs::process::Process;

use super::source::{Source, Values, field, read};

const COUNTERS: [&str; 6] = [
    "cpu_seconds_total",
    "minor_faults_total",
    "major_faults_total",
    "read_bytes_total",
    "storage_read_bytes_total",
    "storage_write_bytes_total",
];

/// A process's counts, which hold those of the children that it has reaped.
#[derive(Default)]
struct Counted {
    parent: i32,
    counts: [Option<f64>; 6],
}

#[derive(Default)]
pub struct Counters {
    /// At the last reading, by id.
    live: BTreeMap<i32, Counted>,
    /// Of processes that ended without a parent in the tree to take their counts.
    departed: Values,
}

fn add_counts(counted: &Counted, values: &mut Values) {
    COUNTERS
        .iter()
        .zip(counted.counts)
        .filter_map(|(name, count)| Some((*name, count?)))
        .for_each(|(name, count)| values.add(name, count));
}

impl Source for Counters {
    fn read(&mut self, processes: &[i32], values: &mut Values) -> Result<(), String> {
        let mut live = BTreeMap::new();
        for process in processes.iter().filter_map(|pid| Process::new(*pid).ok()) {
            let (Ok(stat), Some(status)) = (process.stat(), read(format!("/proc/{}/status", process.pid))) else {
                continue;
            };
            for (name, amount) in
                [("rss_bytes", field(&status, "VmRSS")), ("swap_bytes", field(&status, "VmSwap")), ("count", Some(1.0))]
            {
                amount.into_iter().for_each(|amount| values.add(name, amount));
            }
            let io = process.io().ok();
            let ticks = stat.utime as f64 + stat.stime as f64 + stat.cutime as f64 + stat.cstime as f64;
            let events = [
                Some(stat.minflt + stat.cminflt),
                Some(stat.majflt + stat.cmajflt),
                io.map(|io| io.rchar),
                io.map(|io| io.read_bytes),
                io.map(|io| io.write_bytes),
            ];
            let [minor, major, read, stored, written] = events.map(|count| count.map(|count| count as f64));
            let counts = [Some(ticks / procfs::ticks_per_second() as f64), minor, major, read, stored, written];
            live.insert(stat.pid, Counted { parent: stat.ppid, counts });
        }
        let before = std::mem::replace(&mut self.live, live);
        for gone in before.iter().filter(|(pid, _)| !self.live.contains_key(pid)).map(|(_, gone)| gone) {
            let mut ancestors =
                std::iter::successors(Some(gone.parent), |pid| Some(before.get(pid)?.parent)).take(before.len());
            if !ancestors.any(|pid| self.live.contains_key(&pid)) {
                add_counts(gone, &mut self.departed);
            }
        }
        if !self.live.is_empty() {
            self.live.values().for_each(|counted| add_counts(counted, values));
            self.departed.0.iter().for_each(|(name, count)| values.add(name, *count));
        }
        Ok(())
    }
}

/// PSS and the pages on each NUMA node, which take the kernel seconds for a large model.
pub struct Residency;

impl Source for Residency {
    fn read(&mut self, processes: &[i32], values: &mut Values) -> Result<(), String> {
        for pid in processes {
            if let Some(pss) = read(format!("/proc/{pid}/smaps_rollup")).and_then(|text| field(&text, "Pss")) {
                values.add("pss_bytes", pss);
            }
            add_nodes(&read(format!("/proc/{pid}/numa_maps")).unwrap_or_default(), values);
        }
        Ok(())
    }
}

fn add_nodes(numa_maps: &str, values: &mut Values) {
    for line in numa_maps.lines() {
        let pairs = || {
            line.split(' ')
                .filter_map(|word| word.split_once('='))
                .filter_map(|(key, value)| Some((key, value.parse::<f64>().ok()?)))
        };
        let Some((_, page_kib)) = pairs().find(|(key, _)| *key == "kernelpagesize_kB") else { continue };
        for (node, pages) in
            pairs().filter_map(|(key, pages)| Some((key.strip_prefix('N')?.parse::<u32>().ok()?, pages)))
        {
            values.add(format!("node{node}_bytes"), pages * page_kib * 1024.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::source::reading;
    use super::*;

    #[test]
    fn pages_are_counted_by_node_at_their_own_size() {
        let mut values = Values::default();
        add_nodes(
            "10 bind:1 file=/N9=9 N0=1 N1=2 kernelpagesize_kB=4\n20 default huge N1=1 kernelpagesize_kB=2048\n30 default",
            &mut values,
        );
        assert_eq!(values.listed(), "node0_bytes=4096 node1_bytes=2105344");
    }

    #[test]
    fn a_process_that_has_gone_is_counted_once_and_an_empty_tree_gives_no_reading() {
        let (own, gone) =
            (std::process::id() as i32, |parent| Counted { parent, counts: [Some(1e6), None, None, None, None, None] });
        // The second was reaped by a process of the tree, whose own counts now hold it.
        let mut counters = Counters { live: [(-1, gone(1)), (-2, gone(own))].into(), ..Counters::default() };
        let values = reading(&mut counters, &[own]).0;
        assert!(
            (1e6..2e6).contains(&values["cpu_seconds_total"]) && values["rss_bytes"] > 1e6 && values["count"] == 1.0
        );
        assert_eq!(reading(&mut counters, &[]), Values::default());
    }
}
