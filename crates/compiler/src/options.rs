//! The compiler's options.

use essaim_data::Data;
use serde::{Deserialize, Serialize};

use crate::dialect::Dialect;

/// The options of the compiler. The same options, model and data give the same target.
#[derive(Clone, Debug, Default)]
pub struct CompileOptions {
    /// The dialect that decides the ambiguous spellings. If `None`, it is inferred.
    pub dialect: Option<Dialect>,
    /// Variables, elements or ranges to record. If empty, the latent variables and derived scalars, except long arrays.
    pub monitors: Vec<String>,
    /// Whether a monitor that names nothing is only a warning.
    pub skip_unknown_monitors: bool,
    /// Sets of initial values, each of which may be partial. They are assigned to the lanes round-robin.
    pub inits: Vec<Data>,
    /// Which passes may run.
    pub optimization_level: OptimizationLevel,
    /// Which loops are compiled once for each class of rows.
    pub plate_mode: PlateMode,
    /// Variables or elements that must stay coordinates of the target, because the user chose their kernel.
    pub pinned: Vec<String>,
    /// The user's proposals, each a BUGS statement.
    pub proposals: Vec<String>,
    /// Also records the log-likelihood of each observation.
    pub pointwise: bool,
    /// Also records a replicate of each observation.
    pub replicates: bool,
    /// Also records the deviance and, from a second independent state, the penalty of Plummer (2002).
    pub deviance: bool,
    /// Also records these terms for each observed node. It excludes `deviance`.
    pub node_terms: NodeTerms,
    /// Records every latent element in place of `monitors`.
    pub monitors_all_latent: bool,
    /// Ignores the values of observed nodes, so that everything is drawn from the prior.
    pub prior_only: bool,
    /// The variables whose `~` relations are dropped, so that their values in the data are constants.
    pub fixed: Vec<String>,
    /// Seeds the draws of the data block and the search for a good parameterisation.
    pub seed: u64,
    /// The threads that evaluate plates in that search, where 0 counts as 1. The target does not depend on it.
    pub thread_count: usize,
}

impl CompileOptions {
    /// Whether no kernel or proposal that the user chose depends on the coordinates.
    pub(crate) fn allows_reparameterization(&self) -> bool {
        self.optimization_level.allows_marginalization() && self.pinned.is_empty() && self.proposals.is_empty()
    }
}

/// Which rows share a template. The posterior is the same in every mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PlateMode {
    /// Those of which there are enough to repay it.
    #[default]
    Automatic,
    /// All that can, so that small tests reach the code for large models.
    Forced,
    /// None.
    Unrolled,
}

/// The terms of the deviance that are recorded for each observed node, conditional on every latent variable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeTerms {
    /// None.
    #[default]
    None,
    /// The deviance of each node.
    Deviance,
    /// The deviance of each node, and then the penalty of Plummer (2002) of each node.
    Penalty,
}

/// Which passes may run. Every level leaves the posterior unchanged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OptimizationLevel {
    /// Every pass, even if nothing is left to sample.
    #[default]
    Full,
    /// The same, but the few parameters of a small model are left to the method that the user named.
    PreserveParameters,
    /// Every latent variable that the data depend on stays a coordinate, for kernels and schemes that the user chose.
    PreserveLatentVariables,
    /// No rewrite at all.
    AsWritten,
}

impl OptimizationLevel {
    pub(crate) fn allows_marginalization(self) -> bool {
        matches!(self, Self::Full | Self::PreserveParameters)
    }
}
