//! The operations on a symmetric matrix as scalar expressions.

use essaim_dense::{Factorization, FactorizationKind, Intermediates, Operation, iter_packed_positions};
use essaim_ir::{Expr, ExprGraph, monitor};

use crate::dense;

/// The difference between transposed entries above which a matrix is asymmetric. It is relative for entries above 1.
const SYMMETRY_TOLERANCE: f64 = 1e-7;

/// A view of all entries of a symmetric matrix, in column-major order.
#[derive(Clone, Copy)]
pub struct SymmetricMatrix<'a, 't> {
    pub dimension: usize,
    pub items: &'a [Expr<'t>],
}

/// The factorisation L D Lᵀ, where L is unit lower triangular.
pub struct Ldl<'t> {
    graph: &'t ExprGraph,
    /// Each row of L, excluding the diagonal.
    rows: Vec<Vec<Expr<'t>>>,
    /// The diagonal of D.
    pub pivots: Vec<Expr<'t>>,
    /// If the matrix is a factor times constants, that factor and the numerical factorisation of the constants.
    numeric: Option<(Expr<'t>, Factorization)>,
}

impl<'a, 't> SymmetricMatrix<'a, 't> {
    pub fn new(items: &'a [Expr<'t>]) -> Self {
        Self { dimension: items.len().isqrt(), items }
    }

    /// Builds all entries of a symmetric matrix, calling `build_entry(row, column)` for the lower triangle only.
    pub fn build_entries(dimension: usize, mut build_entry: impl FnMut(usize, usize) -> Expr<'t>) -> Vec<Expr<'t>> {
        let mut items: Vec<Expr> = Vec::with_capacity(dimension * dimension);
        for (column, row) in (0..dimension).flat_map(|column| (0..dimension).map(move |row| (column, row))) {
            items.push(if row < column { items[column + dimension * row] } else { build_entry(row, column) });
        }
        items
    }

    pub fn entry(self, row: usize, column: usize) -> Expr<'t> {
        self.items[row + self.dimension * column]
    }

    /// Whether two constant entries violate symmetry.
    pub fn is_asymmetric(self) -> bool {
        let entries_differ = |row: usize, column: usize| {
            let pair = self.entry(row, column).value().zip(self.entry(column, row).value());
            pair.is_some_and(|(a, b)| (a - b).abs() > SYMMETRY_TOLERANCE * a.abs().max(1.0))
        };
        (0..self.dimension).any(|row| (0..row).any(|column| entries_differ(row, column)))
    }

    /// The first column of `row` that is not 0, or the diagonal.
    pub(super) fn find_first_nonzero(self, row: usize) -> usize {
        (0..row).find(|&column| !self.entry(row, column).equals_constant(0.0)).unwrap_or(row)
    }

    /// Whether its rows cost as little to factorise, on average, as those of a matrix that is too small to be dense.
    pub(super) fn is_banded(self) -> bool {
        let squared_widths = (0..self.dimension).map(|row| (row - self.find_first_nonzero(row)).pow(2));
        self.dimension < dense::MIN_DIMENSION
            || squared_widths.sum::<usize>() < self.dimension * dense::MIN_DIMENSION.pow(2) / 4
    }

    /// Whether the entries are constants, or constant multiples of the first.
    pub(super) fn is_multiple_of_constants(self) -> bool {
        let node = self.items[0].node();
        self.items.iter().all(|item| match node {
            None => item.value().is_some(),
            Some(_) => item.affine.offset == 0.0 && item.node().is_none_or(|other| Some(other) == node),
        })
    }

    /// Factorises a multiple of constants numerically. Its pivots are NaN unless it can be positive definite.
    fn factorize_numerically(self) -> Ldl<'t> {
        let (first, dimension) = (self.items[0], self.dimension);
        let (graph, factor) = (first.graph, if first.value().is_some() { first.constant(1.0) } else { first });
        let get_constant = |(row, column)| {
            let entry = self.entry(row, column);
            entry.value().unwrap_or(entry.affine.scale / first.affine.scale)
        };
        let constants: Vec<f64> = iter_packed_positions(dimension).map(get_constant).collect();
        let mut factors = Factorization::default();
        monitor::record_work(constants.len());
        factors.compute(FactorizationKind::Plain, &constants, &Vec::from_iter(0..constants.len() as u32), &[]);
        let get_root = |index| if factors.is_valid() { factors.get_factor_entry(index, index) } else { f64::NAN };
        let build_row = |row| {
            (0..row).map(|column| graph.constant(factors.get_factor_entry(row, column) / get_root(column))).collect()
        };
        let pivots = (0..dimension).map(|index| factor * get_root(index).powi(2)).collect();
        Ldl { graph, rows: (0..dimension).map(build_row).collect(), pivots, numeric: Some((factor, factors)) }
    }

    /// Factorises the matrix, reading only its lower triangle.
    pub fn factorize_ldl(self) -> Ldl<'t> {
        if self.dimension >= dense::MIN_DIMENSION && self.is_multiple_of_constants() {
            return self.factorize_numerically();
        }
        let graph = self.items[0].graph;
        let mut ldl = Ldl { graph, rows: Vec::new(), pivots: Vec::new(), numeric: None };
        for row in 0..self.dimension {
            let start = self.find_first_nonzero(row);
            monitor::record_work(row + (row - start).pow(2) / 2);
            let mut scaled = vec![graph.constant(0.0); start];
            for (column, previous_row) in ldl.rows.iter().enumerate().skip(start) {
                scaled.push(self.entry(row, column) - graph.dot(&scaled[start..], &previous_row[start..]));
            }
            let entries: Vec<Expr> =
                scaled.iter().zip(&ldl.pivots).map(|(&entry, pivot)| entry * pivot.recip()).collect();
            ldl.pivots.push(self.entry(row, row) - graph.dot(&scaled, &entries));
            ldl.rows.push(entries);
        }
        ldl
    }

    /// xᵀ A x. A constant matrix gives a sum of squares and any other a sum of products, since those forms reduce to
    /// sufficient statistics.
    pub fn quadratic_form(self, x: &[Expr<'t>]) -> Expr<'t> {
        let graph = x[0].graph;
        if self.items.iter().all(|item| item.value().is_some()) {
            let ldl = self.factorize_ldl();
            let project_onto_column =
                |k: usize| graph.sum((k + 1..self.dimension).map(|row| ldl.rows[row][k] * x[row]).chain([x[k]]));
            return graph.sum((0..self.dimension).map(|k| ldl.pivots[k] * project_onto_column(k).square()));
        }
        let pairs = (0..self.dimension).flat_map(|row| (0..=row).map(move |column| (row, column)));
        let pairs = pairs.filter(|&(row, column)| !self.entry(row, column).equals_constant(0.0));
        graph.sum(pairs.map(|(row, column)| {
            self.entry(row, column) * (x[row] * x[column]) * if row == column { 1.0 } else { 2.0 }
        }))
    }
}

impl<'t> Ldl<'t> {
    pub fn ln_determinant(&self) -> Expr<'t> {
        self.graph.sum(self.pivots.iter().map(|pivot| pivot.ln()))
    }

    /// An entry of the Cholesky factor, on or below the diagonal.
    pub fn cholesky_entry(&self, row: usize, column: usize) -> Expr<'t> {
        self.pivots[column].sqrt() * self.rows[row].get(column).copied().unwrap_or(self.graph.constant(1.0))
    }

    /// L⁻ᵀ x
    fn back_substitute(&self, mut x: Vec<Expr<'t>>) -> Vec<Expr<'t>> {
        monitor::record_work(x.len() * x.len() / 2);
        for k in (0..x.len()).rev() {
            x[k] = x[k] - self.graph.sum((k + 1..x.len()).map(|row| self.rows[row][k] * x[row]));
        }
        x
    }

    /// Transforms independent standard normals into a normal vector whose precision is this matrix.
    pub fn correlate_noise(&self, noise: impl Iterator<Item = Expr<'t>>) -> Vec<Expr<'t>> {
        self.back_substitute(noise.zip(&self.pivots).map(|(noise, pivot)| noise * pivot.sqrt().recip()).collect())
    }

    /// The entries of the inverse, which are NaN unless the matrix is positive definite.
    pub fn inverse(&self) -> Vec<Expr<'t>> {
        let (graph, dimension) = (self.graph, self.pivots.len());
        let invert_pivot = |pivot: &Expr<'t>| {
            graph.constant(0.0).continuous_less(*pivot).select(pivot.recip(), graph.constant(f64::NAN))
        };
        if let Some((factor, factors)) = &self.numeric {
            let mut packed = vec![0.0; Operation::Inverse.count_outputs(dimension)];
            Operation::Inverse.evaluate(factors, &[], &mut packed, &mut Intermediates::default());
            let (inverse_factor, mut packed) = (invert_pivot(factor), packed.into_iter());
            return SymmetricMatrix::build_entries(dimension, |_, _| {
                inverse_factor * packed.next().unwrap_or(f64::NAN)
            });
        }
        let unit_vector = |k: usize| (0..dimension).map(|index| graph.constant(f64::from(index == k))).collect();
        let columns: Vec<Vec<Expr>> = (0..dimension).map(|k| self.back_substitute(unit_vector(k))).collect();
        let inverse_pivots: Vec<Expr> = self.pivots.iter().map(invert_pivot).collect();
        SymmetricMatrix::build_entries(dimension, |row, column| {
            graph.sum((row..dimension).map(|k| columns[k][row] * columns[k][column] * inverse_pivots[k]))
        })
    }
}
