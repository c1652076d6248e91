//! The unrolled model: its latent nodes, observations and constraints, as expressions.

use essaim_ir::{AffineValue, Expr};
use essaim_syntax::Diagnostic;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::library::distributions::DistributionInstance;
use crate::shape::Items;

/// Identifies a relation instance: one relation with one value for each enclosing loop counter.
pub type InstanceId = u32;

/// An instance of a `~` relation with at least one unobserved element.
pub struct LatentNode<'t> {
    pub instance: InstanceId,
    pub variable: usize,
    /// The offset in `variable` of each of `values`.
    pub offsets: SmallVec<usize, 1>,
    pub distribution: DistributionInstance<'t>,
    /// An input for each free element and a constant for the others. A symmetric matrix has each input twice.
    pub values: Items<'t>,
    /// The log prior, which assumes that real values are within their bounds.
    pub log_prior: Expr<'t>,
    /// The log normalising constant subtracted from `log_prior` for `C` or `I` bounds. It is 0 unless they truncate.
    pub log_divisor: Option<Expr<'t>>,
    /// Cached, because the arguments of a spatial field are as long as the field.
    pub has_latent_parents: bool,
    /// Whether some elements are observed, so that the relation contributes to the likelihood.
    pub is_partly_observed: bool,
    /// The error for invalid arguments, which is fatal only if the node has an observed descendant.
    pub argument_error: Option<Box<Diagnostic>>,
}

impl LatentNode<'_> {
    /// Whether its distribution depends on other latent nodes.
    pub fn is_hierarchical(&self) -> bool {
        self.has_latent_parents
    }
}

/// An observed instance of a `~` relation. There may be millions, so the struct is kept small.
#[derive(Clone, Copy)]
pub struct Observation {
    pub instance: InstanceId,
    pub log_density: AffineValue,
}

/// A censoring or rounding constraint, as a sum of log indicators.
#[derive(Clone, Copy)]
pub struct Constraint<'t> {
    pub instance: InstanceId,
    pub indicator: Expr<'t>,
}

/// A missing value with `C` or `I` bounds that censor it. Its interval is an observation in the deviance.
pub struct CensoredRecord<'t> {
    /// An index into `ModelGraph::latent_nodes`.
    pub latent_index: usize,
    pub interval: [Expr<'t>; 2],
}

/// A sum constraint, as a residual that must be 0.
#[derive(Clone, Copy)]
pub struct Equality<'t> {
    pub instance: InstanceId,
    pub residual: Expr<'t>,
}

/// A posterior predictive draw of an observation.
pub struct Replicate<'t> {
    pub variable: usize,
    pub offsets: SmallVec<usize, 1>,
    pub distribution: DistributionInstance<'t>,
    pub observed: Items<'t>,
    pub draws: Vec<Expr<'t>>,
}

/// The factors and constraints that define the posterior.
#[derive(Default)]
pub struct ModelGraph<'t> {
    /// In topological order.
    pub latent_nodes: Vec<LatentNode<'t>>,
    pub observations: Vec<Observation>,
    pub constraints: Vec<Constraint<'t>>,
    pub censored_records: Vec<CensoredRecord<'t>>,
    pub equalities: Vec<Equality<'t>>,
    /// Empty unless `LoweringOptions::replicates` is set.
    pub replicates: Vec<Replicate<'t>>,
    /// Whether some entries of `observations` are sums over the rows of a plate.
    pub has_plates: bool,
    /// The number of values of all the states that plates sum out, plus that of the observations in their rows.
    pub templated_value_count: f64,
    /// By index in `observations`, the log densities given the states, for the plates that sum their states out. Empty
    /// unless the deviance is recorded.
    pub conditional_densities: FxHashMap<usize, Expr<'t>>,
    /// Whether an observation matches the zeros or ones trick, which adds an arbitrary constant to the log density.
    pub has_zeros_ones_trick: bool,
}
