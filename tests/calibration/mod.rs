//! Simulation-based calibration (Talts et al. 2018) of every kernel, PMC scheme and compiler pass.
//!
//! Parameters are drawn from the prior, and data given the parameters. If the engine is correct, the rank of each true
//! value among its posterior draws is uniform, and independent of the data. `ESSAIM_REPLICATIONS=500` overrides the
//! number of data sets for each case.

mod cases;
mod incorrect_samplers;
mod models;
mod rank_test;

use essaim::{Data, Fit, Model, Options, Stream};
use models::GenerativeModel;
use rank_test::{MAX_Z_SCORE, RANKED_DRAW_COUNT, Replication, compute_normalized_rank, find_max_deviation};

const DEFAULT_REPLICATION_COUNT: u64 = 150;

fn read_replication_count(default_count: u64) -> u64 {
    match std::env::var("ESSAIM_REPLICATIONS") {
        Ok(count) => count.parse().expect("ESSAIM_REPLICATIONS must be an integer"),
        Err(_) => default_count,
    }
}

/// Asserts that fits with the options in `options_json` have uniform ranks, and that most plans contain `expected_plan`.
fn assert_calibrated(generative_model: &GenerativeModel, options_json: &str, expected_plan: &str, default_count: u64) {
    let model = Model::parse(&format!("model {{ {} }}", generative_model.relations)).unwrap();
    let options = Options {
        monitor: split_names(generative_model.monitored_names),
        threads: Some(1),
        ..serde_json::from_str(options_json).unwrap()
    };
    let observed_names = split_names(generative_model.observed_names);

    let replication_count = read_replication_count(default_count);
    let mut replications = Vec::new();
    let mut expected_plan_count = 0;
    let mut unreliable_count = 0;
    for seed in 0..replication_count {
        let (replication, fit) = run_replication(&model, &observed_names, &options, seed);
        replications.push(replication);
        expected_plan_count += u64::from(fit.plan().iter().any(|sentence| sentence.contains(expected_plan)));
        unreliable_count += u64::from(!fit.verdict().is_reliable());
    }

    let deviation = find_max_deviation(&replications);
    let summary = format!(
        "z = {:.1} for {:?} of {}; of {replication_count} fits, {expected_plan_count} have the expected plan and \
         {unreliable_count} are unreliable",
        deviation.z_score, deviation.statistic, deviation.scalar_name
    );
    println!("{summary}");
    assert!(deviation.z_score < MAX_Z_SCORE, "the ranks are not uniform: {summary}");
    // Uniform ranks show nothing about a kernel or a pass that the fits did not use.
    assert!(2 * expected_plan_count > replication_count, "most plans lack {expected_plan:?}: {summary}");
}

fn split_names(names: &str) -> Vec<String> {
    names.split(' ').map(str::to_owned).collect()
}

/// Simulates one data set, fits it, and ranks the true values among the draws.
fn run_replication(model: &Model, observed_names: &[String], options: &Options, seed: u64) -> (Replication, Fit) {
    let mut stream = Stream::new(seed);
    let [simulation_seed, fit_seed] = [(); 2].map(|()| Some(stream.below(usize::MAX) as u64));
    let simulation = model.simulate_data(&Data::default(), observed_names, simulation_seed).unwrap();
    let fit = model.run(&simulation.data, &Options { seed: fit_seed, ..options.clone() }).unwrap();

    let get_array = |data: &Data, name: &str| data.get(name).unwrap().unwrap().clone();
    let mut ranks = Vec::new();
    for (column, output) in fit.outputs().iter().enumerate() {
        let true_values = get_array(&simulation.truth, &output.variable);
        let indices = output.indices.iter().zip(&true_values.extents).rev();
        let offset = indices.fold(0, |offset, (index, extent)| offset * extent + index - 1);
        let draws = subsample_draws(&fit, column, &mut stream);
        ranks.push((output.name(), compute_normalized_rank(true_values.values[offset], &draws, &mut stream)));
    }
    let data_sum = observed_names.iter().flat_map(|name| get_array(&simulation.data, name).values).sum();
    (Replication { ranks, data_sum }, fit)
}

/// Returns [`RANKED_DRAW_COUNT`] draws of `column`: evenly spaced along the chains, or resampled by weight.
fn subsample_draws(fit: &Fit, column: usize, stream: &mut Stream) -> Vec<f64> {
    let draws = fit.draws().column(column);
    let Some(weights) = fit.weights() else {
        return (0..RANKED_DRAW_COUNT).map(|index| draws[index * draws.len() / RANKED_DRAW_COUNT]).collect();
    };
    let exclusive_prefix_sums: Vec<f64> =
        weights.iter().scan(0.0, |sum, weight| Some(std::mem::replace(sum, *sum + weight))).collect();
    let uniforms = std::iter::repeat_with(|| stream.uniform()).take(RANKED_DRAW_COUNT);
    uniforms.map(|uniform| draws[exclusive_prefix_sums.partition_point(|&sum| sum < uniform) - 1]).collect()
}
