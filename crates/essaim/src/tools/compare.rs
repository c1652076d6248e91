//! Model comparison: rankings of fits to the same observations.

use essaim_statistics::{Criterion, Dic, Estimate, Pointwise, compare_evidence};
use serde::Serialize;

use crate::{Criteria, Error, Fit, Role};

const ZERO_DIFFERENCE: Estimate = Estimate { estimate: 0.0, se: 0.0 };
/// Observations this close, relative to the largest, are equal: another program may have transformed or printed them.
const OBSERVATION_TOLERANCE: f64 = 1e-12;

/// Rankings of fits, best first. A ranking is empty unless every fit has its score.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Comparison {
    /// By the expected log predictive density from PSIS-LOO. Higher is better.
    pub loo: Vec<Rank>,
    /// By the expected log predictive density from WAIC.
    pub waic: Vec<Rank>,
    /// By DIC, with Plummer's penalty if every fit has it. Lower is better.
    pub dic: Vec<Rank>,
    /// By the log evidence. Differences are log Bayes factors.
    pub evidence: Vec<Rank>,
    /// The reasons why the rankings are unreliable, if any.
    pub reasons: Vec<String>,
    /// Warnings about the scores of individual fits.
    pub warnings: Vec<String>,
}

/// One fit's entry in a ranking.
#[derive(Clone, Debug, Serialize)]
pub struct Rank {
    /// The fit's name.
    pub name: String,
    /// The fit's score.
    pub score: Estimate,
    /// The score minus the best score.
    pub difference: Estimate,
    /// The effective number of parameters. `None` in the ranking by evidence.
    pub parameters: Option<Estimate>,
    /// The posterior model probability under a uniform prior over the models. Only in the ranking by evidence.
    pub probability: Option<Estimate>,
}

/// Ranks named fits by every criterion that they all have. Returns an error for fits to different observations.
pub fn compare(fits: &[(&str, &Fit)]) -> Result<Comparison, Error> {
    if fits.len() < 2 {
        return Err(Error::Usage("a comparison needs at least two fits".into()));
    }
    let observations: Vec<Vec<f64>> =
        fits.iter().map(|(_, fit)| collect_observations(fit)).collect::<Result<_, _>>()?;
    if let Some([first_name, name]) = find_mismatch(fits, &observations) {
        return Err(Error::Results(format!(
            "{first_name} and {name} are fits to different observations, so their scores cannot be compared"
        )));
    }
    let mut comparison =
        Comparison { dic: rank_by_dic(fits), evidence: rank_by_evidence(fits), ..Comparison::default() };
    let pointwise_keys: Vec<Vec<f64>> = fits.iter().map(|(_, fit)| collect_pointwise_keys(fit)).collect();
    if pointwise_keys.iter().all(|keys| !keys.is_empty()) {
        if let Some([first_name, name]) = find_mismatch(fits, &pointwise_keys) {
            return Err(Error::Results(format!(
                "{first_name} and {name} do not score the same observations in the same order and groups, \
                 so they cannot be compared one observation at a time"
            )));
        }
        comparison.loo = rank_by_elpd(fits, Criterion::Loo);
        comparison.waic = rank_by_elpd(fits, Criterion::Waic);
    }
    if comparison.loo.is_empty() && comparison.dic.is_empty() && comparison.evidence.is_empty() {
        return Err(Error::Results(
            "these fits have no score in common; run them all with the log-likelihood, with DIC, or by the method pmc"
                .into(),
        ));
    }
    for (name, fit) in fits {
        if let Some(reason) = fit.verdict().reasons.first() {
            comparison.reasons.push(format!("{name} is unreliable: {reason}"));
        }
        if let Some(criteria) = fit.criteria().filter(|_| !comparison.loo.is_empty()) {
            // Conditioning on latent states biases every observation's score, and so the ranking.
            let is_biased = !criteria.conditioned_states.is_empty();
            let messages = if is_biased { &mut comparison.reasons } else { &mut comparison.warnings };
            messages.extend(criteria.warning().map(|warning| format!("in {name}, {warning}")));
        }
        if let Some(note) = fit.evidence_note().filter(|_| !comparison.evidence.is_empty()) {
            comparison.warnings.push(format!("in {name}, {note}"));
        }
    }
    Ok(comparison)
}

