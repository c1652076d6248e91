//! Distributions of vectors and matrices.

use std::cmp::Ordering;
use std::f64::consts::{LN_2, PI};

use essaim_ir::Expr;
use essaim_math::vector::LN_SQRT_2PI;

use super::DistributionInstance;
use super::shapes::{ln_gamma_ratio, saturate_df};
use super::variates::{
    draw_binomial, draw_ln_gamma, draw_reduced_chi_square, draw_standard_normal, draw_standard_uniform,
};
use crate::shape::Extents;
use crate::symmetric_matrix::{NormalMatrix, SymmetricMatrix};

/// Checks that `mean` and `matrix` have the same dimension, and returns the extents of a vector of that length.
fn check_dimensions(mean: &[Expr], matrix: SymmetricMatrix) -> Result<Extents, String> {
    let dimension = matrix.dimension;
    if mean.len() != dimension {
        return Err(format!("its mean has {} values and its matrix is {dimension} × {dimension}", mean.len()));
    }
    Ok([dimension].into())
}

/// The covariance or precision of `instance`, if it is a multivariate normal.
pub fn get_normal_matrix<'a, 't>(instance: &'a DistributionInstance<'t>) -> Option<NormalMatrix<'a, 't>> {
    let get_matrix = || SymmetricMatrix::new(&instance.arguments[1].items);
    if std::ptr::eq(instance.distribution, &NORMAL) {
        return Some(NormalMatrix::from_precision(get_matrix()));
    }
    std::ptr::eq(instance.distribution, &NORMAL_BY_COVARIANCE).then(|| NormalMatrix::from_covariance(get_matrix()))
}

fn ln_normal_density<'t>(x: &[Expr<'t>], mean: &[Expr<'t>], matrix: NormalMatrix<'_, 't>) -> Expr<'t> {
    let [ln_determinant, squared_distance] = matrix.evaluate_terms(x, mean);
    (ln_determinant - squared_distance) * 0.5 - x.len() as f64 * LN_SQRT_2PI
}

/// Draws `mean` + `scale` z, where z is normal with mean 0 and the given matrix.
fn draw_normal_vector<'t>(mean: &[Expr<'t>], matrix: NormalMatrix<'_, 't>, scale: Expr<'t>) -> Vec<Expr<'t>> {
    let noise = matrix.correlate_noise(mean.iter().map(|_| draw_standard_normal(scale.graph)));
    noise.into_iter().zip(mean).map(|(noise, &mean)| mean + noise * scale).collect()
}

/// ln Γ_d(df / 2), where d is `dimension`.
fn ln_multivariate_gamma(dimension: usize, df: Expr) -> Expr {
    let ln_factors = (0..dimension).map(|row| ((df - row as f64) * 0.5).ln_gamma());
    df.graph.sum(ln_factors) + (dimension * (dimension - 1)) as f64 / 4.0 * PI.ln()
}

/// Draws a Wishart matrix by the Bartlett decomposition.
fn draw_wishart<'t>(rate: SymmetricMatrix<'_, 't>, df: Expr<'t>) -> Vec<Expr<'t>> {
    let (graph, dimension) = (df.graph, rate.dimension);
    let ldl = rate.factorize_ldl();
    let draw_bartlett_entry = |row: usize, column: usize| match row.cmp(&column) {
        Ordering::Less => graph.constant(0.0),
        Ordering::Equal => (draw_ln_gamma((df - row as f64) * 0.5).exp() * 2.0).sqrt(),
        Ordering::Greater => draw_standard_normal(graph),
    };
    let draw_column = |column: usize| ldl.correlate_noise((0..dimension).map(|row| draw_bartlett_entry(row, column)));
    let factor_columns: Vec<_> = (0..dimension).map(draw_column).collect();
    SymmetricMatrix::build_entries(dimension, |row, column| {
        graph.sum(factor_columns.iter().map(|vector| vector[row] * vector[column]))
    })
}

/// Draws each count from its binomial distribution given the preceding counts.
fn draw_multinomial<'t>(weights: &[Expr<'t>], trials: Expr<'t>) -> Vec<Expr<'t>> {
    let mut suffix_sums = weights.to_vec();
    for index in (1..weights.len()).rev() {
        suffix_sums[index - 1] = suffix_sums[index - 1] + suffix_sums[index];
    }
    let mut remaining_trials = trials;
    let mut counts = Vec::with_capacity(weights.len());
    for (&weight, suffix_sum) in weights.iter().zip(suffix_sums) {
        let probability = (weight * suffix_sum.recip()).min(weight.constant(1.0));
        let draw = draw_binomial(probability, remaining_trials);
        let count = if weight.is_identical(suffix_sum) { remaining_trials } else { draw };
        remaining_trials = remaining_trials - count;
        counts.push(count);
    }
    counts
}

