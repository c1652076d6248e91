//! Linear algebra on square matrices of expressions that need not be symmetric.

use essaim_ir::{AffineValue, Bindings, Expr};

use crate::shape::{Value, describe_shape};
use crate::symmetric_matrix::SymmetricMatrix;

/// The matrix exponential squares this many times, which with a quartic Taylor polynomial gives a relative error
/// below 10⁻⁶ up to `MAX_EXPONENT_NORM`, and rounding error up to a hundredth of it.
const SQUARING_COUNT: i32 = 24;
const MAX_EXPONENT_NORM: f64 = 1e5;
/// The number of points at which a matrix is tested for symmetry.
const PROBE_COUNT: usize = 4;

/// A matrix as a list of rows.
pub type Rows<'t> = Vec<Vec<Expr<'t>>>;

/// Splits column-major `items` into `row_count` rows.
pub fn to_rows<'t>(items: &[Expr<'t>], row_count: usize) -> Rows<'t> {
    (0..row_count).map(|row| items.iter().copied().skip(row).step_by(row_count).collect()).collect()
}

pub fn from_rows<'t>(rows: &Rows<'t>) -> Value<'t> {
    let items: Vec<Expr> = (0..rows[0].len()).flat_map(|column| rows.iter().map(move |row| row[column])).collect();
    Value::array(&[rows.len(), rows[0].len()], items)
}

pub fn require_square<'t>(value: &Value<'t>) -> Result<Rows<'t>, String> {
    if !value.is_square_matrix() {
        return Err(format!("the argument must be a square matrix, not {}", describe_shape(&value.extents)));
    }
    Ok(to_rows(&value.items, value.items.len().isqrt()))
}

pub fn build_diagonal<'t>(diagonal: &[Expr<'t>]) -> Rows<'t> {
    let build_row = |(row, &entry): (usize, &Expr<'t>)| {
        (0..diagonal.len()).map(|column| if column == row { entry } else { entry.constant(0.0) }).collect()
    };
    diagonal.iter().enumerate().map(build_row).collect()
}

/// Whether a square matrix differs from its transpose. Formulas that are not identical may still be equal, as in
/// `A %*% B %*% t(A)`, so they are compared at a few values of their inputs.
pub fn is_asymmetric(value: &Value) -> bool {
    if !value.is_square_matrix() {
        return false;
    }
    let (graph, matrix) = (value.items[0].graph, SymmetricMatrix::new(&value.items));
    let is_mirrored =
        |row: usize| (0..row).all(|column| matrix.entry(row, column).is_identical(matrix.entry(column, row)));
    if (0..matrix.dimension).all(is_mirrored) {
        return false;
    }
    let inputs: Vec<_> = graph.subgraph(value.items.iter().copied()).inputs().collect();
    (0..PROBE_COUNT).any(|probe| {
        let choose_value = |(index, &input): (usize, &_)| {
            let fraction = ((1 + index * PROBE_COUNT + probe) as f64 * std::f64::consts::SQRT_2).fract();
            let (node, interval) = (graph.node(input), graph.node(input).interval());
            let lower = interval.lower.max(interval.upper.min(2.0) - 2.0);
            let value = lower + fraction * (interval.upper - lower).min(2.0);
            (input, AffineValue::constant(if node.is_integer() { value.round() } else { value }))
        };
        let bindings: Bindings = inputs.iter().enumerate().map(choose_value).collect();
        SymmetricMatrix::new(&graph.substitute(&value.items, &bindings)).is_asymmetric()
    })
}

