//! The functions of NIMBLE, OpenBUGS, JAGS 5 and the `msm` module that JAGS 4 lacks.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use essaim_ir::{Expr, SeriesOutput, Unary};
use essaim_special::Tail;

use super::array::{check_equal_lengths, compute_variance, require_scalar, require_symmetric};
use super::general_matrix::{
    Rows, build_diagonal, compute_determinant, exponentiate_matrix, from_rows, invert_matrix, require_square,
    solve_system, solve_triangular, to_rows,
};
use super::{Function, FunctionBody, broadcast};
use crate::library::distributions::{CarStructure, ln_gamma_tail};
use crate::shape::{MAX_ELEMENT_COUNT, Value, describe_shape, to_integer};
use crate::symmetric_matrix::SymmetricMatrix;

/// ln(eˣ K_ν(x)), as an external function of x and ν.
static LN_SCALED_BESSEL_K: fn(&[f64]) -> f64 =
    |arguments| essaim_special::ln_scaled_bessel_k(arguments[0], arguments[1]);

define_scalar_functions! {
    SCALAR_FUNCTIONS;
    ["floor"] (x) "the largest integer that is at most x" => x.floor();
    ["ceiling"] (x) "the smallest integer that is at least x" => x.ceil();
    ["cube"] (x) "x³" => x.square() * x;
    ["log1p"] (x) "ln(1 + x), accurate near 0" =>
        x.abs().continuous_less(x.constant(1e-4)).select(x * (1.0 - x * (0.5 - x / 3.0)), (1.0 + x).ln());
    ["expm1"] (x) "eˣ − 1, accurate near 0" => x.exp_m1();
    ["gamma"] (x) "Γ(x), for x above 0" => x.ln_gamma().exp();
    ["factorial"] (x) "Γ(x + 1)" => x.ln_factorial().exp();
    ["pmax"] (x, y) "the elementwise maximum" => x.max(y);
    ["pmin"] (x, y) "the elementwise minimum" => x.min(y);
    ["gammap"] (shape, x) "the regularised lower incomplete gamma function" => ln_gamma_tail(Tail::Lower, shape, x).exp();
}

define_array_functions! {
    ARRAY_FUNCTIONS;
    ["besselI"] ["x", "order", "[scaled]"] "the modified Bessel function of the first kind; if scaled, times e⁻ˣ" => |_, x| {
        broadcast(x, |items| (ln_bessel_i(items[0], items[1]) - items[0] * read_flag(items, 2)).exp())
    };
    ["besselK"] ["x", "order", "[scaled]"] "the modified Bessel function of the second kind; if scaled, times eˣ" => |graph, x| {
        broadcast(x, |items| (graph.call(&LN_SCALED_BESSEL_K, &items[..2]) - items[0] * (1.0 - read_flag(items, 2))).exp())
    };
    ["var"] ["x"] "the variance of the elements, with divisor n − 1" => |graph, x| {
        Ok(Value::scalar(compute_variance(graph, &x[0].items)))
    };
    ["stick_breaking"] ["fractions"] "the lengths of the pieces when each fraction of the remainder is broken off" => |graph, x| {
        let mut remainder = graph.constant(1.0);
        let mut pieces = Vec::new();
        for &fraction in &x[0].items {
            pieces.push(remainder * fraction);
            remainder = remainder * (1.0 - fraction);
        }
        Ok(Value::vector(pieces.into_iter().chain([remainder])))
    };
    ["diag"] ["x"] "the diagonal of a matrix, the diagonal matrix of a vector, or the identity matrix of size x" => |_, x| {
        convert_diagonal(&x[0])
    };
    ["chol"] ["x"] "the upper triangular U with t(U) %*% U = x" => |graph, x| {
        let ldl = require_symmetric(&x[0])?.factorize_ldl();
        let get_entry = |row: usize, column: usize| if row <= column { ldl.cholesky_entry(column, row) } else { graph.constant(0.0) };
        let indices = 0..ldl.pivots.len();
        Ok(from_rows(&indices.clone().map(|row| indices.clone().map(|column| get_entry(row, column)).collect()).collect()))
    };
    ["inverse.lu"] ["x"] "the inverse of any regular matrix" => |_, x| invert_matrix(&x[0]);
    ["det"] ["x"] "the determinant" => |_, x| Ok(Value::scalar(compute_determinant(require_square(&x[0])?)));
    ["solve"] ["A", "b"] "the x with A %*% x = b" => |_, x| {
        require_system(x).map(|(matrix, right_side)| from_rows(&solve_system(matrix, right_side)))
    };
    ["forwardsolve"] ["L", "b"] "the same for a lower triangular matrix" => |_, x| {
        require_system(x).map(|(matrix, right_side)| from_rows(&solve_triangular(&matrix, right_side, true)))
    };
    ["backsolve"] ["U", "b"] "the same for an upper triangular matrix" => |_, x| {
        require_system(x).map(|(matrix, right_side)| from_rows(&solve_triangular(&matrix, right_side, false)))
    };
    ["mexp"] ["x"] "the matrix exponential, if the absolute entries sum to at most 100,000" => |_, x| {
        Ok(from_rows(&exponentiate_matrix(&require_square(&x[0])?)))
    };
    ["min.bound", "carMinBound"] ["weights", "adjacent", "counts", "variances"] "the lower bound of the dependence in car.proper" => |_, x| {
        compute_car_bound(x, 0)
    };
    ["max.bound", "carMaxBound"] ["weights", "adjacent", "counts", "variances"] "its upper bound" => |_, x| compute_car_bound(x, 1);
    ["correlation.exp"] ["x", "y", "decay", "power"] "the matrix exp(−(decay × distance)^power) of the points (x, y)" => |_, x| {
        let (decay, power) = (require_scalar(&x[2])?, require_scalar(&x[3])?);
        build_correlation_matrix(&x[0], &x[1], |distance| (-(decay * distance).pow(power)).exp())
    };
    ["correlation.disc"] ["x", "y", "diameter"] "the matrix of the overlaps of discs around the points (x, y)" => |_, x| {
        let diameter = require_scalar(&x[2])?;
        build_correlation_matrix(&x[0], &x[1], |distance| {
            let ratio = distance / diameter;
            let overlap = FRAC_PI_2 - ratio.unary(Unary::Asin) - ratio * (1.0 - ratio.square()).sqrt();
            ratio.continuous_less(ratio.constant(1.0)).select(overlap * FRAC_2_PI, ratio.constant(0.0))
        })
    };
}

