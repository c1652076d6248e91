//! The whitened and the integrated form of one Gaussian process, against quadrature over its hyperparameters.

use essaim::{Array, Data, Model, Options, Stream};
use essaim_math::matrix::{Matrix, Vector};

use crate::{assert_mean, assert_reliable, build_options};

const SITE_COUNT: usize = 24;
const GRID_SIZE: usize = 30;
const NOISE_VARIANCE: f64 = 0.25;

/// The posterior means of `s`, `r` and `w[1]`, by the midpoint rule. The intercept adds 1 to each covariance.
fn compute_exact_means(distances: &Matrix, y: &Vector) -> [f64; 3] {
    let (mut sums, mut total_weight) = ([0.0; 3], 0.0);
    for cell in 0..GRID_SIZE.pow(2) {
        let [s, r] =
            [cell % GRID_SIZE, cell / GRID_SIZE].map(|index| 0.2 + 2.0 * (index as f64 + 0.5) / GRID_SIZE as f64);
        let prior = distances.map(|distance| 1.0 + s * (-distance / r).exp());
        let factor = (&prior + Matrix::identity(SITE_COUNT, SITE_COUNT) * NOISE_VARIANCE).cholesky().unwrap();
        let solution = factor.solve(y);
        let weight = (-0.5 * y.dot(&solution)).exp() / factor.determinant().sqrt();
        sums.iter_mut().zip([s, r, (prior * solution)[0]]).for_each(|(sum, value)| *sum += weight * value);
        total_weight += weight;
    }
    sums.map(|sum| sum / total_weight)
}

#[test]
fn matches_quadrature_whitened_or_integrated() {
    let mut stream = Stream::new(1);
    let sites = Vector::from_fn(SITE_COUNT, |_, _| 8.0 * stream.uniform());
    let distances = Matrix::from_fn(SITE_COUNT, SITE_COUNT, |row, column| (sites[row] - sites[column]).abs());
    let y = sites.map(|site| 1.0 + site.sin() + 0.5 * stream.normal());
    let mut data = Data::default();
    data.insert("D", Array { extents: vec![SITE_COUNT; 2], values: distances.as_slice().to_vec() });
    data.insert("y", Array::vector(y.as_slice().to_vec()));
    // With so many degrees of freedom a Student distribution is normal, but is not recognised as such.
    for (likelihood, rewrite) in [("dnorm(w[i], 4)", "integrate"), ("dt(w[i], 4, 1e7)", "reparameterise")] {
        let text = format!(
            "model {{ a ~ dnorm(0, 1); s ~ dunif(0.2, 2.2); r ~ dunif(0.2, 2.2)
                w ~ dmnorm(rep(a, length(y)), inverse(s * exp(-D / r)))
                for (i in 1:length(y)) {{ y[i] ~ {likelihood} }} }}"
        );
        let names = ["s", "r", "w[1]"];
        let options = Options { monitor: names.map(String::from).into(), ess: Some(3000.0), ..build_options(1) };
        let fit = Model::parse(&text).unwrap().run(&data, &options).unwrap();
        assert_reliable(&fit);
        assert!(fit.description().rewrites.iter().any(|(heading, text)| heading == rewrite && text.starts_with("w:")));
        for (name, expected) in names.into_iter().zip(compute_exact_means(&distances, &y)) {
            assert_mean(&fit, name, expected);
        }
    }
}
