//! A posterior given as a closure.

mod target;
mod transform;

use std::collections::HashSet;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use essaim_compiler::{Description, Output, Role, VariableDescription};

use super::CompiledProblem;
use crate::options::check_range;
use crate::variables::{Variable, group_variables, parse_output_name};
use crate::{CallbackError, Error, Options};

const MAX_DIMENSION: usize = 10_000_000;

type LogDensityFn = dyn Fn(&[f64], &mut [f64]) -> Result<(), CallbackError> + Send + Sync;
type GradientFn = dyn Fn(&[f64], &mut [f64], &mut [f64]) -> Result<(), CallbackError> + Send + Sync;
type InitializerFn = dyn Fn(u64, &mut [f64]) -> Result<(), CallbackError> + Send + Sync;

#[derive(Clone)]
struct Prior {
    log_density: Arc<LogDensityFn>,
    draw: Arc<InitializerFn>,
}

/// A log density over a batch of points. Clones share its closures.
///
/// Points lie one after another in one slice. They are always finite and strictly within the bounds. A log density
/// of −∞ marks an impossible point. The first error that a closure returns ends the run.
///
/// ```
/// use essaim::{Density, Method, Options};
///
/// // x e^(−2x) on x > 0: a gamma distribution with mean 1, whose integral is 1/4.
/// let gamma = Density::new(1, |points, densities| {
///     for (x, density) in points.iter().zip(densities) {
///         *density = x.ln() - 2.0 * x;
///     }
///     Ok(())
/// })
/// .bounds(vec![(0.0, f64::INFINITY)]);
///
/// let fit = gamma.run(&Options { method: Method::Pmc, seed: Some(1), ..Options::default() })?;
/// let evidence = fit.log_evidence().expect("PMC estimates it");
/// assert!((evidence.estimate - 0.25_f64.ln()).abs() < 5.0 * evidence.se);
/// # Ok::<(), essaim::Error>(())
/// ```
#[derive(Clone)]
pub struct Density {
    dimension: usize,
    log_density: Arc<LogDensityFn>,
    gradient: Option<Arc<GradientFn>>,
    initializer: Option<Arc<InitializerFn>>,
    prior: Option<Prior>,
    bounds: Option<Vec<(f64, f64)>>,
    periodic_indices: Vec<usize>,
    names: Option<Vec<String>>,
    cost: f64,
}

impl Density {
    /// `log_density(points, densities)` writes one log density, up to a constant, for each point.
    pub fn new(
        dimension: usize,
        log_density: impl Fn(&[f64], &mut [f64]) -> Result<(), CallbackError> + Send + Sync + 'static,
    ) -> Self {
        let cost = 200.0 + 20.0 * dimension as f64;
        Self {
            dimension,
            log_density: Arc::new(log_density),
            gradient: None,
            initializer: None,
            prior: None,
            bounds: None,
            periodic_indices: Vec::new(),
            names: None,
            cost,
        }
    }

    /// `log_density_and_gradient(points, densities, gradients)` writes the log densities, and their gradients laid out as the points are.
    #[must_use]
    pub fn gradient(
        self,
        log_density_and_gradient: impl Fn(&[f64], &mut [f64], &mut [f64]) -> Result<(), CallbackError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self { gradient: Some(Arc::new(log_density_and_gradient)), ..self }
    }

    /// The lower and upper bound of each coordinate. Either may be infinite.
    #[must_use]
    pub fn bounds(self, bounds: Vec<(f64, f64)>) -> Self {
        Self { bounds: Some(bounds), ..self }
    }

    /// A normalised prior, which makes the density's own closure the log likelihood. `log_prior` writes log densities,
    /// and `draw(seed, points)` writes independent draws that depend on the seed alone.
    ///
    /// PMC can anneal from it, and the likelihood is never evaluated outside its support. A [`Self::gradient`] is still
    /// that of the sum of the two logarithms.
    #[must_use]
    pub fn prior(
        self,
        log_prior: impl Fn(&[f64], &mut [f64]) -> Result<(), CallbackError> + Send + Sync + 'static,
        draw: impl Fn(u64, &mut [f64]) -> Result<(), CallbackError> + Send + Sync + 'static,
    ) -> Self {
        Self { prior: Some(Prior { log_density: Arc::new(log_prior), draw: Arc::new(draw) }), ..self }
    }

    /// The coordinates, counted from 0, whose two finite bounds are one point, as those of an angle are.
    #[must_use]
    pub fn periodic(self, indices: Vec<usize>) -> Self {
        Self { periodic_indices: indices, ..self }
    }

    /// `draw(seed, points)` writes dispersed initial points, such as draws from the prior, that depend on the seed
    /// alone. Without it, points start near 0 or spread between their bounds.
    #[must_use]
    pub fn start(self, draw: impl Fn(u64, &mut [f64]) -> Result<(), CallbackError> + Send + Sync + 'static) -> Self {
        Self { initializer: Some(Arc::new(draw)), ..self }
    }

    /// The name of each coordinate, such as `mu` or `b[2,1]`. Without them, they are `x[1]`, `x[2]` and so on.
    #[must_use]
    pub fn names(self, names: Vec<String>) -> Self {
        Self { names: Some(names), ..self }
    }

    /// About how many nanoseconds one point takes. It sets how large batches are, when threads are used, and how soon
    /// a run that cannot converge is aborted. It is an estimate, and not a timing, so that a seed always gives the same draws.
    #[must_use]
    pub fn cost(self, nanoseconds: f64) -> Self {
        Self { cost: nanoseconds, ..self }
    }

