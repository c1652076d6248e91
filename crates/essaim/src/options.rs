//! What the user may choose about a run.

use std::path::PathBuf;

use essaim_compiler::{CompileOptions, Dialect, OptimizationLevel};
use essaim_data::Data;
use essaim_math::Stream;
use essaim_sampler::{KernelChoice, Method, Resampling, Scheme, Settings};
use essaim_target::resolve_thread_count;
use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::convergence::ConvergenceCriteria;

const DEFAULT_ESS: f64 = 1000.0;
/// The ESS that a run of fixed length must reach: the minimum at which R-hat and ESS are sound (Vehtari et al. 2021).
const FIXED_LENGTH_ESS: f64 = 400.0;
const DEFAULT_RHAT: f64 = 1.01;
const MAX_ESS: f64 = 1e8;
const MAX_THREAD_COUNT: usize = 4096;
/// The maximum count of iterations, draws or particles.
const MAX_COUNT: usize = 1_000_000_000;
/// Merging cuts the parts to one length and compares their chains, so each part aims beyond its fraction of the criteria.
const PART_ESS_MARGIN: f64 = 1.3;
const PART_RHAT_FRACTION: f64 = 0.4;

/// The options of a run, named as on the command line. Every one may be left at its default.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// Decides the few spellings whose meaning differs between BUGS engines. Without it, the dialect is inferred from
    /// the model, and a spelling that stays ambiguous is an error.
    pub dialect: Option<Dialect>,
    /// Variables, elements, ranges or `deviance`. None means the parameters and the derived scalars, less long arrays.
    pub monitor: Vec<String>,
    /// Makes a monitor that names nothing a warning, as it is in JAGS, and not an error.
    pub skip_unknown_monitors: bool,
    /// Sets of initial values, each perhaps partial, assigned to the chains round-robin. They are never needed.
    pub inits: Vec<Data>,
    /// The family of methods. Under `Auto`, a kernel or a proposal implies MCMC, and a scheme implies PMC.
    pub method: Method,
    /// The bulk effective sample size to reach: 1000, or 400 to pass a run of fixed length.
    pub ess: Option<f64>,
    /// The largest R-hat that passes: 1.01.
    pub rhat: Option<f64>,
    /// The seed. Without one, a random seed is drawn and recorded.
    pub seed: Option<u64>,
    /// The number of threads: one for each core. It never changes the draws.
    pub threads: Option<usize>,
    /// The number of chains: 8.
    pub chains: Option<usize>,
    /// The warm-up iterations of each chain.
    pub warmup: Option<usize>,
    /// Fixes the length of the run: the kept draws of each chain, or the weighted particles. With 0, it only warms up.
    pub draws: Option<usize>,
    /// The iterations for each kept draw.
    pub thin: Option<usize>,
    /// The seconds after which the run stops with the draws that it has.
    pub max_time: Option<f64>,
    /// Kernels in place of the planner's, each as `KIND[:NAME,…]`.
    pub kernel: Vec<String>,
    /// Proposals, each a BUGS statement in which a name on the right means the current value.
    pub proposal: Vec<String>,
    /// Turns the model rewrites off.
    pub as_written: bool,
    /// The scheme of PMC.
    pub scheme: Option<Scheme>,
    /// The particles in each round of PMC.
    pub particles: Option<usize>,
    /// Fixes the number of rounds of PMC.
    pub rounds: Option<usize>,
    /// How PMC resamples.
    pub resampling: Option<Resampling>,
    /// Records the log-likelihood of each observation, for LOO and WAIC.
    pub log_likelihood: bool,
    /// Records the deviance and Plummer's penalty, for DIC.
    pub dic: bool,
    /// Records a replicate of each observation, for predictive checks.
    pub predictive: bool,
    /// Ignores the observations, so that everything is drawn from the prior.
    pub prior_only: bool,
    /// The variables that keep their values in the data as constants, with their distributions dropped.
    pub fixed: Vec<String>,
    /// The directory for the results and the checkpoints. One that holds other files is refused.
    pub out: Option<PathBuf>,
    /// Also writes CODA files in that directory.
    pub coda: bool,
    /// Shows the labels of the data's groups in the report.
    pub report_labels: bool,
    /// The command or call that reproduces the run, to show in the report.
    pub command: Option<String>,
    /// Which part this is, of a run that [`Options::split`] divided.
    pub part: Option<Part>,
}

/// One of several independent runs that [`crate::Fit::merge`] will join.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    /// Its number, from 0.
    pub index: usize,
    /// How many there are.
    pub of: usize,
}

