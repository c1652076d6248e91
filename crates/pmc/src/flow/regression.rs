//! Sparse polynomial regression, by forward selection.

use std::iter::zip;

use essaim_math::{Lanes, columns};
use serde::{Deserialize, Serialize};

use super::sample::Column;
use crate::particles::sum_groups;

/// The index of the constant 1 among the *factors*, of which every term is a product of two.
const CONSTANT_INDEX: usize = 0;
/// Each coordinate has four factors: its value, its residual, its clamped value and the square of that.
pub(super) const FACTORS_PER_COORDINATE: usize = 4;
/// A term must raise the log likelihood by this much. Noise does so with a probability of 0.1%.
pub(super) const MIN_LOG_LIKELIHOOD_GAIN: f64 = 5.5;
/// Products of two coordinates are candidates only among this many of those that were selected first.
const MAX_INTERACTING_COUNT: usize = 6;
const MIN_ESS_PER_TERM: f64 = 4.0;
/// A candidate is collinear if the selected terms leave less than this fraction of its sum of squares unexplained.
const MIN_UNEXPLAINED_FRACTION: f64 = 1e-10;

/// The index of the first factor of the coordinate at `position` in a map's order.
pub(super) fn get_first_factor(position: usize) -> usize {
    1 + FACTORS_PER_COORDINATE * position
}

