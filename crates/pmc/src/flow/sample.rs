//! Equally weighted points, stored coordinate by coordinate so that sums over points fill the SIMD lanes.

use essaim_math::{LANES, Lanes, columns};

use crate::particles::{ParticleSet, flatten_groups, sum_groups};

/// One value for each point.
pub(super) type Column = Vec<Lanes>;

pub(super) struct ColumnSample {
    pub columns: Vec<Column>,
    /// The number of independent draws that the points are worth.
    pub ess: f64,
}

impl ColumnSample {
    pub fn from_particles(points: &ParticleSet, ess: f64) -> Self {
        let extract_column = |index| points.values.iter().skip(index).step_by(points.dimension).copied().collect();
        Self { columns: (0..points.dimension).map(extract_column).collect(), ess }
    }

    pub fn to_particles(&self) -> ParticleSet {
        let group_count = self.columns[0].len();
        let values = (0..group_count).flat_map(|group| self.columns.iter().map(move |column| column[group])).collect();
        ParticleSet { dimension: self.columns.len(), group_count, values }
    }

    /// For each point, the number of its copies. Resampling and rejected moves make copies.
    pub fn count_copies(&self) -> Column {
        let keys = flatten_groups(&self.columns[0]);
        let mut indices = Vec::from_iter(0..keys.len());
        indices.sort_unstable_by_key(|&index| keys[index].to_bits());
        let mut counts = vec![Lanes::ZERO; self.columns[0].len()];
        for copies in indices.chunk_by(|&first, &second| keys[first] == keys[second]) {
            copies.iter().for_each(|&index| counts[index / LANES][index % LANES] = copies.len() as f64);
        }
        counts
    }

    pub fn point_count(&self) -> usize {
        LANES * self.columns[0].len()
    }

    /// Copies the points at `indices`, and repeats the first few to fill the last group.
    pub fn select_points(&self, indices: &[usize]) -> Self {
        let select_values = |column: &Column| {
            let get_value =
                |slot: usize| column[indices[slot % indices.len()] / LANES][indices[slot % indices.len()] % LANES];
            (0..indices.len().div_ceil(LANES))
                .map(|group| Lanes::from_fn(|lane| get_value(LANES * group + lane)))
                .collect()
        };
        let ess = self.ess * indices.len() as f64 / self.point_count() as f64;
        Self { columns: self.columns.iter().map(select_values).collect(), ess }
    }
}

pub(super) fn compute_mean(column: &[Lanes]) -> f64 {
    sum_groups(column) / (LANES * column.len()) as f64
}

pub(super) fn compute_mean_product(first: &[Lanes], second: &[Lanes]) -> f64 {
    columns::dot(first, second).sum() / (LANES * first.len()) as f64
}

/// Shifts and scales `column` to a mean of 0 and a variance of 1, and returns its earlier mean and standard deviation.
/// A constant column becomes 0.
pub(super) fn standardize_column(column: &mut [Lanes]) -> (f64, f64) {
    /// A smaller standard deviation, relative to the mean, is rounding error.
    const MIN_RELATIVE_STD_DEV: f64 = 1e-13;
    const MIN_STD_DEV: f64 = 1e-100;

    let mean = compute_mean(column);
    column.iter_mut().for_each(|values| *values = *values - mean);
    let std_dev = compute_mean_product(column, column).sqrt().max(MIN_RELATIVE_STD_DEV * mean.abs()).max(MIN_STD_DEV);
    columns::scale(column, Lanes::splat(std_dev.recip()));
    (mean, std_dev)
}

/// The minimum and the maximum.
pub(super) fn find_range(column: &[Lanes]) -> [f64; 2] {
    let [min, max] = column.iter().fold([column[0]; 2], |[min, max], &values| {
        [values.simd_lt(min).select(values, min), max.simd_lt(values).select(values, max)]
    });
    [min.0.into_iter().fold(f64::MAX, f64::min), max.0.into_iter().fold(f64::MIN, f64::max)]
}

pub(super) fn clamp_lanes(values: Lanes, [lower, upper]: [f64; 2]) -> Lanes {
    values.map(|value| value.max(lower).min(upper))
}

/// Returns ½ ln(value² + `floor`) for each value.
pub(super) fn compute_log_magnitudes(column: &[Lanes], floor: f64) -> Column {
    let mut magnitudes: Column = column.iter().map(|&values| values * values + floor).collect();
    columns::ln(&mut magnitudes);
    columns::scale(&mut magnitudes, Lanes::splat(0.5));
    magnitudes
}
