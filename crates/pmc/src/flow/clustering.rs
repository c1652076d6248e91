//! Divides a sample by recursive bisection, while separate maps fit the two parts better than one map fits both.

use std::collections::VecDeque;
use std::iter::zip;

use essaim_math::matrix::{self, Matrix};
use essaim_math::{Lanes, columns};

use super::map::TriangularMap;
use super::sample::{Column, ColumnSample, compute_mean_product, find_range, standardize_column};
use crate::particles::flatten_groups;

const MAX_CLUSTER_COUNT: usize = 24;
/// A cluster needs this ESS, plus one for each coordinate.
const BASE_CLUSTER_ESS: f64 = 15.0;
/// Modes that no coordinate separates lie along a leading principal component.
const PRINCIPAL_COMPONENT_COUNT: usize = 3;
const THRESHOLD_COUNT: usize = 48;
/// A split must raise the mean log likelihood by this much, since every map slows every evaluation.
const MIN_SPLIT_GAIN: f64 = 0.02;

pub(super) struct Cluster {
    pub weight: f64,
    pub sample: ColumnSample,
    pub map: TriangularMap,
    /// The penalized mean log likelihood of `map`.
    score: f64,
}

impl Cluster {
    fn new(sample: ColumnSample, weight: f64) -> Self {
        let (map, score) = TriangularMap::fit(&sample);
        Self { weight, sample, map, score }
    }

    fn try_split(&self) -> Option<[Self; 2]> {
        let point_count = self.sample.point_count() as f64;
        let min_fraction = (BASE_CLUSTER_ESS + self.sample.columns.len() as f64) / self.sample.ess;
        let splits = collect_projections(&self.sample)
            .into_iter()
            .filter_map(|projection| Some((find_threshold(&projection, min_fraction)?, projection)));
        let (Split { threshold, .. }, projection) = splits.max_by(|a, b| a.0.gain.total_cmp(&b.0.gain))?;
        let values = flatten_groups(&projection);
        let indices: (Vec<usize>, Vec<usize>) = (0..values.len()).partition(|&index| values[index] < threshold);
        if indices.0.is_empty() || indices.1.is_empty() {
            return None;
        }
        let parts = <[Vec<usize>; 2]>::from(indices).map(|indices| {
            Self::new(self.sample.select_points(&indices), self.weight * indices.len() as f64 / point_count)
        });
        let compute_term = |part: &Self| part.weight / self.weight * (part.score + (part.weight / self.weight).ln());
        (parts.iter().map(compute_term).sum::<f64>() > self.score + MIN_SPLIT_GAIN).then_some(parts)
    }
}

pub(super) fn fit_clusters(sample: ColumnSample) -> Vec<Cluster> {
    let (mut pending, mut clusters) = (VecDeque::from([Cluster::new(sample, 1.0)]), Vec::new());
    while let Some(cluster) = pending.pop_front() {
        let has_capacity = clusters.len() + pending.len() + 2 <= MAX_CLUSTER_COUNT;
        match has_capacity.then(|| cluster.try_split()).flatten() {
            Some(parts) => pending.extend(parts),
            None => clusters.push(cluster),
        }
    }
    clusters
}

/// Returns the standardized coordinates, and their leading principal components.
fn collect_projections(sample: &ColumnSample) -> Vec<Column> {
    let mut projections = sample.columns.clone();
    for column in &mut projections {
        standardize_column(column);
    }
    let dimension = projections.len();
    let correlations =
        Matrix::from_fn(dimension, dimension, |i, j| compute_mean_product(&projections[i], &projections[j]));
    let Some((variances, axes)) = matrix::decompose_symmetric(correlations) else { return Vec::new() };
    let mut ranks = Vec::from_iter(0..dimension);
    ranks.sort_by(|&first, &second| variances[second].total_cmp(&variances[first]));
    for &axis in ranks.iter().take(PRINCIPAL_COMPONENT_COUNT) {
        let mut component = vec![Lanes::ZERO; projections[0].len()];
        for (column, &loading) in zip(&projections, axes.column(axis)) {
            columns::add_scaled(&mut component, Lanes::splat(loading), column);
        }
        standardize_column(&mut component);
        projections.push(component);
    }
    projections
}

struct Split {
    threshold: f64,
    /// The increase of the mean log likelihood, if each side is normal.
    gain: f64,
}

/// Returns the best threshold for standardized `values` (Kittler and Illingworth 1986) that leaves `min_fraction` of
/// them on each side.
fn find_threshold(values: &[Lanes], min_fraction: f64) -> Option<Split> {
    let [min, max] = find_range(values);
    let bin_width = (max - min) / THRESHOLD_COUNT as f64;
    let mut bins = [[0.0; 3]; THRESHOLD_COUNT];
    for value in values.iter().flat_map(|group| group.0) {
        let bin = &mut bins[(((value - min) / bin_width) as usize).min(THRESHOLD_COUNT - 1)];
        *bin = [bin[0] + 1.0, bin[1] + value, bin[2] + value * value];
    }
    let point_count: f64 = bins.iter().map(|bin| bin[0]).sum();
    let compute_term = |[mass, sum, square_sum]: [f64; 3]| {
        let variance = (square_sum / mass - (sum / mass).powi(2)).max(f64::EPSILON);
        mass * (mass.ln() - 0.5 * variance.ln())
    };
    let mut lower_sums = [0.0; 3];
    let splits = bins.iter().enumerate().filter_map(|(index, bin)| {
        zip(&mut lower_sums, bin).for_each(|(sum, term)| *sum += term / point_count);
        let upper_sums = [1.0 - lower_sums[0], -lower_sums[1], 1.0 - lower_sums[2]];
        let gain = compute_term(lower_sums) + compute_term(upper_sums);
        let threshold = min + (index + 1) as f64 * bin_width;
        (lower_sums[0].min(upper_sums[0]) >= min_fraction).then_some(Split { threshold, gain })
    });
    splits.max_by(|first, second| first.gain.total_cmp(&second.gain))
}

#[cfg(test)]
mod tests {
    use essaim_math::Stream;

    use super::*;

    #[test]
    fn finds_threshold_between_unequal_modes_if_both_are_large_enough() {
        let mut stream = Stream::new(1);
        let mut draw_value = |lane| stream.normal() + if lane == 0 { 20.0 } else { 0.0 };
        let mut values = Vec::from_iter((0..100).map(|_| Lanes::from_fn(&mut draw_value)));
        let (mean, std_dev) = standardize_column(&mut values);
        let split = find_threshold(&values, 0.1).unwrap();
        assert!((3.0..18.0).contains(&(mean + std_dev * split.threshold)) && split.gain > 1.0);
        assert!(find_threshold(&values, 0.51).is_none());
    }
}
