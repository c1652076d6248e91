//! A run does not depend on the thread count, the request sizes, serialization or cancellation.

use essaim_math::Stream;
use essaim_pmc::{Context, Error, Population, Scheme, Settings, WeightedDraws};

use crate::censored::build_censored;
use crate::models;
use crate::test_target::TestTarget;

fn build_cases() -> Vec<(TestTarget, Settings)> {
    let schemes = [Scheme::Mixture, Scheme::Importance, Scheme::Local, Scheme::Completion, Scheme::RaoBlackwell];
    let build_case = |scheme| {
        let mut target = if matches!(scheme, Scheme::Completion | Scheme::RaoBlackwell) {
            build_censored(1)
        } else {
            models::build_truncated_normal()
        };
        // Expensive enough for threads to be used.
        target.space.density_cost = 1e5;
        (target, Settings { scheme, particle_count: Some(600), ..Settings::default() })
    };
    schemes.map(build_case).into()
}

#[test]
fn reproduces_draws_across_threads_serialization_and_cancellation() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    let (single_threaded, threaded) = (Context::default(), Context { pool: Some(&pool), progress_callback: None });
    for (mut target, settings) in build_cases() {
        let mut uninterrupted = Population::new(&mut target, &settings, Stream::new(5), threaded).unwrap();
        let expected = uninterrupted.draw(&mut target, 1800, threaded).unwrap();

        let (mut interrupted, mut actual) = (
            Population::new(&mut target, &settings, Stream::new(5), single_threaded).unwrap(),
            WeightedDraws::default(),
        );
        while actual.log_weights.len() < expected.log_weights.len() {
            let evaluation_limit = interrupted.evaluation_count() + 700;
            let cancelling =
                Context { pool: None, progress_callback: Some(&|evaluations| evaluations < evaluation_limit) };
            assert_eq!(interrupted.draw(&mut target, 6000, cancelling), Err(Error::Cancelled));
            interrupted = serde_json::from_str(&serde_json::to_string(&interrupted).unwrap()).unwrap();
            actual.append(&interrupted.draw(&mut target, 1, single_threaded).unwrap());
        }
        assert!(actual == expected, "{:?}", settings.scheme);
        assert_eq!((interrupted.rounds(), interrupted.evidence()), (uninterrupted.rounds(), uninterrupted.evidence()));
        assert_eq!(interrupted.evaluation_count(), uninterrupted.evaluation_count());
    }
}

#[test]
fn records_each_of_fixed_rounds() {
    let (mut target, context) = (models::build_near_boundary(), Context::default());
    let settings = Settings { particle_count: Some(1001), round_count: Some(4), ..Settings::default() };
    let mut population = Population::new(&mut target, &settings, Stream::new(1), context).unwrap();
    population.draw(&mut target, population.particle_count(), context).unwrap();
    let rounds = population.rounds();
    let sizes: Vec<_> = rounds.iter().map(|round| (round.particles, round.kept)).collect();
    assert_eq!(sizes, [(1008, false), (1008, false), (1008, false), (1001, true)]);
    let last = &rounds[3];
    assert_eq!(last.log_evidence, Some(population.evidence().estimate));
    // The posterior's standard deviation is 0.0026.
    assert!((last.means[0].unwrap() - target.mean).abs() < 4.0 * 0.0026 / last.ess.sqrt());
    assert!(last.ess / 1001.0 <= last.perplexity && last.pareto_k.is_some());
}

#[test]
fn rejects_particle_count_out_of_range() {
    for particles in [0, usize::MAX] {
        let settings = Settings { particle_count: Some(particles), ..Settings::default() };
        let error =
            Population::new(&mut models::build_truncated_normal(), &settings, Stream::new(1), Context::default())
                .unwrap_err();
        assert!(error.to_string().starts_with("a round takes 1 to"));
    }
}
