//! Arithmetic on points in lanes, against the same arithmetic lane by lane.

use std::iter::zip;

use essaim_math::columns::{self, MatrixStructure};
use essaim_math::matrix::Matrix;
use essaim_math::{LANES, Lanes, Mask, Stream};

/// Small integers, on which every order of summation is exact.
fn generate_points(length: usize, seed: u64) -> Vec<Lanes> {
    let mut stream = Stream::new(seed);
    (0..length).map(|_| Lanes::from_fn(|_| stream.below(41) as f64 - 20.0)).collect()
}

fn sum_lanes(terms: impl Iterator<Item = Lanes>) -> Lanes {
    terms.fold(Lanes::ZERO, |sum, term| sum + term)
}

#[test]
fn updates_each_coordinate() {
    let (x, y, a) = (generate_points(5, 1), generate_points(5, 2), generate_points(1, 3)[0]);
    let point = columns::extract_lane(&x, 3);
    let assert_update = |update: &dyn Fn(&mut [Lanes]), expected: &dyn Fn(usize) -> Lanes| {
        let mut updated = y.clone();
        update(&mut updated);
        assert_eq!(updated, (0..5).map(expected).collect::<Vec<_>>());
    };
    assert_update(&|y| columns::add_scaled(y, a, &x), &|i| y[i] + a * x[i]);
    assert_update(&|y| columns::scale(y, a), &|i| y[i] * a);
    assert_update(&|y| columns::scale_coordinates(y, &point), &|i| y[i] * x[i][3]);
    assert_update(&|y| columns::add_broadcast(y, &x, -1.0, &point), &|i| x[i] - x[i][3]);
    assert_update(&|y| columns::set_lane(y, 3, &point), &|i| Mask(1 << 3).select(x[i], y[i]));
    assert_update(&|y| y.copy_from_slice(&columns::splat(&point)), &|i| Lanes::splat(x[i][3]));
    for mask in (0..=u8::MAX).map(Mask) {
        assert_update(&|y| columns::copy_where(y, mask, &x), &|i| mask.select(x[i], y[i]));
    }
}

#[test]
fn applies_exp_and_ln_elementwise() {
    let x = generate_points(3, 1);
    let mut y = x.clone();
    columns::exp(&mut y);
    assert!(zip(&x, &y).all(|(x, y)| (0..LANES).all(|lane| (y[lane] / x[lane].exp() - 1.0).abs() < 1e-15)));
    columns::ln(&mut y);
    assert!(zip(x, y).all(|(x, y)| (x - y).mask_where(|error| error.abs() < 1e-14) == Mask::ALL));
}

#[test]
fn computes_products_for_every_remainder_length() {
    for length in 0..10 {
        let (x, y, weight) = (generate_points(length, 1), generate_points(length, 2), generate_points(1, 3)[0]);
        assert_eq!(columns::dot(&x, &y), sum_lanes(zip(&x, &y).map(|(&x, &y)| x * y)));

        let full = Matrix::from_vec(length, length, columns::extract_lane(&generate_points(length * length, 4), 0));
        let lower = Matrix::from_fn(length, length, |i, j| full[(i, j)] * f64::from(i >= j));
        let upper = Matrix::from_fn(length, length, |i, j| full[(i, j)] * f64::from(i <= j));
        for (structure, expected_matrix) in
            [(MatrixStructure::Full, &full), (MatrixStructure::Lower, &lower), (MatrixStructure::Upper, &upper)]
        {
            let mut product = y.clone();
            columns::multiply_transposed(&mut product, &full, structure, &x);
            assert!(
                (0..length).all(|j| product[j] == sum_lanes((0..length).map(|i| x[i] * expected_matrix[(i, j)]))),
                "{structure:?}"
            );
        }

        let mut triangle = vec![Lanes::splat(1.0); length * (length + 1) / 2];
        columns::add_outer_product(&mut triangle, weight, &x);
        let pairs = (0..length).flat_map(|i| (0..=i).map(move |j| (i, j)));
        assert!(zip(triangle, pairs).all(|(entry, (i, j))| entry == weight * x[i] * x[j] + 1.0));
    }
}
