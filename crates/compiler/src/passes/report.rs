//! What each pass did, or why it could not.

use std::collections::BTreeSet;
use std::fmt;

use crate::factor_graph::FactorGraph;

/// A transformation that a pass applied. `Display` gives its sentence in the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rewrite {
    /// Variables with no observed descendant are drawn from their priors.
    Prune,
    /// Censored values are replaced by the probability of their interval.
    MarginalizeCensored,
    /// Variables that are only compared with a threshold are replaced by the probabilities of its two sides.
    MarginalizeThreshold,
    /// An equality constraint is solved for a variable.
    SolveEquality,
    /// Counts with an observed sum form a sum constraint of the parameter space.
    ConstrainSum,
    /// A linear inequality becomes a bound.
    TightenBounds,
    /// The factors are reduced to fewer than half as many as the rows.
    CompressRows,
    /// The rows of a plate share one template, which runs as a loop.
    CompileTemplate,
    /// Like terms are merged, with a smaller reduction than [`Self::CompressRows`].
    MergeFactors,
    /// The quadratic forms of many short vectors are written in terms of the inverse of their covariance.
    UnrollQuadraticForms,
    /// Gamma and beta priors are expanded about their modes.
    ExpandPrior,
    /// The factors of a sampled label become one term for each of its values.
    ExpandLabels,
    /// Conditionally Gaussian variables are marginalised.
    MarginalizeGaussian,
    /// Gamma, beta and Dirichlet variables with a conjugate likelihood are marginalised.
    MarginalizeConjugate,
    /// The same, for variables that the model reads only through a clamp.
    MarginalizeClamped,
    /// Unbounded counts are summed out as hypergeometric series.
    MarginalizeCounts,
    /// Unbounded counts, alone or in chains, are summed out over windows that are sized at run time.
    MarginalizeChains,
    /// Finite discrete variables are summed out by variable elimination.
    MarginalizeDiscrete,
    /// Variables are selected for [`Self::Noncenter`], and their discrete parents are pinned.
    SelectForNoncentering,
    /// Variables with a discrete parent are standardised by the location and scale of their priors.
    Noncenter,
    /// Constrained variables are mapped to the real line.
    Unconstrain,
    /// Hierarchical effects are standardised by their approximate conditional mean and covariance.
    Whiten,
    /// Discrete variables are selected for [`Self::AlignBranches`].
    SelectBranches,
    /// Discrete variables are summed out after a separate change of variables for each of their joint values.
    AlignBranches,
    /// Coupled counts are expressed in a reduced basis of the integer lattice.
    ReduceLattice,
}

impl Rewrite {
    /// The heading under which the plan lists the rewrite, or `None` if the plan omits it.
    pub(crate) fn plan_heading(self) -> Option<&'static str> {
        match self {
            Self::Prune => Some("prune"),
            Self::CompressRows => Some("compress"),
            Self::CompileTemplate => Some("plate"),
            Self::MarginalizeCensored
            | Self::MarginalizeThreshold
            | Self::MarginalizeGaussian
            | Self::MarginalizeConjugate
            | Self::MarginalizeClamped
            | Self::MarginalizeCounts
            | Self::MarginalizeChains
            | Self::MarginalizeDiscrete
            | Self::AlignBranches => Some("integrate"),
            Self::Noncenter | Self::Whiten | Self::ReduceLattice => Some("reparameterise"),
            Self::SolveEquality
            | Self::ConstrainSum
            | Self::TightenBounds
            | Self::MergeFactors
            | Self::UnrollQuadraticForms
            | Self::ExpandPrior
            | Self::ExpandLabels
            | Self::SelectForNoncentering
            | Self::SelectBranches
            | Self::Unconstrain => None,
        }
    }
}

