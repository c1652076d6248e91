use std::ops::ControlFlow;

use essaim_sampler::{Batch, Error, Method, Sampler, Settings};

use crate::mock_target::MockTarget;
use crate::support::*;

/// The last chain's first output, with any weights.
fn extract_series(batch: &Batch) -> Vec<(f64, Option<f64>)> {
    let get_log_weight = |index: usize| batch.log_weights().map(|weights| weights[index]);
    batch
        .column(0, batch.chains() - 1)
        .iter()
        .enumerate()
        .map(|(index, &value)| (value, get_log_weight(index)))
        .collect()
}

fn assert_reproducible(target: &MockTarget, settings: &Settings, draw_count: usize) {
    let expected = extract_series(&warm_up(target, settings).advance(3 * draw_count + 1));
    let mut sampler = Sampler::warm_up(target, settings, 3, &mut |_| ControlFlow::Continue(())).unwrap();
    let mut resumed = Vec::new();
    for (length, thread_count) in [(draw_count, 2), (1, 7), (2 * draw_count, 1)] {
        resumed.extend(extract_series(&sampler.advance(length)));
        let saved = postcard::to_vec(&sampler.checkpoint()).unwrap();
        sampler = Sampler::resume(target, postcard::from_bytes_exact(&saved).unwrap(), thread_count).unwrap();
    }
    assert!(expected == resumed, "{:?}", sampler.plan());
}

#[test]
fn draws_do_not_depend_on_threads_batches_or_checkpoints() {
    let target = build_skewed_pair().with_gradient_cost(1e5);
    for kernels in [&[][..], &["nuts"], &["slice"], &["independent"], &["one-at-a-time:x[1]", "random-walk"]] {
        assert_reproducible(&target, &Settings { chain_count: Some(20), ..build_mcmc_settings(kernels) }, 37);
    }
    assert_reproducible(
        &target.clone().without_gradient(),
        &Settings { chain_count: Some(20), ..Settings::default() },
        370,
    );
    assert_reproducible(&target, &Settings { method: Method::Pmc, ..Settings::default() }, 1501);
}

#[test]
fn count_kernels_resume_from_checkpoint() {
    for factors in [Some(true), Some(false), None] {
        let target = crate::counts::build_poisson_counts(&[1.0, 2.0, 3.0], 50.0, factors);
        assert_reproducible(&target, &Settings { chain_count: Some(20), ..build_mcmc_settings(&[]) }, 37);
    }
}

#[test]
fn rejects_checkpoint_of_different_target() {
    let checkpoint = warm_up(&build_standard_normal(2), &build_mcmc_settings(&[])).checkpoint();
    assert_eq!(Sampler::resume(&build_standard_normal(3), checkpoint, 1).err(), Some(Error::CheckpointMismatch));
}