/// The optional flag at `index`, as 0 or 1.
fn read_flag<'t>(items: &[Expr<'t>], index: usize) -> Expr<'t> {
    items.get(index).map_or(items[0].constant(0.0), |flag| flag.not_zero())
}

/// ln I_ν(x), from its power series.
fn ln_bessel_i<'t>(x: Expr<'t>, order: Expr<'t>) -> Expr<'t> {
    let ln_half = (x * 0.5).ln();
    let ln_sum =
        x.graph.hypergeometric_series(SeriesOutput::LnSum, ln_half * 2.0, &[], &[x.constant(1.0), order + 1.0]);
    order * ln_half - order.ln_factorial() + ln_sum
}

fn convert_diagonal<'t>(x: &Value<'t>) -> Result<Value<'t>, String> {
    let dimension = match x.shape()[..] {
        [] => x.items[0].value().and_then(to_integer).filter(|&size| size >= 1).map(|size| size as usize),
        [length] => Some(length),
        _ => return Ok(Value::vector(require_square(x)?.iter().enumerate().map(|(index, row)| row[index]))),
    };
    let dimension = dimension.ok_or("a size must be a fixed integer, 1 or more")?;
    if dimension > MAX_ELEMENT_COUNT.isqrt() {
        return Err(format!(
            "a {dimension} × {dimension} matrix is too large: the limit is {MAX_ELEMENT_COUNT} elements"
        ));
    }
    let diagonal = if x.items.len() == 1 { vec![x.items[0].constant(1.0); dimension] } else { x.items.to_vec() };
    Ok(from_rows(&build_diagonal(&diagonal)))
}

/// Returns the matrix and the right side of a linear system.
fn require_system<'t>(arguments: &[Value<'t>]) -> Result<(Rows<'t>, Rows<'t>), String> {
    let (matrix, right_side) = (require_square(&arguments[0])?, &arguments[1]);
    let (dimension, shape) = (matrix.len(), right_side.shape());
    if shape.len() > 2 || (dimension > 1 && shape.first() != Some(&dimension)) {
        return Err(format!("the right side must have {dimension} rows, and is {}", describe_shape(&shape)));
    }
    Ok((matrix, to_rows(&right_side.items, dimension)))
}

fn compute_car_bound<'t>(arguments: &[Value<'t>], index: usize) -> Result<Value<'t>, String> {
    let [weights, adjacent, counts, variances] = [0, 1, 2, 3].map(|position| &arguments[position].items[..]);
    let bounds = CarStructure::new(weights, adjacent, counts, variances)?.compute_dependence_bounds();
    Ok(Value::scalar(weights[0].constant(bounds[index])))
}

fn build_correlation_matrix<'t>(
    x: &Value<'t>,
    y: &Value<'t>,
    correlate: impl Fn(Expr<'t>) -> Expr<'t>,
) -> Result<Value<'t>, String> {
    check_equal_lengths(x, y)?;
    let (x, y, point_count) = (&x.items, &y.items, x.items.len());
    if point_count > MAX_ELEMENT_COUNT.isqrt() {
        return Err(format!(
            "the matrix of {point_count} points is too large: the limit is {MAX_ELEMENT_COUNT} elements"
        ));
    }
    let entries = SymmetricMatrix::build_entries(point_count, |row, column| {
        let distance = ((x[row] - x[column]).square() + (y[row] - y[column]).square()).sqrt();
        if row == column || distance.equals_constant(0.0) { distance.constant(1.0) } else { correlate(distance) }
    });
    Ok(Value::array(&[point_count, point_count], entries))
}
