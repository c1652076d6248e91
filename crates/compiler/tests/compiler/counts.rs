//! Latent counts and labels at sizes that the reference interpreter cannot enumerate.

use essaim_compiler::CompileOptions;
use essaim_math::{LANES, Lanes, Mask, Stream};
use essaim_target::Target;

use crate::{compile_model, parse_data};

fn compile_target(relations: &str, data: &str, monitor: &str) -> Box<dyn Target> {
    let options = CompileOptions { monitors: vec![monitor.to_owned()], ..CompileOptions::default() };
    compile_model(&format!("model {{ {relations} }}"), &parse_data(data), &options).unwrap().target
}

fn compute_binomial_mass(count: usize, trial_count: usize, probability: f64) -> f64 {
    let ln_factorial = |count: usize| libm::lgamma(count as f64 + 1.0);
    let Some(failure_count) = trial_count.checked_sub(count) else { return 0.0 };
    let ln_choose = ln_factorial(trial_count) - ln_factorial(count) - ln_factorial(failure_count);
    (ln_choose + count as f64 * probability.ln() + failure_count as f64 * (-probability).ln_1p()).exp()
}

fn compute_poisson_mass(count: usize, mean: f64) -> f64 {
    (count as f64 * mean.ln() - mean - libm::lgamma(count as f64 + 1.0)).exp()
}

/// The log-likelihood of one site of an open population, by the forward algorithm on a fixed range of counts.
fn sum_open_population(observed: &[usize], survival: f64, mean_recruits: f64) -> f64 {
    const COUNT_LIMIT: usize = 200;
    let mut masses: Vec<f64> = (0..COUNT_LIMIT).map(|count| compute_poisson_mass(count, 4.0)).collect();
    for (year, &observed) in observed.iter().enumerate() {
        if year > 0 {
            let thin =
                |kept| (0..COUNT_LIMIT).map(|count| masses[count] * compute_binomial_mass(kept, count, survival)).sum();
            let kept: Vec<f64> = (0..COUNT_LIMIT).map(thin).collect();
            let recruit = |count: usize| {
                (0..=count).map(|born| kept[count - born] * compute_poisson_mass(born, mean_recruits)).sum()
            };
            masses = (0..COUNT_LIMIT).map(recruit).collect();
        }
        masses.iter_mut().enumerate().for_each(|(count, mass)| *mass *= compute_binomial_mass(observed, count, 0.3));
    }
    masses.iter().sum::<f64>().ln()
}

#[test]
fn widens_windows_where_later_counts_contradict_earlier_ones() {
    let relations = "a ~ dflat(); for (i in 1:2) { n[i, 1] ~ dpois(4); for (t in 1:3) { y[3 * i + t - 3] ~ dbin(0.3, n[i, t]) }
        for (t in 2:3) { s[i, t] ~ dbin(ilogit(a), n[i, t - 1]); r[i, t] ~ dpois(exp(-a)); n[i, t] <- s[i, t] + r[i, t] } }";
    // At the second site, a high survival and few recruits put the first count far in the tail of its filter.
    let mut target = compile_target(relations, "y = c(2, 1, 3, 0, 1, 40)", "a");
    let compute_expected = |a: f64| {
        let sum_site = |observed| sum_open_population(observed, 1.0 / (1.0 + (-a).exp()), (-a).exp());
        sum_site(&[2, 1, 3]) + sum_site(&[0, 1, 40])
    };
    let (point, mut gradient) = ([Lanes::from_fn(|lane| lane as f64 - 2.0)], [Lanes::ZERO]);
    let log_densities = target.log_density_and_gradient(&point, &mut gradient);
    for (lane, a) in point[0].0.into_iter().enumerate() {
        let derivative = (compute_expected(a + 1e-4) - compute_expected(a - 1e-4)) / 2e-4;
        assert!((log_densities[lane] - compute_expected(a)).abs() < 1e-6, "{log_densities:?} at a = {a}");
        assert!((gradient[0][lane] - derivative).abs() < 1e-4, "{gradient:?} at a = {a}");
    }
    // A mean of e⁸ recruits is beyond every window, and the other lanes are unaffected.
    let log_densities = target.log_density(&[Lanes::from_fn(|lane| if lane == 0 { -8.0 } else { 0.0 })]);
    assert!(!log_densities[0].is_finite() && (log_densities[1] - compute_expected(0.0)).abs() < 1e-6);
}

#[test]
fn finds_initial_values_for_population_that_dies_out_in_simulation() {
    let relations = "phi ~ dunif(0, 0.2); f ~ dunif(0, 0.1); n[1] ~ dpois(2)
        for (t in 2:300) {
          kept[t] ~ dbin(phi, n[t - 1]); born[t] ~ dpois(f * n[t - 1]); females[t] ~ dbin(0.5, born[t])
          n[t] <- kept[t] + females[t]
        }
        for (j in 1:3) { y[j] ~ dbin(0.5, n[100 * j]) }";
    let mut target = compile_target(relations, "y = c(400, 3, 90)", "phi");
    assert!(!target.space().discrete_bounds.is_empty());
    let mut point = vec![Lanes::ZERO; target.space().dimension()];
    assert_eq!(target.initialize_point(&mut point, 1.0, &mut Stream::new(1)), Mask::ALL);
}

