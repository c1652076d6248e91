//! Cross-validation by refitting: of the observations on which PSIS-LOO fails, or of K folds of groups.
//!
//! Held-out values become missing. The refit's draws are then weighted by the likelihood of each held-out group, with
//! the latent variables that only the group depends on drawn from their priors.

use std::collections::{BTreeMap, HashMap};
use std::iter::zip;

use essaim_compiler::{DrawFunction, DrawFunctionError, DrawRequest, LogTerms, ObservationSite};
use essaim_math::Stream;
use rand::Rng;
use serde::{Deserialize, Serialize};

use super::evaluation::{
    BaseSample, DrawEvaluator, build_refit_options, compile_function, describe_function_error, get_posterior,
};
use crate::options::{check_range, generate_seed};
use crate::progress::ProgressReporter;
use crate::{Data, Ending, Error, Estimate, Fit, Model, Options, Watcher};

const DEFAULT_FOLD_COUNT: usize = 10;
/// The draws of a held-out group's own latent variables, for each draw of the refit.
const PRIOR_DRAW_COUNT: usize = 16;
/// A score with a larger Monte Carlo error rests on a few draws.
const MAX_SCORE_ERROR: f64 = 0.5;

/// The options of [`Fit::cross_validate`], named as on the command line.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CrossValidationOptions {
    /// The number of folds: 10, or the number of groups if that is less.
    pub folds: Option<usize>,
    /// A vector in the data that gives the group of each row. Without it, each observation is a group.
    pub by: Option<String>,
    /// The seed. Without one, a random seed is drawn and recorded.
    pub seed: Option<u64>,
    /// The number of threads: one for each core.
    pub threads: Option<usize>,
}

/// The result of [`Fit::cross_validate`].
#[derive(Clone, Debug, Serialize)]
pub struct CrossValidation {
    /// The seed.
    pub seed: u64,
    /// The sum of the scores. Its standard error comes from their variance.
    pub elpd: Estimate,
    /// The number of refits.
    pub refits: usize,
    /// The score of each observation or group.
    pub scores: Vec<HeldOutScore>,
    /// Why the result is unreliable, if it is.
    pub reasons: Vec<String>,
}

/// The log predictive density of an observation or a group, given the data outside its fold.
#[derive(Clone, Debug, Serialize)]
pub struct HeldOutScore {
    /// The name of the observation, or the label of the group.
    pub name: String,
    /// The log predictive density.
    pub elpd: f64,
    /// Its Monte Carlo standard error, if it comes from a refit.
    pub mcse: Option<f64>,
    /// The number of that refit, from 1. A score without one is that of PSIS-LOO.
    pub refit: Option<usize>,
}

/// Observations that are scored together.
struct Group {
    /// The index of its score.
    score_index: usize,
    observation_indices: Vec<usize>,
}

impl Fit {
    /// Estimates the expected log predictive density by refitting.
    ///
    /// With `folds` or `by`, it is K-fold cross-validation. Otherwise it is PSIS-LOO, with an exact refit for each
    /// observation whose Pareto shape is too high.
    pub fn cross_validate(
        &self,
        options: &CrossValidationOptions,
        watcher: &mut Watcher,
    ) -> Result<CrossValidation, Error> {
        let (model, data) = get_posterior(self, "cross-validation")?;
        let seed = options.seed.map_or_else(generate_seed, Ok)?;
        let mut validator = Validator { fit: self, model, data, sites: Vec::new(), stream: Stream::new(seed) };
        validator.sites = validator.list_observations()?;
        let mut reasons = Vec::new();
        let (mut scores, folds) = if options.folds.is_none() && options.by.is_none() {
            reasons.clone_from(&self.verdict().reasons);
            validator.plan_exact_refits()?
        } else {
            validator.plan_folds(options)?
        };
        for (number, groups) in (1..).zip(&folds) {
            let (estimates, refit_reasons) = validator.score_fold(groups, options.threads, watcher)?;
            reasons.extend(refit_reasons.iter().map(|reason| format!("in refit {number}, {reason}")));
            for (group, Estimate { estimate, se }) in zip(groups, estimates) {
                let score = &mut scores[group.score_index];
                (score.elpd, score.mcse, score.refit) = (estimate, Some(se), Some(number));
            }
        }
        let is_imprecise =
            |score: &&HeldOutScore| !score.elpd.is_finite() || score.mcse.is_some_and(|se| se > MAX_SCORE_ERROR);
        let imprecise_names: Vec<String> = scores.iter().filter(is_imprecise).map(|score| score.name.clone()).collect();
        if !imprecise_names.is_empty() {
            let names = essaim_diagnostics::format_name_list(&imprecise_names);
            reasons.push(format!(
                "the score of {names} rests on a few draws; fit the model to a higher ESS, or use smaller groups"
            ));
        }
        let elpd = Estimate::sum(scores.iter().map(|score| score.elpd));
        Ok(CrossValidation { seed, elpd, refits: folds.len(), scores, reasons })
    }
}

