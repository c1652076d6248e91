//! The states and the time of a differential equation have values only inside the solver, and so has whatever depends
//! on them.

use essaim_ir::Expr;
use essaim_syntax::Diagnostic;

use super::{DefinitionMap, Lowerer};
use crate::library::ode::find_placeholders;

impl Lowerer<'_, '_> {
    /// Makes the elements that depend on a placeholder undefined, and reports a `~` relation that depends on one.
    pub(super) fn hide_placeholders(&mut self) {
        if !self.model.has_equations() || !self.errors.is_empty() {
            return;
        }
        let (exprs, graph) = (self.exprs, &self.graph);
        let mut factors: Vec<(u32, Expr)> = Vec::new();
        factors.extend(graph.observations.iter().map(|entry| (entry.instance, exprs.expr(entry.log_density))));
        factors.extend(
            graph
                .latent_nodes
                .iter()
                .flat_map(|node| node.distribution.parents().map(|parent| (node.instance, parent))),
        );
        factors.extend(graph.constraints.iter().map(|constraint| (constraint.instance, constraint.indicator)));
        factors.extend(graph.equalities.iter().map(|equality| (equality.instance, equality.residual)));
        let values = self.variables.iter().flat_map(|variable| &variable.values).map(|&value| exprs.expr(value));
        let roots: Vec<Expr> = values.chain(factors.iter().map(|&(_, factor)| factor)).collect();
        let dependents = exprs.slice_between(&find_placeholders(exprs, &roots), &roots);

        if let Some(&(instance, _)) = factors.iter().find(|(_, factor)| dependents.contains(factor.affine.node)) {
            let name = self.format_instance_name(instance);
            let error = Diagnostic::error(format!("{name} depends on a state or the time of a differential equation"))
                .help("these have values only inside D( , ); elsewhere, read the result of `ode`");
            self.errors.push(self.attach_instance_span(instance, error));
        }
        for variable in &mut self.variables {
            for (definition, value) in variable.deterministic_definitions.0.iter_mut().zip(&variable.values) {
                if dependents.contains(value.node) {
                    *definition = DefinitionMap::UNDEFINED;
                }
            }
        }
    }
}
