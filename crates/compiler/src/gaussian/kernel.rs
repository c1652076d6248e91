//! The sparse LDLᵀ factorisation and its triangular solves in eight lanes, with their adjoints.
//!
//! With the right-hand side c, the noise e and the correction C, the offsets of the variables from their centre are
//! L⁻ᵀ D^(−1/2) v, where v = C (C z + e) and z = D^(−1/2) L⁻¹ c.

use std::iter::zip;
use std::sync::Arc;

use essaim_ir::{AdjointArguments, BlockKernel, KernelContext};
use essaim_math::fearless_simd::prelude::*;
use essaim_math::fearless_simd::{dispatch, f64x8};
use essaim_math::{Lanes, columns, vector};

use super::{FactorPattern, FactorizationPlan, LowRankUpdate};

/// The maximum of the log density is undefined if its rounding error may exceed the sum of these tolerances.
const ABSOLUTE_TOLERANCE: f64 = 0.03;
const RELATIVE_TOLERANCE: f64 = 1e-7;
/// The number of scales that are multiplied before one logarithm is taken.
const LOGARITHM_GROUP_SIZE: usize = 3;

/// The constants of a kernel.
#[derive(Clone)]
pub struct Transform {
    pub plan: Arc<FactorizationPlan>,
    pub center: Vec<f64>,
    /// Indexed by variable.
    pub projection: Option<LowRankUpdate>,
    /// Indexed by position.
    pub correction: Option<LowRankUpdate>,
}

/// All its vectors are indexed by position.
pub struct GaussianKernel {
    transform: Arc<Transform>,
    needs_variables: bool,
    /// See [`FactorizationPlan`]. An evaluation replaces them by D^(−1/2), z and L.
    values: Vec<Lanes>,
    /// v
    standardized: Vec<Lanes>,
    offsets: Vec<Lanes>,
    /// The adjoints of the assembled `values`, and of D^(−1/2) v. They are empty until the first adjoint.
    value_adjoints: Vec<Lanes>,
    offset_adjoints: Vec<Lanes>,
}

/// Splits a kernel's values into the pivots, the right-hand side and the rest.
fn split_values(values: &mut [Lanes], dimension: usize) -> (&mut [Lanes], &mut [Lanes], &mut [Lanes]) {
    let (pivots, rest) = values.split_at_mut(dimension);
    let (rhs, entries) = rest.split_at_mut(dimension);
    (pivots, rhs, entries)
}

#[inline(always)]
fn add_product<S: Simd>(target: &mut Lanes, first: f64x8<S>, second: f64x8<S>, simd: S) {
    target.store(first.mul_add(second, target.load(simd)));
}

/// The rows and the entries of one column of L.
#[inline(always)]
fn iter_column<'a, T>(
    pattern: &'a FactorPattern,
    entries: &'a [T],
    column: usize,
) -> impl DoubleEndedIterator<Item = (usize, &'a T)> {
    let rows = pattern.get_rows(column);
    let entries = &entries[pattern.get_range(column).start..][..rows.len()];
    (0..rows.len()).map(move |index| (rows[index] as usize, &entries[index]))
}

/// Assembles `values`, and returns the sum of the magnitudes of the summands of the last one.
#[inline(always)]
fn assemble_values<S: Simd>(plan: &FactorizationPlan, weights: &[Lanes], values: &mut [Lanes], simd: S) -> Lanes {
    values.fill(Lanes::ZERO);
    let mut magnitude = f64x8::splat(simd, 0.0);
    for (weight, contributions) in zip(weights, &plan.assembly) {
        let weight = weight.load(simd);
        for &(index, coefficient) in contributions {
            add_product(&mut values[index as usize], weight, f64x8::splat(simd, coefficient), simd);
        }
        if let Some(&(index, coefficient)) = contributions.last()
            && index as usize == values.len() - 1
        {
            magnitude += (weight * coefficient).abs();
        }
    }
    magnitude.into()
}

