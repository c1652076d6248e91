//! Adaptive quadrature of a piecewise smooth function, which bisects towards each jump.

/// Each side has at least this many panels, and ends at one that adds less than the tolerance, or at the maximum.
const MIN_PANEL_COUNT: i32 = 10;
const MAX_PANEL_COUNT: i32 = 36;
const RELATIVE_TOLERANCE: f64 = 1e-8;
const MAX_DEPTH: u32 = 30;

type Integrand<'a, E> = dyn Fn(f64) -> Result<f64, E> + 'a;

/// Returns the log of the integral of exp(`log_integrand`) over `support`. On the real line, its mass must be near `center`.
pub fn integrate_numerically<E>(log_integrand: &Integrand<E>, support: [f64; 2], center: f64) -> Result<f64, E> {
    let transformed = |t: f64| {
        let (x, log_jacobian) = match support.map(|bound| bound.is_finite().then_some(bound)) {
            [Some(lower), Some(upper)] => {
                let fraction = 1.0 / (1.0 + (-t).exp());
                (lower + (upper - lower) * fraction, ((upper - lower) * fraction / (1.0 + t.exp())).ln())
            }
            [Some(lower), None] => (lower + t.exp(), t),
            [None, Some(upper)] => (upper - t.exp(), t),
            [None, None] => (center + t.sinh(), t.cosh().ln()),
        };
        Ok((log_integrand(x)? + log_jacobian).max(f64::NEG_INFINITY))
    };
    let grid = (-4 * MIN_PANEL_COUNT..=4 * MIN_PANEL_COUNT).map(|index| transformed(0.25 * f64::from(index)));
    let shift = grid.collect::<Result<Vec<f64>, E>>()?.into_iter().fold(f64::NEG_INFINITY, f64::max);
    if shift == f64::NEG_INFINITY {
        return Ok(shift);
    }
    let integrand = |t: f64| Ok((transformed(t)? - shift).exp());
    let mut sum = 0.0;
    for sign in [-1.0, 1.0] {
        for panel in 0..MAX_PANEL_COUNT {
            let ends = [panel, panel + 1].map(|end| sign * f64::from(end));
            let values = [integrand(ends[0])?, integrand(ends[0].midpoint(ends[1]))?, integrand(ends[1])?];
            let mass = apply_simpson_rule(&integrand, ends, values, 0)?;
            sum += mass;
            if panel + 1 >= MIN_PANEL_COUNT && mass < RELATIVE_TOLERANCE * sum {
                break;
            }
        }
    }
    Ok(sum.ln() + shift)
}

/// `values` are those of `integrand` at the start, the middle and the end of the interval.
fn apply_simpson_rule<E>(
    integrand: &Integrand<E>,
    [start, end]: [f64; 2],
    values: [f64; 3],
    depth: u32,
) -> Result<f64, E> {
    let middle = start.midpoint(end);
    let left = [values[0], integrand(start.midpoint(middle))?, values[1]];
    let right = [values[1], integrand(middle.midpoint(end))?, values[2]];
    let compute_mean = |[a, b, c]: [f64; 3]| (a + 4.0 * b + c) / 6.0;
    let (coarse, fine) = (compute_mean(values), compute_mean(left).midpoint(compute_mean(right)));
    let width = (end - start).abs();
    if depth == MAX_DEPTH || (fine - coarse).abs() * width < RELATIVE_TOLERANCE {
        return Ok((fine + (fine - coarse) / 15.0) * width);
    }
    Ok(apply_simpson_rule(integrand, [start, middle], left, depth + 1)?
        + apply_simpson_rule(integrand, [middle, end], right, depth + 1)?)
}
