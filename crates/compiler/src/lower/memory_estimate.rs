//! Lower bounds on the memory of lowering, so that a model that cannot fit is rejected before it is unrolled.

use essaim_ir::{AffineValue, monitor};

use super::{Lowerer, TaskState};
use crate::resolve::RelationBody;

/// The bytes that the compiler keeps for a latent node: its distribution, its prior and its entries in the factor graph.
const LATENT_NODE_BYTES: usize = 700;
/// The bytes of an observation whose log density is shared with others.
const OBSERVATION_BYTES: usize = 32;

impl Lowerer<'_, '_> {
    /// Announces the memory of the instances that are still to be unrolled.
    pub(super) fn require_unrolling_memory(&self) {
        let pending = self.instances.iter().filter(|instance| instance.state == TaskState::Pending);
        let byte_counts = pending.map(|instance| {
            let relation = &self.model.relations[instance.relation_index as usize];
            let variable = &self.variables[relation.target.variable];
            // A variable with two relations may be transformed data, whose `~` is an observation.
            let is_latent = variable.data.is_none() && variable.deterministic_definitions.0.is_empty();
            match relation.body {
                RelationBody::Stochastic(_) if is_latent => LATENT_NODE_BYTES,
                RelationBody::Deterministic(_) => size_of::<AffineValue>(),
                _ => OBSERVATION_BYTES,
            }
        });
        monitor::require_memory(byte_counts.sum());
    }
}
