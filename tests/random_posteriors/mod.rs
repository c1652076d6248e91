//! Random models of one to three parameters, against their exact posteriors. `docs/testing.md` describes the method.

mod case;
mod densities;
mod engine;
mod families;
mod judge;
mod oracle;
mod priors;
mod quadrature;
mod random;
mod statistics;
mod validation;

use std::collections::BTreeMap;
use std::path::Path;

use rayon::prelude::*;

use case::Case;
use engine::Outcome;
use oracle::Reference;

const METHODS: [&str; 2] = ["auto", "pmc"];
/// One model of each family, then one of each kind of past failure: missed modes, plateaus, ridges and tails, numerical
/// limits, frozen discrete states, and the series of a count.
const DEFAULT_SEEDS: &str =
    "0..20,21,70,100,291,365,1023,1985,508,1312,313,373,489,833,278,27,364,139,235,516,1798,2841,3793,9633";
const MAX_FLAGGED_FRACTION: f64 = 0.02;

/// Parses a list of seeds and half-open ranges, such as `3,10..20`.
fn parse_seeds(text: &str) -> Vec<u64> {
    let parse = |seed: &str| seed.trim().parse::<u64>().unwrap_or_else(|_| panic!("invalid ESSAIM_SEEDS: {text}"));
    let to_range = |item: &str| match item.split_once("..") {
        Some((start, end)) => parse(start)..parse(end),
        None => parse(item)..parse(item) + 1,
    };
    text.split(',').flat_map(to_range).collect()
}

fn classify_run(case: &Case, reference: &Reference, method: &str, seed: u64) -> (Outcome, String) {
    let sample = match engine::run_case(case, method, seed) {
        Ok(sample) => sample,
        Err(failure) => return failure,
    };
    let mut errors = judge::find_posterior_errors(case, reference, &sample);
    errors.extend(judge::find_evidence_error(reference, &sample).filter(|_| method == "pmc"));
    (if errors.is_empty() { Outcome::Right } else { Outcome::Wrong }, errors.join("; "))
}

/// Returns the outcome by each method, and prints any but `Right`.
fn check_seed(seed: u64) -> [Outcome; 2] {
    let (family, case) = families::generate_case(seed);
    let reference = oracle::load_reference(&case);
    METHODS.map(|method| {
        let (outcome, message) = match &reference {
            Some(reference) => classify_run(&case, reference, method, seed),
            None => (Outcome::NoReference, "the quadrature does not converge".to_owned()),
        };
        if outcome != Outcome::Right {
            println!("seed {seed} {family} {method} {outcome:?}: {message}");
            if let Some(output_directory) = std::env::var_os("ESSAIM_OUTPUT_DIRECTORY") {
                let directory = Path::new(&output_directory).join(seed.to_string());
                engine::write_case(&case, &directory);
                let arguments = engine::list_arguments(&case, method, seed).join(" ");
                std::fs::write(directory.join(format!("{method}.arguments")), arguments).unwrap();
            }
        }
        outcome
    })
}

#[test]
fn matches_quadrature() {
    let seeds = parse_seeds(&std::env::var("ESSAIM_SEEDS").unwrap_or_else(|_| DEFAULT_SEEDS.to_owned()));
    let outcomes: Vec<[Outcome; 2]> = seeds.par_iter().with_max_len(1).map(|&seed| check_seed(seed)).collect();
    let mut is_passing = true;
    for (index, method) in METHODS.iter().enumerate() {
        let mut counts = BTreeMap::new();
        outcomes.iter().for_each(|outcome| *counts.entry(outcome[index]).or_insert(0) += 1);
        println!("{method}: {counts:?}");
        let unanswered_count = seeds.len() - counts.get(&Outcome::Right).unwrap_or(&0);
        is_passing &= !counts.contains_key(&Outcome::Wrong)
            && !counts.contains_key(&Outcome::NoReference)
            && unanswered_count as f64 <= (MAX_FLAGGED_FRACTION * seeds.len() as f64).ceil();
    }
    assert!(
        is_passing,
        "a run is wrong or has no reference, or more than a fraction {MAX_FLAGGED_FRACTION} have no reliable answer"
    );
}
