//! The models in `models/`, run without initial values, against their posteriors from JAGS.

use std::path::Path;

use essaim::{Model, Options, read_data};
use serde_json::Value;

/// About 400 means and standard deviations are compared, so a correct engine exceeds this for one seed in 4,000.
const MAX_Z_SCORE: f64 = 5.0;
/// A constant has no Monte Carlo error, and JAGS reports it to ten digits.
const MIN_TOLERANCE: f64 = 1e-9;

fn assert_matches_jags(name: &str) {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("models").join(name);
    let read_json =
        |file: &str| serde_json::from_slice::<Value>(&std::fs::read(directory.join(file)).unwrap()).unwrap();
    let monitor = serde_json::from_value(read_json("case.json")["monitor"].clone()).unwrap();
    let data = read_data(&[directory.join("data.json")], &[], None).unwrap();
    let options = Options { monitor, seed: Some(1), threads: Some(1), ..Options::default() };
    let fit = Model::read(directory.join("model.bug")).unwrap().run(&data, &options).unwrap();
    assert!(fit.verdict().is_reliable(), "{:?}", fit.verdict());

    for (parameter, reference) in read_json("reference.json")["parameters"].as_object().unwrap() {
        let summary = fit.summary(parameter).unwrap();
        let draws = fit.column(parameter).unwrap();
        // The delta method gives the standard error of the standard deviation.
        let fourth_moment = draws.iter().map(|draw| (draw - summary.mean).powi(4)).sum::<f64>() / draws.len() as f64;
        let asymptotic_variance = (fourth_moment / summary.sd.powi(2) - summary.sd.powi(2)) / 4.0;
        let sd_mcse = (asymptotic_variance / summary.ess_bulk.min(summary.ess_tail)).sqrt();
        for (moment, actual, mcse) in [("mean", summary.mean, summary.mcse), ("sd", summary.sd, sd_mcse)] {
            let expected = reference[moment].as_f64().unwrap();
            let reference_mcse = reference[format!("mcse_{moment}")].as_f64().unwrap();
            let tolerance = (MAX_Z_SCORE * mcse.hypot(reference_mcse)).max(MIN_TOLERANCE);
            assert!(
                (actual - expected).abs() <= tolerance,
                "the {moment} of {parameter} is {actual}, expected {expected}"
            );
        }
    }
}

macro_rules! define_model_tests {
    ($($test_name:ident: $directory_name:literal,)*) => {$(
        #[test]
        fn $test_name() {
            assert_matches_jags($directory_name);
        }
    )*};
}

define_model_tests! {
    blood_groups_matches_jags: "blood-groups",
    brand_choice_matches_jags: "brand-choice",
    flood_frequency_matches_jags: "flood-frequency",
    ideal_points_matches_jags: "ideal-points",
    pharmacokinetics_matches_jags: "pharmacokinetics",
    radiocarbon_phases_matches_jags: "radiocarbon-phases",
    run_off_triangle_matches_jags: "run-off-triangle",
    scaling_relation_matches_jags: "scaling-relation",
    standby_reliability_matches_jags: "standby-reliability",
    stochastic_volatility_matches_jags: "stochastic-volatility",
}
