//! Merging independent runs of one posterior.

use std::collections::HashSet;

use super::agreement::diagnose_parts;
use super::{DrawShape, SamplerReport};
use crate::problem::Problem;
use crate::{Draws, Ending, Error, Fit};

impl Fit {
    /// Merges the runs of the options that [`crate::Options::split`] gave, or any runs of one posterior with different
    /// seeds, and diagnoses them as one.
    ///
    /// Chains are set side by side, each thinned evenly to the shortest length. Weighted particles are pooled. If the
    /// runs disagree, the result is unreliable.
    pub fn merge(parts: &[Fit]) -> Result<Fit, Error> {
        let [first, others @ ..] = parts else { return Err(Error::Usage("there are no fits to merge".into())) };
        check_mergeable(parts)?;
        let mut metadata = first.metadata.clone();
        for part in others.iter().map(|part| &part.metadata) {
            metadata.sampler.accumulate(&part.sampler);
            metadata.seconds += part.seconds;
            metadata.part_count += part.part_count;
            if matches!(metadata.ending, Some(Ending::Precise | Ending::Complete)) {
                metadata.ending = part.ending;
            }
        }
        if !others.is_empty() {
            metadata.checkpoint = None;
            metadata.options.part = None;
            metadata.options.threads = None;
            let reports: Vec<_> = parts.iter().map(|part| (&part.metadata.sampler, part.draws.total())).collect();
            metadata.sampler.statistics.log_evidence = SamplerReport::pool_evidence(&reports);
        }
        let merged = Fit::from_draws(metadata, concatenate_draws(parts)?, None);
        let Some(disagreement) = diagnose_parts(parts, &merged) else { return Ok(merged) };
        let Fit { mut metadata, draws, .. } = merged;
        metadata.sampler.diagnostics.push(disagreement);
        Ok(Fit::from_draws(metadata, draws, None))
    }
}

fn check_mergeable(parts: &[Fit]) -> Result<(), Error> {
    let first = &parts[0];
    let mut seeds = HashSet::new();
    for part in parts {
        let has_same_outputs = part.names().eq(first.names()) && part.outputs().len() == first.outputs().len();
        let cause = if !is_same_problem(&first.metadata.problem, &part.metadata.problem) || !has_same_outputs {
            "they differ in their model, their data or what they record"
        } else if part.description().dialect != first.description().dialect {
            "they read the model in different dialects"
        } else if part.options().prior_only != first.options().prior_only {
            "some are of the prior and some of the posterior"
        } else if part.draws.shape().is_weighted != first.draws.shape().is_weighted {
            "some are weighted particles and some are chains"
        } else if !seeds.insert(part.options().to_sampler_settings()?.seed) {
            "two have the same seed, and so the same draws"
        } else {
            continue;
        };
        return Err(Error::Results(format!("these fits cannot be merged: {cause}")));
    }
    Ok(())
}

fn is_same_problem(first: &Problem, second: &Problem) -> bool {
    match (first, second) {
        (Problem::Model { model, data }, Problem::Model { model: other_model, data: other_data }) => {
            let mut names = data.names().chain(other_data.names());
            model.text() == other_model.text() && names.all(|name| data.get(name) == other_data.get(name))
        }
        (Problem::Density { .. }, Problem::Density { .. }) => true,
        _ => false,
    }
}

fn concatenate_draws(parts: &[Fit]) -> Result<Draws, Error> {
    let first_shape = parts[0].draws.shape();
    let lengths = parts.iter().map(|part| part.draws.length());
    let shape = if first_shape.is_weighted {
        DrawShape { length: lengths.sum(), ..first_shape }
    } else {
        let chain_count = parts.iter().map(|part| part.draws.chains()).sum();
        DrawShape { chain_count, length: lengths.min().unwrap_or(0), ..first_shape }
    };
    let mut draws = Draws::zeroed(shape)?;
    for column in 0..shape.column_count + usize::from(shape.is_weighted) {
        let chains = parts.iter().flat_map(|part| part.draws.column_chains(column).iter());
        let values = chains.flat_map(|chain| {
            let retained_count = chain.len().min(shape.length);
            (0..retained_count).map(move |index| chain[index * chain.len() / retained_count])
        });
        draws.column_mut(column).iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
    }
    Ok(draws)
}