/// How [`crate::Fit::extend`] continues a run. The default completes the original request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Extension {
    /// A new effective sample size to reach.
    pub ess: Option<f64>,
    /// A new limit on R-hat.
    pub rhat: Option<f64>,
    /// Adds this many kept draws to each chain.
    pub draws: Option<usize>,
    /// Drops the earlier draws. The chains still go on from where they stopped. The options that follow, up to
    /// `predictive`, need it.
    pub discard: bool,
    /// First moves the chains on by this many draws, and keeps none of them.
    pub skip: usize,
    /// Keeps one in this many of the draws that the first run would keep.
    pub thin: Option<usize>,
    /// Other monitors.
    pub monitor: Option<Vec<String>>,
    /// Replaces [`Options::log_likelihood`].
    pub log_likelihood: Option<bool>,
    /// Replaces [`Options::dic`].
    pub dic: Option<bool>,
    /// Replaces [`Options::predictive`].
    pub predictive: Option<bool>,
    /// The seconds that this call may take.
    pub max_time: Option<f64>,
    /// The number of threads: one for each core.
    pub threads: Option<usize>,
    /// The directory for the results and the checkpoints.
    pub out: Option<PathBuf>,
}

impl Options {
    /// The options of `parts` independent runs that together do this one's job, wherever each is run.
    ///
    /// Each has chains of its own, and a fraction of the effective sample size. None writes a directory.
    pub fn split(&self, parts: usize) -> Result<Vec<Self>, Error> {
        check_range("the number of parts", Some(parts), 1, MAX_THREAD_COUNT)?;
        let common = Self { out: None, ..self.settled()? };
        Ok((0..parts).map(|index| Self { part: Some(Part { index, of: parts }), ..common.clone() }).collect())
    }

    /// Checks the options, and fills in the seed and the method that they imply.
    pub fn settled(&self) -> Result<Self, Error> {
        self.validate()?;
        let has_pmc_options =
            self.scheme.is_some() || self.particles.or(self.rounds).is_some() || self.resampling.is_some();
        let method = match self.method {
            Method::Auto if has_pmc_options => Method::Pmc,
            Method::Auto if !self.kernel.is_empty() || !self.proposal.is_empty() => Method::Mcmc,
            Method::Mcmc if has_pmc_options => {
                return Err(Error::Usage("scheme, particles, rounds and resampling belong to the method pmc".into()));
            }
            method => method,
        };
        Ok(Self { method, seed: Some(self.seed.map_or_else(generate_seed, Ok)?), ..self.clone() })
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        if let Some(name) = essaim_math::SimdLevel::find_unknown_request() {
            return Err(Error::Usage(format!("ESSAIM_SIMD must be avx512, avx2, native or baseline, not {name:?}")));
        }
        check_range("ess", self.ess, 1.0, MAX_ESS)?;
        check_range("rhat", self.rhat, 1.001, 100.0)?;
        check_range("max-time", self.max_time, 0.0, 1e9)?;
        check_range("threads", self.threads, 1, MAX_THREAD_COUNT)?;
        check_range("chains", self.chains, 1, 1_000_000)?;
        check_range("warmup", self.warmup, 0, MAX_COUNT)?;
        check_range("draws", self.draws, 0, MAX_COUNT)?;
        check_range("thin", self.thin, 1, MAX_COUNT)?;
        check_range("particles", self.particles, 1, MAX_COUNT)?;
        check_range("rounds", self.rounds, 1, MAX_COUNT)?;
        if let Some(part) = self.part {
            check_range("the number of parts", Some(part.of), 1, MAX_THREAD_COUNT)?;
            check_range("the part's index", Some(part.index), 0, part.of - 1)?;
        }
        self.parse_kernels().map(drop)
    }

    pub(crate) fn convergence_criteria(&self) -> ConvergenceCriteria {
        let is_fixed = self.draws.or(self.rounds).is_some();
        let ess = self.ess.unwrap_or(if is_fixed { FIXED_LENGTH_ESS } else { DEFAULT_ESS });
        let rhat = self.rhat.unwrap_or(DEFAULT_RHAT);
        match self.part {
            Some(Part { of: parts @ 2.., .. }) if !is_fixed => ConvergenceCriteria {
                ess: PART_ESS_MARGIN * ess / parts as f64,
                rhat: 1.0 + PART_RHAT_FRACTION * (rhat - 1.0),
            },
            _ => ConvergenceCriteria { ess, rhat },
        }
    }

    fn parse_kernels(&self) -> Result<Vec<KernelChoice>, Error> {
        self.kernel.iter().map(|text| Ok(text.parse()?)).collect()
    }

