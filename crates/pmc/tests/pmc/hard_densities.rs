//! Standard evidence benchmarks and variants of them, as densities without gradients under a uniform prior on a box.

use std::f64::consts::{PI, TAU};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use essaim_math::vector::LN_SQRT_2PI;
use essaim_math::{LANES, Lanes, Mask, Stream, columns};
use essaim_pmc::{AdaptationTarget, Context, Population, Settings};
use essaim_target::{IntervalBijector, JointPrior, ParameterSpace, Target};

const TARGET_ESS: f64 = 1000.0;

type LogDensity = dyn Fn(&[f64]) -> f64 + Send + Sync;

#[derive(Clone)]
struct BoxTarget {
    space: ParameterSpace,
    bounds: Vec<[f64; 2]>,
    log_density: Arc<LogDensity>,
    log_integral: f64,
    evaluation_count: Arc<AtomicU64>,
}

impl BoxTarget {
    fn new(
        bounds: Vec<[f64; 2]>,
        log_integral: f64,
        log_density: impl Fn(&[f64]) -> f64 + Send + Sync + 'static,
    ) -> Self {
        let density_cost = (LANES * (200 + 20 * bounds.len())) as f64;
        let space = ParameterSpace { continuous_count: bounds.len(), density_cost, ..ParameterSpace::default() };
        Self { space, bounds, log_density: Arc::new(log_density), log_integral, evaluation_count: Arc::default() }
    }

    /// Maps the arguments through `transform`, which must preserve volume and leave the mass within the bounds.
    fn transform_arguments(self, transform: impl Fn(&[f64]) -> Vec<f64> + Send + Sync + 'static) -> Self {
        let log_density = self.log_density;
        Self::new(self.bounds, self.log_integral, move |x| log_density(&transform(x)))
    }

    /// Draws to [`TARGET_ESS`], and refits as the sampler does.
    fn run_population(&self, seed: u64) -> Population {
        let (mut target, context) = (self.clone(), Context::default());
        let adaptation_target = AdaptationTarget { ess: TARGET_ESS, cost_budget: f64::INFINITY };
        let settings = Settings { adaptation_target, ..Settings::default() };
        let mut population = Population::new(&mut target, &settings, Stream::new(seed), context).unwrap();
        loop {
            if population.diagnostic().is_some() {
                if !population.refit(&mut target, context).unwrap() {
                    return population;
                }
            } else if population.ess() < TARGET_ESS {
                let draw_count = (TARGET_ESS - population.ess()) / population.efficiency();
                population.draw(&mut target, draw_count.ceil() as usize, context).unwrap();
            } else {
                return population;
            }
        }
    }

    #[track_caller]
    fn assert_exact_evidence(&self, max_evaluation_count: u64) {
        let population = self.run_population(1);
        let evidence = population.evidence();
        assert_eq!(population.diagnostic(), None);
        assert!(evidence.se < 0.05, "{evidence:?}");
        assert!((evidence.estimate - self.log_integral).abs() < 4.0 * evidence.se, "{evidence:?}");
        assert_eq!(population.evaluation_count(), self.evaluation_count.load(Ordering::Relaxed));
        assert!(population.evaluation_count() < max_evaluation_count, "{}", population.evaluation_count());
    }
}

impl Target for BoxTarget {
    fn space(&self) -> &ParameterSpace {
        &self.space
    }

    fn clone_box(&self) -> Box<dyn Target> {
        Box::new(self.clone())
    }

    fn initialize_point(&mut self, point: &mut [Lanes], init_scale: f64, stream: &mut Stream) -> Mask {
        point.fill_with(|| Lanes::from_fn(|_| init_scale * (4.0 * stream.uniform() - 2.0)));
        Mask::ALL
    }

    fn log_density(&mut self, point: &[Lanes]) -> Lanes {
        self.evaluation_count.fetch_add(LANES as u64, Ordering::Relaxed);
        Lanes::from_fn(|lane| {
            let (mut values, mut log_jacobian) = (columns::extract_lane(point, lane), 0.0);
            for (value, &bounds) in values.iter_mut().zip(&self.bounds) {
                let (constrained, term) = IntervalBijector(bounds).constrain(*value);
                (*value, log_jacobian) = (constrained, log_jacobian + term);
            }
            (self.log_density)(&values) + log_jacobian
        })
    }

    fn write_outputs(&mut self, _: &[Lanes], _: &mut Stream, _: &mut [Lanes]) {}

    fn find_joint_prior(&self) -> Option<Box<dyn JointPrior>> {
        Some(Box::new(LogisticPrior(self.bounds.clone())))
    }
}

/// The uniform distribution on a box, in unconstrained coordinates.
struct LogisticPrior(Vec<[f64; 2]>);

