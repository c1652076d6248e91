//! Random models, each compared with the reference interpreter.
//!
//! `ESSAIM_SEEDS=0..20000` overrides the default range of seeds.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use essaim_data::{Data, write_json};

use crate::generator::generate_model;
use crate::oracle::{CheckStats, check_against_reference};
use crate::rerun_at_other_simd_levels;

const DEFAULT_SEEDS: Range<u64> = 0..300;
/// The number of draws of each eliminated variable.
pub const DRAW_COUNT: usize = 64;
/// The minimum number of comparisons made for each one that is skipped.
const MIN_CHECKED_RATIO: usize = 10;
/// The same for density changes, which are skipped only after they fail to match.
const MIN_MATCHED_CHANGE_RATIO: usize = 10_000;

fn read_seed_range() -> Range<u64> {
    let Ok(range) = std::env::var("ESSAIM_SEEDS") else { return DEFAULT_SEEDS };
    let (start, end) = range.split_once("..").expect("ESSAIM_SEEDS must be a range such as 0..300");
    start.parse().unwrap()..end.parse().unwrap()
}

fn format_json(data: &Data) -> String {
    let mut bytes = Vec::new();
    write_json(data, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn random_models_match_reference() {
    let mut stats = CheckStats::default();
    let mut failed_seeds = Vec::new();
    // Draws take most of the time, and the tests of distributions already check them at every SIMD level.
    let draw_count = if std::env::var_os("ESSAIM_SIMD").is_none() { DRAW_COUNT } else { 0 };
    for seed in read_seed_range() {
        let model = generate_model(seed, false);
        let check_model = || check_against_reference(&model.text, &model.data, draw_count, seed, &mut stats);
        if let Err(error) = catch_unwind(AssertUnwindSafe(check_model)).unwrap_or(Err("panicked".to_owned())) {
            println!("seed {seed}: {error}\n{}{}\n", model.text, format_json(&model.data).replace(['\n', ' '], ""));
            failed_seeds.push(seed);
        }
    }
    println!("{stats:#?}");
    assert!(failed_seeds.is_empty(), "seeds {failed_seeds:?} failed");
    assert!(stats.density_count > MIN_CHECKED_RATIO * stats.skipped_density_count, "too many densities were skipped");
    assert!(
        stats.derivative_count > MIN_CHECKED_RATIO * stats.skipped_derivative_count,
        "too many derivatives were skipped"
    );
    assert!(
        stats.density_change_count >= MIN_MATCHED_CHANGE_RATIO * stats.skipped_density_change_count,
        "too many density changes were skipped"
    );
    rerun_at_other_simd_levels();
}

#[test]
#[ignore = "writes the models that tests/jags.R runs to ESSAIM_OUTPUT_DIRECTORY"]
fn write_models_for_jags() {
    let root = PathBuf::from(std::env::var_os("ESSAIM_OUTPUT_DIRECTORY").expect("ESSAIM_OUTPUT_DIRECTORY must be set"));
    for seed in read_seed_range() {
        let model = generate_model(seed, true);
        let directory = root.join(seed.to_string());
        std::fs::create_dir_all(&directory).unwrap();
        std::fs::write(directory.join("model.bug"), model.text).unwrap();
        std::fs::write(directory.join("data.json"), format_json(&model.data)).unwrap();
        std::fs::write(directory.join("truth.json"), format_json(&model.true_values)).unwrap();
    }
}
