//! Chooses the dialect in which to read the spellings that have two meanings.
//!
//! The `dialect` option decides first, then the spellings that not every dialect has, then which readings compile. A
//! model without an ambiguous spelling costs one traversal of its syntax tree.

mod ambiguity;
mod markers;
mod trial;
mod walk;

use essaim_data::Data;
use essaim_syntax::{Diagnostic, File};

use crate::dialect::Dialect;
use crate::options::CompileOptions;
use crate::resolve::defer_mutual_bounds;
use ambiguity::{Ambiguity, find_ambiguities};
use markers::{Marker, find_markers, select_candidates};
use trial::Trial;

/// The most ambiguities that errors or notes list.
const MAX_LISTED_AMBIGUITY_COUNT: usize = 5;

/// The dialect in which a model is resolved.
#[derive(Default)]
pub struct DialectChoice {
    pub dialect: Dialect,
    /// Whether some spelling in the model means something else than in JAGS.
    pub differs_from_jags: bool,
    /// How and why each ambiguity was read, if the dialect was inferred.
    pub notes: Vec<String>,
}

impl DialectChoice {
    fn new(dialect: Dialect, ambiguities: &[Ambiguity]) -> Self {
        let differs_from_jags = ambiguities.iter().any(|ambiguity| ambiguity.differs_between(dialect, Dialect::Jags));
        Self { dialect, differs_from_jags, notes: Vec::new() }
    }

    fn with_notes(self, ambiguities: &[Ambiguity], reason: &str) -> Self {
        let mut notes = Vec::new();
        for ambiguity in ambiguities {
            let (source, meaning) = (&ambiguity.source, ambiguity.get_meaning(self.dialect));
            let note = format!("`{source}` is read as in {}, as `{meaning}`, because {reason}", self.dialect);
            if !notes.contains(&note) && notes.len() < MAX_LISTED_AMBIGUITY_COUNT {
                notes.push(note);
            }
        }
        Self { notes, ..self }
    }
}

/// Fails if the model has an ambiguous spelling, and either no reading or two different ones compile.
pub fn choose_dialect(file: &File, data: &Data, options: &CompileOptions) -> Result<DialectChoice, Vec<Diagnostic>> {
    let ambiguities = find_ambiguities(file);
    if options.dialect.is_some() || ambiguities.is_empty() {
        return Ok(DialectChoice::new(options.dialect.unwrap_or_default(), &ambiguities));
    }
    let markers = find_markers(file);
    let trial = Trial { file, data, options };
    let candidates = select_distinct_readings(select_candidates(&markers), &ambiguities);
    let [dialect] = candidates[..] else { return choose_by_trial(trial, candidates, &ambiguities) };
    // Spellings that two dialects share are weak evidence, which does not outweigh a reading that fails to compile.
    if markers.iter().any(|marker| marker.dialects.len() == 1) || trial.find_errors(dialect).is_empty() {
        let reason = cite_markers(&markers, &ambiguities, dialect);
        return Ok(DialectChoice::new(dialect, &ambiguities).with_notes(&ambiguities, &reason));
    }
    choose_by_trial(trial, select_distinct_readings(Dialect::ALL, &ambiguities), &ambiguities)
}

/// Applies `compile` to `file`. If that fails, and the model may be for WinBUGS, it tries again with the uniform priors
/// whose bounds refer to each other read as WinBUGS reads them.
pub fn retry_with_mutual_bounds<T>(
    file: &File,
    data: &Data,
    options: &CompileOptions,
    compile: impl Fn(&File) -> Result<T, Vec<Diagnostic>>,
) -> Result<T, Vec<Diagnostic>> {
    compile(file).or_else(|errors| {
        let is_allowed = matches!(options.dialect, None | Some(Dialect::Bugs));
        defer_mutual_bounds(file, data).filter(|_| is_allowed).map_or(Err(errors), |file| compile(&file))
    })
}