impl JointPrior for LogisticPrior {
    fn draw_points(&mut self, points: &mut [Lanes], stream: &mut Stream) {
        points.fill_with(|| Lanes::from_fn(|_| (stream.uniform().recip() - 1.0).ln()));
    }

    fn log_densities(&mut self, points: &[Lanes], densities: &mut [Lanes]) {
        let dimension = points.len() / densities.len();
        for (density, point) in densities.iter_mut().zip(points.chunks(dimension)) {
            let terms = point.iter().map(|value| value.map(|value| IntervalBijector([0.0, 1.0]).constrain(value).1));
            *density = terms.fold(Lanes::ZERO, |sum, term| sum + term);
        }
    }

    fn constrain_points(&self, points: &mut [Lanes]) {
        for (values, &bounds) in points.iter_mut().zip(self.0.iter().cycle()) {
            *values = values.map(|value| IntervalBijector(bounds).constrain(value).0);
        }
    }
}

fn log_normal(value: f64, mean: f64, std_dev: f64) -> f64 {
    -0.5 * ((value - mean) / std_dev).powi(2) - std_dev.ln() - LN_SQRT_2PI
}

fn log_sum_exp(terms: &[f64]) -> f64 {
    let max = terms.iter().copied().fold(f64::MIN, f64::max);
    max + terms.iter().map(|term| (term - max).exp()).sum::<f64>().ln()
}

fn integrate_midpoints([lower, upper]: [f64; 2], integrand: impl Fn(f64) -> f64) -> f64 {
    const NODE_COUNT: usize = 4000;
    let step = (upper - lower) / NODE_COUNT as f64;
    step * (0..NODE_COUNT).map(|index| integrand(lower + (index as f64 + 0.5) * step)).sum::<f64>()
}

fn build_shells(dimension: usize) -> BoxTarget {
    let half_dimension = dimension as f64 / 2.0;
    let radial = integrate_midpoints([0.8, 3.2], |r| r.powi(dimension as i32 - 1) * log_normal(r, 2.0, 0.1).exp());
    let log_integral = (4.0 * radial).ln() + half_dimension * PI.ln() - libm::lgamma(half_dimension);
    BoxTarget::new(vec![[-6.0, 6.0]; dimension], log_integral, |x| {
        let squares: f64 = x[1..].iter().map(|x| x * x).sum();
        log_sum_exp(&[-3.5, 3.5].map(|center| log_normal((squares + (x[0] - center).powi(2)).sqrt(), 2.0, 0.1)))
    })
}

fn build_rosenbrock_chain(dimension: usize) -> BoxTarget {
    BoxTarget::new(vec![[-5.0, 5.0]; dimension], 0.0, |x| {
        let links = x.array_windows().map(|&[parent, child]| log_normal(child, parent * parent - 1.0, 0.1));
        log_normal(x[0], 0.0, 0.3) + links.sum::<f64>()
    })
}

fn build_funnel(dimension: usize) -> BoxTarget {
    let integral = integrate_midpoints([-15.0, 15.0], |v| {
        log_normal(v, 0.0, 3.0).exp() * libm::erf(50.0 / (2.0 * v.exp()).sqrt()).powi(dimension as i32 - 1)
    });
    let mut bounds = vec![[-50.0, 50.0]; dimension];
    bounds[0] = [-15.0, 15.0];
    BoxTarget::new(bounds, integral.ln(), |x| {
        let std_dev = (0.5 * x[0]).exp();
        log_normal(x[0], 0.0, 3.0) + x[1..].iter().map(|&x| log_normal(x, 0.0, std_dev)).sum::<f64>()
    })
}

fn build_log_gamma_mixture(dimension: usize) -> BoxTarget {
    BoxTarget::new(vec![[-30.0, 30.0]; dimension], 4.0f64.ln(), move |x| {
        let log_gamma = |x: f64, location: f64| x - location - (x - location).exp();
        let (skewed, normal) = x[2..].split_at(dimension / 2 - 1);
        log_sum_exp(&[-10.0, 10.0].map(|location| log_gamma(x[0], location)))
            + log_sum_exp(&[-10.0, 10.0].map(|mean| log_normal(x[1], mean, 1.0)))
            + skewed.iter().map(|&x| log_gamma(x, 10.0)).sum::<f64>()
            + normal.iter().map(|&x| log_normal(x, 10.0, 1.0)).sum::<f64>()
    })
}

/// Four isotropic normals, whose weights decrease as their widths increase.
fn build_normal_mixture(means: [Vec<f64>; 4], std_devs: [f64; 4]) -> BoxTarget {
    BoxTarget::new(vec![[-10.0, 10.0]; means[0].len()], 0.0, move |x| {
        log_sum_exp(&[0, 1, 2, 3].map(|k| {
            let squares: f64 = x.iter().zip(&means[k]).map(|(x, mean)| (x - mean).powi(2)).sum();
            (0.4 - 0.1 * k as f64).ln() - 0.5 * squares / std_devs[k].powi(2)
                + x.len() as f64 * log_normal(0.0, 0.0, std_devs[k])
        }))
    })
}

