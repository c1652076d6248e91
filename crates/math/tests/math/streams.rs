//! Random streams.

use essaim_math::{Lanes, Stream};
use essaim_special::{Tail, ln_gamma, ln_gamma_tail};

use crate::{draw_sample, passes_ks_test, phi};

#[test]
fn samples_expected_distributions() {
    assert!(passes_ks_test(draw_sample(Stream::uniform), |x| x));
    assert!(passes_ks_test(draw_sample(Stream::normal), phi));
    assert!(passes_ks_test(draw_sample(Stream::exponential), |x| -(-x).exp_m1()));
    assert!(passes_ks_test(draw_sample(|stream| stream.below(7) as f64 + stream.uniform()), |x| x / 7.0));
    assert!(passes_ks_test(draw_sample(|stream| stream.ln_uniforms().0).concat(), f64::exp));
    let normal_sum = |stream: &mut Stream| {
        let mut values = [Lanes::ZERO; 2];
        stream.fill_normal(&mut values);
        (values[0] + values[1]).sum()
    };
    assert!(passes_ks_test(draw_sample(normal_sum), |x| phi(x / 4.0)));
}

#[test]
fn samples_log_gamma_without_underflow() {
    for shape in [0.001, 0.4, 1.0, 30.0] {
        let ln_cdf = |ln_x: f64| match ln_x {
            ..-700.0 => shape * ln_x - ln_gamma(shape + 1.0),
            _ => ln_gamma_tail(Tail::Lower, shape, ln_x.exp()),
        };
        assert!(passes_ks_test(draw_sample(|stream| stream.ln_gamma(shape)), |ln_x| ln_cdf(ln_x).exp()), "{shape}");
    }
    assert!([0.0, -1.0, f64::NAN].iter().all(|&shape| Stream::new(1).ln_gamma(shape).is_nan()));
}

#[test]
fn splits_reproducible_independent_streams() {
    let [first, repeated, other] = [5, 5, 6].map(|seed| Stream::new(seed).split().uniform());
    assert!(first == repeated && first != other);
    let sum = |parent: &mut Stream| parent.split().normal() + parent.split().normal() + parent.normal();
    assert!(passes_ks_test(draw_sample(sum), |x| phi(x / 3f64.sqrt())));
}