#[test]
fn collapsed_labels_have_exact_distribution() {
    const WORDS: [usize; 5] = [0, 0, 1, 2, 1];
    let relations = "for (k in 1:2) { topic[k, 1:3] ~ ddirch(c(0.2, 0.5, k)) }; share ~ dbeta(0.7, 2)
        for (i in 1:5) { z[i] ~ dbern(share); word[i] ~ dcat(topic[z[i] + 1, ]); y[i] ~ dnorm(z[i], 1) }
        score <- z[1] + 2 * z[4] + 4 * share";
    let options = CompileOptions { monitors: vec!["score".to_owned()], ..CompileOptions::default() };
    let data = parse_data("word = c(1, 1, 2, 3, 2); y = c(1, 1, 1, 1, 1)");
    let model = compile_model(&format!("model {{ {relations} }}"), &data, &options).unwrap();
    let mut target = model.target.build_unmarginalized().unwrap();
    let mut sampler = target.find_collapsed_labels().unwrap();
    assert_eq!(sampler.coordinates().len(), target.space().dimension());

    // Each of the 32 assignments has the probability of a sequence of draws from Pólya urns.
    let (mut total_mass, mut expected) = (0.0, 0.0);
    for assignment in 0..32_usize {
        let (mut shares, mut topics, mut mass) = ([2.0, 0.7], [[0.2, 0.5, 1.0], [0.2, 0.5, 2.0]], 1.0);
        for (index, word) in WORDS.into_iter().enumerate() {
            let label = assignment >> index & 1;
            mass *=
                shares[label] * topics[label][word] / topics[label].iter().sum::<f64>() * (0.5 * label as f64).exp();
            shares[label] += 1.0;
            topics[label][word] += 1.0;
        }
        total_mass += mass;
        expected += mass * ((assignment & 1) as f64 + 2.0 * (assignment >> 3 & 1) as f64 + 4.0 * shares[1] / 7.7);
    }
    let (mut point, mut stream) = (vec![Lanes::ZERO; target.space().dimension()], Stream::new(1));
    target.initialize_point(&mut point, 1.0, &mut stream);
    let (iteration_count, mut sum, mut outputs) = (20_000, 0.0, [Lanes::ZERO]);
    for _ in 0..iteration_count {
        sampler.update(&mut point, &mut stream);
        target.write_outputs(&point, &mut stream, &mut outputs);
        sum += outputs[0].sum();
    }
    // The score has a standard deviation below 2.5, and an autocorrelation time below 10: 4.5 standard errors are 0.09.
    let (mean, expected) = (sum / (iteration_count * LANES) as f64, expected / total_mass);
    assert!((mean - expected).abs() < 0.09, "{mean}, expected {expected}");
}

#[test]
fn starts_counts_near_data_although_population_explodes_in_simulation() {
    let relations =
        "phi ~ dunif(0, 1); f ~ dunif(0, 10); n[1] ~ dpois(300); for (t in 1:30) { y[t] ~ dnorm(n[t], 0.01) }
        for (t in 2:30) { kept[t] ~ dbin(phi, n[t - 1]); born[t] ~ dpois(f * n[t - 1]); n[t] <- kept[t] + born[t] }";
    let mut target = compile_target(relations, &format!("y = c({})", ["300"; 30].join(", ")), "n[30]");
    let (mut point, mut outputs, mut stream) =
        (vec![Lanes::ZERO; target.space().dimension()], [Lanes::ZERO], Stream::new(1));
    assert_eq!(target.initialize_point(&mut point, 1.0, &mut stream), Mask::ALL);
    target.write_outputs(&point, &mut stream, &mut outputs);
    assert_eq!(outputs[0].mask_where(|count| (200.0..450.0).contains(&count)), Mask::ALL, "{outputs:?}");
}

#[test]
fn varying_sites_predict_changes_of_density() {
    let relations =
        "for (k in 1:3) { v[k] ~ dlogis(0, 1) }; for (i in 1:12) { z[i] ~ dcat(exp(v)); y[i] ~ dnorm(z[i] + v[1], 1) }";
    let model = compile_target(relations, &format!("y = c({})", ["1, 2.5, 3"; 4].join(", ")), "v");
    let mut target = model.build_unmarginalized().unwrap();
    let mut point = vec![Lanes::ZERO; target.space().dimension()];
    target.initialize_point(&mut point, 1.0, &mut Stream::new(1));
    let partition = target.partition_varying_sites(&[0, 1, 2]);
    partition.invariants.unwrap().append_values(&mut point);
    assert_eq!(partition.classes.len(), 3);
    for mut class in partition.classes {
        let mut shifted = point.clone();
        shifted[class.coordinates()[0]] = shifted[class.coordinates()[0]] + 0.7;
        let [before, after] = [&point, &shifted].map(|point| {
            let mut site = [Lanes::ZERO];
            class.log_densities(point, &mut site);
            site[0] - target.log_density(&point[..15])
        });
        assert!((after - before).0.iter().all(|error| error.abs() < 1e-10), "{before:?} {after:?}");
    }
}

#[test]
fn starts_every_lane_of_population_that_is_bounded_from_both_sides() {
    // The adults must cover the births, and only those births can replace them.
    let relations = "phi ~ dunif(0, 1); f ~ dunif(0, 1); adults[1] ~ dcat(rep(1, 40))
        for (t in 1:20) { births[t] ~ dbin(f, adults[t]); females[t] ~ dbin(0.5, births[t]) }
        for (t in 2:20) { young[t] ~ dbin(phi, females[t - 1]); adults[t] ~ dbin(phi, adults[t - 1] + young[t]) }";
    let births: Vec<String> = (0..20).map(|year| (30 + 2 * year).to_string()).collect();
    let mut target = compile_target(relations, &format!("births = c({})", births.join(", ")), "phi");
    let mut point = vec![Lanes::ZERO; target.space().dimension()];
    assert_eq!(target.initialize_point(&mut point, 1.0, &mut Stream::new(1)), Mask::ALL);
}
