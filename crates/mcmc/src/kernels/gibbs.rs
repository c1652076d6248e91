//! Exact draws from full conditionals.

use essaim_target::{Conditional, Target};
use serde::{Deserialize, Serialize};

use crate::cache::Cache;
use crate::{ChainState, KernelStats, Transition, UnsupportedCoordinate};

/// Draws each block from its distribution given all other coordinates (Geman and Geman 1984).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gibbs {
    /// The argument of [`Target::find_conditionals`], from which the same blocks are rebuilt.
    requested_coordinates: Vec<usize>,
    coordinates: Vec<usize>,
    #[serde(skip)]
    blocks: Cache<Vec<Box<dyn Conditional>>>,
}

impl Gibbs {
    pub(crate) const NAME: &str = "gibbs";

    /// A kernel for those of `requested_coordinates` whose conditionals the target can draw. There may be none.
    pub fn new(target: &dyn Target, requested_coordinates: Vec<usize>) -> Self {
        let blocks = if requested_coordinates.is_empty() {
            Vec::new()
        } else {
            target.find_conditionals(&requested_coordinates)
        };
        let mut coordinates: Vec<usize> = blocks.iter().flat_map(|block| block.coordinates()).copied().collect();
        coordinates.sort_unstable();
        Self { requested_coordinates, coordinates, blocks: Cache(Some(blocks)) }
    }

    /// A kernel for all of `coordinates`.
    pub fn try_new(target: &dyn Target, coordinates: Vec<usize>) -> Result<Self, UnsupportedCoordinate> {
        let kernel = Self::new(target, coordinates);
        let is_missing = |coordinate: &usize| kernel.coordinates.binary_search(coordinate).is_err();
        if let Some(coordinate) = kernel.requested_coordinates.iter().copied().find(is_missing) {
            let reason = "its full conditional has no form that can be drawn exactly";
            return Err(UnsupportedCoordinate { coordinate, reason });
        }
        Ok(kernel)
    }
}

impl Transition for Gibbs {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn coordinates(&self) -> &[usize] {
        &self.coordinates
    }

    fn describe(&self, parameters: &str, _: bool) -> String {
        format!("Gibbs sampling draws {parameters} exactly from the full conditionals.")
    }

    fn step(&mut self, target: &mut dyn Target, state: &mut ChainState, stats: &mut KernelStats) {
        for block in self.blocks.get_or_init(|| target.find_conditionals(&self.requested_coordinates)) {
            block.draw(&mut state.point, &mut state.stream);
            stats.count_density(block.cost());
        }
        state.invalidate_cache();
    }
}
