//! The settings of a run.

use serde::{Deserialize, Serialize};

use crate::Resampling;

const DEFAULT_TARGET_ESS: f64 = 4000.0;

/// How particles are proposed and weighted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scheme {
    /// One fixed proposal: the user's, or a Student t distribution at each mode.
    Importance,
    /// A kernel around each particle, tuned or the user's (Cappé et al. 2004).
    Local,
    /// Missing data, then parameters, from their full conditionals (Celeux, Marin and Robert 2006).
    Completion,
    /// The same proposals, with the missing data averaged out of the weights.
    RaoBlackwell,
    /// An adapted mixture (Cappé et al. 2008).
    #[default]
    Mixture,
}

/// The settings of a [`crate::Population`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// The scheme.
    pub scheme: Scheme,
    /// The resampling algorithm, for the schemes that resample.
    pub resampling: Resampling,
    /// The particles in a round. `None` selects the scheme's default.
    pub particle_count: Option<usize>,
    /// For [`Scheme::Mixture`], the number of rounds, of which all but the last adapt. `None` adapts while that lowers
    /// the total cost.
    pub round_count: Option<usize>,
    /// The ESS and the budget that the proposal is adapted for.
    pub adaptation_target: AdaptationTarget,
    /// Whether a resampling scheme starts from the target's initial points, and not from a sample of the posterior.
    pub starts_at_initial_points: bool,
    /// The coordinates that [`Scheme::Local`] draws from their full conditionals.
    pub conditional_coordinates: Vec<usize>,
}

/// The intended use of a proposal, which determines how much adaptation is cost-effective.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct AdaptationTarget {
    /// The Kish ESS that will be drawn from the proposal.
    pub ess: f64,
    /// The cost of the entire run by another method, in estimated nanoseconds. Adaptation aborts as soon as it is
    /// projected to cost more. Infinity sets no limit.
    #[serde(with = "crate::serde_float_bits")]
    pub cost_budget: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            scheme: Scheme::default(),
            resampling: Resampling::default(),
            particle_count: None,
            round_count: None,
            adaptation_target: AdaptationTarget { ess: DEFAULT_TARGET_ESS, cost_budget: f64::INFINITY },
            starts_at_initial_points: false,
            conditional_coordinates: Vec::new(),
        }
    }
}