/// A right-looking factorisation in place.
#[inline(always)]
fn factorize<S: Simd>(plan: &FactorizationPlan, pivots: &mut [Lanes], entries: &mut [Lanes], simd: S) {
    let mut targets = &plan.update_targets[..];
    for column in 0..plan.recomputed_count {
        let (range, reciprocal) = (plan.pattern.get_range(column), f64x8::splat(simd, 1.0) / pivots[column].load(simd));
        for index in range.clone() {
            let row = plan.pattern.rows[index];
            let entry = entries[index].load(simd);
            let multiplier = entry * reciprocal;
            add_product(&mut pivots[row as usize], -multiplier, entry, simd);
            if (row as usize) < plan.recomputed_count {
                let row_targets;
                (row_targets, targets) = targets.split_at(range.end - index - 1);
                for (offset, &target) in row_targets.iter().enumerate() {
                    let other = index + 1 + offset;
                    let other_entry = entries[other].load(simd);
                    add_product(&mut entries[target as usize], -multiplier, other_entry, simd);
                }
            }
            entries[index].store(multiplier);
        }
    }
    for (pivot, &ratio) in zip(&mut pivots[plan.recomputed_count..], &plan.pivot_ratios) {
        pivot.store(pivot.load(simd) * ratio);
    }
}

/// `vector` = L⁻¹ `vector`
#[inline(always)]
fn solve_forward<S: Simd>(plan: &FactorizationPlan, entries: &[Lanes], vector: &mut [Lanes], simd: S) {
    let pattern = &plan.pattern;
    for column in 0..plan.recomputed_count {
        let value = -vector[column].load(simd);
        for (row, entry) in iter_column(pattern, entries, column) {
            add_product(&mut vector[row], value, entry.load(simd), simd);
        }
    }
    for column in plan.recomputed_count..pattern.dimension() {
        let value = -vector[column].load(simd);
        for (row, &entry) in iter_column(pattern, &plan.frozen_entries, column) {
            add_product(&mut vector[row], value, f64x8::splat(simd, entry), simd);
        }
    }
}

/// `vector` = L⁻ᵀ `vector`. The first row of a column was solved last, so it is added last.
#[inline(always)]
fn solve_backward<S: Simd>(plan: &FactorizationPlan, entries: &[Lanes], vector: &mut [Lanes], simd: S) {
    let pattern = &plan.pattern;
    for column in (plan.recomputed_count..pattern.dimension()).rev() {
        // Two accumulators hide the latency of the additions.
        let (mut sum, mut other_sum) = (f64x8::splat(simd, 0.0), -vector[column].load(simd));
        for (row, &entry) in iter_column(pattern, &plan.frozen_entries, column).rev() {
            (sum, other_sum) = (other_sum, vector[row].load(simd).mul_add(entry, sum));
        }
        vector[column].store(-(sum + other_sum));
    }
    for column in (0..plan.recomputed_count).rev() {
        let mut sum = -vector[column].load(simd);
        for (row, entry) in iter_column(pattern, entries, column).rev() {
            sum = vector[row].load(simd).mul_add(entry.load(simd), sum);
        }
        vector[column].store(-sum);
    }
}

/// Replaces the pivots by D^(−1/2), scales `rhs` by those, and returns ln det D.
#[inline(always)]
fn standardize_rhs<S: Simd>(pivots: &mut [Lanes], rhs: &mut [Lanes], simd: S) -> Lanes {
    let (one, mut ln_sum) = (f64x8::splat(simd, 1.0), f64x8::splat(simd, 0.0));
    for start in (0..pivots.len()).step_by(LOGARITHM_GROUP_SIZE) {
        let mut product = one;
        for position in start..pivots.len().min(start + LOGARITHM_GROUP_SIZE) {
            let (pivot, value) = (&mut pivots[position], &mut rhs[position]);
            let scale = one / pivot.load(simd).sqrt();
            pivot.store(scale);
            value.store(value.load(simd) * scale);
            product *= scale;
        }
        ln_sum += vector::ln(product);
    }
    (ln_sum * -2.0).into()
}

impl GaussianKernel {
    pub(super) fn new(transform: Arc<Transform>, needs_variables: bool) -> Self {
        let [standardized, offsets] = [(); 2].map(|()| vec![Lanes::ZERO; transform.center.len()]);
        let values = vec![Lanes::ZERO; transform.plan.count_values()];
        let (value_adjoints, offset_adjoints) = (Vec::new(), Vec::new());
        Self { transform, needs_variables, values, standardized, offsets, value_adjoints, offset_adjoints }
    }

