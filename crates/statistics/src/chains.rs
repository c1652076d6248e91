//! The layout of draws from several Markov chains.

/// The draws of one scalar from chains of equal length, one chain after another.
#[derive(Clone, Copy, Debug)]
pub struct Chains<'a> {
    /// Every draw. Any remainder after dividing by `count` are ignored.
    pub values: &'a [f64],
    /// The number of chains.
    pub count: usize,
}

impl<'a> Chains<'a> {
    /// The number of draws in each chain.
    pub fn length(self) -> usize {
        self.values.len().checked_div(self.count).unwrap_or(0)
    }

    /// The draws of all chains together.
    pub fn pooled(self) -> &'a [f64] {
        &self.values[..self.length() * self.count]
    }

    /// The draws of each chain in turn.
    pub fn iter(self) -> impl Iterator<Item = &'a [f64]> {
        self.pooled().chunks_exact(self.length().max(1))
    }
}

/// Both halves of each chain of `length` items. A chain of odd length loses its middle item.
pub(crate) fn split_chains<T>(items: &[T], length: usize) -> impl Iterator<Item = &[T]> {
    items.chunks_exact(length.max(1)).flat_map(move |chain| [&chain[..length / 2], &chain[length.div_ceil(2)..]])
}
