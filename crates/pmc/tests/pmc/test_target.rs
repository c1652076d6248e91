//! A target made from a closure, with its exact evidence and mean.

use std::sync::Arc;

use essaim_math::{LANES, Lanes, Mask, Stream, columns};
use essaim_pmc::{Context, Population, Settings, WeightDiagnostic};
use essaim_target::{Conditional, LowRankLogDensity, ParameterSpace, Proposal, Target};

use crate::dual::Dual;

type Factory<T> = Option<Arc<dyn Fn() -> T + Send + Sync>>;
type Function<T> = Arc<dyn Fn(&[T]) -> T + Send + Sync>;
type Initializer = Arc<dyn Fn(f64, &mut Stream) -> Vec<f64> + Send + Sync>;

const MAX_DRAW_COUNT: usize = 400_000;

#[derive(Clone)]
pub struct TestTarget {
    pub name: &'static str,
    pub space: ParameterSpace,
    pub density: Function<Dual>,
    /// The one output.
    pub output: Function<f64>,
    pub initializer: Initializer,
    pub conditionals: Factory<Vec<Box<dyn Conditional>>>,
    pub low_rank: Factory<Box<dyn LowRankLogDensity>>,
    pub proposals: Factory<Vec<Box<dyn Proposal>>>,
    pub log_evidence: f64,
    pub mean: f64,
}

impl TestTarget {
    /// A normalised density whose output is its first coordinate, with mean 0.
    pub fn new(
        name: &'static str,
        continuous_count: usize,
        cost: f64,
        density: impl Fn(&[Dual]) -> Dual + Send + Sync + 'static,
    ) -> Self {
        let gradient_cost = Some(2.5 * cost);
        Self {
            name,
            space: ParameterSpace {
                continuous_count,
                output_count: 1,
                density_cost: cost,
                gradient_cost,
                output_cost: 20.0,
                ..ParameterSpace::default()
            },
            density: Arc::new(density),
            output: Arc::new(|x| x[0]),
            initializer: Arc::new(move |init_scale, stream| {
                (0..continuous_count).map(|_| init_scale * (4.0 * stream.uniform() - 2.0)).collect()
            }),
            conditionals: None,
            low_rank: None,
            proposals: None,
            log_evidence: 0.0,
            mean: 0.0,
        }
    }

    pub fn with_exact_values(self, log_evidence: f64, mean: f64) -> Self {
        Self { log_evidence, mean, ..self }
    }

    pub fn with_output(self, output: impl Fn(&[f64]) -> f64 + Send + Sync + 'static) -> Self {
        Self { output: Arc::new(output), ..self }
    }

    /// Draws to the ESS of `settings`, and refits after heavy-tailed weights, as the sampler does.
    pub fn run_scheme(&self, settings: &Settings, seed: u64) -> RunResult {
        let (mut target, context) = (self.clone(), Context::default());
        let mut population = Population::new(&mut target, settings, Stream::new(seed), context).unwrap();
        let (mut log_weights, mut values, mut ess) = (Vec::new(), Vec::new(), 0.0);
        let has_failed = population.diagnostic().is_some();
        while !has_failed && ess < settings.adaptation_target.ess && values.len() < MAX_DRAW_COUNT {
            let draw_count =
                ((settings.adaptation_target.ess - ess) / population.efficiency()).min(values.len().max(8000) as f64);
            let draws = population.draw(&mut target, draw_count.ceil() as usize, context).unwrap();
            log_weights.extend(draws.log_weights.iter().flat_map(|group| group.0));
            values.extend(draws.outputs.iter().flat_map(|group| group.0));
            ess = population.efficiency() * values.len() as f64;
            if population.diagnostic().is_some() && population.refit(&mut target, context).unwrap() {
                (log_weights, values, ess) = (Vec::new(), Vec::new(), 0.0);
            }
        }
        let weights = essaim_statistics::Weights::from_logs(&log_weights);
        let zip_draws = || std::iter::zip(weights.normalised(), &values);
        let mean: f64 = zip_draws().map(|(w, x)| w * x).sum();
        let tail_error = population.tail_error();
        let variance: f64 = zip_draws().map(|(w, x)| w * (w + tail_error * tail_error) * (x - mean).powi(2)).sum();
        let posterior_variance: f64 = zip_draws().map(|(w, x)| w * (x - mean).powi(2)).sum();
        let evidence = population.evidence();
        RunResult {
            z_scores: [
                (evidence.estimate - self.log_evidence) / evidence.se.max(1e-7),
                (mean - self.mean) / variance.sqrt(),
            ],
            relative_mean_se: (variance / posterior_variance).sqrt(),
            diagnostic: population.diagnostic(),
            population,
        }
    }
}

