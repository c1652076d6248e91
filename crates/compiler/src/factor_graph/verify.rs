//! The invariants that every pass must preserve. Each check takes linear time.

use essaim_ir::{Expr, Op, Subgraph};

use super::{FactorGraph, Parameterization};

/// Checks that `dependencies` contains no input outside `allowed_inputs`.
fn verify_inputs<'t>(
    description: &str,
    dependencies: &Subgraph<'t>,
    allowed_inputs: &Subgraph<'t>,
) -> Result<(), String> {
    match dependencies.inputs().find(|&input| !allowed_inputs.contains(input)) {
        Some(input) => Err(format!("{description} depends on input {input}, which is not sampled")),
        None => Ok(()),
    }
}

impl FactorGraph<'_, '_> {
    /// Returns a description of the first violated invariant.
    pub fn verify(&self) -> Result<(), String> {
        if !self.scalars.is_sorted_by_key(|scalar| scalar.latent_index) {
            return Err("the scalars are not in the order of their latent nodes".to_owned());
        }
        for index in 0..self.scalars.len() {
            self.verify_scalar(index).map_err(|violation| format!("scalar {index} {violation}"))?;
        }
        let mut constrained = self.sum_constraints.iter().flat_map(|constraint| &constraint.scalars);
        let is_sampled_count = |index: usize| self.scalars[index].is_sampled && self.scalars[index].is_discrete;
        if let Some(index) = constrained.find(|&&index| !is_sampled_count(index)) {
            return Err(format!("scalar {index} is in a sum constraint, but is not a sampled discrete scalar"));
        }
        let sampled_inputs = self.collect_input_set(&self.select_sampled(|_, _| true));
        verify_inputs("a factor", &self.exprs.subgraph(self.factors.iter().copied()), &sampled_inputs)?;
        verify_inputs("a bound", &self.find_bound_dependencies(), &sampled_inputs)
    }

    fn verify_scalar(&self, index: usize) -> Result<(), &'static str> {
        let scalar = &self.scalars[index];
        let element = self.latent_node(index).values[scalar.element_index];
        if element.node() != Some(scalar.input) || element.op() != Some(Op::Input) {
            return Err("is not an input of its latent node");
        }
        let has_draw = self.draws.contains_key(&scalar.input);
        let is_solved = self.solved_inputs.contains_key(&scalar.input);
        if usize::from(scalar.is_sampled) + usize::from(has_draw) + usize::from(is_solved) != 1 {
            return Err("is not exactly one of sampled, marginalised and solved");
        }
        if scalar.is_pinned && has_draw {
            return Err("is pinned, but was marginalised");
        }
        if scalar.is_discrete && scalar.bounds.into_iter().any(|bound| Expr::value(bound).is_none()) {
            return Err("is discrete, but has a bound that is not constant");
        }
        Ok(())
    }
}

impl<'t> Parameterization<'t> {
    /// Returns a description of the first violated invariant.
    pub fn verify(&self, graph: &FactorGraph<'_, 't>) -> Result<(), String> {
        if self.whitened_count > self.continuous_count || self.continuous_count > self.coordinates.len() {
            return Err("whitened_count or continuous_count is out of range".to_owned());
        }
        let inputs = Subgraph::from_nodes(graph.exprs, self.collect_inputs());
        for (index, coordinate) in self.coordinates.iter().enumerate() {
            let scalar = &graph.scalars[coordinate.scalar];
            if !scalar.is_sampled || inputs.index_of(coordinate.input) != Some(index) {
                return Err(format!("coordinate {index} is a duplicate, or its scalar is not sampled"));
            }
            let has_expected_kind = scalar.is_discrete == (index >= self.continuous_count)
                && coordinate.inverse.is_none() == self.whitened_range().contains(&index);
            if !has_expected_kind {
                return Err(format!("coordinate {index} violates the order: continuous, whitened, discrete"));
            }
        }
        verify_inputs("a transformed factor", &graph.exprs.subgraph(self.factors.iter().copied()), &inputs)
    }
}

#[cfg(test)]
mod tests {
    use essaim_ir::{ExprGraph, Interval};

    use super::*;
    use crate::graph::ModelGraph;

    #[test]
    fn rejects_factor_on_unsampled_input() {
        let (exprs, model) = (ExprGraph::default(), ModelGraph::default());
        let mut graph = FactorGraph::new(&exprs, &model);
        assert_eq!(graph.verify(), Ok(()));
        graph.factors.push(exprs.add_input(Interval::ALL, false).exp());
        assert!(graph.verify().is_err_and(|violation| violation.starts_with("a factor depends on input")));
    }
}
