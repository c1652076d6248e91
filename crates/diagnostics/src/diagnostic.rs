//! The diagnostics.

use serde::{Deserialize, Serialize};

use crate::Ending;

/// A finding about a run. Names are those of scalars, such as `theta` or `b[2,1]`.
///
/// Stored fits hold these by the names of their variants and fields, so those names never change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "each variant's description covers its fields")]
#[non_exhaustive]
pub enum Diagnostic {
    /// A coordinate grew without bound during warm-up or sampling.
    UnboundedDrift { parameter: String },
    /// Coordinates kept one value in some chains. It is persistent once the chains are long.
    Frozen { parameters: Vec<String>, is_persistent: bool },
    /// The chains' means are many standard deviations apart. It is persistent once the chains are long.
    SeparateModes { parameters: Vec<String>, is_persistent: bool },
    /// Too many Hamiltonian trajectories diverged.
    Divergences { parameters: Vec<String>, divergence_count: u64, trajectory_count: u64 },
    /// Too many transitions of imported draws diverged.
    ExcessImportedDivergences { divergence_count: u64, transition_count: u64 },
    /// The importance weights are unreliable.
    Weights(WeightDiagnostic),
    /// A PMC scheme returned this error after its first draws.
    SchemeFailure { error: String },
    /// The density does not vanish along a ray on which some parameters increase and others decrease.
    ImproperPosterior { increasing: Vec<String>, decreasing: Vec<String> },
    /// The density overflows or loses its precision along these coordinates, where the posterior has mass.
    NumericalLimit { parameters: Vec<String> },
    /// Merged runs differ in these quantities by more than their errors allow.
    PartsDisagree { quantities: Vec<String> },
    /// A sampler's diagnostic from a stored fit of format 1, which kept only the text.
    Migrated { text: String },

    /// The chains are too short for R-hat and ESS.
    TooFewDraws { draw_count: usize, ending: Ending },
    /// A run of fixed length stopped early.
    Incomplete { draw_count: usize, requested_count: usize, ending: Ending },
    /// Scalars miss the convergence criteria. They are sorted worst first, and `shortfalls` are those of the first.
    NotConverged { parameters: Vec<String>, shortfalls: Vec<Shortfall>, ending: Ending, is_weighted: bool },
    /// The standard error of the log evidence is above its limit.
    ImpreciseEvidence { standard_error: f64, limit: f64 },
    /// Each chain is constant, at values that differ between chains.
    ConstantChains { parameter: String, mean_range: [f64; 2] },
    /// The chains agree on a variable's elements only up to a permutation.
    PermutedChains { variable: String },
    /// Each chain mixes well, but their means differ.
    Multimodal { parameter: String, mean_range: [f64; 2] },
    /// Two parameters fail to converge and are almost perfectly correlated.
    Unidentified { parameters: [String; 2] },
    /// The chains move apart as they run.
    DivergingChains { parameter: String, mean_range: [f64; 2] },
    /// A scalar mixes slowly, with no more specific cause.
    SlowMixing { parameter: String },
    /// Draws reach a magnitude that only an improper posterior gives.
    ExtremeDraws { parameters: Vec<String>, magnitude: f64 },
    /// The Pareto shape of the draws is near 1 or above.
    NoMean { parameters: Vec<String> },

