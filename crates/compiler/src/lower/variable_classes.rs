//! What each variable can depend on, from the text of the model and from which data are missing.

use super::Lowerer;
use crate::library::distributions::{Family, ValueKind};
use crate::resolve::{RelationBody, ResolvedExpr, ResolvedRelation};

/// Each vector is indexed by variable.
#[derive(Clone)]
pub struct VariableClasses {
    /// Whether every element is fixed by the data.
    is_constant: Vec<bool>,
    /// Whether an observation or a constraint may depend on it.
    pub is_ancestor: Vec<bool>,
    /// Whether it may be a discrete latent ancestor, or a function of one.
    pub depends_on_states: Vec<bool>,
}

impl VariableClasses {
    pub fn new(lowerer: &Lowerer) -> Self {
        let relations = &lowerer.model.relations;
        let is_incomplete: Vec<bool> = (lowerer.variables.iter())
            .map(|variable| {
                let is_latent = |offset: usize| {
                    variable.stochastic_definitions.get(offset).is_some()
                        && variable.deterministic_definitions.get(offset).is_none()
                        && variable.get_datum(offset).is_none()
                };
                (0..variable.stochastic_definitions.0.len()).any(is_latent)
            })
            .collect();
        let mut readers = vec![Vec::new(); lowerer.variables.len()];
        for relation in relations.iter().filter(|relation| !matches!(relation.body, RelationBody::Stochastic(_))) {
            relation
                .collect_read_variables()
                .into_iter()
                .for_each(|variable| readers[variable].push(relation.target.variable));
        }
        let is_ancestor = find_ancestors(lowerer);
        let mut depends_on_states = vec![false; readers.len()];
        for relation in relations {
            let target = relation.target.variable;
            let is_discrete = get_kind(relation).is_some_and(|kind| kind.is_integer() || kind == ValueKind::TwoPoint);
            depends_on_states[target] |= is_discrete && is_incomplete[target] && is_ancestor[target];
        }
        mark_reachable(&mut depends_on_states, &readers);
        let mut is_random = is_incomplete;
        mark_reachable(&mut is_random, &readers);
        Self {
            is_constant: is_random.into_iter().map(|is_random| !is_random).collect(),
            is_ancestor,
            depends_on_states,
        }
    }

    /// The same classes, for rows that take every discrete latent variable from the model's graph.
    pub fn without_states(&self) -> Self {
        Self { depends_on_states: vec![false; self.depends_on_states.len()], ..self.clone() }
    }

    pub fn is_constant_expr(&self, expr: &ResolvedExpr) -> bool {
        !expr.contains(&|expr| matches!(expr, ResolvedExpr::Read(access) if !self.is_constant[access.variable]))
    }

    pub fn reads_states(&self, expr: &ResolvedExpr) -> bool {
        expr.contains(&|expr| matches!(expr, ResolvedExpr::Read(access) if self.depends_on_states[access.variable]))
    }
}

/// For each variable, whether an observation or a constraint may depend on it. This needs no layout.
pub fn find_ancestors(lowerer: &Lowerer) -> Vec<bool> {
    let is_formula = |relation: &ResolvedRelation| matches!(relation.body, RelationBody::Deterministic(_));
    let mut has_values: Vec<bool> = lowerer.variables.iter().map(|variable| variable.data.is_some()).collect();
    for relation in lowerer.model.relations.iter().filter(|relation| is_formula(relation)) {
        has_values[relation.target.variable] = true;
    }
    let (mut is_ancestor, mut parents) = (vec![false; has_values.len()], vec![Vec::new(); has_values.len()]);
    for relation in &lowerer.model.relations {
        let is_evidence = !is_formula(relation) && (has_values[relation.target.variable] || !is_prunable(relation));
        for variable in relation.collect_read_variables() {
            is_ancestor[variable] |= is_evidence;
            parents[relation.target.variable].push(variable);
        }
    }
    mark_reachable(&mut is_ancestor, &parents);
    is_ancestor
}

/// The kind of the distribution of a `~` relation.
pub fn get_kind(relation: &ResolvedRelation) -> Option<ValueKind> {
    let RelationBody::Stochastic(stochastic) = &relation.body else { return None };
    Some(stochastic.distribution.as_ref().ok()?.kind)
}

/// Whether an unobserved instance of `relation` adds nothing to the posterior of its parents, unless it has children.
pub fn is_prunable(relation: &ResolvedRelation) -> bool {
    let RelationBody::Stochastic(stochastic) = &relation.body else { return false };
    let Ok(distribution) = stochastic.distribution else { return false };
    let is_improper =
        matches!(distribution.family, Family::Flat | Family::RandomWalk | Family::ConditionalAutoregressive);
    let may_lack_draws = distribution.implementation.as_user_defined().is_some();
    !is_improper && !may_lack_draws && distribution.kind != ValueKind::Potential && !stochastic.is_censored()
}

/// Marks every vertex that `edges` lead to from a marked one.
fn mark_reachable(is_marked: &mut [bool], edges: &[Vec<usize>]) {
    let mut pending: Vec<usize> = (0..is_marked.len()).filter(|&vertex| is_marked[vertex]).collect();
    while let Some(vertex) = pending.pop() {
        pending.extend(edges[vertex].iter().filter(|&&next| !std::mem::replace(&mut is_marked[next], true)));
    }
}
