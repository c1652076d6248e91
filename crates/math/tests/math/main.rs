//! Vector functions, columns, streams and variates, against exact answers.

mod columns;
mod streams;
mod variates;
mod vector;

/// The Kolmogorov-Smirnov test, at a significance level of about 10⁻⁴.
fn passes_ks_test(mut draws: Vec<f64>, distribution_function: impl Fn(f64) -> f64) -> bool {
    draws.sort_by(f64::total_cmp);
    let draw_count = draws.len() as f64;
    let deviation = |(rank, &x): (usize, &f64)| (distribution_function(x) - (rank as f64 + 0.5) / draw_count).abs();
    draws.iter().enumerate().map(deviation).all(|deviation| deviation < 2.2 / draw_count.sqrt())
}

/// Draws from a new stream.
fn draw_sample<T>(mut draw: impl FnMut(&mut essaim_math::Stream) -> T) -> Vec<T> {
    let mut stream = essaim_math::Stream::new(1);
    (0..50_000).map(|_| draw(&mut stream)).collect()
}

fn phi(z: f64) -> f64 {
    essaim_special::ln_phi(z).exp()
}