fn get_clamped_factor(position: usize) -> usize {
    get_first_factor(position) + 2
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Polynomial {
    /// The indices of two factors, and the coefficient of their product.
    terms: Vec<([usize; 2], f64)>,
}

impl Polynomial {
    pub fn term_count(&self) -> usize {
        self.terms.len()
    }

    /// Whether a term involves the coordinate at `position` in the map's order.
    pub fn depends_on(&self, position: usize) -> bool {
        let factors = get_first_factor(position)..get_first_factor(position + 1);
        self.terms.iter().flat_map(|term| term.0).any(|factor| factors.contains(&factor))
    }

    #[inline(always)]
    pub fn evaluate_factors(&self, get_factor: impl Fn(usize) -> Lanes) -> Lanes {
        let add_term = |sum, &([first, second], coefficient): &([usize; 2], f64)| {
            sum + get_factor(first) * get_factor(second) * coefficient
        };
        self.terms.iter().fold(Lanes::ZERO, add_term)
    }
}

/// A term's values at the points of a sample.
struct Feature {
    factors: [usize; 2],
    values: Column,
    squares: Column,
}

/// The factors of the coordinates that a map has fitted so far, and the terms that are always candidates.
pub(super) struct Design {
    factors: Vec<Column>,
    features: Vec<Feature>,
    /// For each point, the number of its copies.
    pub copy_counts: Column,
}

/// A feature during selection, in terms of the orthonormal basis of the selected features.
struct Candidate {
    projections: Vec<f64>,
    square_sum: f64,
    /// The sum of squares of the part that is orthogonal to the basis, and that part's product with the response.
    unexplained_square_sum: f64,
    response_product: f64,
}

impl Candidate {
    fn compute_explained_square_sum(&self) -> f64 {
        let is_collinear = self.unexplained_square_sum <= MIN_UNEXPLAINED_FRACTION * self.square_sum;
        if is_collinear { 0.0 } else { self.response_product.powi(2) / self.unexplained_square_sum }
    }

    /// Extends the basis by `term`.
    fn project_onto(&mut self, values: &[Lanes], term: &SelectedTerm) {
        let shared: f64 = zip(&self.projections, &term.projections).map(|(first, second)| first * second).sum();
        let projection = (columns::dot(values, &term.weighted_values).sum() - shared) / term.norm;
        self.projections.push(projection);
        self.unexplained_square_sum -= projection * projection;
        self.response_product -= projection * term.response_projection;
    }
}

/// One row of the Cholesky factor of the selected features' Gram matrix.
struct SelectedTerm {
    factors: [usize; 2],
    weighted_values: Column,
    /// The part of the feature that is orthogonal to the earlier terms, with a norm of 1.
    basis: Column,
    projections: Vec<f64>,
    norm: f64,
    response_projection: f64,
}

fn multiply_columns(first: &[Lanes], second: &[Lanes]) -> Column {
    zip(first, second).map(|(&first, &second)| first * second).collect()
}

impl Design {
    pub fn new(copy_counts: Column) -> Self {
        let factors = vec![vec![Lanes::splat(1.0); copy_counts.len()]];
        let mut design = Self { factors, features: Vec::new(), copy_counts };
        design.features.push(design.build_feature([CONSTANT_INDEX; 2]));
        design
    }

    fn build_feature(&self, factors: [usize; 2]) -> Feature {
        let values = multiply_columns(&self.factors[factors[0]], &self.factors[factors[1]]);
        Feature { factors, squares: multiply_columns(&values, &values), values }
    }

    /// Adds a coordinate. Its residual is a separate candidate if it `has_parents`: residuals are uncorrelated, so
    /// forward selection finds every linear dependence on them.
    pub fn push_coordinate(&mut self, factors: [Column; FACTORS_PER_COORDINATE], has_parents: bool) {
        let [value, residual, clamped, square] = std::array::from_fn(|offset| self.factors.len() + offset);
        self.factors.extend(factors);
        let terms = [[value, CONSTANT_INDEX], [square, CONSTANT_INDEX], [square, clamped]];
        for factors in terms.into_iter().chain(has_parents.then_some([residual, CONSTANT_INDEX])) {
            self.features.push(self.build_feature(factors));
        }
    }

    pub fn predict_values(&self, polynomial: &Polynomial) -> Column {
        (0..self.factors[0].len())
            .map(|group| polynomial.evaluate_factors(|index| self.factors[index][group]))
            .collect()
    }

    /// A score test with a sandwich variance. It rejects a term that only a few points, or their copies, support.
    fn is_robustly_significant(&self, weighted_basis: &[Lanes], residuals: &[Lanes]) -> bool {
        let scores = multiply_columns(weighted_basis, residuals);
        let variance = columns::dot(&multiply_columns(&scores, &scores), &self.copy_counts).sum();
        0.5 * sum_groups(&scores).powi(2) > MIN_LOG_LIKELIHOOD_GAIN * variance
    }

    /// Fits `response` by weighted least squares, with the terms that `ess` independent points support.
    pub fn fit_polynomial(&self, response: &[Lanes], weights: &[Lanes], ess: f64) -> Polynomial {
        let weighted_response = multiply_columns(response, weights);
        let build_candidate = |feature: &Feature| {
            let square_sum = columns::dot(&feature.squares, weights).sum();
            let response_product = columns::dot(&feature.values, &weighted_response).sum();
            Candidate { projections: Vec::new(), square_sum, unexplained_square_sum: square_sum, response_product }
        };
        let mut candidates: Vec<Candidate> = self.features.iter().map(build_candidate).collect();
        let (mut interactions, mut parents) = (Vec::<Feature>::new(), Vec::<usize>::new());
        let mut selected = Vec::<SelectedTerm>::new();
        let total_square_sum = columns::dot(response, &weighted_response).sum();
        let (mut index, mut residual_square_sum) = (CONSTANT_INDEX, total_square_sum);
        let mut residuals = response.to_vec();
        loop {
            let feature = self.features.get(index).unwrap_or_else(|| &interactions[index - self.features.len()]);
            let norm = candidates[index].unexplained_square_sum.sqrt();
            let mut basis = feature.values.clone();
            for (term, &projection) in zip(&selected, &candidates[index].projections) {
                columns::add_scaled(&mut basis, Lanes::splat(-projection), &term.basis);
            }
            columns::scale(&mut basis, Lanes::splat(norm.recip()));
            if !selected.is_empty() && !self.is_robustly_significant(&multiply_columns(&basis, weights), &residuals) {
                return solve_coefficients(&selected);
            }
            let term = SelectedTerm {
                basis,
                factors: feature.factors,
                weighted_values: multiply_columns(&feature.values, weights),
                projections: candidates[index].projections.clone(),
                norm,
                response_projection: candidates[index].response_product / norm,
            };
            for (candidate, feature) in zip(&mut candidates, self.features.iter().chain(&interactions)) {
                candidate.project_onto(&feature.values, &term);
            }
            columns::add_scaled(&mut residuals, Lanes::splat(-term.response_projection), &term.basis);
            residual_square_sum -= term.response_projection.powi(2);
            let parent = term.factors[0].checked_sub(1).map(|factor| factor / FACTORS_PER_COORDINATE);
            selected.push(term);
            if let Some(parent) = parent.filter(|parent| !parents.contains(parent))
                && parents.len() < MAX_INTERACTING_COUNT
            {
                for &other in &parents {
                    let feature = self.build_feature([parent, other].map(get_clamped_factor));
                    let mut candidate = build_candidate(&feature);
                    selected.iter().for_each(|term| candidate.project_onto(&feature.values, term));
                    candidates.push(candidate);
                    interactions.push(feature);
                }
                parents.push(parent);
            }
            let gains = candidates.iter().map(Candidate::compute_explained_square_sum).enumerate();
            let (best_index, gain) = gains.fold((0, 0.0), |best, next| if next.1 > best.1 { next } else { best });
            let is_exact = residual_square_sum < MIN_UNEXPLAINED_FRACTION * total_square_sum;
            if is_exact || !should_add_term(gain / residual_square_sum, selected.len(), ess) {
                return solve_coefficients(&selected);
            }
            index = best_index;
        }
    }
}

/// Whether to add a term that explains `explained_fraction` of the residual sum of squares.
fn should_add_term(explained_fraction: f64, term_count: usize, ess: f64) -> bool {
    let log_likelihood_gain = -0.5 * (ess - term_count as f64) * (-explained_fraction.clamp(0.0, 1.0)).ln_1p();
    log_likelihood_gain > MIN_LOG_LIKELIHOOD_GAIN && MIN_ESS_PER_TERM * term_count as f64 <= ess
}

/// Back substitution.
fn solve_coefficients(selected: &[SelectedTerm]) -> Polynomial {
    let mut coefficients: Vec<f64> = selected.iter().map(|term| term.response_projection).collect();
    for (row, term) in selected.iter().enumerate().rev() {
        coefficients[row] /= term.norm;
        let coefficient = coefficients[row];
        zip(&mut coefficients, &term.projections).for_each(|(other, projection)| *other -= projection * coefficient);
    }
    Polynomial { terms: zip(selected, coefficients).map(|(term, coefficient)| (term.factors, coefficient)).collect() }
}

#[cfg(test)]
mod tests {
    use essaim_math::Stream;

    use super::*;

    #[test]
    fn adds_only_significant_terms_that_the_sample_supports() {
        assert!(should_add_term(0.012, 1, 1000.0));
        assert!(!should_add_term(0.010, 1, 1000.0));
        assert!(!should_add_term(0.9, 6, 20.0));
        assert!(!should_add_term(f64::NAN, 1, 1000.0));
    }

    #[test]
    fn recovers_sparse_polynomial_with_interaction() {
        let mut stream = Stream::new(1);
        let mut draw_column = || Vec::from_iter((0..100).map(|_| Lanes::from_fn(|_| stream.normal())));
        let mut design = Design::new(vec![Lanes::splat(1.0); 100]);
        for values in [(); 4].map(|()| draw_column()) {
            let squares = multiply_columns(&values, &values);
            design.push_coordinate([values.clone(), values.clone(), values, squares], false);
        }
        let exact = Polynomial { terms: vec![([0, 0], 1.0), ([1, 0], 2.0), ([12, 0], -3.0), ([11, 3], 0.5)] };
        let mut response = design.predict_values(&exact);
        columns::add_scaled(&mut response, Lanes::splat(1e-3), &draw_column());
        let fitted = design.fit_polynomial(&response, &design.factors[0], 800.0);
        for (mut factors, expected) in exact.terms {
            let mut reversed = factors;
            reversed.reverse();
            factors = if fitted.terms.iter().any(|term| term.0 == reversed) { reversed } else { factors };
            let (_, coefficient) = fitted.terms.iter().find(|term| term.0 == factors).unwrap();
            assert!((coefficient - expected).abs() < 1e-3, "{fitted:?}");
        }
    }
}
