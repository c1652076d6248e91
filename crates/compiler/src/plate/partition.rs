//! Partitions of rows into groups with equal keys.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Groups are numbered in the order of their first rows, so equal partitions compare equal.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Partition {
    /// The group of each row.
    pub labels: Vec<u32>,
    pub first_rows: Vec<u32>,
}

impl Partition {
    pub fn new<K: Hash + Eq + Copy>(keys: impl IntoIterator<Item = K>) -> Self {
        Self::with_limit(keys, usize::MAX).expect("the group count is unlimited")
    }

    /// Returns `None` as soon as there are more than `max_group_count` groups.
    pub fn with_limit<K: Hash + Eq + Copy>(keys: impl IntoIterator<Item = K>, max_group_count: usize) -> Option<Self> {
        let (mut partition, mut labels_by_key, mut previous) = (Self::default(), FxHashMap::default(), None);
        for (row, key) in (0..).zip(keys) {
            let label = match previous {
                Some((previous_key, label)) if previous_key == key => label,
                _ => *labels_by_key.entry(key).or_insert_with(|| {
                    partition.first_rows.push(row);
                    partition.first_rows.len() as u32 - 1
                }),
            };
            if partition.group_count() > max_group_count {
                return None;
            }
            partition.labels.push(label);
            previous = Some((key, label));
        }
        Some(partition)
    }

    pub fn group_count(&self) -> usize {
        self.first_rows.len()
    }

    /// The rows of each group, in ascending order.
    pub fn collect_groups(&self) -> Vec<Vec<u32>> {
        let mut groups = vec![Vec::new(); self.group_count()];
        for (row, &label) in (0..).zip(&self.labels) {
            groups[label as usize].push(row);
        }
        groups
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_groups_by_first_row() {
        let partition = Partition::new([7, 7, 3, 7, 9, 3]);
        assert_eq!(partition.collect_groups(), [vec![0, 1, 3], vec![2, 5], vec![4]]);
        assert!(partition == Partition::new(['a', 'a', 'b', 'a', 'c', 'b']));
        assert!(Partition::with_limit([7, 7, 3, 7, 9, 3], 2).is_none());
    }
}
