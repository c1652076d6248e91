//! Values from scripts/reference.py.

use essaim_special::Tail::{Lower, Upper};
use essaim_special::*;

/// The computed values, in the order of the file.
fn evaluate_function(name: &str, arguments: &[f64]) -> Vec<f64> {
    let tails = |f: &dyn Fn(Tail) -> f64| vec![f(Lower), f(Upper)];
    match name {
        "ln_gamma" => vec![ln_gamma(arguments[0])],
        "digamma" => vec![digamma(arguments[0])],
        "trigamma" => vec![trigamma(arguments[0])],
        "ln_1m_exp" => vec![ln_1m_exp(arguments[0])],
        "ln_phi" => vec![ln_phi(arguments[0])],
        "probit_of_ln" => vec![probit_of_ln(arguments[0])],
        "ln_beta" => vec![ln_beta(arguments[0], arguments[1])],
        "ln_gamma_tail" => tails(&|tail| ln_gamma_tail(tail, arguments[0], arguments[1])),
        "ln_beta_tail" => tails(&|tail| ln_beta_tail(tail, arguments[0], arguments[1], arguments[2])),
        "ln_noncentral_chi_square_tail" => {
            tails(&|tail| ln_noncentral_chi_square_tail(tail, arguments[0], arguments[1], arguments[2]))
        }
        "ln_noncentral_t_tail" => tails(&|tail| ln_noncentral_t_tail(tail, arguments[0], arguments[1], arguments[2])),
        "ln_hypergeometric_total" => {
            vec![ln_hypergeometric_total(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4])]
        }
        _ => panic!("unknown function {name}"),
    }
}

fn get_relative_tolerance(name: &str) -> f64 {
    match name {
        "ln_gamma" | "digamma" | "trigamma" | "ln_1m_exp" | "probit_of_ln" | "ln_beta" => 1e-14,
        "ln_phi" | "ln_hypergeometric_total" => 3e-13,
        _ => 3e-11,
    }
}

#[test]
fn matches_mpmath_values() {
    let mut failures = Vec::new();
    for line in include_str!("../reference.txt").lines() {
        let (name, numbers) = line.split_once(' ').unwrap();
        let numbers: Vec<f64> = numbers.split(' ').map(|number| number.parse().unwrap()).collect();
        let computed = evaluate_function(name, &numbers);
        for (&actual, &expected) in computed.iter().rev().zip(numbers.iter().rev()) {
            let error = (actual - expected).abs() / expected.abs().max(1e-300);
            if !(actual == expected || error <= get_relative_tolerance(name)) {
                failures.push(format!("{line}: {actual:e} has relative error {error:.1e}"));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