    pub(crate) fn compile(&self, options: &Options) -> Result<CompiledProblem, Error> {
        let list_lengths = [options.monitor.len(), options.inits.len(), options.proposal.len()];
        if list_lengths != [0; 3] || options.log_likelihood || options.dic || options.predictive || options.prior_only {
            let options = "monitors, inits, proposals, the log-likelihood, DIC, predictive checks and prior draws";
            return Err(Error::Usage(format!("{options} need a BUGS model, and not a density")));
        }
        check_range("the dimension", Some(self.dimension), 1, MAX_DIMENSION)?;
        check_range("the cost", Some(self.cost), 1.0, 1e15)?;
        let outputs = self.build_outputs()?;
        let bounds = self.bounds.clone().unwrap_or_else(|| vec![(f64::NEG_INFINITY, f64::INFINITY); self.dimension]);
        self.check_length("pairs of bounds", bounds.len())?;
        for (output, &(lower, upper)) in outputs.iter().zip(&bounds) {
            if lower.partial_cmp(&upper) != Some(std::cmp::Ordering::Less) {
                let name = output.name();
                return Err(Error::Usage(format!("the bounds of {name}, {lower} and {upper}, leave it no value")));
            }
        }
        let is_bounded = |index: &usize| bounds.get(*index).is_some_and(|(lower, upper)| (upper - lower).is_finite());
        if let Some(&index) = self.periodic_indices.iter().find(|index| !is_bounded(index)) {
            return Err(Error::Usage(match outputs.get(index) {
                Some(output) => format!("{} is periodic, so it needs two finite bounds", output.name()),
                None => format!("the periodic index {index} is not below the dimension, {}", self.dimension),
            }));
        }
        let describe_variable = |variable: Variable| VariableDescription {
            unknown: variable.columns.len(),
            extents: if variable.extents.is_empty() { vec![1] } else { variable.extents },
            name: variable.name,
            ..Default::default()
        };
        let variables = group_variables(&outputs, Role::Monitor).into_iter().map(describe_variable).collect();
        let names = outputs.iter().map(Output::name).collect();
        let transform = transform::CoordinateTransform::new(&bounds, &self.periodic_indices);
        let target = Box::new(target::DensityTarget::new(self.clone(), transform, names));
        let (callback_error, counter) = (target.callback_error.clone(), Some(target.counter.clone()));
        let bounded_outputs = (0..self.dimension).filter(is_bounded).collect();
        let description = Description { variables, bounded_outputs, ..Default::default() };
        Ok(CompiledProblem { target, outputs, description, warnings: Vec::new(), callback_error, counter })
    }

    fn build_outputs(&self) -> Result<Vec<Output>, Error> {
        let default_names = || (1..=self.dimension).map(|index| format!("x[{index}]")).collect();
        let names = self.names.clone().unwrap_or_else(default_names);
        self.check_length("names", names.len())?;
        let mut seen = HashSet::new();
        let parse_name = |name: &String| {
            let output = parse_output_name(name);
            // Anything else could be taken for a formula when draws.csv is opened in a spreadsheet.
            let is_identifier = output.variable.starts_with(char::is_alphabetic)
                && output.variable.chars().all(|character| character.is_alphanumeric() || "._ ".contains(character));
            match (is_identifier, seen.insert(output.name())) {
                (false, _) => Err(Error::Usage(format!("{name:?} is not a name such as mu, log_sd or b[2,1]"))),
                (_, false) => Err(Error::Usage(format!("two coordinates are called {name}"))),
                _ => Ok(output),
            }
        };
        names.iter().map(parse_name).collect()
    }

    fn check_length(&self, item_name: &str, count: usize) -> Result<(), Error> {
        if count == self.dimension {
            return Ok(());
        }
        Err(Error::Usage(format!("the density has {} coordinates, but {count} {item_name}", self.dimension)))
    }
}

impl fmt::Debug for Density {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Density").field("dimension", &self.dimension).finish_non_exhaustive()
    }
}

/// The numbers of points that were passed to a user's closure, without and with the gradient. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct EvaluationCounter(Arc<[AtomicU64; 2]>);

impl EvaluationCounter {
    fn add_densities(&self, count: usize) {
        self.0[0].fetch_add(count as u64, Ordering::Relaxed);
    }

    fn add_gradients(&self, count: usize) {
        self.0[1].fetch_add(count as u64, Ordering::Relaxed);
    }

    /// Returns both counts, and resets them.
    pub fn take_counts(&self) -> [u64; 2] {
        self.0.each_ref().map(|count| count.swap(0, Ordering::Relaxed))
    }
}

/// The first error of a user's closure, on its way from any thread to the run's.
#[derive(Clone, Default)]
pub(crate) struct CallbackErrorSlot(Arc<Mutex<Option<CallbackError>>>);

impl CallbackErrorSlot {
    fn lock_slot(&self) -> std::sync::MutexGuard<'_, Option<CallbackError>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_error(&self) -> bool {
        self.lock_slot().is_some()
    }

    /// Makes a call, unless an earlier one failed. Returns whether it succeeded.
    fn try_call(&self, call: impl FnOnce() -> Result<(), CallbackError>) -> bool {
        if self.has_error() {
            return false;
        }
        let Err(error) = call() else { return true };
        self.lock_slot().get_or_insert(error);
        false
    }

    pub fn take_error(&self) -> Result<(), Error> {
        self.lock_slot().take().map_or(Ok(()), |error| Err(Error::Callback(error)))
    }
}