struct Validator<'a> {
    fit: &'a Fit,
    model: &'a Model,
    data: &'a Data,
    sites: Vec<ObservationSite>,
    stream: Stream,
}

/// The scores before any refit, and the groups that each refit holds out.
type FoldPlan = (Vec<HeldOutScore>, Vec<Vec<Group>>);

fn to_unsupported_error(error: &DrawFunctionError) -> Error {
    Error::Results(format!("this fit cannot be cross-validated, because {}", describe_function_error(error)))
}

impl Validator<'_> {
    fn compile_groups(
        &self,
        data: &Data,
        request: DrawRequest,
    ) -> Result<Result<DrawFunction, DrawFunctionError>, Error> {
        compile_function(self.fit, self.model, data, Vec::new(), request)
    }

    /// Returns the names of the latent variables that `data` depend on.
    fn list_parameters(&self, data: &Data) -> Result<Vec<String>, Error> {
        match self
            .compile_groups(data, DrawRequest { stored_outputs: &[], parameters: None, terms: LogTerms::Groups(&[]) })?
        {
            Ok(_) => Ok(Vec::new()),
            Err(DrawFunctionError::MissingDraws(names)) => Ok(names),
            Err(error) => Err(to_unsupported_error(&error)),
        }
    }

    fn list_observations(&self) -> Result<Vec<ObservationSite>, Error> {
        let request = DrawRequest { stored_outputs: &[], parameters: None, terms: LogTerms::Observations };
        let function = self.compile_groups(self.data, request)?;
        Ok(function.map_err(|error| to_unsupported_error(&error))?.observations)
    }

    fn plan_exact_refits(&self) -> Result<FoldPlan, Error> {
        let criteria = self.fit.criteria().filter(|criteria| criteria.loo.is_some()).ok_or_else(|| {
            Error::Usage(
                "exact refits correct PSIS-LOO, so the fit must record the log-likelihood; or give folds or by".into(),
            )
        })?;
        let site_indices: HashMap<&String, usize> =
            zip(&self.sites, 0..).map(|(site, index)| (&site.name, index)).collect();
        let (mut scores, mut folds) = (Vec::new(), Vec::new());
        for (score_index, (name, pointwise)) in zip(&criteria.observations, &criteria.pointwise).enumerate() {
            scores.push(HeldOutScore { name: name.clone(), elpd: pointwise.loo, mcse: None, refit: None });
            // Pareto shapes cannot detect the error of conditioning on discrete states.
            if !pointwise.is_reliable() || !criteria.conditioned_states.is_empty() {
                let index = site_indices.get(name).ok_or_else(|| {
                    Error::Results(format!("{name} is censored or constrained, so it cannot be held out"))
                })?;
                folds.push(vec![Group { score_index, observation_indices: vec![*index] }]);
            }
        }
        Ok((scores, folds))
    }

    /// Returns the name and the observations of each group of the vector `name`.
    fn collect_groups(&self, name: &str) -> Result<Vec<(String, Vec<usize>)>, Error> {
        let codes =
            self.data.get(name).ok_or_else(|| Error::Usage(format!("by is {name:?}, which is not in the data")))?;
        let codes = &codes.map_err(Clone::clone)?.values;
        if let Some(row) = codes.iter().position(|code| code.fract() != 0.0) {
            return Err(Error::Usage(format!(
                "{name}[{}] is missing or not an integer, so it names no group",
                row + 1
            )));
        }
        let mut members = BTreeMap::<i64, Vec<usize>>::new();
        for (index, site) in self.sites.iter().enumerate() {
            let array = self.data.get(&site.variable).and_then(Result::ok);
            if array.is_some_and(|array| array.extents.first() == Some(&codes.len())) {
                members.entry(codes[site.offsets[0] % codes.len()] as i64).or_default().push(index);
            }
        }
        if members.is_empty() {
            return Err(Error::Usage(format!(
                "{name} has {} values, but no observed variable has that many rows",
                codes.len()
            )));
        }
        let get_label = |code: i64| self.data.levels(name)?.get(usize::try_from(code - 1).ok()?).cloned();
        Ok(members
            .into_iter()
            .map(|(code, indices)| (get_label(code).unwrap_or_else(|| code.to_string()), indices))
            .collect())
    }

    fn plan_folds(&mut self, options: &CrossValidationOptions) -> Result<FoldPlan, Error> {
        let groups = match &options.by {
            Some(name) => self.collect_groups(name)?,
            None => self.sites.iter().enumerate().map(|(index, site)| (site.name.clone(), vec![index])).collect(),
        };
        let fold_count = options.folds.unwrap_or(DEFAULT_FOLD_COUNT.min(groups.len()));
        check_range("folds", Some(fold_count), 2, groups.len())?;
        let mut order = Vec::from_iter(0..groups.len());
        (1..order.len()).for_each(|index| order.swap(index, self.stream.below(index + 1)));
        let mut folds: Vec<Vec<Group>> = (0..fold_count).map(|_| Vec::new()).collect();
        for (position, score_index) in order.into_iter().enumerate() {
            folds[position % fold_count]
                .push(Group { score_index, observation_indices: groups[score_index].1.clone() });
        }
        let scores = groups.into_iter().map(|(name, _)| HeldOutScore { name, elpd: f64::NAN, mcse: None, refit: None });
        Ok((scores.collect(), folds))
    }

    /// Returns the data with the values of `sites` missing.
    fn remove_observations(&self, sites: &[&ObservationSite]) -> Result<Data, Error> {
        let mut arrays = BTreeMap::new();
        for site in sites {
            let Some(Ok(array)) = self.data.get(&site.variable) else {
                return Err(Error::Results(format!(
                    "{} is computed from other data, so it cannot be held out",
                    site.name
                )));
            };
            let array = arrays.entry(&site.variable).or_insert_with(|| array.clone());
            site.offsets.iter().for_each(|&offset| array.values[offset] = f64::NAN);
        }
        let mut data = self.data.clone();
        arrays.into_iter().for_each(|(name, array)| data.insert(name, array));
        Ok(data)
    }

    /// Refits without `groups`. Returns the score of each, and the reasons why the refit is unreliable.
    fn score_fold(
        &mut self,
        groups: &[Group],
        threads: Option<usize>,
        watcher: &mut Watcher,
    ) -> Result<(Vec<Estimate>, Vec<String>), Error> {
        let members: Vec<Vec<usize>> = groups.iter().map(|group| group.observation_indices.clone()).collect();
        let sites: Vec<&ObservationSite> = members.iter().flatten().map(|&index| &self.sites[index]).collect();
        let training_data = self.remove_observations(&sites)?;
        let options = build_refit_options(self.fit, self.stream.next_u64(), threads);
        let options = Options { log_likelihood: false, dic: false, predictive: false, ..options };
        let monitor = self.list_parameters(&training_data)?;
        let refit = self.model.run_watched(&training_data, &Options { monitor, ..options }, watcher)?;
        if refit.ending() == Ending::Interrupted {
            return Err(Error::Cancelled);
        }

        let request = DrawRequest { stored_outputs: refit.outputs(), parameters: None, terms: LogTerms::Groups(&[]) };
        let parameters =
            self.compile_groups(&training_data, request)?.map_err(|error| to_unsupported_error(&error))?.parameters;
        if let Some(site) = sites.iter().find(|site| parameters.contains_site(site)) {
            return Err(Error::Results(format!(
                "other observations depend on {}, so it cannot be held out",
                site.name
            )));
        }
        let request = DrawRequest { parameters: Some(&parameters), terms: LogTerms::Groups(&members), ..request };
        let mut function = self.compile_groups(self.data, request)?.map_err(|error| to_unsupported_error(&error))?;
        let sample = BaseSample::new(&refit);
        let repeat_count = if function.has_drawn_parameters { PRIOR_DRAW_COUNT } else { 1 };
        let draw_indices: Vec<usize> =
            sample.draw_indices.iter().flat_map(|&index| std::iter::repeat_n(index, repeat_count)).collect();
        let reporter = &mut ProgressReporter::new(watcher, None);
        let mut evaluator = DrawEvaluator { fit: &refit, stream: self.stream.split(), reporter };
        let score_group = |log_likelihoods: Vec<f64>| {
            let average = |repeats: &[f64]| essaim_statistics::Weights::from_logs(repeats).ln_mean();
            let score = sample
                .multiply_weights(&Vec::from_iter(log_likelihoods.chunks(repeat_count).map(average)))
                .log_mean_factor;
            Estimate { estimate: score.estimate, se: score.se }
        };
        let scores = evaluator.evaluate_program(&mut function.program, &draw_indices)?.into_iter().map(score_group);
        Ok((scores.collect(), refit.verdict().reasons.clone()))
    }
}
