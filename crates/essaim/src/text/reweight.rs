//! Power scaling and cross-validation as text.

use essaim_report::Number;
use essaim_report::text::{Table, format_estimate, format_with_error, join_names, join_paragraphs};
use essaim_statistics::PowerSensitivity;

use crate::{CrossValidation, Sensitivity};

const MAX_LISTED_NAMES: usize = 12;
const MAX_SCORE_ROWS: usize = 30;

/// Formats a row of sensitivities for each monitored scalar.
pub fn format_sensitivity(sensitivity: &Sensitivity) -> String {
    let mut table = Table::new("", ["prior", "likelihood", "shift of the mean", "diagnosis"]);
    for row in &sensitivity.parameters {
        let format_distance = |value: PowerSensitivity| Number::fixed(value.distance, 3).to_string();
        let cells = [
            format_distance(row.prior),
            row.likelihood.map(format_distance).unwrap_or_default(),
            Number::fixed(row.prior.mean_shift, 2).to_string(),
            row.diagnosis.to_owned(),
        ];
        table.add_row(&row.name, cells);
    }
    format!(
        "{table}\nA sensitivity from {} is notable. The shift is in sd, per doubling of the power of the priors of {}.\n",
        PowerSensitivity::THRESHOLD,
        join_names(sensitivity.scaled.iter().map(String::as_str), MAX_LISTED_NAMES)
    )
}

/// Formats the lowest scores that come from refits, and the total.
pub fn format_cross_validation(result: &CrossValidation) -> String {
    let mut refitted: Vec<_> = result.scores.iter().filter_map(|score| Some((score, score.mcse?))).collect();
    refitted.sort_by(|first, second| first.0.elpd.total_cmp(&second.0.elpd));
    let mut table = Table::new("held out", ["elpd"]);
    for &(score, mcse) in refitted.iter().take(MAX_SCORE_ROWS) {
        table.add_row(&score.name, [format_with_error(score.elpd, mcse)]);
    }
    let truncation = format!("These are the lowest {MAX_SCORE_ROWS} of {} scores.\n", refitted.len());
    let CrossValidation { elpd, refits, seed, .. } = *result;
    join_paragraphs([
        (!refitted.is_empty()).then(|| table.to_string()),
        (refitted.len() > MAX_SCORE_ROWS).then_some(truncation),
        Some(format!("elpd: {}. Refits: {refits}. Seed: {seed}.\n", format_estimate(elpd))),
    ])
}
