//! Chains whose behaviour is known exactly.

use std::assert_matches;
use std::iter::zip;

use essaim_markov::{Analysis, Chain, Error, MAX_STATES, Start};
use essaim_math::Stream;

fn build_chain(rows: &[impl AsRef<[f64]>]) -> Chain {
    Chain::new(rows, None).unwrap()
}

/// A birth-death chain on `0..size`. The probability not assigned to a step down or up is that of a self-transition.
fn build_birth_death_rows(size: usize, step_probabilities: impl Fn(usize) -> (f64, f64)) -> Vec<Vec<f64>> {
    let row = |from: usize| {
        let (mut row, (down, up)) = (vec![0.0; size], step_probabilities(from));
        row[from] = (1.0 - (down + up)).max(0.0);
        row[from.saturating_sub(1)] += down;
        row[(from + 1).min(size - 1)] += up;
        row
    };
    (0..size).map(row).collect()
}

fn generate_random_rows(size: usize, stream: &mut Stream) -> Vec<Vec<f64>> {
    let row = |_| {
        let weights: Vec<f64> = (0..size).map(|_| stream.exponential()).collect();
        let total: f64 = weights.iter().sum();
        weights.iter().map(|weight| weight / total).collect()
    };
    (0..size).map(row).collect()
}

fn get_stationary_distribution(analysis: &Analysis) -> Vec<f64> {
    analysis.states.iter().map(|state| state.invariant_probability).collect()
}

fn is_reversible(analysis: &Analysis) -> bool {
    analysis.classes[0].equilibrium.as_ref().unwrap().reversible
}

#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64]) {
    assert_eq!(actual.len(), expected.len());
    for (actual, expected) in zip(actual, expected) {
        assert!((actual - expected).abs() <= 1e-12 * expected + 1e-300, "{actual:e} is not {expected:e}");
    }
}

#[test]
fn classifies_ehrenfest_urn_as_periodic_and_reversible() {
    let urn = build_chain(&build_birth_death_rows(5, |balls| (balls as f64 / 4.0, 1.0 - balls as f64 / 4.0)));
    let analysis = urn.analyse();
    assert!(analysis.irreducible && !analysis.ergodic && is_reversible(&analysis));
    assert_eq!(analysis.classes[0].period, Some(2));
    assert_close(
        &get_stationary_distribution(&analysis),
        &[1.0, 4.0, 6.0, 4.0, 1.0].map(|combinations| combinations / 16.0),
    );
    assert_close(&[analysis.states[0].mean_return_time.unwrap()], &[16.0]);
    assert_close(&urn.law_after(Start::State(0), u64::MAX).unwrap(), &[0.0, 0.5, 0.0, 0.5, 0.0]);
    assert_close(&urn.law_after(Start::State(0), 1 << 50).unwrap(), &[0.125, 0.0, 0.75, 0.0, 0.125]);
}

#[test]
fn computes_period_as_gcd_of_cycle_lengths() {
    for (cycle_length, period) in [(4, 4), (9, 3), (10, 2), (7, 1), (12, 12)] {
        let mut rows: Vec<Vec<f64>> =
            (0..12).map(|from| (0..12).map(|to| f64::from(to == (from + 1) % 12)).collect()).collect();
        rows[cycle_length - 1][cycle_length % 12] -= 0.5;
        rows[cycle_length - 1][0] += 0.5;
        let analysis = build_chain(&rows).analyse();
        assert_eq!((analysis.classes[0].period, analysis.ergodic), (Some(period), period == 1));
        assert!(!is_reversible(&analysis));
    }
}

#[test]
fn detects_small_detailed_balance_violation() {
    let build_cycle = |bias: f64| {
        build_chain(&[[0.0, 0.5 + bias, 0.5 - bias], [0.5 - bias, 0.0, 0.5 + bias], [0.5 + bias, 0.5 - bias, 0.0]])
    };
    assert!(is_reversible(&build_cycle(0.0).analyse()) && !is_reversible(&build_cycle(1e-8).analyse()));
}