impl fmt::Display for Rewrite {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Prune => "no data depend on them, so they are drawn forward",
            Self::MarginalizeCensored => "censored values become the probability of their bounds",
            Self::MarginalizeThreshold => "only compared with a threshold, so they are integrated out",
            Self::SolveEquality => "computed from an equality constraint",
            Self::ConstrainSum => "sampled under a constraint on their sum",
            Self::TightenBounds => "linear inequalities become bounds",
            Self::CompressRows => "the rows of the data are reduced to sufficient statistics",
            Self::CompileTemplate => "compiled once for each class of rows, and run as a loop",
            Self::MergeFactors => "like terms are merged",
            Self::UnrollQuadraticForms => "quadratic forms are written in terms of the inverse covariance",
            Self::ExpandPrior => "their priors are expanded about their modes, which is accurate for any shape",
            Self::ExpandLabels => "their factors become one term for each value, which separates the components",
            Self::MarginalizeGaussian => "normal given the rest, so they are integrated out and drawn jointly",
            Self::MarginalizeConjugate => "conjugate given the rest, so they are integrated out and drawn exactly",
            Self::MarginalizeClamped => "conjugate between the limits of a clamp, so they are integrated out piecewise",
            Self::MarginalizeCounts => "counts with no upper bound are summed out as series",
            Self::MarginalizeChains => "counts with no upper bound are summed out over the values that have mass",
            Self::MarginalizeDiscrete => "discrete unknowns are summed out",
            Self::SelectForNoncentering => "selected for non-centring, with their discrete parents pinned",
            Self::Noncenter => "measured from the centres of their priors, so that their discrete parents can switch",
            Self::SelectBranches => "selected for a change of variables at each of their values",
            Self::AlignBranches => "summed out, with the continuous unknowns standardised separately for each value",
            Self::ReduceLattice => "tightly coupled by the data, so they move jointly along a reduced lattice basis",
            Self::Unconstrain => "mapped to the real line",
            Self::Whiten => "measured from their conditional mean in conditional standard deviations",
        })
    }
}

/// Why a pass did not transform a candidate. `Display` explains each reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureReason {
    /// The user, a bound, a sum constraint or non-centring requires a variable to be sampled.
    Pinned,
    /// The transformation exceeds its cost budget.
    BudgetExceeded,
    /// A factor or an elimination step involves too many variables or joint values.
    ScopeTooLarge,
    /// A connected discrete variable has an infinite or very large domain.
    DomainTooLarge,
    /// The factors depend on too many discrete variables or joint values.
    TooManyDiscreteParents,
    /// The prior is improper, and the integral may be infinite for some value of a discrete variable.
    IntegralMayDiverge,
    /// The prior of a sampled continuous variable depends on the candidate.
    HasContinuousChildren,
    /// A factor also depends on another candidate.
    SharedFactor,
    /// The log density is not quadratic in the candidate.
    NotQuadratic,
    /// The likelihood is not conjugate.
    NotConjugate,
    /// The sum is not a unimodal hypergeometric series.
    NotHypergeometric,
    /// The counts are not a chain in which each is binomial survivors of the previous one plus Poisson recruits.
    NotCountChain,
    /// A factor depends on several states of a chain of counts, or on a part of one.
    CoupledCounts,
    /// The windows of the counts would be so wide that sampling is cheaper.
    CountsTooLarge,
    /// The prior has no Gaussian approximation in terms of sampled variables.
    NoGaussianApproximation,
    /// At some value of a discrete parent, the data do not depend on the candidate.
    PseudoPrior,
    /// The precision matrix is singular or nearly so.
    IllConditioned,
    /// The density or its curvature is not finite.
    NonFiniteDensity,
    /// The mode search found no point with a finite density.
    ModeSearchFailed,
    /// A discrete coordinate remains in the parameter space.
    DiscreteCoordinateRemains,
    /// A class of rows with the same structure is too small for a template.
    TooFewSimilarRows,
    /// The rows have about as many continuous latent variables as observations, and those are unrolled in any case.
    RowsHaveOwnUnknowns,
    /// A relation needs the values of each row at compile time, or has an error.
    NoTemplate,
    /// The discrete states of a row cannot be summed out of its template.
    StatesRemain,
    /// The options or a shared discrete variable allow only sufficient statistics, and the rows have none.
    NoSufficientStatistics,
    /// The transformation was reverted, because it left no feasible initial point.
    NoFeasibleInitialPoint,
}

