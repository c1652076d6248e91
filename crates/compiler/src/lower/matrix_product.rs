//! Chains of `%*%`. Values drop their extents of 1, so the orientation of a vector is recovered from its expression.

use essaim_syntax::{Diagnostic, Operator, Span};

use super::{EvalResult, Lowerer, fail_at};
use crate::dialect::Dialect;
use crate::library::functions::{Callee, apply_operator, compute_outer_product};
use crate::resolve::{Access, ResolvedExpr};
use crate::shape::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Orientation {
    /// A vector or an n × 1 matrix.
    Column,
    /// A 1 × n matrix. On the right of `%*%`, JAGS treats it as a vector.
    RowMatrix,
    /// The transpose of a column.
    TransposedColumn,
}

impl<'a, 't> Lowerer<'a, 't> {
    /// Evaluates a chain whose operators are `%*%` and `%%`.
    pub(super) fn evaluate_product_chain(
        &mut self,
        first: &'a ResolvedExpr,
        rest: &'a [(Operator, ResolvedExpr)],
        counters: &[i32],
        span: Span,
    ) -> EvalResult<Value<'t>> {
        let mut left = self.evaluate_expr(first, counters)?;
        // If `left` is a vector, the operand that it has its orientation from. `None` means that it is a row.
        let mut left_expr = Some(first);
        for (operator, right_expr) in rest {
            let right = self.evaluate_expr(right_expr, counters)?;
            let is_product = *operator == Operator::MatrixProduct;
            if is_product && (left.items.is_empty() || right.items.is_empty()) {
                return fail_at(span, "%*% cannot multiply an empty range".to_owned());
            }
            let ranks = (left.shape().len(), right.shape().len());
            let result = match left_expr {
                Some(expr) if is_product && ranks == (1, 1) && self.is_outer_product(expr, right_expr, counters)? => {
                    if self.options.declared_dialect == Some(Dialect::Jags) {
                        return Err(diagnose_outer_product().at(span).into());
                    }
                    compute_outer_product(&left, &right)
                }
                _ => apply_operator(self.exprs, *operator, left, right),
            };
            left = result.or_else(|message| fail_at(span, message))?;
            left_expr = match ranks {
                (1, 2) if is_product => None,
                (0 | 2, 1) => Some(right_expr),
                _ => left_expr,
            };
        }
        Ok(left)
    }

    fn is_outer_product(
        &mut self,
        left: &'a ResolvedExpr,
        right: &'a ResolvedExpr,
        counters: &[i32],
    ) -> EvalResult<bool> {
        Ok(self.options.declared_dialect != Some(Dialect::Format1)
            && self.infer_orientation(right, counters)? == Orientation::TransposedColumn
            && self.infer_orientation(left, counters)? == Orientation::Column)
    }

    fn infer_orientation(&mut self, expr: &'a ResolvedExpr, counters: &[i32]) -> EvalResult<Orientation> {
        match expr {
            ResolvedExpr::Read(access) if self.is_row_matrix(access, counters)? => Ok(Orientation::RowMatrix),
            ResolvedExpr::Call(Callee::Builtin(function), arguments, _) if function.names[0] == "t" => {
                Ok(match self.infer_orientation(&arguments[0], counters)? {
                    Orientation::Column => Orientation::TransposedColumn,
                    _ => Orientation::Column,
                })
            }
            ResolvedExpr::Call(callee, arguments, _) if callee.is_elementwise() => {
                self.infer_broadcast_orientation(arguments.iter(), counters)
            }
            ResolvedExpr::Chain(first, rest, _) if rest[0].0 == Operator::MatrixProduct => {
                let is_row = self.infer_orientation(first, counters)? != Orientation::Column;
                Ok(if is_row { Orientation::RowMatrix } else { Orientation::Column })
            }
            ResolvedExpr::Chain(first, rest, _) => {
                let operands = std::iter::once(&**first).chain(rest.iter().map(|(_, operand)| operand));
                self.infer_broadcast_orientation(operands, counters)
            }
            ResolvedExpr::Negate(expr) | ResolvedExpr::Not(expr) | ResolvedExpr::LoopInvariant { expr, .. } => {
                self.infer_orientation(expr, counters)
            }
            _ => Ok(Orientation::Column),
        }
    }

    /// The orientation of the first of `operands` that is a row.
    fn infer_broadcast_orientation(
        &mut self,
        operands: impl Iterator<Item = &'a ResolvedExpr>,
        counters: &[i32],
    ) -> EvalResult<Orientation> {
        for operand in operands {
            let orientation = self.infer_orientation(operand, counters)?;
            if orientation != Orientation::Column && self.evaluate_expr(operand, counters)?.items.len() > 1 {
                return Ok(orientation);
            }
        }
        Ok(Orientation::Column)
    }

    /// Whether `access` selects all rows or a range of rows of a matrix, and that is one row. `M[i, ]` is a vector.
    fn is_row_matrix(&mut self, access: &'a Access, counters: &[i32]) -> EvalResult<bool> {
        let selects_row_range = match access.indices.first() {
            None | Some(None) => true,
            Some(Some(ResolvedExpr::Chain(_, rest, _))) => rest[0].0 == Operator::Sequence,
            Some(Some(_)) => false,
        };
        let is_matrix = self.variables[access.variable].extents.len() == 2;
        Ok(is_matrix && selects_row_range && self.evaluate_indices(access, counters)?[0].len() == 1)
    }
}

fn diagnose_outer_product() -> Diagnostic {
    Diagnostic::error("the dialect is jags, in which %*% cannot multiply a vector by a transposed vector")
        .help("for the inner product, write inprod(v, w); for the outer product, use the dialect nimble")
}