#[test]
fn analyzes_each_class_of_reducible_chain() {
    let analysis = build_chain(&[
        [0.0, 0.0, 1.0, 0.0, 0.0, 0.0],
        [0.0, 0.5, 0.0, 0.0, 0.5, 0.0],
        [0.0, 0.25, 0.0, 0.0, 0.0, 0.75],
        [0.0, 0.0, 0.0, 1.0, 0.0, 0.0],
        [0.0, 1.0, 0.0, 0.0, 0.0, 0.0],
        [0.0, 0.0, 0.5, 0.5, 0.0, 0.0],
    ])
    .analyse();
    let classes: Vec<_> =
        analysis.classes.iter().map(|class| (&class.states[..], class.closed, class.period)).collect();
    assert_eq!(
        classes,
        [(&[1, 4][..], true, Some(1)), (&[3], true, Some(1)), (&[0], false, None), (&[2, 5], false, Some(2))]
    );
    assert!(!analysis.irreducible && !analysis.ergodic);
    assert_close(&get_stationary_distribution(&analysis), &[0.0, 2.0 / 3.0, 0.0, 1.0, 1.0 / 3.0, 0.0]);
    let absorption = analysis.states[0].absorption.as_ref().unwrap();
    assert_close(&[&absorption.probabilities[..], &[absorption.mean_time]].concat(), &[0.4, 0.6, 3.8]);
    let expected = serde_json::json!({"name": "4", "class": 1, "recurrent": true, "absorbing": true,
        "invariant_probability": 1.0, "mean_return_time": 1.0, "absorption": null});
    assert_eq!(serde_json::to_value(&analysis).unwrap()["states"][3], expected);
}

#[test]
fn solves_gamblers_ruin() {
    let analyze_game = |down, up| {
        build_chain(&build_birth_death_rows(101, |stake| if stake % 100 == 0 { (0.0, 0.0) } else { (down, up) }))
            .analyse()
    };
    let (fair, unfair) = (analyze_game(0.5, 0.5), analyze_game(0.9, 0.1));
    for stake in 1..100 {
        let (absorption, capital) = (fair.states[stake].absorption.as_ref().unwrap(), stake as f64);
        assert_close(&absorption.probabilities, &[1.0 - capital / 100.0, capital / 100.0]);
        assert_close(&[absorption.mean_time], &[capital * (100.0 - capital)]);
        let win_probability = unfair.states[stake].absorption.as_ref().unwrap().probabilities[1];
        assert_close(&[win_probability], &[(9f64.powf(capital) - 1.0) / (9f64.powi(100) - 1.0)]);
    }
}

#[test]
fn preserves_transitions_below_machine_epsilon() {
    let weakly_coupled =
        build_chain(&[[0.5, 0.5, 0.0, 0.0], [0.5, 0.5, 1e-18, 0.0], [0.0, 3e-18, 0.5, 0.5], [0.0, 0.0, 0.5, 0.5]]);
    assert_close(&get_stationary_distribution(&weakly_coupled.analyse()), &[0.375, 0.375, 0.125, 0.125]);
    // Mass crosses at the rates 0.5e-18 and 1.5e-18.
    let transferred_mass = weakly_coupled.law_after(Start::State(0), 10u64.pow(18)).unwrap()[3];
    assert_close(&[transferred_mass], &[0.125 * (1.0 - (-2f64).exp())]);
    let slow_absorption = build_chain(&[[1.0, 1e-200], [0.0, 1.0]]).analyse();
    assert_close(&[slow_absorption.states[0].absorption.as_ref().unwrap().mean_time], &[1e200]);
}

#[test]
fn weights_two_modes_separated_by_underflow() {
    let size = 2000;
    let rows = build_birth_death_rows(size, |position| if position < size / 2 { (0.75, 0.25) } else { (0.25, 0.75) });
    // Permuted so that adjacent rows of the matrix are distant states of the walk.
    let positions: Vec<usize> = (0..size).map(|state| state * 999 % size).collect();
    let shuffled: Vec<Vec<f64>> =
        positions.iter().map(|&from| positions.iter().map(|&to| rows[from][to]).collect()).collect();
    let analysis = build_chain(&shuffled).analyse();
    let exact: Vec<f64> =
        positions.iter().map(|&position| 3f64.powf(-1.0 - position.min(size - 1 - position) as f64)).collect();
    assert_close(&get_stationary_distribution(&analysis), &exact);
    assert!(analysis.ergodic && is_reversible(&analysis));
}