pub struct RunResult {
    /// The errors of the log evidence and of the mean, in their standard errors.
    pub z_scores: [f64; 2],
    /// The standard error of the mean, in posterior standard deviations.
    pub relative_mean_se: f64,
    pub diagnostic: Option<WeightDiagnostic>,
    pub population: Population,
}

impl RunResult {
    /// Asserts that the run has no diagnostic, and is within four standard errors of the exact values. The bound on
    /// the standard errors prevents an imprecise run from passing.
    #[track_caller]
    pub fn assert_accurate(&self, label: &str, max_se: f64) {
        assert_eq!(self.diagnostic, None, "{label}");
        let standard_errors = [self.population.evidence().se, self.relative_mean_se];
        assert!(standard_errors.iter().all(|&se| se < max_se), "{label}: standard errors {standard_errors:?}");
        assert!(self.z_scores.iter().all(|z| z.abs() < 4.0), "{label}: z-scores {:?}", self.z_scores);
    }
}

/// Asserts that the root mean square z-scores of the evidence and of the mean are each within three standard errors of
/// `expected_rms`, which is 1 for calibrated standard errors.
#[track_caller]
pub fn assert_rms_z_score(target: &TestTarget, settings: &Settings, seed_count: u64, expected_rms: f64) {
    let z_scores: Vec<[f64; 2]> = (0..seed_count).map(|seed| target.run_scheme(settings, seed).z_scores).collect();
    let relative_se = (2.0 * seed_count as f64).sqrt().recip();
    for (index, statistic) in ["evidence", "mean"].into_iter().enumerate() {
        let rms = (z_scores.iter().map(|z| z[index] * z[index]).sum::<f64>() / seed_count as f64).sqrt();
        assert!((rms / expected_rms - 1.0).abs() < 3.0 * relative_se, "{}, {statistic}: {rms}", target.name);
    }
}

fn extract_duals(point: &[Lanes], lane: usize) -> Vec<Dual> {
    point.iter().map(|value| value[lane].into()).collect()
}

impl Target for TestTarget {
    fn space(&self) -> &ParameterSpace {
        &self.space
    }
    fn clone_box(&self) -> Box<dyn Target> {
        Box::new(self.clone())
    }
    fn initialize_point(&mut self, point: &mut [Lanes], init_scale: f64, stream: &mut Stream) -> Mask {
        (0..LANES).for_each(|lane| columns::set_lane(point, lane, &(self.initializer)(init_scale, stream)));
        self.log_density(point).mask_where(f64::is_finite)
    }
    fn log_density(&mut self, point: &[Lanes]) -> Lanes {
        Lanes::from_fn(|lane| (self.density)(&extract_duals(point, lane)).0)
    }
    fn log_density_and_gradient(&mut self, point: &[Lanes], gradient: &mut [Lanes]) -> Lanes {
        for lane in 0..LANES {
            let mut x = extract_duals(point, lane);
            for (i, derivative) in gradient.iter_mut().enumerate().take(self.space.continuous_count) {
                x[i].1 = 1.0;
                derivative[lane] = (self.density)(&x).1;
                x[i].1 = 0.0;
            }
        }
        self.log_density(point)
    }
    fn write_outputs(&mut self, point: &[Lanes], _: &mut Stream, outputs: &mut [Lanes]) {
        outputs[0] = Lanes::from_fn(|lane| (self.output)(&columns::extract_lane(point, lane)));
    }
    fn find_conditionals(&self, _: &[usize]) -> Vec<Box<dyn Conditional>> {
        self.conditionals.as_ref().map_or_else(Vec::new, |factory| factory())
    }
    fn factorize_low_rank(&self, _: &[usize]) -> Option<Box<dyn LowRankLogDensity>> {
        self.low_rank.as_ref().map(|factory| factory())
    }
    fn proposals(&self) -> Vec<Box<dyn Proposal>> {
        self.proposals.as_ref().map_or_else(Vec::new, |factory| factory())
    }
}
