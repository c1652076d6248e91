//! LOO, WAIC and DIC of one fit.

use essaim_compiler::Role;
use essaim_statistics::{Criterion, Dic, Estimate, Pointwise};
use essaim_target::map_chunks;
use serde::Serialize;

use crate::{Diagnostic, Fit};

/// How well a fit predicts its observations.
#[derive(Clone, Debug, Serialize)]
pub struct Criteria {
    /// What the likelihood conditions on, and what is summed out of it.
    pub conditioning: String,
    /// The discrete latent states that could not be summed out. If there are any, LOO and WAIC are unreliable.
    pub conditioned_states: Vec<String>,
    /// PSIS-LOO, if the log-likelihood was recorded.
    pub loo: Option<Score>,
    /// WAIC, likewise.
    pub waic: Option<Score>,
    /// DIC with pD as half the variance of the deviance, as in jagsUI and R2jags, if the deviance was recorded.
    pub dic: Option<Dic>,
    /// DIC with Plummer's penalty, as in rjags, if that was recorded too.
    pub plummer_dic: Option<Dic>,
    /// The name of each observation.
    pub observations: Vec<String>,
    /// The scores and the Pareto shape of each.
    pub pointwise: Vec<Pointwise>,
}

/// An estimate of how well new data would be predicted.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Score {
    /// The expected log predictive density. Higher is better.
    pub elpd: Estimate,
    /// The effective number of parameters.
    pub parameters: Estimate,
    /// −2 times the elpd: LOOIC or WAIC.
    pub information_criterion: Estimate,
    /// False if a Pareto shape is too high, or a latent state could not be summed out.
    pub reliable: bool,
}

impl Criteria {
    /// None unless the log-likelihood or the deviance was recorded.
    pub(super) fn from_fit(fit: &Fit) -> Option<Self> {
        let outputs = fit.outputs();
        let columns: Vec<usize> =
            (0..outputs.len()).filter(|&column| matches!(outputs[column].role, Role::Pointwise(_))).collect();
        let find_column_by_role = |role: Role| outputs.iter().position(|output| output.role == role);
        let deviance = find_column_by_role(Role::Deviance)
            .or_else(|| fit.find_column("deviance"))
            .map(|column| fit.column_sample(column));
        if (columns.is_empty() && deviance.is_none()) || fit.draws.length() == 0 {
            return None;
        }
        let pointwise: Vec<Pointwise> = map_chunks(&columns, fit.draws.total(), fit.thread_count(), |columns| {
            columns.iter().map(|&column| Pointwise::new(fit.column_sample(column))).collect()
        });
        let conditioned_states = fit.description().pointwise_conditioned_states.clone();
        let reliable = conditioned_states.is_empty() && pointwise.iter().all(Pointwise::is_reliable);
        let compute_score = |criterion: Criterion| {
            let elpd = (!pointwise.is_empty()).then(|| criterion.elpd(&pointwise))?;
            Some(Score {
                elpd,
                parameters: criterion.parameters(&pointwise),
                information_criterion: elpd.times(-2.0),
                reliable,
            })
        };
        // Plummer's penalty pairs neighbouring draws, which is valid only if both follow the posterior unweighted.
        let penalty =
            find_column_by_role(Role::Penalty).filter(|_| fit.weights.is_none()).map(|column| fit.draws.column(column));
        Some(Self {
            conditioning: match &fit.description().pointwise_sums_out[..] {
                [] => {
                    "The likelihood of each observation is conditional on every unknown, latent states included.".into()
                }
                marginalized => format!(
                    "The likelihood of each observation sums out {}, and is conditional on every other unknown.",
                    marginalized.join(", ")
                ),
            },
            conditioned_states,
            loo: compute_score(Criterion::Loo),
            waic: compute_score(Criterion::Waic),
            dic: deviance.map(Dic::from_variance),
            plummer_dic: deviance.zip(penalty).and_then(|(deviance, penalty)| Dic::from_penalty(deviance, penalty)),
            observations: columns.iter().map(|&column| outputs[column].name()).collect(),
            pointwise,
        })
    }

    /// Says so if LOO cannot be trusted.
    pub fn warning(&self) -> Option<String> {
        self.diagnose().map(|diagnostic| diagnostic.to_string())
    }

    pub(super) fn diagnose(&self) -> Option<Diagnostic> {
        if !self.conditioned_states.is_empty() {
            // High Pareto shapes are then a symptom.
            return Some(Diagnostic::ConditionalLoo { variables: self.conditioned_states.clone() });
        }
        let unreliable = self.observations.iter().zip(&self.pointwise).filter(|(_, scores)| !scores.is_reliable());
        let observations: Vec<String> = unreliable.map(|(name, _)| name.clone()).collect();
        let limit = self.pointwise.first()?.pareto_k_limit;
        (!observations.is_empty()).then_some(Diagnostic::UnreliableLoo { observations, limit })
    }
}