/// Returns the names of the first fit and of the next one whose entry in `values` differs, if there is one.
fn find_mismatch<'a>(fits: &[(&'a str, &Fit)], values: &[Vec<f64>]) -> Option<[&'a str; 2]> {
    let expected = &values[0];
    let magnitudes = expected.iter().map(|value| value.abs()).filter(|magnitude| magnitude.is_finite());
    let tolerance = OBSERVATION_TOLERANCE * magnitudes.fold(0.0, f64::max);
    let is_close = |(first, second): (&f64, &f64)| first == second || (first - second).abs() <= tolerance;
    let is_match = |other: &Vec<f64>| other.len() == expected.len() && other.iter().zip(expected).all(is_close);
    let index = values.iter().position(|other| !is_match(other))?;
    Some([fits[0].0, fits[index].0])
}

/// Returns the observed values in ascending order. Names and positions are ignored, since two models may lay out the
/// same observations differently.
fn collect_observations(fit: &Fit) -> Result<Vec<f64>, Error> {
    let Some((model, data)) = fit.model() else { return Ok(Vec::new()) };
    let mut values = model.collect_observed_values(data, fit.options())?;
    values.sort_by(f64::total_cmp);
    Ok(values)
}

/// Returns the observed value that identifies each pointwise log-likelihood.
fn collect_pointwise_keys(fit: &Fit) -> Vec<f64> {
    let keys = fit.outputs().iter().filter_map(|output| match output.role {
        Role::Pointwise(value) => Some(value),
        _ => None,
    });
    keys.collect()
}

fn rank_by_elpd(fits: &[(&str, &Fit)], criterion: Criterion) -> Vec<Rank> {
    let mut scores: Vec<(&str, &[Pointwise])> =
        fits.iter().filter_map(|&(name, fit)| Some((name, fit.criteria()?.pointwise.as_slice()))).collect();
    // `max` maps NaN to the lowest score.
    let compute_sort_key = |pointwise| criterion.elpd(pointwise).estimate.max(f64::MIN);
    scores.sort_by(|(_, left), (_, right)| compute_sort_key(right).total_cmp(&compute_sort_key(left)));
    let Some(&(_, best_pointwise)) = scores.first() else { return Vec::new() };
    let ranks = scores.into_iter().map(|(name, pointwise)| Rank {
        name: name.to_owned(),
        score: criterion.elpd(pointwise),
        difference: criterion.difference(pointwise, best_pointwise).unwrap_or(ZERO_DIFFERENCE),
        parameters: Some(criterion.parameters(pointwise)),
        probability: None,
    });
    ranks.collect()
}

fn rank_by_dic(fits: &[(&str, &Fit)]) -> Vec<Rank> {
    let collect_scores = |get_dic: fn(&Criteria) -> Option<Dic>| -> Option<Vec<(&str, Dic)>> {
        fits.iter().map(|&(name, fit)| Some((name, get_dic(fit.criteria()?)?))).collect()
    };
    let plummer_scores = collect_scores(|criteria| criteria.plummer_dic);
    let mut scores = plummer_scores.or_else(|| collect_scores(|criteria| criteria.dic)).unwrap_or_default();
    // `min` maps NaN to the highest score.
    let compute_sort_key = |score: &Dic| score.dic.estimate.min(f64::MAX);
    scores.sort_by(|(_, left), (_, right)| compute_sort_key(left).total_cmp(&compute_sort_key(right)));
    let Some(&(_, best_score)) = scores.first() else { return Vec::new() };
    let ranks = scores.into_iter().enumerate().map(|(index, (name, score))| Rank {
        name: name.to_owned(),
        score: score.dic,
        difference: if index == 0 { ZERO_DIFFERENCE } else { score.dic.minus(best_score.dic) },
        parameters: Some(score.penalty),
        probability: None,
    });
    ranks.collect()
}

fn rank_by_evidence(fits: &[(&str, &Fit)]) -> Vec<Rank> {
    let Some(scores) = fits.iter().map(|(_, fit)| fit.evidence_estimate()).collect::<Option<Vec<_>>>() else {
        return Vec::new();
    };
    let mut ranks = Vec::new();
    for ((&(name, _), &score), model_probability) in fits.iter().zip(&scores).zip(compare_evidence(&scores)) {
        ranks.push(Rank {
            name: name.to_owned(),
            score,
            difference: model_probability.log_bayes_factor,
            parameters: None,
            probability: Some(model_probability.probability),
        });
    }
    ranks.sort_by(|left, right| right.score.estimate.total_cmp(&left.score.estimate));
    ranks
}
