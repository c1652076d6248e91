use essaim_statistics::{Chains, choose_geometric_lengths, compute_autocorrelations, compute_gelman_rubin};
use serde::Deserialize;

use crate::draws::simulate_ar1;
use crate::{assert_near, load_reference};

#[test]
fn matches_acf_autocorrelations() {
    #[derive(Deserialize)]
    struct Case {
        count: usize,
        length: usize,
        ar_coefficient: f64,
        correlations: Vec<f64>,
    }
    for case in load_reference::<Case>("autocorrelations") {
        let chains = Chains {
            values: &simulate_ar1(case.count * case.length, 20_216, case.ar_coefficient, 1.0),
            count: case.count,
        };
        let actual = compute_autocorrelations(chains, usize::MAX);
        assert_eq!(actual.len(), case.length);
        for (&actual, expected) in actual.iter().zip(case.correlations) {
            assert_near(actual, expected, 1e-10);
        }
    }
}

#[test]
fn computes_exact_gelman_rubin_at_any_offset() {
    for offset in [0.0, 1e12] {
        let values = [0.0, 2.0, 4.0, 4.0, 6.0, 2.0].map(|value| value + offset);
        let factors = compute_gelman_rubin(Chains { values: &values, count: 2 }, &[2, 3, 2, 1, 4]);
        // W is 2 and then 4; the variance of the means is 8 and then 2.
        for (&actual, squared) in factors.iter().zip([0.5 + 4.0, 2.0 / 3.0 + 0.5, 0.5 + 4.0]) {
            assert_near(actual, f64::sqrt(squared), 1e-12);
        }
        assert!(factors[3].is_nan() && factors[4].is_nan());
    }
    assert_eq!(compute_gelman_rubin(Chains { values: &[1.0, 1.0, 2.0, 2.0], count: 2 }, &[2]), [f64::INFINITY]);
    assert!(compute_gelman_rubin(Chains { values: &[1.0, 3.0], count: 1 }, &[2])[0].is_nan());
}

#[test]
fn spaces_lengths_geometrically() {
    assert_eq!(choose_geometric_lengths(4, 256, 4), [4, 16, 64, 256]);
    assert_eq!(choose_geometric_lengths(2, 4, 30), [2, 3, 4]);
    assert_eq!(choose_geometric_lengths(10, 3, 30), [3]);
}
