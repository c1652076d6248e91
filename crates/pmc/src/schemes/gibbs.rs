//! A two-stage Gibbs sweep, with the density of its transition.

use essaim_math::{Lanes, Stream};
use essaim_target::{Conditional, Target};

use crate::Error;

/// Each conditional is drawn from, and then evaluated.
const CALLS_PER_CONDITIONAL: f64 = 2.0;

/// The two stages of a sweep.
#[derive(Clone, Copy)]
pub(super) enum GibbsStage {
    Latent,
    Parameters,
}

/// A target and the full conditionals of all its coordinates.
pub(super) struct GibbsSweep {
    pub target: Box<dyn Target>,
    /// The blocks of each [`GibbsStage`].
    pub stages: [Vec<Box<dyn Conditional>>; 2],
}

impl GibbsSweep {
    pub fn new(target: &dyn Target) -> Result<Self, Error> {
        let mut lacks_conditional = vec![true; target.space().dimension()];
        let blocks = target.find_conditionals(&Vec::from_iter(0..lacks_conditional.len()));
        blocks
            .iter()
            .flat_map(|block| block.coordinates())
            .for_each(|&coordinate| lacks_conditional[coordinate] = false);
        // Moves that preserve a sum are not draws from a density on the full space.
        target.space().sum_constraints.iter().flatten().for_each(|&member| lacks_conditional[member] = true);
        if let Some(coordinate) = lacks_conditional.iter().position(|&lacks| lacks) {
            return Err(Error::NoConditional(target.coordinate_name(coordinate)));
        }
        let (latent, parameters) = blocks.into_iter().partition(|block| block.is_latent());
        Ok(Self { target: target.clone_box(), stages: [latent, parameters] })
    }

    pub fn clone_box(&self) -> Box<Self> {
        let stages = self.stages.each_ref().map(|blocks| blocks.iter().map(|block| block.clone_box()).collect());
        Box::new(Self { target: self.target.clone_box(), stages })
    }

    /// The cost of a sweep and of its density evaluations.
    pub fn cost(&self) -> f64 {
        self.target.space().density_cost
            + self.stages.iter().flatten().map(|block| CALLS_PER_CONDITIONAL * block.cost()).sum::<f64>()
    }

    /// Draws each block in turn, and returns the log density of the transition.
    pub fn draw_stage(&mut self, stage: GibbsStage, point: &mut [Lanes], stream: &mut Stream) -> Lanes {
        self.stages[stage as usize].iter_mut().fold(Lanes::ZERO, |sum, block| {
            block.draw(point, stream);
            sum + block.log_density(point)
        })
    }

    /// Sets each block of `point` in turn to its value in `destination`, and returns the transition's log density.
    pub fn evaluate_transition(&mut self, stage: GibbsStage, point: &mut [Lanes], destination: &[Lanes]) -> Lanes {
        self.stages[stage as usize].iter_mut().fold(Lanes::ZERO, |sum, block| {
            block.coordinates().iter().for_each(|&coordinate| point[coordinate] = destination[coordinate]);
            sum + block.log_density(point)
        })
    }
}
