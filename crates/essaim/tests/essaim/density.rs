use std::assert_matches;
use std::f64::consts::TAU;
use std::sync::atomic::{AtomicUsize, Ordering};

use essaim::{Density, Diagnostic, Ending, Error, Extension, Fit, Method, Options, unwatched};

use crate::*;

const METHODS: [Method; 3] = [Method::Auto, Method::Mcmc, Method::Pmc];

#[test]
fn matches_exact_means_under_every_kind_of_bound() {
    // A gamma(3, 2), a beta(2, 5), and a reflected exponential below 1.
    let density = build_density(3, |x| 2.0 * x[0].ln() - 2.0 * x[0] + x[1].ln() + 4.0 * (-x[1]).ln_1p() + x[2])
        .bounds(vec![(0.0, f64::INFINITY), (0.0, 1.0), (f64::NEG_INFINITY, 1.0)])
        .names(["rate", "p", "below"].map(String::from).into());
    for method in METHODS {
        let fit = density.run(&Options { method, ess: Some(3000.0), ..build_options(1) }).unwrap();
        assert_reliable(&fit);
        [("rate", 1.5), ("p", 2.0 / 7.0), ("below", 0.0)]
            .iter()
            .for_each(|&(name, mean)| assert_mean(&fit, name, mean));
    }
}

#[test]
fn transforms_gradient_through_bounds() {
    let density = build_density(1, |x| 2.0 * x[0].ln() - 2.0 * x[0]).bounds(vec![(0.0, f64::INFINITY)]).gradient(
        |points, densities, gradients| {
            for ((x, density), gradient) in points.iter().zip(densities).zip(gradients) {
                (*density, *gradient) = (2.0 * x.ln() - 2.0 * x, 2.0 / x - 2.0);
            }
            Ok(())
        },
    );
    let fit = density.run(&Options { kernel: vec!["nuts".into()], ..build_options(2) }).unwrap();
    assert_mean(&fit, "x[1]", 1.5);
    assert!(fit.statistics().gradients > 1000 && fit.statistics().kernels[0].acceptance.is_none_or(|rate| rate > 0.6));
}

#[test]
fn finds_distant_support_with_initializer() {
    let remote =
        build_density(1, |x| if (x[0] - 5e7).abs() < 20.0 { -0.5 * (x[0] - 5e7).powi(2) } else { f64::NEG_INFINITY });
    assert_matches!(remote.run(&build_options(3)), Err(Error::Sampling(_)));
    let initialized = remote.start(|seed, points| {
        let mut stream = essaim::Stream::new(seed);
        points.fill_with(|| 5e7 + 3.0 * stream.normal());
        Ok(())
    });
    assert_mean(&initialized.run(&build_options(3)).unwrap(), "x[1]", 5e7);
}

#[test]
fn returns_closure_error_from_any_stage() {
    for method in METHODS {
        for max_point_count in [0, 500, 60_000] {
            let point_count = AtomicUsize::new(0);
            let failing = Density::new(1, move |points, densities| {
                if point_count.fetch_add(points.len(), Ordering::Relaxed) >= max_point_count {
                    return Err(Box::new(std::fmt::Error));
                }
                points.iter().zip(densities).for_each(|(x, density)| *density = -x * x);
                Ok(())
            });
            let outcome = failing.run(&Options { method, ess: Some(100_000.0), ..build_options(4) });
            assert_matches!(outcome, Err(Error::Callback(error)) if error.is::<std::fmt::Error>());
        }
    }
}

#[test]
fn rejects_invalid_bounds_names_and_options() {
    let build_named = |names: [&str; 2]| build_normals().names(names.map(String::from).into());
    let invalid_densities = [
        build_normals().bounds(vec![(0.0, 1.0)]),
        build_normals().bounds(vec![(1.0, 1.0); 2]),
        build_named(["a", "a"]),
        build_named(["=1+1", "b"]),
    ];
    for density in invalid_densities {
        assert_matches!(density.run(&build_options(1)), Err(Error::Usage(_)));
    }
    for options in [
        Options { ess: Some(f64::NAN), ..build_options(1) },
        Options { draws: Some(1_000_000_000), ..build_options(1) },
    ] {
        assert_matches!(build_normals().run(&options), Err(Error::Usage(_)));
    }
}

