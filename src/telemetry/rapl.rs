//! CPU and DRAM energy from RAPL.

use std::path::{Path, PathBuf};

use super::source::{Source, Unwrapped, Values, entries, name_of, number, read};

pub struct Rapl(Vec<Zone>);

struct Zone {
    series: String,
    counter: PathBuf,
    range: Option<f64>,
    energy: Unwrapped,
}

impl Rapl {
    /// Takes packages and DRAM, which do not overlap. `core`, `uncore` and `psys` would count energy twice.
    pub fn open(root: &Path) -> Result<Self, String> {
        let zone = |folder: PathBuf| {
            let package = name_of(&folder).split(':').nth(1)?.to_owned();
            let part = read(folder.join("name"))?
                .split('-')
                .next()
                .filter(|part| ["package", "dram"].contains(part))?
                .to_owned();
            let range = number(folder.join("max_energy_range_uj"));
            Some(Zone {
                series: format!("{part}{package}.energy_joules_total"),
                counter: folder.join("energy_uj"),
                range,
                energy: Unwrapped::default(),
            })
        };
        let zones: Vec<Zone> =
            entries(root.join("sys/class/powercap"), "intel-rapl:").into_iter().filter_map(zone).collect();
        match zones.first() {
            None => Err("this machine has no RAPL zones".to_owned()),
            Some(zone) if number(&zone.counter).is_none() => {
                Err("energy_uj cannot be read; current kernels allow only root".to_owned())
            }
            Some(_) => Ok(Self(zones)),
        }
    }
}

impl Source for Rapl {
    fn read(&mut self, _: &[i32], values: &mut Values) -> Result<(), String> {
        for zone in &mut self.0 {
            let now = number(&zone.counter).ok_or_else(|| format!("cannot read {}", zone.counter.display()))?;
            values.set(&zone.series, zone.energy.advance(now, zone.range).map(|micro| micro / 1e6));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::source::{Fixture, reading};
    use super::*;

    #[test]
    fn a_counter_that_wraps_keeps_counting_and_zones_are_not_counted_twice() {
        let fixture = Fixture::new(&[]);
        let write = |zone: &str, file: &str, text: &str| {
            fixture.write(&format!("sys/class/powercap/intel-rapl:{zone}/{file}"), text)
        };
        assert!(Rapl::open(fixture.0.path()).is_err_and(|absent| absent.contains("no RAPL")));
        write("0", "name", "package-0");
        assert!(Rapl::open(fixture.0.path()).is_err_and(|absent| absent.contains("only root")));
        for (zone, name) in [("0", "package-0"), ("0:0", "core"), ("0:1", "dram"), ("1", "psys")] {
            write(zone, "name", name);
            write(zone, "energy_uj", "9000000");
            write(zone, "max_energy_range_uj", "10000000");
        }
        let mut rapl = Rapl::open(fixture.0.path()).unwrap();
        reading(&mut rapl, &[]);
        write("0", "energy_uj", "2000000");
        write("0:1", "energy_uj", "9500000");
        assert_eq!(reading(&mut rapl, &[]).listed(), "dram0.energy_joules_total=0.5 package0.energy_joules_total=3");
    }
}