fn build_diagonal_matrix<'t>(diagonal: &[Expr<'t>]) -> Vec<Expr<'t>> {
    let zero = diagonal[0].constant(0.0);
    SymmetricMatrix::build_entries(diagonal.len(), |row, column| if row == column { diagonal[row] } else { zero })
}

fn sum<'t>(items: &[Expr<'t>]) -> Expr<'t> {
    items[0].graph.sum(items.iter().copied())
}

fn find_zero_weights(weights: &[Expr]) -> Vec<usize> {
    (0..weights.len()).filter(|&index| weights[index].equals_constant(0.0)).collect()
}

/// The sum, over all subsets of `degree` weights, of their product.
fn elementary_symmetric_polynomial<'t>(weights: &[Expr<'t>], degree: Expr<'t>) -> Expr<'t> {
    let max_degree = degree.interval().upper.clamp(0.0, weights.len() as f64) as usize;
    let mut polynomials: Vec<Expr> = (0..=max_degree).map(|k| degree.constant(f64::from(k == 0))).collect();
    for &weight in weights {
        for k in (1..=max_degree).rev() {
            polynomials[k] = polynomials[k] + weight * polynomials[k - 1];
        }
    }
    (degree + 1.0).gather(&polynomials)
}

define_distributions! {
    NORMAL as MultivariateNormal ["dmnorm"] "normal, with a precision matrix" Vector (mean: RealVector, precision: PositiveDefinite) {
        infer_extents() check_dimensions(mean, precision);
        ln_joint_density(x) ln_normal_density(x, mean, NormalMatrix::from_precision(precision));
        draw_elements() draw_normal_vector(mean, NormalMatrix::from_precision(precision), mean[0].constant(1.0));
        element_locations() mean.to_vec();
    }
    NORMAL_BY_COVARIANCE as MultivariateNormal ["dmnorm.vcov"] "normal, with a covariance matrix" Vector (mean: RealVector, covariance: PositiveDefinite) {
        infer_extents() check_dimensions(mean, covariance);
        ln_joint_density(x) ln_normal_density(x, mean, NormalMatrix::from_covariance(covariance));
        draw_elements() draw_normal_vector(mean, NormalMatrix::from_covariance(covariance), mean[0].constant(1.0));
        element_locations() mean.to_vec();
    }
    STUDENT_T ["dmt", "dmvt"] "Student's t, with a precision matrix" Vector (location: RealVector, precision: PositiveDefinite, df: Positive) {
        infer_extents() check_dimensions(location, precision);
        parameter_constraint() ((df - 1.0).log_indicator(), "it needs at least 1 degree of freedom");
        ln_joint_density(x) {
            let df = saturate_df(df);
            let (half_dimension, exponent) = (x.len() as f64 / 2.0, (df + x.len() as f64) * 0.5);
            let [ln_determinant, squared_distance] = NormalMatrix::from_precision(precision).evaluate_terms(x, location);
            ln_gamma_ratio(df * 0.5, df.constant(half_dimension)) - (df * PI).ln() * half_dimension + ln_determinant * 0.5
                - exponent * (1.0 + squared_distance / df).ln()
        };
        draw_elements() draw_normal_vector(location, NormalMatrix::from_precision(precision), draw_reduced_chi_square(df).sqrt().recip());
        element_locations() location.to_vec();
    }
    WISHART ["dwish", "dwishart"] "Wishart, with mean df × inverse(rate)" PositiveDefinite (rate: PositiveDefinite, df: Positive) {
        infer_extents() Ok([rate.dimension, rate.dimension].into());
        parameter_constraint() ((df - rate.dimension as f64).log_indicator(), "its degrees of freedom must be at least the dimension of its matrix");
        ln_joint_density(x) {
            let dimension = rate.dimension as f64;
            let twice_ln_kernel = (df - dimension - 1.0) * SymmetricMatrix::new(x).factorize_ldl().ln_determinant() - df.graph.dot(rate.items, x)
                + df * (rate.factorize_ldl().ln_determinant() - dimension * LN_2);
            twice_ln_kernel * 0.5 - ln_multivariate_gamma(rate.dimension, df)
        };
        draw_elements() draw_wishart(rate, df);
        element_locations() rate.factorize_ldl().inverse().into_iter().map(|entry| entry * df).collect();
    }
    INVERSE_WISHART ["dinvwish", "dinvwishart"] "the distribution of inverse(W), where W is dwish(scale, df)" PositiveDefinite (scale: PositiveDefinite, df: Positive) {
        infer_extents() Ok([scale.dimension, scale.dimension].into());
        parameter_constraint() ((df - scale.dimension as f64).log_indicator(), "its degrees of freedom must be at least the dimension of its matrix");
        ln_joint_density(x) {
            let (dimension, ldl) = (scale.dimension as f64, SymmetricMatrix::new(x).factorize_ldl());
            let twice_ln_kernel = df * (scale.factorize_ldl().ln_determinant() - dimension * LN_2)
                - (df + dimension + 1.0) * ldl.ln_determinant() - df.graph.dot(scale.items, &ldl.inverse());
            twice_ln_kernel * 0.5 - ln_multivariate_gamma(scale.dimension, df)
        };
        draw_elements() SymmetricMatrix::new(&draw_wishart(scale, df)).factorize_ldl().inverse();
        element_locations() scale.items.iter().map(|&entry| entry / df).collect();
    }
    SCALED_WISHART ["dscaled.wishart"] "the distribution of a precision matrix whose standard deviations are half-t with these scales"
    PositiveDefinite (scales: PositiveVector, df: Positive) {
        infer_extents() Ok([scales.len(), scales.len()].into());
        parameter_constraint() ((df - 1.0).log_indicator(), "it needs at least 1 degree of freedom");
        ln_joint_density(x) {
            let (matrix, wishart_df) = (SymmetricMatrix::new(x), df + (scales.len() - 1) as f64);
            let exponent = (wishart_df + 1.0) * 0.5;
            let ln_factors = scales.iter().enumerate().map(|(row, &scale)| {
                wishart_df * 0.5 * df.ln() + exponent.ln_gamma() - scale.ln() - 0.5 * PI.ln()
                    - exponent * (df * matrix.entry(row, row) + scale.square().recip()).ln()
            });
            (df - 2.0) * 0.5 * matrix.factorize_ldl().ln_determinant() - ln_multivariate_gamma(scales.len(), wishart_df) + df.graph.sum(ln_factors)
        };
        draw_elements() {
            let rates: Vec<Expr> = scales.iter().map(|&scale| df * (scale * draw_standard_normal(scale.graph)).square()).collect();
            draw_wishart(SymmetricMatrix::new(&build_diagonal_matrix(&rates)), df + (scales.len() - 1) as f64)
        };
        element_locations() build_diagonal_matrix(&scales.iter().map(|scale| scale.square().recip()).collect::<Vec<_>>());
    }
    DIRICHLET ["ddirch", "ddirich"] "Dirichlet; a concentration of 0 fixes its element at 0" Simplex (concentrations: Weights) {
        infer_extents() Ok([concentrations.len()].into());
        support() (0.0, 1.0);
        find_structural_zeros() find_zero_weights(concentrations);
        ln_joint_density(x) {
            let pairs = x.iter().zip(concentrations).filter(|(_, weight)| !weight.equals_constant(0.0));
            x[0].graph.sum(pairs.map(|(x, &weight)| (weight - 1.0) * x.ln() - weight.ln_gamma())) + sum(concentrations).ln_gamma()
        };
        draw_elements() {
            let draw_ln_weight = |&weight: &Expr<'t>| if weight.equals_constant(0.0) { weight.ln() } else { draw_ln_gamma(weight) };
            let ln_weights: Vec<Expr> = concentrations.iter().map(draw_ln_weight).collect();
            let ln_sum = ln_weights[0].graph.log_sum_exp(&ln_weights);
            ln_weights.iter().map(|&ln_weight| (ln_weight - ln_sum).exp()).collect()
        };
        element_locations() concentrations.iter().map(|&weight| weight / sum(concentrations)).collect();
    }
    MULTINOMIAL ["dmulti", "dmultinom"] "counts of `trials` draws from dcat(weights)" Counts (weights: Weights, trials: Count) {
        infer_extents() Ok([weights.len()].into());
        support() (0.0, trials);
        required_sum() trials;
        find_structural_zeros() find_zero_weights(weights);
        ln_joint_density(x) {
            let ln_factors = x.iter().zip(weights).map(|(&x, weight)| x * weight.ln() - x.ln_factorial());
            trials.graph.sum(ln_factors) + trials.ln_factorial() - trials * sum(weights).ln()
        };
        draw_elements() draw_multinomial(weights, trials);
    }
    SAMPLE as Sample ["dsample"] "`size` ones among zeros, ∝ the product of their weights" Counts (weights: PositiveVector, size: Count) {
        infer_extents() Ok([weights.len()].into());
        support() (0.0, 1.0);
        required_sum() size;
        parameter_constraint() ((weights.len() as f64 - size).log_indicator(), "its size cannot exceed the number of weights");
        ln_joint_density(x) size.graph.sum(x.iter().zip(weights).map(|(&x, weight)| x * weight.ln())) - elementary_symmetric_polynomial(weights, size).ln();
        draw_elements() {
            // Successive sampling without replacement selects the `size` smallest exponential variates with these rates.
            let keys: Vec<Expr> = weights.iter().map(|&weight| -draw_standard_uniform(weight.graph).ln() / weight).collect();
            keys.iter().map(|&key| size.graph.sum(keys.iter().map(|other| other.less(key))).less(size)).collect()
        };
    }
}
