//! The proper conditional autoregression: a normal vector with the precision matrix τ M⁻¹ (I − γ C).

use essaim_ir::Expr;
use essaim_math::matrix::{Matrix, Vector, decompose_symmetric};
use essaim_math::vector::LN_SQRT_2PI;

use super::variates::draw_standard_normal;

/// The eigendecomposition takes cubic time, and a draw has a term for each pair of areas.
const MAX_AREA_COUNT: usize = 1500;
/// The relative tolerance on the symmetry of M⁻¹ C, whose entries users often round.
const SYMMETRY_TOLERANCE: f64 = 1e-3;

/// The constant part of the precision matrix.
pub struct CarStructure {
    /// The symmetric matrix M^(−1/2) C M^(1/2).
    weights: Matrix,
    /// The square roots of the diagonal of M.
    scales: Vec<f64>,
}

impl CarStructure {
    pub fn new(weights: &[Expr], adjacent: &[Expr], counts: &[Expr], variances: &[Expr]) -> Result<Self, String> {
        let to_constants = |items: &[Expr]| items.iter().map(|item| item.value()).collect::<Option<Vec<f64>>>();
        let [Some(weights), Some(adjacent), Some(counts), Some(variances)] =
            [weights, adjacent, counts, variances].map(to_constants)
        else {
            return Err("its weights, neighbours, counts and variances must be fixed by the data".to_owned());
        };
        let area_count = counts.len();
        if area_count > MAX_AREA_COUNT {
            return Err(format!("it has {area_count} areas, and the limit is {MAX_AREA_COUNT}; car.normal has none"));
        }
        if variances.len() != area_count || !variances.iter().all(|&variance| variance > 0.0) {
            return Err(format!("it needs a variance above 0 for each of its {area_count} areas"));
        }
        let are_counts_valid = counts.iter().all(|&count| count >= 0.0 && count.fract() == 0.0);
        if !are_counts_valid || counts.iter().sum::<f64>() != adjacent.len() as f64 || weights.len() != adjacent.len() {
            let (neighbor_count, weight_count) = (adjacent.len(), weights.len());
            return Err(format!(
                "its counts must add up to its {neighbor_count} neighbours and {weight_count} weights"
            ));
        }
        let scales: Vec<f64> = variances.iter().map(|variance| variance.sqrt()).collect();
        let mut matrix = Matrix::zeros(area_count, area_count);
        let areas = counts.iter().enumerate().flat_map(|(area, &count)| std::iter::repeat_n(area, count as usize));
        for ((area, &neighbor), weight) in areas.zip(&adjacent).zip(weights) {
            let column = (neighbor as usize).wrapping_sub(1);
            if neighbor.fract() != 0.0 || column >= area_count || column == area {
                return Err(format!("area {} cannot have {neighbor} as a neighbour", area + 1));
            }
            matrix[(area, column)] += weight * scales[column] / scales[area];
        }
        let transpose = matrix.transpose();
        let is_close = |(entry, mirror): (&f64, &f64)| (entry - mirror).abs() <= SYMMETRY_TOLERANCE * entry.abs();
        if let Some(offset) = matrix.iter().zip(&transpose).position(|pair| !is_close(pair)) {
            let (row, column) = (offset % area_count + 1, offset / area_count + 1);
            return Err(format!("C[{row},{column}] M[{column}] must equal C[{column},{row}] M[{row}]"));
        }
        Ok(Self { weights: (matrix + transpose) * 0.5, scales })
    }

    fn decompose(&self) -> (Vector, Matrix) {
        let dimension = self.scales.len();
        decompose_symmetric(self.weights.clone())
            .unwrap_or_else(|| (Vector::repeat(dimension, f64::NAN), Matrix::zeros(dimension, dimension)))
    }

    /// The lower and upper end of the interval of γ in which the precision matrix is positive definite.
    pub fn compute_dependence_bounds(&self) -> [f64; 2] {
        let (eigenvalues, _) = self.decompose();
        [eigenvalues.min().recip(), eigenvalues.max().recip()]
    }

