//! The sensitivity of a posterior to its prior and its likelihood, by power scaling (Kallioinen et al. 2023).

use essaim_compiler::{DrawRequest, LogTerms};
use essaim_math::Stream;
use essaim_statistics::PowerSensitivity;
use serde::Serialize;

use super::evaluation::{DrawEvaluator, compile_function, describe_function_error, get_posterior};
use crate::progress::ProgressReporter;
use crate::{Error, Fit, Watcher};

/// The result of [`Fit::measure_sensitivity`].
#[derive(Clone, Debug, Serialize)]
pub struct Sensitivity {
    /// The scalars whose priors were scaled.
    pub scaled: Vec<String>,
    /// A row for each monitored scalar.
    pub parameters: Vec<SensitivityRow>,
    /// Why the fit is unreliable, if it is.
    pub reasons: Vec<String>,
    /// Why the likelihood was not scaled, if it was not.
    pub warnings: Vec<String>,
}

/// The sensitivities of one scalar.
#[derive(Clone, Debug, Serialize)]
pub struct SensitivityRow {
    /// Its name.
    pub name: String,
    /// To the power of the priors.
    pub prior: PowerSensitivity,
    /// To the power of the likelihood, if the draws determine that.
    pub likelihood: Option<PowerSensitivity>,
    /// What the two suggest. It is empty if the scalar is insensitive to the priors.
    pub diagnosis: &'static str,
}

fn diagnose_sensitivity(prior: PowerSensitivity, likelihood: Option<PowerSensitivity>) -> &'static str {
    match (prior.is_sensitive(), likelihood.map(PowerSensitivity::is_sensitive)) {
        (false, _) => "",
        (true, Some(true)) => "possible prior-data conflict",
        (true, Some(false)) => "weak likelihood",
        (true, None) => "sensitive to the prior",
    }
}

impl Fit {
    /// Measures how each monitored scalar responds as the top-level priors, or the likelihood, are raised to a power.
    pub fn measure_sensitivity(&self, watcher: &mut Watcher) -> Result<Sensitivity, Error> {
        let (model, data) = get_posterior(self, "power scaling")?;
        let scaling = self.prepare_prior_scaling().ok_or_else(|| {
            Error::Results(
                "the fit monitors no real scalar whose prior has constant arguments, so there is no prior to scale"
                    .into(),
            )
        })?;
        let request = DrawRequest { stored_outputs: self.outputs(), parameters: None, terms: LogTerms::Likelihood };
        let (mut log_likelihoods, mut warnings) = (None, Vec::new());
        match compile_function(self, model, data, Vec::new(), request)? {
            Ok(mut function) => {
                let reporter = &mut ProgressReporter::new(watcher, None);
                let mut evaluator = DrawEvaluator { fit: self, stream: Stream::new(0), reporter };
                log_likelihoods = evaluator.evaluate_program(&mut function.program, &scaling.draw_indices)?.pop();
            }
            Err(error) => {
                warnings.push(format!("the likelihood was not scaled, because {}", describe_function_error(&error)))
            }
        }
        let build_row = |(column, name): (usize, String)| {
            let prior = self.measure_prior_sensitivity(&scaling, column);
            let values = self.gather_column(column, &scaling.draw_indices);
            let likelihood = log_likelihoods.as_ref().map(|log_factors| PowerSensitivity::new(&values, log_factors));
            SensitivityRow { name, prior, likelihood, diagnosis: diagnose_sensitivity(prior, likelihood) }
        };
        Ok(Sensitivity {
            scaled: self.description().priors.iter().map(|&(column, _)| self.outputs()[column].name()).collect(),
            parameters: self.names().enumerate().map(build_row).collect(),
            reasons: self.verdict().reasons.clone(),
            warnings,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn diagnoses_only_scalars_that_are_sensitive_to_prior() {
        let [low, high] = [0.049, 0.05].map(|distance| PowerSensitivity { distance, mean_shift: 0.0 });
        assert_eq!(diagnose_sensitivity(low, Some(high)), "");
        assert_eq!(diagnose_sensitivity(high, Some(low)), "weak likelihood");
        assert_eq!(diagnose_sensitivity(high, Some(high)), "possible prior-data conflict");
    }
}
