//! Conversion of a fit to R's representation.
//!
//! The field names end up in `fit$engine`, which `saveRDS` writes, so they are part of the stored format.

use essaim::{Fit, Results, Summary, Variable};
use savvy::{OwnedRealSexp, Result, Sexp};
use serde_json::{Value, json};

use crate::convert::{build_list, to_numeric, to_sexp};

pub fn to_response(fit: &Fit) -> Result<Sexp> {
    build_list(&[
        ("results", &|| to_sexp(Results { parameters: Vec::new(), ..fit.results() })),
        ("names", &|| fit.names().collect::<Vec<_>>().try_into()),
        ("summary", &|| build_summary(fit)),
        ("monitors", &|| build_layouts(fit.variables())),
        ("log_likelihood", &|| build_layouts(fit.log_likelihood_variables())),
        ("replicates", &|| build_layouts(fit.replicate_variables())),
        ("variables", &|| to_sexp(&fit.description().variables)),
        ("first_iteration", &|| to_sexp(fit.first_iteration())),
        ("stride", &|| to_sexp(fit.thin() / fit.statistics().thin.max(1))),
        ("weights", &|| fit.weights().map_or_else(|| to_sexp(()), Sexp::try_from)),
        ("resampled", &|| resample_rows(fit)),
        ("state", &|| fit.state()?.try_into()),
        ("values", &|| copy_values(fit)),
    ])
}

fn build_summary(fit: &Fit) -> Result<Sexp> {
    let summaries = fit.summaries();
    let build_column = |get_field: fn(&Summary) -> f64| to_numeric(summaries.iter().map(get_field));
    let quartiles: Vec<_> = (0..summaries.len()).map(|column| fit.quantiles(column, [0.25, 0.75])).collect();
    let compute_sign_fraction = |(column, summary): (usize, &Summary)| {
        let draws = fit.draws().column(column);
        let same_sign_count = draws.iter().filter(|&&draw| (draw >= 0.0) == (summary.mean >= 0.0)).count();
        if summary.mean.is_nan() { f64::NAN } else { same_sign_count as f64 / draws.len() as f64 }
    };
    build_list(&[
        ("mean", &|| build_column(|summary| summary.mean)),
        ("sd", &|| build_column(|summary| summary.sd)),
        ("q2.5", &|| build_column(|summary| summary.q2_5)),
        ("q25", &|| to_numeric(quartiles.iter().map(|pair| pair[0]))),
        ("q50", &|| build_column(|summary| summary.median)),
        ("q75", &|| to_numeric(quartiles.iter().map(|pair| pair[1]))),
        ("q97.5", &|| build_column(|summary| summary.q97_5)),
        ("mcse", &|| build_column(|summary| summary.mcse)),
        ("ess_bulk", &|| build_column(|summary| summary.ess_bulk)),
        ("ess_tail", &|| build_column(|summary| summary.ess_tail)),
        ("rhat", &|| build_column(|summary| summary.rhat)),
        ("mean_reliable", &|| fit.check_means().try_into()),
        ("share_of_sign", &|| to_numeric(summaries.iter().enumerate().map(compute_sign_fraction))),
    ])
}

/// Returns each variable's extents and the 1-based column of each element. An undefined element has none.
fn build_layouts(variables: Vec<Variable>) -> Result<Sexp> {
    let to_layout = |variable: Variable| {
        let mut columns = vec![None; variable.size()];
        for (&offset, column) in variable.places.iter().zip(&variable.columns) {
            columns[offset] = Some(column + 1);
        }
        (variable.name, json!({ "extents": variable.extents, "columns": columns }))
    };
    to_sexp(variables.into_iter().map(to_layout).collect::<Value>())
}

/// Returns the 1-based rows that resample weighted particles into as many equally weighted draws.
fn resample_rows(fit: &Fit) -> Result<Sexp> {
    let Some(rows) = fit.resampled() else { return to_sexp(()) };
    to_numeric(rows.into_iter().map(|row| row as f64 + 1.0))
}

fn copy_values(fit: &Fit) -> Result<Sexp> {
    let (draws, log_weights) = (fit.draws().values(), fit.draws().log_weights().unwrap_or_default());
    let mut values = OwnedRealSexp::new(draws.len() + log_weights.len())?;
    let (draw_values, weight_values) = values.as_mut_slice().split_at_mut(draws.len());
    draw_values.copy_from_slice(draws);
    weight_values.copy_from_slice(log_weights);
    values.into()
}
