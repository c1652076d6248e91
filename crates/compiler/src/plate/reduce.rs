//! Divides the log density of a class of rows into a part that the passes see and a remainder that stays a loop.

use std::rc::Rc;

use essaim_ir::{Expr, Op};

use super::partition::Partition;
use super::quadratic::QuadraticTerm;
use super::table::RowTable;
use super::terms::{Term, expand_terms};
use crate::factor_graph::is_indicator_op;

/// Up to this many rows, a term that may have a closed form is unrolled even if that compresses nothing.
const MAX_UNROLLED_ROW_COUNT: usize = 50_000;
/// A function of one gather is built for each of its values, however few rows share them, if it has at most this many
/// leaves. It is then about as large as the prior of the gathered value.
const MAX_UNSHARED_LEAF_COUNT: usize = 2;

pub struct ReducedRows<'t> {
    /// An expression of the model's graph.
    pub reduced: Expr<'t>,
    /// A template, whose sum over the rows is the rest of the log density.
    pub remainder: Expr<'t>,
}

/// How the sum of a term over the rows is built.
enum Reduction<'t> {
    /// Its coefficients are added within each group. `None` stands for one group.
    Grouped(Option<Rc<Partition>>),
    Quadratic(QuadraticTerm<'t>),
    Unrolled,
    Remainder,
}

fn select_reduction<'t>(table: &RowTable<'t>, term: Term<'t>) -> Reduction<'t> {
    let product = term.factor * term.base;
    let dependence = table.get_dependence(product);
    if dependence.is_invariant() {
        return Reduction::Grouped(None);
    }
    let is_small = table.row_count <= MAX_UNROLLED_ROW_COUNT;
    if let Some(quadratic) = QuadraticTerm::match_term(table, term)
        && (is_small || quadratic.is_linear() || table.is_coarse(&quadratic.partition))
    {
        return Reduction::Quadratic(quadratic);
    }
    let is_simple =
        || !dependence.has_columns && table.find_frontier(&[product], |_| false).len() <= MAX_UNSHARED_LEAF_COUNT;
    if let Some(partition) = table.find_partition(product).filter(|partition| table.is_coarse(partition) || is_simple())
    {
        return Reduction::Grouped(Some(partition));
    }
    // A linear inequality can become a bound, and a positive multiplier can have a conjugate prior.
    let is_inequality =
        term.base.op().is_some_and(is_indicator_op) && !table.get_dependence(term.base.operand(0)).is_nonlinear;
    let has_positive_multiplier = term.factor.op() == Some(Op::Input)
        && table.get_dependence(term.factor).has_gathers
        && term.factor.interval().lower >= 0.0;
    if is_inequality || (is_small && has_positive_multiplier) { Reduction::Unrolled } else { Reduction::Remainder }
}

/// Returns `None` if a row has zero density whatever the parameters are.
pub fn reduce_rows<'t>(table: &RowTable<'t>, log_density: Expr<'t>) -> Option<ReducedRows<'t>> {
    let exprs = table.exprs;
    let (mut reduced, mut remainder, mut grouped) = (Vec::new(), Vec::new(), Vec::new());
    for term in expand_terms(table, log_density) {
        let build_summand = || term.factor * (term.coefficient * term.base);
        match select_reduction(table, term) {
            Reduction::Grouped(partition) => grouped.push((term, partition)),
            Reduction::Quadratic(quadratic) => quadratic.append_summands(table, &mut reduced)?,
            Reduction::Unrolled => {
                reduced.extend(table.instantiate_rows(&[build_summand()], &Vec::from_iter(0..table.row_count as u32)));
            }
            Reduction::Remainder => remainder.push(build_summand()),
        }
    }

    let coefficients: Vec<Expr> = grouped.iter().map(|(term, _)| term.coefficient).collect();
    let first_rows: Vec<&[u32]> =
        grouped.iter().map(|(_, partition)| partition.as_ref().map_or(&[0][..], |groups| &groups.first_rows)).collect();
    let mut totals: Vec<Vec<f64>> = first_rows.iter().map(|rows| vec![0.0; rows.len()]).collect();
    table.evaluate_rows(&coefficients, |row, values| {
        for (((_, partition), totals), value) in grouped.iter().zip(&mut totals).zip(values) {
            totals[partition.as_ref().map_or(0, |partition| partition.labels[row] as usize)] += value;
        }
    });
    for (((term, _), rows), totals) in grouped.iter().zip(first_rows).zip(totals) {
        let products = table.instantiate_rows(&[term.factor * term.base], rows);
        reduced.extend(products.into_iter().zip(totals).map(|(product, total)| product * total));
    }
    let reduced = exprs.sum(reduced);
    reduced.affine.offset.is_finite().then(|| ReducedRows { reduced, remainder: exprs.collect_like_terms(remainder) })
}
