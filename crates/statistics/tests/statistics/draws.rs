//! The same draws as `reference/generate.R` makes.

pub fn generate_uniforms(count: usize, mut seed: u64) -> Vec<f64> {
    let mut next = || {
        seed = 48_271 * seed % 2_147_483_647;
        seed as f64 / 2_147_483_647.0
    };
    (0..count).map(|_| next()).collect()
}

/// An autoregression with noise of variance 1 that moves with probability `acceptance`, and otherwise repeats.
pub fn simulate_ar1(count: usize, seed: u64, ar_coefficient: f64, acceptance: f64) -> Vec<f64> {
    let mut state = 0.0;
    let step = |noise: &[f64]| {
        if noise[3] < acceptance {
            state = ar_coefficient * state + 2.0 * (noise[0] + noise[1] + noise[2] - 1.5);
        }
        state
    };
    generate_uniforms(4 * count, seed).chunks(4).map(step).collect()
}

/// Samples of many lengths that contain non-finite and extreme values.
pub fn generate_edge_case_samples() -> Vec<Vec<f64>> {
    let extremes = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, f64::MIN, 5e-324, 0.0, -0.0, 1.0];
    let mut samples = Vec::new();
    for count in [0, 1, 2, 3, 5, 6, 7, 12, 25, 403] {
        let baseline = simulate_ar1(count, 5, 0.9, 0.7);
        for (first, second) in extremes.iter().flat_map(|&first| extremes.map(|second| (first, second))) {
            for period in [2, 3, 50] {
                let select_value = |(index, &value)| *[first, second].get(index % period).unwrap_or(&value);
                samples.push(baseline.iter().enumerate().map(select_value).collect());
            }
        }
    }
    samples
}