    pub(crate) fn to_compile_options(&self) -> Result<CompileOptions, Error> {
        let kernels = self.parse_kernels()?;
        let samples_every_variable = matches!(self.scheme, Some(Scheme::Completion | Scheme::RaoBlackwell))
            || (!self.proposal.is_empty() && self.method != Method::Pmc)
            || kernels.iter().any(|kernel| kernel.names.is_empty());
        let optimization_level = match self.method {
            _ if self.as_written => OptimizationLevel::AsWritten,
            _ if samples_every_variable => OptimizationLevel::PreserveLatentVariables,
            Method::Auto => OptimizationLevel::Full,
            Method::Mcmc | Method::Pmc => OptimizationLevel::PreserveParameters,
        };
        Ok(CompileOptions {
            dialect: self.dialect,
            monitors: self.monitor.clone(),
            skip_unknown_monitors: self.skip_unknown_monitors,
            inits: self.inits.clone(),
            optimization_level,
            pinned: kernels.into_iter().flat_map(|kernel| kernel.names).collect(),
            proposals: self.proposal.clone(),
            pointwise: self.log_likelihood,
            replicates: self.predictive,
            deviance: self.dic,
            prior_only: self.prior_only,
            fixed: self.fixed.clone(),
            seed: self.seed.unwrap_or_default(),
            thread_count: resolve_thread_count(self.threads),
            ..CompileOptions::default()
        })
    }

    pub(crate) fn to_sampler_settings(&self) -> Result<Settings, Error> {
        // Parts share the compiler's seed, so that they have one target, and differ in the sampler's.
        let mut seed = self.seed.unwrap_or_default();
        let mut seed_stream = Stream::new(seed);
        for _ in 0..self.part.map_or(0, |part| part.index) {
            seed = seed_stream.next_u64();
        }
        Ok(Settings {
            method: self.method,
            target_ess: self.convergence_criteria().ess,
            chain_count: self.chains,
            warmup_iterations: self.warmup,
            // A fixed number of draws from the user's kernel is that many of its iterations.
            thin: self
                .thin
                .or((self.draws.is_some() && !(self.kernel.is_empty() && self.proposal.is_empty())).then_some(1)),
            seed,
            has_initial_values: !self.inits.is_empty(),
            kernels: self.parse_kernels()?,
            scheme: self.scheme.unwrap_or_default(),
            particle_count: self.particles,
            round_count: self.rounds,
            resampling: self.resampling.unwrap_or_default(),
        })
    }
}

impl Extension {
    /// The options of a run that has `retained_count` draws in each chain, after this extension.
    pub(crate) fn apply(&self, earlier: &Options, retained_count: usize) -> Result<Options, Error> {
        let changes_columns = self.monitor.is_some() || self.log_likelihood.or(self.dic).or(self.predictive).is_some();
        if !self.discard && (changes_columns || self.skip > 0 || self.thin.is_some()) {
            return Err(Error::Usage("to skip, thin or record other values, discard the earlier draws".into()));
        }
        check_range("skip", Some(self.skip), 0, MAX_COUNT)?;
        check_range("thin", self.thin, 1, MAX_COUNT)?;
        let draws = match self.draws {
            Some(count) => Some(if self.discard { count } else { count.saturating_add(retained_count) }),
            None => earlier.draws.filter(|_| self.ess.or(self.rhat).is_none()),
        };
        let options = Options {
            ess: self.ess.or(earlier.ess),
            rhat: self.rhat.or(earlier.rhat),
            draws,
            monitor: self.monitor.clone().unwrap_or_else(|| earlier.monitor.clone()),
            log_likelihood: self.log_likelihood.unwrap_or(earlier.log_likelihood),
            dic: self.dic.unwrap_or(earlier.dic),
            predictive: self.predictive.unwrap_or(earlier.predictive),
            max_time: self.max_time,
            threads: self.threads,
            out: self.out.clone(),
            ..earlier.clone()
        };
        options.validate()?;
        Ok(options)
    }
}

/// A seed short enough to retype, and to be an integer in R.
pub(crate) fn generate_seed() -> Result<u64, Error> {
    Ok(getrandom::u64().map_err(|error| Error::Sampling(format!("found no random seed: {error}")))? >> 33)
}

/// Rejects a value outside its range, and NaN.
pub(crate) fn check_range<T>(name: &str, value: Option<T>, min: T, max: T) -> Result<(), Error>
where
    T: PartialOrd + std::fmt::Display,
{
    match value {
        Some(value) if !(min <= value && value <= max) => {
            Err(Error::Usage(format!("{name} must be from {min} to {max}, not {value}")))
        }
        _ => Ok(()),
    }
}
