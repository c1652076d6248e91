//! `C` and `I` bounds on latent nodes. Such bounds may refer to each other, so they are applied after the rest of the
//! model has been lowered.

use essaim_ir::{Bindings, Expr, Interval, NodeId};
use essaim_syntax::{BoundsKind, Diagnostic};
use rustc_hash::FxHashMap;

use super::{EvalError, Lowerer};
use crate::dialect::Dialect;
use crate::graph::{CensoredRecord, Constraint, InstanceId};
use crate::resolve::{RelationBody, StochasticRelation};

const MUTUAL_BOUNDS_WARNING: &str =
    "the bounds of these priors refer to each other; as in WinBUGS, the joint prior is uniform where all of them hold";

/// Sweeps alternate in direction, so a chain of bounds needs only two.
const PROPAGATION_SWEEP_COUNT: usize = 6;

#[derive(Clone, Copy)]
struct EvaluatedBounds<'t> {
    kind: BoundsKind,
    interval: [Expr<'t>; 2],
}

/// The bounds of the latent nodes that have them, by index in `ModelGraph::latent_nodes`.
type BoundsByLatent<'t> = FxHashMap<usize, EvaluatedBounds<'t>>;

impl<'t> Lowerer<'_, 't> {
    pub(super) fn apply_deferred_bounds(&mut self) {
        if self.deferred_bounds.is_empty() || !self.errors.is_empty() {
            return;
        }
        let latent_by_instance: FxHashMap<InstanceId, usize> =
            self.graph.latent_nodes.iter().enumerate().map(|(index, node)| (node.instance, index)).collect();
        let instances = std::mem::take(&mut self.deferred_bounds);
        let mut bounds_by_latent = BoundsByLatent::default();
        for &instance in &instances {
            if let Some(bounds) = self.evaluate_deferred_bounds(instance) {
                bounds_by_latent.insert(latent_by_instance[&instance], bounds);
            }
        }
        let mut latent_by_input: FxHashMap<NodeId, usize> = FxHashMap::default();
        for (index, node) in self.graph.latent_nodes.iter().enumerate() {
            latent_by_input.extend(node.values.iter().filter_map(|value| Some((value.node()?, index))));
        }
        let implied_ranges = self.propagate_support_bounds(&bounds_by_latent);
        let mut is_response_by_variable = FxHashMap::default();
        for instance in instances {
            let latent_index = latent_by_instance[&instance];
            let Some(&bounds) = bounds_by_latent.get(&latent_index) else { continue };
            let node = &self.graph.latent_nodes[latent_index];
            let is_constant = bounds.interval.iter().all(|bound| bound.value().is_some());
            let can_normalize = match bounds.kind {
                BoundsKind::Interval => !node.is_hierarchical() && node.distribution.has_cdf(),
                kind => kind == BoundsKind::Support,
            };
            let is_truncation = can_normalize
                && (is_constant || !self.has_cyclic_bounds(latent_index, &bounds_by_latent, &latent_by_input));

            // `I` on a parameter, which the data lack and other relations read, only restricts its prior.
            let is_response = || self.variables[node.variable].data.is_some() || !self.model.is_read(node.variable);
            let is_record = bounds.kind == BoundsKind::Censoring
                || (node.is_hierarchical()
                    && *is_response_by_variable.entry(node.variable).or_insert_with(is_response));
            if is_record && self.options.declared_dialect != Some(Dialect::Format1) {
                self.graph.censored_records.push(CensoredRecord { latent_index, interval: bounds.interval });
            }

            let (value, [lower, upper]) = (node.values[0], bounds.interval);
            let mut indicator = (value - lower).log_indicator() + (upper - value).log_indicator();
            // They are redundant, but they give the first node of a cycle its range, and so its initial values.
            if let Some(range) = implied_ranges.get(&latent_index).filter(|_| !is_truncation) {
                let margins = [(range.lower, lower, value - range.lower), (range.upper, upper, range.upper - value)];
                for (_, _, margin) in
                    margins.into_iter().filter(|(end, bound, _)| end.is_finite() && bound.value().is_none())
                {
                    indicator = indicator + margin.log_indicator();
                }
            }
            let log_divisor = match is_truncation {
                true => node.distribution.truncate(bounds.interval).ln_mass(),
                false => self.exprs.constant(0.0),
            };
            let span = self.get_relation(instance).span;
            if !(indicator - log_divisor).affine.offset.is_finite() {
                let name = self.format_instance_name(instance);
                let error = Diagnostic::error(format!("the bounds of {name} leave it no possible value"));
                self.report_error(error.at(span).into());
            } else if bounds.kind == BoundsKind::Support {
                if !is_truncation && !self.warnings.iter().any(|warning| warning.message == MUTUAL_BOUNDS_WARNING) {
                    self.add_warning(Diagnostic::warning(MUTUAL_BOUNDS_WARNING).at(span));
                }
            } else if is_truncation && !is_constant {
                let warning = Diagnostic::warning(
                    "I( , ) with a latent bound is read as T( , ), as in JAGS; WinBUGS does not renormalise",
                );
                self.add_warning(warning.at(span).help("write T( , ) or C( , ) to say which is meant"));
            }
            let node = &mut self.graph.latent_nodes[latent_index];
            node.log_prior = node.log_prior - log_divisor;
            node.log_divisor = Some(log_divisor);
            self.graph.constraints.push(Constraint { instance, indicator });
        }
    }

    /// Returns a constant range for each uniform prior with mutual bounds, by interval arithmetic on those bounds.
    fn propagate_support_bounds(&self, bounds_by_latent: &BoundsByLatent<'t>) -> FxHashMap<usize, Interval> {
        let supports = bounds_by_latent.iter().filter(|(_, bounds)| bounds.kind == BoundsKind::Support);
        let mut latent_indices: Vec<usize> = supports.map(|(&index, _)| index).collect();
        latent_indices.sort_unstable();
        let (mut ranges, mut bindings) = (FxHashMap::default(), Bindings::default());
        for _ in 0..PROPAGATION_SWEEP_COUNT {
            for &index in &latent_indices {
                let ends = self.exprs.substitute(&bounds_by_latent[&index].interval, &bindings);
                let range = Interval::new(ends[0].interval().lower, ends[1].interval().upper);
                if range.lower < range.upper && ranges.insert(index, range) != Some(range) {
                    let input = self.graph.latent_nodes[index].values[0].affine.node;
                    bindings.insert(input, self.exprs.add_input(range, false).affine);
                }
            }
            latent_indices.reverse();
        }
        ranges
    }

    /// Evaluates the bounds of `instance`. On failure, reports the error and returns `None`.
    fn evaluate_deferred_bounds(&mut self, instance: InstanceId) -> Option<EvaluatedBounds<'t>> {
        loop {
            let result = self.with_instance(instance, |lowerer, relation, counters| match &relation.body {
                RelationBody::Stochastic(StochasticRelation { bounds: Some(bounds), span, .. }) => {
                    let interval = lowerer.evaluate_bounds(bounds, counters, *span)?;
                    Ok(EvaluatedBounds { kind: bounds.kind, interval })
                }
                _ => unreachable!("only instances with bounds are deferred"),
            });
            match result.map_err(|error| self.report_error(error)) {
                Err(EvalError::Deferred(task)) => self.run_to_completion(task),
                result => return result.ok(),
            }
        }
    }

    /// Whether the bounds of a latent node depend on its value, through the parents and bounds of other nodes.
    fn has_cyclic_bounds(
        &self,
        latent_index: usize,
        bounds_by_latent: &BoundsByLatent<'t>,
        latent_by_input: &FxHashMap<NodeId, usize>,
    ) -> bool {
        let ancestors = self.exprs.subgraph(bounds_by_latent[&latent_index].interval).extend_transitively(|input| {
            let ancestor_index = *latent_by_input.get(&input).filter(|&&index| index != latent_index)?;
            let parents = self.graph.latent_nodes[ancestor_index].distribution.parents();
            let bounds = bounds_by_latent.get(&ancestor_index).into_iter().flat_map(|bounds| bounds.interval);
            Some(parents.chain(bounds).map(|dependency| dependency.affine))
        });
        ancestors.contains(self.graph.latent_nodes[latent_index].values[0].affine.node)
    }
}
