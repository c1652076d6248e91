//! Reduces the squares and products of linear forms to their QR factor, which has the same sum.

use std::rc::Rc;

use essaim_ir::{Expr, Op, Unary};
use essaim_math::matrix::triangularize_rows;

use super::partition::Partition;
use super::table::{RowTable, join_partitions};
use super::terms::{Term, expand_terms};

/// The most terms of the linear forms. The factorisation takes time quadratic in this for each row.
const MAX_TERM_COUNT: usize = 600;

/// A term whose base is the product of two linear forms with data as coefficients, or the square of one.
pub struct QuadraticTerm<'t> {
    term: Term<'t>,
    /// The terms of the forms, each with the index of its form. Those whose values differ between groups come first.
    columns: Vec<(usize, Term<'t>)>,
    varying_count: usize,
    /// Rows of one group have the same values.
    pub partition: Rc<Partition>,
}

impl<'t> QuadraticTerm<'t> {
    pub fn match_term(table: &RowTable<'t>, term: Term<'t>) -> Option<Self> {
        let interval = term.coefficient.interval();
        let has_fixed_sign = interval.lower >= 0.0 || interval.upper <= 0.0;
        if !matches!(term.base.op()?, Op::Mul | Op::Unary(Unary::Square)) || !has_fixed_sign {
            return None;
        }
        let mut columns = Vec::new();
        for (form_index, form) in term.base.operands().into_iter().enumerate() {
            columns.extend(expand_terms(table, form).into_iter().map(|term| (form_index, term)));
        }
        if columns.len() > MAX_TERM_COUNT || columns.iter().any(|(_, term)| term.base.node().is_some()) {
            return None;
        }
        let is_varying = |value: Expr| table.get_dependence(value).has_gathers;
        columns.sort_by_key(|(_, term)| (!is_varying(term.factor), term.factor.value().is_some()));
        let varying_count =
            columns.iter().filter(|(_, column)| is_varying(column.factor) || is_varying(term.factor)).count();
        let values: Vec<Expr> = columns.iter().map(|(_, column)| column.factor).chain([term.factor]).collect();
        let mut partition = Rc::new(Partition::new(std::iter::repeat_n((), table.row_count)));
        for leaf in table.find_frontier(&values, |_| false).into_iter().filter(|&leaf| is_varying(leaf)) {
            partition = join_partitions(table.find_partition(leaf)?, &partition, usize::MAX)?;
        }
        Some(Self { term, columns, varying_count, partition })
    }

    /// Whether the forms are linear in the values that the rows gather.
    pub fn is_linear(&self) -> bool {
        let mut varying = self.columns[..self.varying_count].iter().map(|(_, column)| column.factor);
        varying.all(|value| value.op().is_none_or(|op| op == Op::Input))
    }

    /// Appends expressions of the model's graph with the sum of all rows. Returns `None` if a datum is not finite.
    pub fn append_summands(&self, table: &RowTable<'t>, summands: &mut Vec<Expr<'t>>) -> Option<()> {
        let (exprs, width) = (table.exprs, self.columns.len());
        let sign = if self.term.coefficient.interval().lower >= 0.0 { 1.0 } else { -1.0 };
        let weight = (self.term.coefficient * sign).sqrt();
        let entries: Vec<Expr> = self.columns.iter().map(|(_, column)| column.coefficient * weight).collect();
        let mut matrix = Vec::with_capacity(table.row_count * width);
        table.evaluate_rows(&entries, |_, values| matrix.extend_from_slice(values));
        matrix.iter().all(|entry| entry.is_finite()).then_some(())?;

        let build_summand = |entries: &[f64], values: &[Expr<'t>]| {
            let build_form = |form_index: usize| {
                let terms =
                    self.columns.iter().zip(entries).zip(values).filter(|((column, _), _)| column.0 == form_index);
                exprs.sum(terms.map(|((_, &entry), &value)| value * entry))
            };
            let product = match self.term.base.op() {
                Some(Op::Mul) => build_form(0) * build_form(1),
                _ => build_form(0).square(),
            };
            product * values[width] * sign
        };
        let roots: Vec<Expr> = self.columns.iter().map(|(_, column)| column.factor).chain([self.term.factor]).collect();
        let values = table.instantiate_rows(&roots, &self.partition.first_rows);
        // Below the rows of the varying columns, a triangle has the same values in every group, so those are pooled.
        let mut pooled = Vec::new();
        for (rows, values) in self.partition.collect_groups().iter().zip(values.chunks(roots.len())) {
            let triangle = triangularize_rows(rows.iter().map(|&row| &matrix[row as usize * width..][..width]), width);
            let (specific, common) = triangle.split_at(triangle.len().min(self.varying_count * width));
            summands.extend(specific.chunks(width).map(|entries| build_summand(entries, values)));
            pooled.extend_from_slice(common);
        }
        let triangle = triangularize_rows(pooled.chunks(width), width);
        summands.extend(triangle.chunks(width).map(|entries| build_summand(entries, &values)));
        Some(())
    }
}
