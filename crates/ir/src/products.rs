//! Quadratic expressions as sums of products of linear forms.

use crate::{Expr, ExprGraph, NodeId, Op, Unary};

/// A summand `multiplier` × `left` × `right` of a factor.
#[derive(Clone, Copy)]
pub struct LinearProduct<'g> {
    /// The index of the factor.
    pub factor_index: usize,
    /// It does not depend on the variables.
    pub multiplier: Expr<'g>,
    /// It is linear in the variables.
    pub left: Expr<'g>,
    /// It is linear in the variables.
    pub right: Expr<'g>,
}

impl LinearProduct<'_> {
    /// Whether `left` and `right` are identical.
    pub fn is_square(&self) -> bool {
        self.left.is_identical(self.right)
    }
}

/// Factors that are quadratic in some variables, as products and linear remainders.
pub struct ProductDecomposition<'g> {
    /// In order of their factors.
    pub products: Vec<LinearProduct<'g>>,
    /// For each factor, the part that is not in `products`.
    pub remainders: Vec<Expr<'g>>,
}

impl ExprGraph {
    /// Returns `None` if a factor is not quadratic in `variables`.
    pub fn decompose_products<'g>(
        &'g self,
        factors: &[Expr<'g>],
        variables: &[NodeId],
    ) -> Option<ProductDecomposition<'g>> {
        let slice = self.slice_between(variables, factors);
        let degrees = self.compute_node_degrees(&slice, variables.len());
        let get_degree = |term: Expr| slice.index_of(term.affine.node).map_or(0, |index| degrees[index]);
        let (mut products, mut remainders) = (Vec::new(), Vec::with_capacity(factors.len()));
        let (mut pending, mut remainder) = (Vec::new(), Vec::new());
        for (factor_index, &factor) in factors.iter().enumerate() {
            pending.push((self.constant(1.0), factor));
            while let Some((multiplier, term)) = pending.pop() {
                match get_degree(term) {
                    0 | 1 => {
                        remainder.push(multiplier * term);
                        continue;
                    }
                    2 => remainder.push(multiplier * term.affine.offset),
                    _ => return None,
                }
                let (multiplier, operands) = (multiplier * term.affine.scale, term.operands());
                match (term.op()?, &operands[..]) {
                    (Op::Sum, _) => pending.extend(operands.iter().map(|&operand| (multiplier, operand))),
                    (Op::Mul, &[left, right]) if get_degree(left) == 0 => pending.push((multiplier * left, right)),
                    (Op::Mul, &[left, right]) if get_degree(right) == 0 => pending.push((multiplier * right, left)),
                    (Op::Mul, &[left, right]) | (Op::Unary(Unary::Square), &[left @ right]) => {
                        products.push(LinearProduct { factor_index, multiplier, left, right });
                    }
                    (Op::Select, &[condition, if_true, if_false]) => {
                        let indicator = condition.not_zero();
                        pending.extend([(multiplier * indicator, if_true), (multiplier * (1.0 - indicator), if_false)]);
                    }
                    (Op::Gather, &[index, ref branches @ ..]) => {
                        let indicators = (1..).map(|value| index.equal(self.constant(f64::from(value))));
                        pending
                            .extend(indicators.zip(branches).map(|(indicator, &term)| (multiplier * indicator, term)));
                    }
                    _ => return None,
                }
            }
            remainders.push(self.sum(remainder.drain(..)));
        }
        Some(ProductDecomposition { products, remainders })
    }
}