fn build_aligned_mixture(dimension: usize) -> BoxTarget {
    let corners = [[5.0, 5.0], [5.0, -5.0], [-5.0, 5.0], [-5.0, -5.0]];
    let means = corners.map(|corner| (0..dimension).map(|axis| corner.get(axis).copied().unwrap_or(0.0)).collect());
    build_normal_mixture(means, [0.4, 0.6, 0.8, 1.0])
}

fn build_scattered_mixture(dimension: usize, std_devs: [f64; 4]) -> BoxTarget {
    let mut stream = Stream::new(7);
    let means = [(); 4].map(|()| (0..dimension).map(|_| 10.0 * stream.uniform() - 5.0).collect());
    build_normal_mixture(means, std_devs)
}

/// The bounds split the single mode into 2^`phase_count` regions.
fn build_phases(phase_count: usize) -> BoxTarget {
    let log_phase = |x: f64| 50.0 * ((x - 0.05).cos() - 1.0);
    let log_integral = phase_count as f64 * integrate_midpoints([0.0, TAU], |x| log_phase(x).exp()).ln();
    let bounds = [vec![[0.0, TAU]; phase_count], vec![[-5.0, 5.0]; 2]].concat();
    BoxTarget::new(bounds, log_integral, move |x| {
        let (phases, normals) = x.split_at(phase_count);
        phases.iter().map(|&x| log_phase(x)).sum::<f64>()
            + normals.iter().map(|&value| log_normal(value, x[0].sin(), 0.2)).sum::<f64>()
    })
}

fn permute_coordinates(x: &[f64]) -> Vec<f64> {
    (0..x.len()).map(|index| x[(3 * index + 5) % x.len()]).collect()
}

/// A Householder reflection, which mixes every coordinate with every other.
fn reflect_coordinates(x: &[f64]) -> Vec<f64> {
    let projection = 2.0 * x.iter().sum::<f64>() / x.len() as f64;
    x.iter().map(|x| x - projection).collect()
}

#[test]
fn integrates_shells() {
    build_shells(10).assert_exact_evidence(50_000);
}

#[test]
fn integrates_curved_ridge_in_any_order() {
    build_rosenbrock_chain(8).transform_arguments(permute_coordinates).assert_exact_evidence(100_000);
}

#[test]
fn integrates_rotated_ridge() {
    build_rosenbrock_chain(5).transform_arguments(reflect_coordinates).assert_exact_evidence(100_000);
}

#[test]
fn integrates_funnel() {
    build_funnel(10).assert_exact_evidence(60_000);
}

#[test]
fn reaches_deep_into_neck_of_funnel() {
    const SEED_COUNT: u64 = 4;
    // One draw in 200 has a log variance below −7.7.
    let (funnel, mut stream) = (build_funnel(10), Stream::new(1));
    let log_variance = -7.7f64;
    for seed in 1..=SEED_COUNT {
        let population = funnel.run_population(seed);
        let mut point: Vec<Lanes> =
            (0..10).map(|_| Lanes::from_fn(|_| stream.normal() * (0.5 * log_variance).exp())).collect();
        point[0] = Lanes::splat(log_variance);
        for (values, &bounds) in point.iter_mut().zip(&funnel.bounds) {
            *values = values.map(|value| IntervalBijector(bounds).unconstrain(value));
        }
        let mut log_proposal = [Lanes::ZERO];
        population.fixed_proposal().unwrap().log_densities(&point, &mut log_proposal);
        let log_weights = funnel.clone().log_density(&point) - log_proposal[0] - funnel.log_integral;
        assert!(log_weights.sum() / (LANES as f64) < 3.0, "seed {seed}: {log_weights:?}");
    }
}

#[test]
fn integrates_skewed_modes() {
    build_log_gamma_mixture(6).assert_exact_evidence(150_000);
}

#[test]
fn integrates_modes_split_by_bounds() {
    build_phases(6).assert_exact_evidence(60_000);
}

#[test]
fn integrates_narrow_modes_along_axes() {
    build_aligned_mixture(10).assert_exact_evidence(200_000);
}

#[test]
fn integrates_scattered_narrow_modes() {
    build_scattered_mixture(10, [0.6, 0.7, 0.8, 0.9]).assert_exact_evidence(200_000);
}

#[test]
fn integrates_modes_too_narrow_for_population() {
    build_scattered_mixture(10, [0.45, 0.45, 0.5, 1.0]).assert_exact_evidence(200_000);
}

#[test]
fn integrates_shells_in_few_dimensions_without_adapting_mixture() {
    build_shells(3).assert_exact_evidence(50_000);
}
