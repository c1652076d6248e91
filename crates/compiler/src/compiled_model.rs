//! The compiler's result.

use essaim_syntax::Diagnostic;
use essaim_target::Target;
use serde::{Deserialize, Serialize};

use crate::dialect::Dialect;
use crate::passes::PassReport;
use crate::scalar_prior::ScalarPrior;

/// A model that is ready to sample.
pub struct CompiledModel {
    /// The posterior.
    pub target: Box<dyn Target>,
    /// What each value of [`Target::write_outputs`] is.
    pub outputs: Vec<Output>,
    /// The model's variables and the plan.
    pub description: Description,
    /// What each pass did or why it could not, in pipeline order.
    pub pass_reports: Vec<PassReport>,
    /// Diagnostics that do not prevent sampling.
    pub warnings: Vec<Diagnostic>,
}

/// One recorded scalar.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// The variable's name.
    pub variable: String,
    /// The element's indices, from 1. A scalar has none.
    pub indices: Vec<usize>,
    /// Why it is recorded.
    pub role: Role,
    /// Whether the model lets it take more than one value.
    pub varies: bool,
    /// Whether it takes integer values only.
    pub whole: bool,
}

impl Output {
    /// The name of its column, such as `theta` or `b[2,1]`.
    pub fn name(&self) -> String {
        essaim_target::format_element_name(&self.variable, &self.indices)
    }
}

/// Why a scalar is recorded. Outputs come in this order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// The user monitors it.
    Monitor,
    /// The log-likelihood of the observation that it is named after, whose (first) value is given.
    Pointwise(f64),
    /// A replicate of the observation that it is named after, whose value is given.
    Replicate(f64),
    /// The deviance, for DIC.
    Deviance,
    /// The log ratio of a replicate's density in its own lane to that in the next. Its mean is Plummer's penalty.
    Penalty,
}

/// The variables of a model, and the rewrites that were applied to it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Description {
    /// Every variable that a relation defines, in the order of the text.
    pub variables: Vec<VariableDescription>,
    /// The data that the model does not read.
    pub unused_data: Vec<String>,
    /// The dialect, if a spelling in the model means something else in it than in JAGS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dialect: Option<Dialect>,
    /// How and why each ambiguous spelling was read, if the dialect was inferred.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dialect_notes: Vec<String>,
    /// For a prediction, where the values of its variables come from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prediction_notes: Vec<String>,
    /// Each rewrite that applied, with a sentence on what it did.
    pub rewrites: Vec<(String, String)>,
    /// A sentence for each group of variables that could not be summed out or whitened, with the cause.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub obstacles: Vec<String>,
    /// Why the model has no evidence, if it has none.
    pub no_evidence: Option<String>,
    /// What the evidence does not mean, if it holds an arbitrary constant.
    pub evidence_caveat: Option<String>,
    /// The latent variables that are summed out of the pointwise log-likelihood. It conditions on all others.
    pub pointwise_sums_out: Vec<String>,
    /// The index of each output that is a top-level parameter with an observed descendant, and its prior.
    #[serde(default)]
    pub priors: Vec<(usize, ScalarPrior)>,
    /// The index of each output that is known to have two finite bounds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bounded_outputs: Vec<usize>,
    /// The discrete latent states that could not be summed out of it, which makes LOO and WAIC unreliable.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pointwise_conditioned_states: Vec<String>,
}

impl Description {
    /// The sentences of the plan that concern the compiler: the rewrites, then the obstacles to others.
    pub fn iter_plan_sentences(&self) -> impl Iterator<Item = &String> {
        self.rewrites.iter().map(|(_, sentence)| sentence).chain(&self.obstacles)
    }
}

/// How many elements of a variable have each role.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct VariableDescription {
    /// The name.
    pub name: String,
    /// The extents; `[1]` for a scalar.
    pub extents: Vec<usize>,
    /// Elements with a distribution and a value.
    pub observed: usize,
    /// Elements with a distribution and no value.
    pub unknown: usize,
    /// Elements with a formula.
    pub derived: usize,
}