    #[inline(always)]
    fn evaluate_density<S: Simd>(&mut self, weights: &[Lanes], simd: S) -> [Lanes; 2] {
        let plan = &*self.transform.plan;
        let magnitude = assemble_values(plan, weights, &mut self.values, simd);
        let (pivots, rhs, entries) = split_values(&mut self.values, plan.pattern.dimension());
        factorize(plan, pivots, entries, simd);
        solve_forward(plan, entries, rhs, simd);
        let ln_determinant = standardize_rhs(pivots, rhs, simd);
        let maximum = (columns::dot(rhs, rhs) - entries[entries.len() - 1]) * 0.5;
        let tolerance = maximum.map(f64::abs) * RELATIVE_TOLERANCE + ABSOLUTE_TOLERANCE;
        [ln_determinant, (magnitude * f64::EPSILON).simd_lt(tolerance).select(maximum, Lanes::splat(f64::NAN))]
    }

    #[inline(always)]
    fn evaluate_variables<S: Simd>(&mut self, noise: &[Lanes], variables: &mut [Lanes], simd: S) {
        let Transform { plan, center, projection, correction } = &*self.transform;
        let (scales, rhs, entries) = split_values(&mut self.values, center.len());
        let standardized = &mut self.standardized[..];
        standardized.copy_from_slice(rhs);
        correction.iter().for_each(|correction| correction.apply(standardized));
        for (noise, &position) in zip(noise, &plan.pattern.positions) {
            let value = &mut standardized[position as usize];
            value.store(value.load(simd) + noise.load(simd));
        }
        correction.iter().for_each(|correction| correction.apply(standardized));
        for (offset, (value, scale)) in zip(&mut self.offsets, zip(&*standardized, &*scales)) {
            offset.store(value.load(simd) * scale.load(simd));
        }
        solve_backward(plan, entries, &mut self.offsets, simd);
        for (variable, &position) in zip(&mut *variables, &plan.pattern.positions) {
            variable.store(self.offsets[position as usize].load(simd));
        }
        projection.iter().for_each(|projection| projection.apply(variables));
        for (variable, &center) in zip(variables, center) {
            variable.store(variable.load(simd) + center);
        }
    }

    /// Writes the adjoints of the pivots and of the right-hand side, for a constant L.
    #[inline(always)]
    fn differentiate_solves<S: Simd>(&mut self, output_adjoints: &[Lanes], noise_adjoints: &mut [Lanes], simd: S) {
        let Transform { plan, center, projection, correction } = &*self.transform;
        let (variable_adjoints, scalar_adjoints) = output_adjoints.split_at(center.len());
        let (determinant_adjoint, maximum_adjoint) = (scalar_adjoints[0].load(simd), scalar_adjoints[1].load(simd));
        let (scales, rhs, entries) = split_values(&mut self.values, center.len());
        let (pivot_adjoints, adjoints, entry_adjoints) = split_values(&mut self.value_adjoints, center.len());
        entry_adjoints[entry_adjoints.len() - 1].store(maximum_adjoint * -0.5);
        if self.needs_variables {
            adjoints.copy_from_slice(variable_adjoints);
            projection.iter().for_each(|projection| projection.apply_transposed(adjoints));
            for (adjoint, &variable) in zip(&mut self.offset_adjoints, &plan.pattern.order) {
                adjoint.store(adjoints[variable as usize].load(simd));
            }
            solve_forward(plan, entries, &mut self.offset_adjoints, simd);
        }
        for position in 0..center.len() {
            let adjoint = self.offset_adjoints[position].load(simd) * scales[position].load(simd);
            adjoints[position].store(adjoint);
            pivot_adjoints[position].store(adjoint * self.standardized[position].load(simd));
        }
        correction.iter().for_each(|correction| correction.apply(adjoints));
        for (noise_adjoint, &position) in zip(noise_adjoints, &plan.pattern.positions) {
            noise_adjoint.store(adjoints[position as usize].load(simd));
        }
        correction.iter().for_each(|correction| correction.apply(adjoints));
        for position in 0..center.len() {
            let (scale, value) = (scales[position].load(simd), rhs[position].load(simd));
            let adjoint = maximum_adjoint.mul_add(value, adjoints[position].load(simd));
            let ln_scale_adjoint = adjoint.mul_add(value, pivot_adjoints[position].load(simd));
            pivot_adjoints[position].store(ln_scale_adjoint.mul_add(-0.5, determinant_adjoint) * scale * scale);
            adjoints[position].store(adjoint * scale);
        }
        solve_backward(plan, entries, adjoints, simd);
    }

