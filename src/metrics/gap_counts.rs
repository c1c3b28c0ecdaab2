//! The gaps between chunks, kept exactly in memory that does not grow with their number.
//!
//! Arrivals are recorded in whole microseconds, so among millions of gaps few are distinct.

use super::units::NANOSECONDS_PER_MILLISECOND;

/// Each distinct gap in nanoseconds, in rising order, with how often it occurred.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct GapCounts(Vec<(u64, usize)>);

impl GapCounts {
    pub fn of(mut gaps_ns: Vec<u64>) -> Self {
        gaps_ns.sort_unstable();
        Self(gaps_ns.chunk_by(u64::eq).map(|equal| (equal[0], equal.len())).collect())
    }

    pub fn add_all(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
        // This sort finds the two runs that are in order, and only merges them.
        self.0.sort_by_key(|(gap_ns, _)| *gap_ns);
        self.0.dedup_by(|(gap_ns, count), (kept_ns, kept_count)| {
            let is_repeated = gap_ns == kept_ns;
            if is_repeated {
                *kept_count += *count;
            }
            is_repeated
        });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn in_milliseconds(&self) -> Vec<(f64, usize)> {
        self.0.iter().map(|(gap_ns, count)| (*gap_ns as f64 / NANOSECONDS_PER_MILLISECOND, *count)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::Series;

    proptest::proptest! {
        #![proptest_config(crate::seeded_cases(200))]

        #[test]
        fn gaps_that_are_counted_in_parts_have_the_percentiles_of_them_all(parts: Vec<Vec<u8>>) {
            let mut counts = GapCounts::default();
            for part in &parts {
                counts.add_all(&GapCounts::of(part.iter().map(|gap| u64::from(*gap) * 1000).collect()));
            }
            proptest::prop_assert!(counts.0.len() <= 256);

            let all: Vec<f64> = parts.concat().into_iter().map(|gap| f64::from(gap) / 1000.0).collect();
            let [mut plain, mut counted] = [Series::default(), Series::default()];
            plain.add_launch(0, &all, None);
            counted.add_counted_launch(0, &counts.in_milliseconds(), None);
            for share in [0.0, 0.5, 0.95, 0.99, 1.0] {
                proptest::prop_assert_eq!(counted.percentile(share), plain.percentile(share));
            }
        }
    }
}
