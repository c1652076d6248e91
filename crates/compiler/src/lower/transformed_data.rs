//! Validates the elements that have both a formula and a distribution, which is how WinBUGS transforms data.

use essaim_syntax::Diagnostic;

use super::Lowerer;
use crate::dialect::Dialect;
use crate::graph::InstanceId;
use crate::library::distributions::{Family, ValueKind};
use crate::resolve::{RelationBody, ResolvedRelation};

impl Lowerer<'_, '_> {
    /// Reports each such element, unless its formula reads data or it is the dummy datum of a likelihood term.
    pub(super) fn validate_transformed_data(&mut self) {
        if !self.errors.is_empty() || self.options.declared_dialect == Some(Dialect::Format1) {
            return;
        }
        for variable in 0..self.variables.len() {
            let entry = &self.variables[variable];
            if !entry.deterministic_definitions.0.is_empty()
                && !entry.stochastic_definitions.0.is_empty()
                && let Some(error) = self.diagnose_double_definition(variable)
            {
                self.report_error(error.into());
            }
        }
    }

    fn diagnose_double_definition(&mut self, variable: usize) -> Option<Diagnostic> {
        let entry = &self.variables[variable];
        let stochastic_offsets = (0..entry.stochastic_definitions.0.len())
            .filter(|&offset| entry.stochastic_definitions.get(offset).is_some());
        let formulas: Vec<(usize, Option<InstanceId>)> =
            stochastic_offsets.map(|offset| (offset, entry.deterministic_definitions.get(offset))).collect();
        let (first_offset, first_formula) = formulas.iter().find_map(|&(offset, formula)| Some((offset, formula?)))?;
        if let Some(dialect @ (Dialect::Jags | Dialect::Nimble)) = self.options.declared_dialect {
            let name = self.format_element_name(variable, first_offset);
            let error =
                Diagnostic::error(format!("{name} has both a formula and a distribution, which {dialect} forbids"))
                    .help("keep one of the two; to transform data, use a data block or the dialect bugs");
            return Some(self.attach_instance_span(first_formula, error));
        }
        let is_dummy = !self.model.is_read(variable)
            && formulas.iter().all(|&(offset, formula)| formula.is_some() && self.is_dummy_datum(variable, offset));
        if is_dummy {
            return None;
        }
        let mut constant_relations = self.variables[variable].relation_indices.clone();
        constant_relations.retain(|&index| !self.reads_data(&self.model.relations[index]));
        let (offset, formula) = formulas.into_iter().find_map(|(offset, formula)| {
            let relation_index = self.instances[formula? as usize].relation_index as usize;
            constant_relations.contains(&relation_index).then_some((offset, formula?))
        })?;
        let name = self.format_element_name(variable, offset);
        let error = Diagnostic::error(format!("{name} is set to a constant, and also has a distribution"))
            .help(format!("to fix {name}, leave it out of the `~` relation; to observe it, put its value in the data"));
        Some(self.attach_instance_span(formula, error))
    }

    /// Whether the element is the 0 of the zeros trick, or the datum of the ones trick or of a constraint.
    fn is_dummy_datum(&mut self, variable: usize, offset: usize) -> bool {
        let Some(instance) = self.variables[variable].stochastic_definitions.get(offset) else { return false };
        let RelationBody::Stochastic(stochastic) = &self.get_relation(instance).body else { return true };
        let Ok(distribution) = stochastic.distribution else { return false };
        let dummy_values: &[f64] = match distribution.family {
            Family::Poisson => &[0.0],
            Family::Bernoulli => &[0.0, 1.0],
            // Counts that nothing reads are a response, as in a conditional likelihood.
            _ if matches!(distribution.kind, ValueKind::Potential | ValueKind::Counts) => return true,
            _ => return distribution.name() == "dconstraint",
        };
        self.evaluate_element(variable, offset)
            .and_then(|value| value.value())
            .is_some_and(|value| dummy_values.contains(&value))
    }

    /// Whether the right side of `relation` reads data, directly or through other formulas.
    fn reads_data(&self, relation: &ResolvedRelation) -> bool {
        let mut is_visited = vec![false; self.variables.len()];
        let mut pending = vec![relation];
        while let Some(relation) = pending.pop() {
            for variable in relation.collect_read_variables() {
                if self.variables[variable].data.is_some() {
                    return true;
                }
                if !std::mem::replace(&mut is_visited[variable], true) {
                    let relations = self.iter_defining_relations(variable);
                    pending.extend(relations.filter(|other| matches!(other.body, RelationBody::Deterministic(_))));
                }
            }
        }
        false
    }
}
