//! A Bayesian engine that runs BUGS models by MCMC and Population Monte Carlo.
//!
//! A [`Model`] is parsed once and run on any [`Data`]. A run needs no starting values and no tuning: it goes on until
//! the precision in [`Options`] is reached, and its [`Fit`] says whether the answer can be trusted.
//!
//! ```
//! use essaim::{Array, Data, Model, Options};
//!
//! let model = Model::parse("model { cured ~ dbin(p, 100); p ~ dbeta(1, 1) }")?;
//! let mut data = Data::default();
//! data.insert("cured", Array::scalar(39.0));
//!
//! let fit = model.run(&data, &Options { seed: Some(1), ..Options::default() })?;
//! let p = fit.summary("p").expect("parameters are monitored by default");
//! assert!(fit.verdict().is_reliable());
//! assert!((p.mean - 40.0 / 102.0).abs() < 5.0 * p.mcse);
//! # Ok::<(), essaim::Error>(())
//! ```
//!
//! A [`Density`] is a posterior given as a closure. It runs under the same loop, with the same options.
//!
//! | to | call |
//! |---|---|
//! | check a model without sampling | [`Model::check`], [`Model::check_watched`] |
//! | read data files | [`read_data`] |
//! | follow or stop a run | [`Model::run_watched`] |
//! | keep a fit, and go on later | [`Fit::save`], [`Fit::load`], [`Fit::to_bytes`], [`Fit::extend`], [`Fit::resume`] |
//! | spread a run over machines | [`Options::split`], [`Fit::merge`] |
//! | read a fit | [`Fit::results`], [`Fit::estimates`], [`Fit::array`], [`Fit::report`] |
//! | predict at new data | [`Fit::predict`] |
//! | find out why a fit is unreliable | [`Fit::verdict`], [`Fit::diagnostics`] |
//! | summarise another engine's draws | [`Fit::open`] |
//! | compare models | [`Fit::criteria`], [`compare`] |
//! | reuse a fit by reweighting | [`Fit::update`], [`Fit::measure_sensitivity`], [`Fit::cross_validate`] |
//! | compare and study methods | [`Model::race`], [`Model::converge`] |
//! | draw from the prior | [`Model::simulate`], [`Model::simulate_data`] |
//! | stand in for JAGS | [`jags`] |
//! | analyse a finite chain, or draw variates | [`markov`], [`variates`] |

// Imports run in one direction: options, progress, problem, fit, storage, run, tools, text.
mod convergence;
mod fit;
mod linear_dependence;
mod options;
mod problem;
mod progress;
mod run;
mod storage;
pub mod text;
mod tools;
mod variables;

use std::io;
use std::path::{Path, PathBuf};

pub use essaim_compiler::{Description, Dialect, JOINT_LOG_DENSITY, Output, Role, ScalarPrior, VariableDescription};
pub use essaim_data::{self as data, Array, Data, DataError};
pub use essaim_diagnostics::{Diagnostic, Ending, Shortfall, WeightDiagnostic};
pub use essaim_math::{Stream, variates};
pub use essaim_report::{HEADINGS, Number};
pub use essaim_sampler::{Evidence, KernelStatistics, Method, Resampling, Round, Scheme, Statistics};
pub use essaim_statistics::{BayesEstimate, Dic, Estimate, Pointwise, PowerSensitivity, Summary};
pub use essaim_target::matches_subset;
pub use fit::{AxisLabels, Criteria, Draws, Estimates, Fit, Parameter, Results, Score, UpdateSummary, Verdict};
pub use options::{Extension, Options, Part};
pub use problem::{Check, Density, Model, read_data};
pub use progress::{Progress, Watcher, unwatched};
pub use storage::{Storable, page_name, write_page};
pub use tools::benchmark::{Entrant, Gap, Race, RaceSeries};
pub use tools::compare::{Comparison, Rank, compare};
pub use tools::converge::{Convergence, Experiments, LawAfter, Limit};
pub use tools::examples::{EXAMPLES, Example};
pub use tools::predict::PredictOptions;
pub use tools::reweight::{
    CrossValidation, CrossValidationOptions, HeldOutScore, Sensitivity, SensitivityRow, UpdateOptions,
};
pub use tools::simulate::{Simulation, write_data};
pub use tools::{jags, markov};
pub use variables::Variable;

/// The version of Essaim.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The version of the format of results directories and saved fits.
pub const FORMAT: u32 = 2;

// `Error` is defined at the root: every module returns it, and `Error::Unsaved` holds a `Fit`.

/// What a user's closure returns when it fails. It comes back unchanged in [`Error::Callback`].
pub type CallbackError = Box<dyn std::error::Error + Send + Sync>;

/// Why a call gave no result. An answer that must not be trusted is no error: see [`Fit::verdict`].
///
/// It displays as the command line's message, less the leading `error: `.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model is wrong, or is inconsistent with its data. It holds every error, with an excerpt of the text.
    #[error("{0}")]
    Model(String),
    /// A data file is wrong.
    #[error(transparent)]
    Data(#[from] DataError),
    /// An option is out of range, or conflicts with another.
    #[error("{0}")]
    Usage(String),
    /// The posterior cannot be sampled by the requested method.
    #[error("{0}")]
    Sampling(String),
    /// A file or a directory cannot be read or written.
    #[error("cannot {action} {}: {source}", path.display())]
    File {
        /// The operation, such as `write`.
        action: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// The operating system's error.
        source: io::Error,
    },
    /// Earlier results are damaged, or do not suit the call.
    #[error("{0}")]
    Results(String),
    /// The progress callback or the timeout stopped the run before there were any draws.
    #[error("stopped before there were any draws")]
    Cancelled,
    /// The user's closure failed.
    #[error("{0}")]
    Callback(CallbackError),
    /// The run ended, but its results could not be written.
    #[error("{cause}")]
    Unsaved {
        /// The results, which can still be saved elsewhere.
        fit: Box<Fit>,
        /// The error of writing.
        cause: Box<Error>,
    },
}

impl Error {
    /// The conversion for `map_err` on a file operation.
    pub(crate) fn from_io<'a>(action: &'static str, path: &'a Path) -> impl Fn(io::Error) -> Self + 'a {
        move |source| Self::File { action, path: path.to_owned(), source }
    }
}

impl From<essaim_sampler::Error> for Error {
    fn from(error: essaim_sampler::Error) -> Self {
        use essaim_sampler::Error::{Cancelled, CancelledWhileAdapting, Setting, UnknownKernel};
        match error {
            Cancelled | CancelledWhileAdapting(_) => Self::Cancelled,
            Setting(_) | UnknownKernel(_) => Self::Usage(error.to_string()),
            _ => Self::Sampling(error.to_string()),
        }
    }
}
