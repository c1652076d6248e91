//! The retained draws of a run.

use std::fmt;

use essaim_sampler::Batch;
use essaim_statistics::{Chains, Summariser, Summary, Weights};
use essaim_target::map_chunks;
use serde::{Deserialize, Serialize};

use crate::Error;

/// A run never holds more values than this: 16 GiB.
const MAX_VALUE_COUNT: usize = 1 << 31;

/// The retained draws of every recorded scalar, in chains of equal length. Weighted particles are one chain.
#[derive(Clone, Default)]
pub struct Draws {
    shape: DrawShape,
    /// The capacity of each chain of each column. It exceeds the length only while a run is drawing.
    capacity: usize,
    /// By column, then chain, then iteration. Log weights are one more column.
    values: Vec<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DrawShape {
    pub column_count: usize,
    pub chain_count: usize,
    pub length: usize,
    pub is_weighted: bool,
}

impl DrawShape {
    /// The number of stored series: each chain of each column and of the weights.
    pub fn series_count(self) -> usize {
        (self.column_count + usize::from(self.is_weighted)).saturating_mul(self.chain_count)
    }
}

impl Draws {
    /// The number of chains.
    pub fn chains(&self) -> usize {
        self.shape.chain_count
    }

    /// The number of draws in each chain.
    pub fn length(&self) -> usize {
        self.shape.length
    }

    /// The number of draws in all chains.
    pub fn total(&self) -> usize {
        self.chains() * self.length()
    }

    /// The draws of one of [`crate::Fit::outputs`], one chain after another.
    pub fn column(&self, column: usize) -> &[f64] {
        debug_assert_eq!(self.capacity, self.length());
        &self.values[column * self.total()..][..self.total()]
    }

    /// Every column, one after another.
    pub fn values(&self) -> &[f64] {
        &self.values[..self.shape.column_count * self.total()]
    }

    /// The log weight of each draw, if they are weighted.
    pub fn log_weights(&self) -> Option<&[f64]> {
        self.shape.is_weighted.then(|| self.column(self.shape.column_count))
    }

    /// Draws of this shape, all zero.
    pub(crate) fn zeroed(shape: DrawShape) -> Result<Self, Error> {
        let mut draws = Self { shape: DrawShape { length: 0, ..shape }, capacity: 0, values: Vec::new() };
        draws.set_capacity(shape.length)?;
        draws.shape = shape;
        Ok(draws)
    }

    pub(crate) fn shape(&self) -> DrawShape {
        self.shape
    }

    pub(crate) fn column_mut(&mut self, column: usize) -> &mut [f64] {
        let total = self.total();
        &mut self.values[column * total..][..total]
    }

    /// The filled part of every stored series.
    pub(crate) fn iter_series(&self) -> impl Iterator<Item = &[f64]> {
        self.values.chunks_exact(self.capacity.max(1)).map(|series| &series[..self.length()])
    }

    pub(crate) fn values_mut(&mut self) -> &mut [f64] {
        &mut self.values
    }

    pub(crate) fn column_chains(&self, column: usize) -> Chains<'_> {
        Chains { values: self.column(column), count: self.chains() }
    }

    pub(crate) fn compute_weights(&self) -> Option<Weights> {
        self.log_weights().map(Weights::from_logs)
    }

    /// One column as the statistics take it.
    pub(crate) fn column_sample<'a>(
        &'a self,
        column: usize,
        weights: Option<&'a Weights>,
    ) -> essaim_statistics::Draws<'a> {
        match weights {
            Some(weights) => essaim_statistics::Draws::Weighted(self.column(column), weights),
            None => self.column_chains(column).into(),
        }
    }

    pub(crate) fn summarize_columns(
        &self,
        columns: &[usize],
        weights: Option<&Weights>,
        thread_count: usize,
    ) -> Vec<Summary> {
        thread_local! {
            // Its normal scores and FFT plans serve every column of one length.
            static SUMMARISER: std::cell::RefCell<Summariser> = Default::default();
        }
        map_chunks(columns, self.total(), thread_count, |columns| {
            SUMMARISER.with_borrow_mut(|summariser| {
                columns.iter().map(|&column| summariser.summarise(self.column_sample(column, weights))).collect()
            })
        })
    }

    /// Moves the series apart or together, in place, so that memory never holds them twice.
    pub(crate) fn set_capacity(&mut self, capacity: usize) -> Result<(), Error> {
        let (series_count, length, old_capacity) = (self.shape.series_count(), self.length(), self.capacity);
        let size = series_count.saturating_mul(capacity);
        if size > MAX_VALUE_COUNT || self.values.try_reserve_exact(size.saturating_sub(self.values.len())).is_err() {
            let DrawShape { column_count, chain_count, .. } = self.shape;
            let gigabytes = series_count as f64 * capacity as f64 * 8e-9;
            return Err(Error::Usage(format!(
                "{chain_count} chains of {capacity} draws of {column_count} values need {gigabytes:.1} GB, which is too much; \
                 keep fewer draws, or monitor less"
            )));
        }
        let shift = |values: &mut [f64], index: usize| {
            values.copy_within(index * old_capacity..index * old_capacity + length, index * capacity)
        };
        if capacity > old_capacity {
            self.values.resize(size, 0.0);
            (1..series_count).rev().for_each(|index| shift(&mut self.values, index));
        } else if capacity < old_capacity {
            (1..series_count).for_each(|index| shift(&mut self.values, index));
            self.values.truncate(size);
        }
        self.capacity = capacity;
        Ok(())
    }

    /// Appends the batch's draws from `first` on, one in `stride`. The capacity must suffice.
    pub(crate) fn append(&mut self, batch: &Batch, first: usize, stride: usize) {
        let count = batch.length().saturating_sub(first).div_ceil(stride);
        if count == 0 {
            return;
        }
        let DrawShape { column_count, chain_count, length, .. } = self.shape;
        let batch_series =
            (0..column_count * chain_count).map(|index| batch.column(index / chain_count, index % chain_count));
        for (series, source) in self.values.chunks_exact_mut(self.capacity).zip(batch_series.chain(batch.log_weights()))
        {
            let destination = &mut series[length..length + count];
            if stride == 1 {
                destination.copy_from_slice(source);
            } else {
                destination
                    .iter_mut()
                    .zip(source[first..].iter().step_by(stride))
                    .for_each(|(slot, value)| *slot = *value);
            }
        }
        self.shape.length += count;
    }

    /// Keeps the second draw of each pair.
    pub(crate) fn thin_by_two(&mut self) {
        self.shape.length /= 2;
        for series in self.values.chunks_exact_mut(self.capacity.max(1)) {
            (0..self.shape.length).for_each(|index| series[index] = series[2 * index + 1]);
        }
    }
}

impl fmt::Debug for Draws {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shape.fmt(f)
    }
}
