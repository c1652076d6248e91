//! The draws of one call.

use std::ops::Range;

use essaim_math::{LANES, Lanes};

/// Consecutive draws of every output in every chain. Weighted particles count as one chain.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    chain_count: usize,
    length: usize,
    /// By output, then chain, then iteration.
    values: Vec<f64>,
    log_weights: Option<Vec<f64>>,
}

impl Batch {
    /// Transposes the outputs of each eight chains, which are by iteration. Lanes beyond `chain_count` are dropped.
    pub(crate) fn from_chains(outputs: &[Vec<Lanes>], chain_count: usize, length: usize, output_count: usize) -> Self {
        let mut values = Vec::with_capacity(output_count * chain_count * length);
        for output in 0..output_count {
            for chain in 0..chain_count {
                let draws = outputs[chain / LANES].chunks_exact(output_count);
                values.extend(draws.map(|draw| draw[output][chain % LANES]));
            }
        }
        Self { chain_count, length, values, log_weights: None }
    }

    /// Copies a range of particles, which are stored eight at a time.
    pub(crate) fn from_particles(
        outputs: &[Lanes],
        log_weights: &[Lanes],
        range: Range<usize>,
        output_count: usize,
    ) -> Self {
        let mut values = Vec::with_capacity(output_count * range.len());
        for output in 0..output_count {
            values.extend(range.clone().map(|index| outputs[index / LANES * output_count + output][index % LANES]));
        }
        let log_weights = range.clone().map(|index| log_weights[index / LANES][index % LANES]).collect();
        Self { chain_count: 1, length: range.len(), values, log_weights: Some(log_weights) }
    }

    /// The number of chains.
    pub fn chains(&self) -> usize {
        self.chain_count
    }

    /// The number of draws in each chain.
    pub fn length(&self) -> usize {
        self.length
    }

    /// The draws of one output in one chain.
    pub fn column(&self, output: usize, chain: usize) -> &[f64] {
        &self.values[(output * self.chain_count + chain) * self.length..][..self.length]
    }

    /// The log weight of each particle, if they are weighted. The scale is the same in every batch of a run.
    pub fn log_weights(&self) -> Option<&[f64]> {
        self.log_weights.as_deref()
    }
}
