//! Gibbs sampling of labels with their probabilities integrated out.

use essaim_target::{CollapsedLabels, Target};
use serde::{Deserialize, Serialize};

use crate::cache::Cache;
use crate::{ChainState, KernelStats, Transition, UnsupportedCoordinate};

/// Applies the [`CollapsedLabels`] of a target.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CollapsedGibbs {
    coordinates: Vec<usize>,
    #[serde(skip)]
    labels: Cache<Option<Box<dyn CollapsedLabels>>>,
}

impl CollapsedGibbs {
    pub(crate) const NAME: &str = "collapsed-gibbs";

    /// A kernel for the labels of `target` and their probabilities. It may have no coordinates.
    pub fn new(target: &dyn Target) -> Self {
        let labels = target.find_collapsed_labels();
        let coordinates = labels.as_ref().map_or(Vec::new(), |labels| labels.coordinates().to_vec());
        Self { coordinates, labels: Cache(Some(labels)) }
    }

    /// The same, if it covers all of `coordinates`.
    pub(crate) fn try_new(target: &dyn Target, coordinates: Vec<usize>) -> Result<Self, UnsupportedCoordinate> {
        let kernel = Self::new(target);
        let reason = "it needs a model of labels and their Dirichlet or beta probabilities only, and no variable names";
        match coordinates.into_iter().find(|coordinate| kernel.coordinates.binary_search(coordinate).is_err()) {
            Some(coordinate) => Err(UnsupportedCoordinate { coordinate, reason }),
            None => Ok(kernel),
        }
    }
}

impl Transition for CollapsedGibbs {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn coordinates(&self) -> &[usize] {
        &self.coordinates
    }

    fn describe(&self, parameters: &str, _: bool) -> String {
        format!(
            "Collapsed Gibbs sampling updates {parameters}: the labels with their probabilities integrated out, then those."
        )
    }

    fn step(&mut self, target: &mut dyn Target, state: &mut ChainState, stats: &mut KernelStats) {
        if let Some(labels) = self.labels.get_or_init(|| target.find_collapsed_labels()) {
            labels.update(&mut state.point, &mut state.stream);
            stats.count_density(labels.cost());
            state.invalidate_cache();
        }
    }
}
