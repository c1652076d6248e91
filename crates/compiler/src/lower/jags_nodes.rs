//! The order and the names under which JAGS lists stochastic nodes.

use std::cmp::Reverse;

use super::Lowerer;
use crate::graph::InstanceId;

impl Lowerer<'_, '_> {
    /// Sorts `instances` and names each. In each block, JAGS takes the relations and then the loops, both from last to
    /// first. It defers a node whose parents it has not reached, which this does not.
    pub fn name_nodes_as_jags(&mut self, mut instances: Vec<InstanceId>) -> Vec<(InstanceId, String)> {
        instances.sort_by_cached_key(|&instance| {
            let loops = self.get_relation(instance).loops.iter().zip(self.get_counters(instance));
            let relation_index = self.instances[instance as usize].relation_index as usize;
            let loop_keys = loops.map(|(&loop_index, counter)| (true, Reverse(loop_index), counter));
            Vec::from_iter(loop_keys.chain([(false, Reverse(relation_index), 0)]))
        });
        let name_node = |instance| {
            let (name, variable) = (self.format_instance_name(instance), self.get_relation(instance).target.variable);
            let size: usize = self.variables[variable].extents.iter().product();
            let is_full_variable = name == self.format_subset_name(variable, &[0, size - 1]);
            (instance, if is_full_variable { self.model.names[variable].clone() } else { name })
        };
        instances.into_iter().map(name_node).collect()
    }
}