/// Keeps the first of the `dialects` that read all `ambiguities` alike.
fn select_distinct_readings(dialects: impl IntoIterator<Item = Dialect>, ambiguities: &[Ambiguity]) -> Vec<Dialect> {
    let mut distinct = Vec::new();
    for dialect in dialects {
        let differs_from = |&other: &Dialect| ambiguities.iter().any(|item| item.differs_between(dialect, other));
        if distinct.iter().all(differs_from) {
            distinct.push(dialect);
        }
    }
    distinct
}

/// Names the most specific markers that support `dialect` against one with another reading.
fn cite_markers(markers: &[Marker], ambiguities: &[Ambiguity], dialect: Dialect) -> String {
    let is_rival = |other: Dialect| ambiguities.iter().any(|ambiguity| ambiguity.differs_between(dialect, other));
    let supporting = markers.iter().filter(|marker| {
        marker.dialects.contains(&dialect)
            && Dialect::ALL.into_iter().any(|other| is_rival(other) && !marker.dialects.contains(&other))
    });
    let min_dialect_count = supporting.clone().map(|marker| marker.dialects.len()).min();
    let most_specific = supporting.filter(|marker| Some(marker.dialects.len()) == min_dialect_count);
    let descriptions: Vec<&str> = most_specific.map(|marker| marker.description.as_str()).collect();
    format!("the model has {}", descriptions.join(" and "))
}

fn choose_by_trial(
    trial: Trial,
    candidates: Vec<Dialect>,
    ambiguities: &[Ambiguity],
) -> Result<DialectChoice, Vec<Diagnostic>> {
    let choose_only_valid = |dialect| {
        Ok(DialectChoice::new(dialect, ambiguities).with_notes(ambiguities, "no other reading of the model is valid"))
    };
    let outcomes = candidates.into_iter().map(|dialect| (dialect, trial.find_errors(dialect)));
    let (valid, invalid): (Vec<_>, Vec<_>) = outcomes.partition(|(_, errors)| errors.is_empty());
    match valid[..] {
        [] => {
            // The reading with the fewest errors is the most likely to be the intended one.
            let (_, errors) = invalid.into_iter().min_by_key(|(_, errors)| errors.len()).unwrap_or_default();
            return Err(errors);
        }
        [(dialect, _)] => return choose_only_valid(dialect),
        _ => {}
    }
    let mut readings = Vec::new();
    for (dialect, _) in valid {
        readings.push((dialect, trial.summarize_reading(dialect)?));
    }
    let min_invalid_count = readings.iter().map(|(_, summary)| summary.invalid_node_count).min();
    readings.retain(|(_, summary)| Some(summary.invalid_node_count) == min_invalid_count);
    let (first, first_summary) = &readings[0];
    match readings.iter().find(|(_, summary)| summary.hash != first_summary.hash) {
        Some((second, _)) => Err(diagnose_ambiguities(ambiguities, *first, *second)),
        None if readings.len() > 1 && *first == Dialect::Jags => Ok(DialectChoice::default()),
        None => choose_only_valid(*first),
    }
}

fn diagnose_ambiguities(ambiguities: &[Ambiguity], first: Dialect, second: Dialect) -> Vec<Diagnostic> {
    let diagnose = |ambiguity: &Ambiguity| {
        let [first_meaning, second_meaning] = [first, second].map(|dialect| ambiguity.get_meaning(dialect));
        let message = format!(
            "`{}` is ambiguous: it means `{first_meaning}` in {first}, and `{second_meaning}` in {second}",
            ambiguity.source
        );
        let [first_value, second_value] = [first, second].map(Dialect::option_value);
        let help = format!(
            "give --dialect {first_value} or --dialect {second_value}; in Python and R, the argument is `dialect`"
        );
        Diagnostic::error(message).at(ambiguity.span).help(help)
    };
    let differing = ambiguities.iter().filter(|ambiguity| ambiguity.differs_between(first, second));
    differing.take(MAX_LISTED_AMBIGUITY_COUNT).map(diagnose).collect()
}