impl fmt::Display for FailureReason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Pinned => "a variable is pinned",
            Self::BudgetExceeded => "the cost budget is exceeded",
            Self::ScopeTooLarge => "too many of them enter one factor, or one step of their sum",
            Self::DomainTooLarge => "the domain of a discrete variable is too large",
            Self::TooManyDiscreteParents => "the factors depend on too many discrete values",
            Self::IntegralMayDiverge => "the integral may be infinite for some value of a discrete variable",
            Self::HasContinuousChildren => "the prior of a sampled continuous variable depends on them",
            Self::SharedFactor => "a factor is shared with another candidate",
            Self::NotQuadratic => "the log density is not quadratic in them",
            Self::NotConjugate => "the likelihood is not conjugate",
            Self::NotHypergeometric => "the sum is not a unimodal hypergeometric series",
            Self::NotCountChain => "they are not one chain of binomial survivors plus Poisson recruits",
            Self::CoupledCounts => {
                "the model depends on several of the counts at once, and not only on one sum for each step"
            }
            Self::CountsTooLarge => "the counts are so large that sampling them is cheaper",
            Self::NoGaussianApproximation => "the prior has no Gaussian approximation",
            Self::PseudoPrior => "one of their priors is a pseudo-prior",
            Self::IllConditioned => "the precision matrix is ill-conditioned",
            Self::NonFiniteDensity => "the density or its curvature is not finite",
            Self::ModeSearchFailed => "the mode search failed",
            Self::DiscreteCoordinateRemains => "a discrete coordinate remains",
            Self::TooFewSimilarRows => "some rows are unrolled, because too few others have their structure",
            Self::RowsHaveOwnUnknowns => "some rows are unrolled, because each has continuous unknowns of its own",
            Self::NoTemplate => "some rows are unrolled, because a formula needs their values at compile time",
            Self::StatesRemain => "some rows are unrolled, because their discrete unknowns have no common finite sum",
            Self::NoSufficientStatistics => {
                "the rows are unrolled, so that kernels can update their unknowns one by one"
            }
            Self::NoFeasibleInitialPoint => "reverted, because no feasible initial point was found",
        })
    }
}

/// What a pass did with a set of variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassOutcome {
    /// The pass transformed the variables.
    Applied(Rewrite),
    /// The variables were candidates, but the pass could not transform them.
    Failed(FailureReason),
    /// The model has nothing that the pass applies to.
    NoCandidates,
    /// The compile options exclude the pass.
    Disabled,
}

impl fmt::Display for PassOutcome {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Applied(rewrite) => write!(formatter, "applied: {rewrite}"),
            Self::Failed(reason) => write!(formatter, "not applied: {reason}"),
            Self::NoCandidates => formatter.write_str("no candidates"),
            Self::Disabled => formatter.write_str("disabled by the options"),
        }
    }
}

/// One outcome of one pass. Every pass has at least one report, and a variable whose elements had different outcomes
/// appears in several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PassReport {
    /// The name of the pass, which is unique in the pipeline.
    pub pass: &'static str,
    /// The names of the variables. Empty if the outcome concerns the entire model.
    pub variables: Vec<String>,
    /// What the pass did with them.
    pub outcome: PassOutcome,
}

impl fmt::Display for PassReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.variables[..] {
            [] => write!(formatter, "{}: {}", self.pass, self.outcome),
            variables => write!(formatter, "{} ({}): {}", self.pass, variables.join(", "), self.outcome),
        }
    }
}

/// The outcomes that a pass returns, each with the indices of its variables. An empty result means no candidates.
#[derive(Default)]
pub struct PassResult {
    outcomes: Vec<(PassOutcome, BTreeSet<usize>)>,
}

impl From<PassOutcome> for PassResult {
    /// A result with one outcome that concerns the entire model.
    fn from(outcome: PassOutcome) -> Self {
        Self { outcomes: vec![(outcome, BTreeSet::new())] }
    }
}

impl PassResult {
    pub fn record_variable(&mut self, outcome: PassOutcome, variable: usize) {
        match self.outcomes.iter_mut().find(|(recorded, _)| *recorded == outcome) {
            Some((_, variables)) => _ = variables.insert(variable),
            None => self.outcomes.push((outcome, BTreeSet::from([variable]))),
        }
    }

    pub fn record_rewrite(&mut self, rewrite: Rewrite, graph: &FactorGraph, scalars: &[usize]) {
        for &scalar in scalars {
            self.record_variable(PassOutcome::Applied(rewrite), graph.latent_node(scalar).variable);
        }
    }

    pub fn record_failure(&mut self, reason: FailureReason, graph: &FactorGraph, scalars: &[usize]) {
        for &scalar in scalars {
            self.record_variable(PassOutcome::Failed(reason), graph.latent_node(scalar).variable);
        }
    }

    /// Converts the outcomes to reports. `variable_names` is indexed by variable.
    pub fn into_reports(mut self, pass: &'static str, variable_names: &[String]) -> impl Iterator<Item = PassReport> {
        if self.outcomes.is_empty() {
            self = PassOutcome::NoCandidates.into();
        }
        self.outcomes.into_iter().map(move |(outcome, variables)| {
            let variables = variables.into_iter().map(|variable| variable_names[variable].clone()).collect();
            PassReport { pass, variables, outcome }
        })
    }
}