    /// Completes the adjoints of the assembled matrix, by reversing [`factorize`].
    #[inline(always)]
    fn differentiate_factorization<S: Simd>(&mut self, simd: S) {
        let plan = &*self.transform.plan;
        let (scales, rhs, entries) = split_values(&mut self.values, plan.pattern.dimension());
        let (pivot_adjoints, rhs_adjoints, entry_adjoints) = split_values(&mut self.value_adjoints, scales.len());
        for (adjoint, &ratio) in zip(&mut pivot_adjoints[plan.recomputed_count..], &plan.pivot_ratios) {
            adjoint.store(adjoint.load(simd) * ratio);
        }
        for column in (0..plan.recomputed_count).rev() {
            let (range, scale) = (plan.pattern.get_range(column), scales[column].load(simd));
            let offset_factor = self.offset_adjoints[column].load(simd) * scale * scale;
            let rhs_factor = rhs[column].load(simd) * scale;
            let mut targets = &plan.update_targets[plan.target_starts[column] as usize..];
            let mut pivot_adjoint = pivot_adjoints[column].load(simd);
            // Until an entry's turn, its adjoint accumulates the updates that it shares with earlier rows.
            for index in range.clone() {
                entry_adjoints[index].store(f64x8::splat(simd, 0.0));
            }
            for index in range.clone() {
                let (row, entry) = (plan.pattern.rows[index] as usize, entries[index].load(simd));
                let mut from_updates =
                    (entry * 2.0).mul_add(pivot_adjoints[row].load(simd), entry_adjoints[index].load(simd));
                if row < plan.recomputed_count {
                    let row_targets;
                    (row_targets, targets) = targets.split_at(range.end - index - 1);
                    for (offset, &target) in row_targets.iter().enumerate() {
                        let other = index + 1 + offset;
                        let target_adjoint = entry_adjoints[target as usize].load(simd);
                        from_updates = target_adjoint.mul_add(entries[other].load(simd), from_updates);
                        add_product(&mut entry_adjoints[other], target_adjoint, entry, simd);
                    }
                }
                let from_solves =
                    offset_factor.mul_add(self.offsets[row].load(simd), rhs_factor * rhs_adjoints[row].load(simd));
                entry_adjoints[index].store(-(from_solves + from_updates));
                pivot_adjoint = from_updates.mul_add(0.5, from_solves).mul_add(entry, pivot_adjoint);
            }
            pivot_adjoints[column].store(pivot_adjoint);
        }
    }

    #[inline(always)]
    fn differentiate_assembly<S: Simd>(&self, weight_adjoints: &mut [Lanes], simd: S) {
        for (weight_adjoint, contributions) in zip(weight_adjoints, &self.transform.plan.assembly) {
            let (mut sum, mut other_sum) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 0.0));
            for &(index, coefficient) in contributions {
                (sum, other_sum) =
                    (other_sum, self.value_adjoints[index as usize].load(simd).mul_add(coefficient, sum));
            }
            weight_adjoint.store(sum + other_sum);
        }
    }
}

impl BlockKernel for GaussianKernel {
    fn evaluate(&mut self, inputs: &[Lanes], outputs: &mut [Lanes], context: &mut KernelContext) {
        let (weights, noise) = inputs.split_at(self.transform.plan.assembly.len());
        let (variables, scalars) = outputs.split_at_mut(self.transform.center.len());
        dispatch!(context.simd_level.dispatch_token(), simd => {
            scalars[..2].copy_from_slice(&self.evaluate_density(weights, simd));
            if self.needs_variables {
                self.evaluate_variables(noise, variables, simd);
            }
        });
    }

    fn evaluate_adjoint(&mut self, arguments: AdjointArguments, context: &mut KernelContext) {
        self.value_adjoints.resize(self.values.len(), Lanes::ZERO);
        self.offset_adjoints.resize(self.offsets.len(), Lanes::ZERO);
        let (weight_adjoints, noise_adjoints) =
            arguments.input_adjoints.split_at_mut(self.transform.plan.assembly.len());
        dispatch!(context.simd_level.dispatch_token(), simd => {
            self.differentiate_solves(arguments.output_adjoints, noise_adjoints, simd);
            self.differentiate_factorization(simd);
            self.differentiate_assembly(weight_adjoints, simd);
        });
    }
}
