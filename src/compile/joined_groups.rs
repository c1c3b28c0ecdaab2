//! Joining numbered groups into larger ones.

/// A record of which numbered groups have been joined into one (a union-find structure).
pub struct JoinedGroups {
    /// For each group, a lower-numbered group that it was joined with, or its own number if there is none.
    parents: Vec<usize>,
}

impl JoinedGroups {
    /// Starts with the groups `0..count`, none of them joined.
    pub fn new(count: usize) -> Self {
        Self { parents: (0..count).collect() }
    }

    /// Returns the lowest number among a group and all that are joined with it. That number stands for them all.
    pub fn lowest_joined_with(&self, mut group: usize) -> usize {
        while self.parents[group] != group {
            group = self.parents[group];
        }
        group
    }

    /// Joins these groups, and all that are already joined with any of them, into one.
    pub fn join(&mut self, groups: &[usize]) {
        let mut roots = Vec::new();
        for group in groups {
            roots.push(self.lowest_joined_with(*group));
        }
        let Some(&lowest) = roots.iter().min() else { return };
        for root in roots {
            self.parents[root] = lowest;
        }
    }
}