#[test]
fn preserves_array_shape_and_undefined_elements() {
    let fit = build_normals().names(["b[2,1]", "b[1,2]"].map(String::from).into()).run(&build_options(5)).unwrap();
    let [variable] = &fit.variables()[..] else { panic!("there is one variable") };
    assert_eq!((&variable.extents, &variable.places), (&vec![2, 2], &vec![1, 2]));
    let array = fit.array(variable);
    let elements: Vec<&[f64]> = array.chunks(fit.draws().total()).collect();
    assert!(elements[0][0].is_nan() && elements[3][0].is_nan() && Some(elements[2]) == fit.column("b[1,2]"));
}

#[test]
fn gives_same_draws_on_any_thread_count() {
    for method in METHODS {
        let run = |threads| {
            build_normals().cost(1e5).run(&Options { method, threads, chains: None, ..build_options(6) }).unwrap()
        };
        assert_same_draws(&run(Some(1)), &run(Some(3)));
    }
}

#[test]
fn resumes_interrupted_run_exactly() {
    for method in METHODS {
        let (density, options) = (build_normals().cost(1e5), Options { method, ess: Some(3000.0), ..build_options(7) });
        let stopped = density.run_watched(&options, &mut stop_after(500)).unwrap();
        assert_diagnostic!(stopped, Diagnostic::NotConverged { ending: Ending::Interrupted, .. });
        let mut loaded = Fit::from_bytes(&stopped.to_bytes().unwrap()).unwrap();
        assert_matches!(loaded.extend(&Extension::default(), &mut unwatched), Err(Error::Results(_)));
        loaded.attach(density.clone()).unwrap();
        assert_same_draws(
            &loaded.extend(&Extension::default(), &mut unwatched).unwrap(),
            &density.run(&options).unwrap(),
        );
    }
}

#[test]
fn continues_after_discarding_skipping_and_thinning() {
    let run =
        |draws| build_normals().run(&Options { draws: Some(draws), chains: Some(3), ..build_options(8) }).unwrap();
    let extension = Extension { discard: true, skip: 10, thin: Some(3), draws: Some(20), ..Extension::default() };
    let (full_run, later) = (run(70), run(0).extend(&extension, &mut unwatched).unwrap());
    let expected: Vec<f64> =
        full_run.draws().values().chunks(70).flat_map(|chain| chain[12..].iter().step_by(3)).copied().collect();
    assert_eq!(later.draws().values(), expected);
    assert_eq!(later.first_iteration(), full_run.first_iteration() + 12 * full_run.thin());
    assert_same_draws(
        &run(30).extend(&Extension { draws: Some(40), ..Extension::default() }, &mut unwatched).unwrap(),
        &full_run,
    );
}

#[test]
fn merges_parts_into_reliable_fit() {
    for method in METHODS {
        let split = Options { method, ess: Some(8000.0), ..build_options(9) }.split(3).unwrap();
        let parts: Vec<Fit> = split.iter().map(|options| build_normals().run(options).unwrap()).collect();
        let merged = Fit::merge(&parts).unwrap();
        assert_reliable(&merged);
        assert_mean(&merged, "x[2]", 2.0);
        assert!(merged.smallest_ess() >= 8000.0);
        assert_eq!(merged.log_evidence().is_some(), method == Method::Pmc);
        assert!(merged.log_evidence().is_none_or(|evidence| (evidence.estimate - TAU.ln()).abs() < 4.5 * evidence.se));
        assert!(Fit::merge(&[parts[0].clone(), parts[0].clone()]).is_err());
    }
}
