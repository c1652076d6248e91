//! Adds a grid to the proposal of an irregular posterior, in place of adaptation.

use essaim_math::{LANES, Stream};
use essaim_optimize::{Mode, Objective};
use essaim_target::Target;

use super::{AdaptationOptions, FittedProposal};
use crate::grid::build_grid;
use crate::{Context, Error};

/// The draws that test a grid, and the ESS per draw that they must reach.
const TEST_DRAW_COUNT: usize = 256;
const MIN_EFFICIENCY: f64 = 0.3;

impl FittedProposal {
    /// Builds a grid around `modes` and retains it if its weights are even. Returns whether it did.
    pub(super) fn try_grid(
        &mut self,
        target: &mut dyn Target,
        modes: &[Mode],
        options: AdaptationOptions,
        stream: &mut Stream,
        context: Context,
    ) -> Result<bool, Error> {
        let mut objective = Objective::new(target);
        self.mixture.grid = build_grid(&mut objective, modes, stream);
        self.evaluation_count += objective.evaluation_count;
        self.cost += objective.cost;
        if self.mixture.has_grid() {
            let sample = self.draw_sample(target, TEST_DRAW_COUNT / LANES, stream, context)?;
            if self.record_round(target, &sample, 0, options, stream).efficiency < MIN_EFFICIENCY {
                self.mixture.grid = None;
            }
        }
        Ok(self.mixture.has_grid())
    }
}