/// Reduces the leading square of `rows` to an upper triangle by Gaussian elimination with partial pivoting, and returns
/// its determinant.
fn eliminate_rows<'t>(rows: &mut Rows<'t>) -> Expr<'t> {
    let mut determinant_factors = Vec::new();
    for pivot in 0..rows.len() {
        let (pivot_row, lower_rows) = rows[pivot..].split_first_mut().expect("the pivot is in range");
        for row in lower_rows.iter_mut().filter(|row| !row[pivot].equals_constant(0.0)) {
            let is_larger = pivot_row[pivot].abs().continuous_less(row[pivot].abs());
            determinant_factors.push(1.0 - is_larger * 2.0);
            for (upper, lower) in pivot_row.iter_mut().zip(row).skip(pivot) {
                (*upper, *lower) = (is_larger.select(*lower, *upper), is_larger.select(*upper, *lower));
            }
        }
        determinant_factors.push(pivot_row[pivot]);
        for row in lower_rows {
            let multiplier = row[pivot] * pivot_row[pivot].recip();
            for (entry, &upper) in row.iter_mut().zip(&*pivot_row).skip(pivot + 1) {
                *entry = *entry - multiplier * upper;
            }
        }
    }
    rows[0][0].graph.product(determinant_factors)
}

pub fn compute_determinant<'t>(mut matrix: Rows<'t>) -> Expr<'t> {
    eliminate_rows(&mut matrix)
}

/// Solves a system, reading only the lower or the upper triangle of `matrix`.
pub fn solve_triangular<'t>(matrix: &Rows<'t>, mut right_side: Rows<'t>, is_lower: bool) -> Rows<'t> {
    let (graph, dimension) = (matrix[0][0].graph, matrix.len());
    for step in 0..dimension {
        let row = if is_lower { step } else { dimension - 1 - step };
        let solved_rows = if is_lower { 0..row } else { row + 1..dimension };
        let solve_entry = |column: usize| {
            let known_sum = graph.sum(solved_rows.clone().map(|k| matrix[row][k] * right_side[k][column]));
            (right_side[row][column] - known_sum) / matrix[row][row]
        };
        right_side[row] = (0..right_side[row].len()).map(solve_entry).collect();
    }
    right_side
}

pub fn solve_system<'t>(mut matrix: Rows<'t>, right_side: Rows<'t>) -> Rows<'t> {
    let dimension = matrix.len();
    matrix.iter_mut().zip(right_side).for_each(|(row, extension)| row.extend(extension));
    eliminate_rows(&mut matrix);
    let reduced_right_side = matrix.iter_mut().map(|row| row.split_off(dimension)).collect();
    solve_triangular(&matrix, reduced_right_side, false)
}

pub fn invert_matrix<'t>(value: &Value<'t>) -> Result<Value<'t>, String> {
    let matrix = require_square(value)?;
    let identity = build_diagonal(&vec![value.items[0].constant(1.0); matrix.len()]);
    Ok(from_rows(&solve_system(matrix, identity)))
}

/// `left` × `right` × `scale` + `addend` × `addend_scale`
fn multiply_add<'t>(left: &Rows<'t>, right: &Rows<'t>, scale: f64, addend: &Rows<'t>, addend_scale: f64) -> Rows<'t> {
    let (graph, dimension) = (left[0][0].graph, left.len());
    let compute_entry = |row: usize, column: usize| {
        let products = (0..dimension).map(|k| left[row][k] * right[k][column] * scale);
        graph.sum(products.chain([addend[row][column] * addend_scale]))
    };
    (0..dimension).map(|row| (0..dimension).map(|column| compute_entry(row, column)).collect()).collect()
}

/// The matrix exponential, by scaling and squaring of exp(A) − I. It is NaN if the norm of A is too large.
pub fn exponentiate_matrix<'t>(matrix: &Rows<'t>) -> Rows<'t> {
    let graph = matrix[0][0].graph;
    let norm = graph.sum(matrix.iter().flatten().map(|entry| entry.abs()));
    let scale = (MAX_EXPONENT_NORM - norm).log_indicator().guard(graph.constant(0.5f64.powi(SQUARING_COUNT)), f64::NAN);
    let scaled: Rows = matrix.iter().map(|row| row.iter().map(|&entry| entry * scale).collect()).collect();
    let mut excess = scaled.clone();
    for order in [4.0, 3.0, 2.0] {
        excess = multiply_add(&scaled, &excess, 1.0 / order, &scaled, 1.0);
    }
    for _ in 0..SQUARING_COUNT {
        excess = multiply_add(&excess, &excess, 1.0, &excess, 2.0);
    }
    for (index, row) in excess.iter_mut().enumerate() {
        row[index] = row[index] + 1.0;
    }
    excess
}