#[test]
fn matches_matrix_powers_for_dense_chains() {
    let mut rows = generate_random_rows(150, &mut Stream::new(1));
    let dense = build_chain(&rows);
    assert_close(&dense.law_after(Start::State(7), 1_000_003).unwrap(), &get_stationary_distribution(&dense.analyse()));

    for absorbing_state in [20, 90] {
        rows[absorbing_state] = (0..150).map(|to| f64::from(to == absorbing_state)).collect();
    }
    let absorbing_chain = build_chain(&rows);
    let (early, late) = (
        absorbing_chain.law_after(Start::State(7), 201).unwrap(),
        absorbing_chain.law_after(Start::State(7), 1 << 20).unwrap(),
    );
    assert_close(
        &absorbing_chain.analyse().states[7].absorption.as_ref().unwrap().probabilities,
        &[late[20], late[90]],
    );
    let start = absorbing_chain.law_after(Start::State(7), 0).unwrap();
    assert_close(
        &early,
        &(0..201).fold(start, |distribution, _| absorbing_chain.law_after(Start::Law(&distribution), 1).unwrap()),
    );
}

#[test]
fn simulates_expected_transition_frequencies() {
    let rows = [[0.0, 0.3, 0.7], [0.5, 0.5, 0.0], [0.9, 0.0, 0.1]];
    let path: Vec<_> = build_chain(&rows).path(Start::State(2), &mut Stream::new(2)).unwrap().take(100_000).collect();
    assert_eq!(path[0], 2);
    let mut counts = [[0.0; 3]; 3];
    path.windows(2).for_each(|step| counts[step[0]][step[1]] += 1.0);
    for (row, counts) in zip(rows, counts) {
        let visits: f64 = counts.iter().sum();
        assert!(zip(row, counts).all(|(p, count)| (count - visits * p).abs() <= 4.0 * (visits * p * (1.0 - p)).sqrt()));
    }
}

#[test]
fn reports_invalid_inputs() {
    let format_error = |rows: &[&[f64]], names: &[&str]| {
        Chain::new(rows, Some(names.iter().map(|&name| name.into()).collect())).unwrap_err().to_string()
    };
    let (uniform_row, names) = (&[0.5, 0.5][..], ["dry", "wet"]);
    assert_eq!(format_error(&[uniform_row, &[0.7, 0.2]], &names), "row `wet` sums to 0.9, not to 1");
    assert_eq!(format_error(&[uniform_row, &[1.0]], &names), "row `wet` has length 1, but there are 2 states");
    assert_eq!(
        format_error(&[&[1.5, -0.5], uniform_row], &names),
        "row `dry` gives state `wet` the value -0.5, which is not a probability"
    );
    assert!(format_error(&[uniform_row, &[f64::NAN, 1.0]], &names).contains("NaN"));
    assert!(format_error(&[&[0.9, 0.5], &[0.1, 0.5]], &names).ends_with("may need transposing"));
    assert_eq!(format_error(&[uniform_row, uniform_row], &["dry", "dry"]), "two states are named `dry`");
    assert_eq!(format_error(&[uniform_row, uniform_row], &["a", "b", "c"]), "there are 3 state names for 2 rows");
    assert_eq!(format_error(&[], &[]), "the transition matrix has no rows");
    assert_matches!(Chain::new(&vec![uniform_row; MAX_STATES + 1], None), Err(Error::TooManyStates { .. }));

    let thirds = build_chain(&[[0.333_333; 3]; 3]);
    assert_eq!(thirds.state("3"), Ok(2));
    assert_eq!(thirds.state("0").unwrap_err().to_string(), "no state is named `0`");
    assert_eq!(thirds.law_after(Start::State(3), 1), Err(Error::UnknownIndex { index: 3, states: 3 }));
    assert_eq!(
        thirds.law_after(Start::Law(&[1.0; 3]), 1).unwrap_err().to_string(),
        "the initial distribution sums to 3, not to 1"
    );
}
