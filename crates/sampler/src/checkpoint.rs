//! The serializable state of a sampler.

use essaim_target::ParameterSpace;
use serde::{Deserialize, Serialize};

use crate::chains::Chains;
use crate::particles::Particles;

/// Everything that a [`Sampler`](crate::Sampler) needs to resume. It contains infinities, so serialize it in a binary
/// format such as postcard.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    pub(crate) shape: TargetShape,
    pub(crate) plan: Vec<String>,
    pub(crate) state: SamplerState,
}

impl Checkpoint {
    /// The same state, for a target with the same coordinates and `output_count` different outputs.
    #[must_use]
    pub fn with_output_count(mut self, output_count: usize) -> Self {
        self.shape.output_count = output_count;
        if let SamplerState::Particles(particles) = &mut self.state {
            particles.clear_buffer();
        }
        self
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum SamplerState {
    Chains(Box<Chains>),
    Particles(Box<Particles>),
}

/// The sizes that a target must have to resume a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TargetShape {
    continuous_count: usize,
    discrete_count: usize,
    output_count: usize,
}

impl From<&ParameterSpace> for TargetShape {
    fn from(space: &ParameterSpace) -> Self {
        let ParameterSpace { continuous_count, output_count, .. } = *space;
        Self { continuous_count, discrete_count: space.discrete_bounds.len(), output_count }
    }
}
