//! The whitening transform as expressions.

use essaim_ir::{Expr, SparseSymmetricMatrix};

use super::problem::Approximation;
use crate::gaussian::GaussianOperation;

/// The effects as functions of standard normal noise.
pub struct WhiteningTransform<'t> {
    pub effects: Vec<Expr<'t>>,
    pub log_jacobian: Expr<'t>,
    /// The log density at `effects`, if the factorisation gives a more accurate form than substitution does.
    pub log_density: Option<Expr<'t>>,
}

impl<'t> WhiteningTransform<'t> {
    /// One block node, in which every effect depends on every coordinate.
    pub fn from_operation(operation: &GaussianOperation, weights: &[Expr<'t>], noise: &[Expr<'t>]) -> Self {
        let outputs = operation.apply(weights, noise);
        let log_jacobian = outputs.build_ln_determinant() * -0.5 + operation.compute_constant_log_jacobian();
        Self { effects: outputs.build_variables(), log_jacobian, log_density: None }
    }

    /// An unrolled factorisation, whose dependencies are visible to later analyses. Returns `None` after more than
    /// `budget` products.
    pub fn unroll(
        approximation: &Approximation,
        weights: &[Expr<'t>],
        noise: &[Expr<'t>],
        budget: usize,
    ) -> Option<Self> {
        let exprs = weights[0].graph;
        let (mut precision, mut rhs) = (SparseSymmetricMatrix::new(exprs, noise.len()), vec![Vec::new(); noise.len()]);
        for term in approximation.terms.iter().filter(|term| term.coefficient != 0.0) {
            let (row, column, value) =
                (term.row as usize, term.column as usize, weights[term.weight as usize] * term.coefficient);
            if row < noise.len() { precision.add_entry(row, column, value) } else { rhs[column].push(-value) }
        }
        let factorization = precision.factorize(budget)?;
        let rhs: Vec<Expr> = rhs.into_iter().map(|summands| exprs.sum(summands)).collect();
        let offsets = factorization.solve(&rhs, Some(noise)).into_iter();
        let effects = offsets.zip(approximation.operation.center()).map(|(offset, &center)| offset + center).collect();
        Some(Self { effects, log_jacobian: factorization.ln_determinant() * -0.5, log_density: None })
    }
}
