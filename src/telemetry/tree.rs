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

/// The last counts of every process seen, by id and start time, so that one that ends takes nothing away.
#[derive(Default)]
pub struct Counters(BTreeMap<(i32, u64), [Option<f64>; 6]>);

impl Source for Counters {
    fn read(&mut self, processes: &[i32], values: &mut Values) -> Result<(), String> {
        for process in processes.iter().filter_map(|pid| Process::new(*pid).ok()) {
            let (Ok(stat), Some(status)) = (process.stat(), read(format!("/proc/{}/status", process.pid))) else {
                continue;
            };
            // A process that has ended has no memory to report.
            let Some(rss) = field(&status, "VmRSS") else { continue };
            values.add("rss_bytes", rss);
            values.add("count", 1.0);
            if let Some(swapped) = field(&status, "VmSwap") {
                values.add("swap_bytes", swapped);
            }
            let io = process.io().ok();
            let counts = [
                Some(stat.minflt),
                Some(stat.majflt),
                io.map(|io| io.rchar),
                io.map(|io| io.read_bytes),
                io.map(|io| io.write_bytes),
            ];
            let cpu = (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64;
            let known = self.0.entry((stat.pid, stat.starttime)).or_default();
            for (known, now) in
                known.iter_mut().zip([Some(cpu)].into_iter().chain(counts.map(|count| count.map(|count| count as f64))))
            {
                *known = now.or(*known);
            }
        }
        if !values.0.is_empty() {
            for (name, count) in self.0.values().flat_map(|counts| COUNTERS.iter().zip(counts)) {
                count.iter().for_each(|count| values.add(*name, *count));
            }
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
    fn a_process_that_has_gone_keeps_its_counts_and_an_empty_tree_gives_no_reading() {
        let mut counters = Counters([((-1, 0), [Some(1000.0), None, None, None, None, None])].into());
        let values = reading(&mut counters, &[std::process::id() as i32]).0;
        assert!(values["cpu_seconds_total"] >= 1000.0 && values["rss_bytes"] > 1e6 && values["count"] == 1.0);
        assert_eq!(reading(&mut counters, &[]), Values::default());
    }
}