    /// The tails are heavy enough that the variance may not exist.
    HeavyTails { parameters: Vec<String> },
    /// Derived or predicted scalars have no mean. Nothing else depends on them, so the rest of the fit holds.
    DerivedWithoutMean { parameters: Vec<String> },
    /// Some draws are NaN.
    UndefinedDraws { parameters: Vec<String> },
    /// Proposals were rejected because the model is undefined there.
    UndefinedProposals { proposal_count: u64 },
    /// Two elements of one variable exchange their values within the chains.
    LabelSwitching { parameters: Vec<String> },
    /// A linear combination of parameters has almost no variance.
    Collinear { parameters: Vec<String> },
    /// The product or the ratio of two parameters has almost no variance.
    ProductIdentified { parameters: Vec<String> },
    /// The likelihood bounds coefficients of a probability on one side only.
    Separation { parameters: Vec<String> },
    /// The posterior of each parameter is where its prior has almost no mass.
    PriorConflict { parameters: Vec<String> },
    /// The Pareto shape of some observations' leave-one-out weights is above its limit.
    UnreliableLoo { observations: Vec<String>, limit: f64 },
    /// The pointwise log-likelihood conditions on discrete latent states, which could not be summed out.
    ConditionalLoo { variables: Vec<String> },
    /// CODA files were requested for weighted draws.
    WeightedCoda,
    /// A checkpoint could not be written.
    CheckpointFailure { error: String },
    /// A checkpoint did not match the compiled target, so the run warmed up again after this many draws of each chain.
    WarmupRepeated { draw_count: usize },
    /// The run was stopped during warm-up. These are the sentences of its plan, and what was slow.
    WarmupStopped { plan: Vec<String> },
    /// Imported chains were cut to the length of the shortest.
    TruncatedChains { draw_count: usize },
    /// Imported draws include divergent transitions.
    ImportedDivergences { divergence_count: u64 },
}

impl Diagnostic {
    /// Whether the result can still be trusted. Any other diagnostic makes it unreliable.
    pub fn is_warning(&self) -> bool {
        matches!(
            self,
            Self::HeavyTails { .. }
                | Self::DerivedWithoutMean { .. }
                | Self::UndefinedDraws { .. }
                | Self::UndefinedProposals { .. }
                | Self::LabelSwitching { .. }
                | Self::Collinear { .. }
                | Self::ProductIdentified { .. }
                | Self::Separation { .. }
                | Self::PriorConflict { .. }
                | Self::UnreliableLoo { .. }
                | Self::ConditionalLoo { .. }
                | Self::WeightedCoda
                | Self::CheckpointFailure { .. }
                | Self::WarmupRepeated { .. }
                | Self::WarmupStopped { .. }
                | Self::TruncatedChains { .. }
                | Self::ImportedDivergences { .. }
        )
    }

    /// The scalars whose mean, sd and MCSE it invalidates.
    pub fn unreliable_means(&self) -> &[String] {
        match self {
            Self::NoMean { parameters } | Self::DerivedWithoutMean { parameters } | Self::HeavyTails { parameters } => {
                parameters
            }
            _ => &[],
        }
    }

    /// Whether more draws cannot remove a sampler's diagnostic, so that a run may stop early.
    pub fn is_persistent(&self) -> bool {
        match self {
            Self::Frozen { is_persistent, .. } | Self::SeparateModes { is_persistent, .. } => *is_persistent,
            Self::Divergences { .. } | Self::Weights(WeightDiagnostic::HeavyWeights(_)) => false,
            _ => true,
        }
    }
}

/// A convergence statistic that misses its limit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "each variant's description covers its fields")]
pub enum Shortfall {
    /// R-hat is above its limit.
    Rhat { value: f64, limit: f64 },
    /// The bulk ESS is below its limit.
    BulkEss { value: f64, limit: f64 },
    /// The tail ESS is below its limit.
    TailEss { value: f64, limit: f64 },
}

/// Why weighted draws must not be trusted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WeightDiagnostic {
    /// Adaptation found no proposal with usable weights. It holds the best ESS per draw.
    NoProposal(f64),
    /// Adaptation would exceed the cost of sampling by another method.
    CostExceeded,
    /// A few weights dominate. It holds their Pareto shape.
    HeavyWeights(f64),
    /// The mode search found mass that the draws do not reach.
    MissedRegion,
    /// A user's proposal does not cover the support from some particles. It holds a coordinate's name.
    PartialProposal(String),
    /// Gibbs chains from dispersed initial values stayed apart. It holds the name of a coordinate that differs.
    SeveralModes(String),
    /// Annealing exhausted its budget before its forward and backward estimates agreed.
    Disagreement,
    /// The log evidence contradicts an independent estimate from a fitted proposal. It holds their difference.
    EvidenceMismatch(f64),
    /// The run was stopped while it adapted the proposal or estimated the evidence.
    Interrupted,
}