    fn ln_density<'t>(&self, x: &[Expr<'t>], mean: &[Expr<'t>], precision: Expr<'t>, dependence: Expr<'t>) -> Expr<'t> {
        let (graph, dimension) = (precision.graph, x.len());
        let residuals: Vec<Expr> = (0..dimension).map(|area| (x[area] - mean[area]) / self.scales[area]).collect();
        let edges = (0..dimension).flat_map(|row| (0..row).map(move |column| (row, column)));
        let products = edges
            .filter(|&edge| self.weights[edge] != 0.0)
            .map(|(row, column)| residuals[row] * residuals[column] * (2.0 * self.weights[(row, column)]));
        let quadratic_form =
            graph.sum(residuals.iter().map(|residual| residual.square())) - dependence * graph.sum(products);
        let (eigenvalues, _) = self.decompose();
        let ln_determinant = graph.sum(eigenvalues.iter().map(|&eigenvalue| (1.0 - dependence * eigenvalue).ln()));
        let ln_scale_sum: f64 = self.scales.iter().map(|scale| scale.ln() + LN_SQRT_2PI).sum();
        (precision.ln() * dimension as f64 + ln_determinant - precision * quadratic_form) * 0.5 - ln_scale_sum
    }

    fn draw_elements<'t>(&self, mean: &[Expr<'t>], precision: Expr<'t>, dependence: Expr<'t>) -> Vec<Expr<'t>> {
        let (graph, (eigenvalues, eigenvectors)) = (precision.graph, self.decompose());
        let draw_coefficient =
            |&eigenvalue: &f64| draw_standard_normal(graph) / (precision * (1.0 - dependence * eigenvalue)).sqrt();
        let coefficients: Vec<Expr> = eigenvalues.iter().map(draw_coefficient).collect();
        let draw_area = |area: usize| {
            let terms = coefficients.iter().enumerate().map(|(k, &coefficient)| coefficient * eigenvectors[(area, k)]);
            mean[area] + graph.sum(terms) * self.scales[area]
        };
        (0..mean.len()).map(draw_area).collect()
    }
}

/// Returns the mean and the structure. WinBUGS and NIMBLE give the mean, the weights, the neighbours and the counts in
/// this order, and MultiBUGS gives the neighbours, the weights, the counts and the mean.
fn match_argument_order<'a, 't>(
    [first, weights, third, fourth, variances]: [&'a [Expr<'t>]; 5],
) -> Result<(&'a [Expr<'t>], CarStructure), String> {
    let (mean, structure) = match CarStructure::new(weights, third, fourth, variances) {
        Ok(structure) => (first, structure),
        Err(message) => (fourth, CarStructure::new(weights, first, third, variances).map_err(|_| message)?),
    };
    if mean.len() != variances.len() {
        return Err(format!("its mean has {} values, for {} areas", mean.len(), variances.len()));
    }
    Ok((mean, structure))
}

fn unpack_arguments<'a, 't>(vectors: [&'a [Expr<'t>]; 5]) -> (&'a [Expr<'t>], CarStructure) {
    match_argument_order(vectors).expect("infer_extents accepted the arguments")
}

define_distributions! {
    PROPER_CAR ["car.proper", "dcar_proper"]
    "normal, with the precision matrix precision × (I − dependence × C)/variances, where C holds the weights"
    Vector (mean: RealVector, weights: ConstantVector, adjacent: ConstantVector, counts: RealVector, variances: ConstantVector, precision: Positive, dependence: Real) {
        infer_extents() match_argument_order([mean, weights, adjacent, counts, variances]).map(|(mean, _)| [mean.len()].into());
        parameter_constraint() {
            let [lower, upper] = unpack_arguments([mean, weights, adjacent, counts, variances]).1.compute_dependence_bounds();
            let log_indicator = (1.0 - dependence / lower).log_indicator_positive() + (1.0 - dependence / upper).log_indicator_positive();
            (log_indicator, "its dependence must be between min.bound and max.bound")
        };
        ln_joint_density(x) {
            let (mean, structure) = unpack_arguments([mean, weights, adjacent, counts, variances]);
            structure.ln_density(x, mean, precision, dependence)
        };
        draw_elements() {
            let (mean, structure) = unpack_arguments([mean, weights, adjacent, counts, variances]);
            structure.draw_elements(mean, precision, dependence)
        };
        element_locations() unpack_arguments([mean, weights, adjacent, counts, variances]).0.to_vec();
    }
}
