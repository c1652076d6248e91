//! Finds the rows of a model: sets of observations and discrete states that are independent of all others, given the
//! continuous variables. Rows follow what the relations read, so it does not matter how the loops are written.

use std::ops::Range;

use essaim_ir::monitor;
use petgraph::unionfind::UnionFind;

use super::indexing::{Selection, Selections, compute_offsets};
use super::variable_classes::{VariableClasses, get_kind, is_prunable};
use super::{EvalResult, Lowerer, Offsets, TaskState};
use crate::graph::InstanceId;
use crate::library::distributions::{Family, ValueKind};
use crate::resolve::{Access, RelationBody, ResolvedExpr, ResolvedRelation};

/// The search for states is abandoned after this many reads for each relation instance, which keeps it linear.
const MAX_READS_PER_INSTANCE: usize = 50;

/// What a `~` instance is to its row.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum MemberRole {
    /// Rows with equal keys have the same data wherever knowing them simplifies the template.
    Observed {
        key: u32,
    },
    State,
    /// It prevents a template.
    Unsupported,
}

/// The members of all rows, concatenated. Each row is in the order of its instances.
#[derive(Default)]
pub struct RowList {
    pub instances: Vec<InstanceId>,
    pub roles: Vec<MemberRole>,
    pub rows: Vec<Range<usize>>,
}

impl RowList {
    pub fn push_row(&mut self, members: impl IntoIterator<Item = (InstanceId, MemberRole)>) {
        let start = self.instances.len();
        for (instance, role) in members {
            self.instances.push(instance);
            self.roles.push(role);
        }
        self.rows.push(start..self.instances.len());
    }
}

impl<'a> Lowerer<'a, '_> {
    pub(super) fn find_rows(&mut self, classes: &VariableClasses) -> RowList {
        let state_reads: Vec<Vec<&Access>> =
            self.model.relations.iter().map(|relation| collect_state_reads(relation, classes)).collect();
        let (mut rows, mut connected) = (RowList::default(), Vec::new());
        for instance in 0..self.instances.len() as InstanceId {
            monitor::record_work(1);
            let relation = self.get_relation(instance);
            let may_connect = classes.depends_on_states[relation.target.variable]
                || !state_reads[self.instances[instance as usize].relation_index as usize].is_empty();
            match self.classify_instance(instance, classes, may_connect) {
                Some(role) if may_connect => connected.push((instance, role)),
                Some(role @ MemberRole::Observed { .. }) => rows.push_row([(instance, role)]),
                _ => {}
            }
        }
        if connected.is_empty() {
            return rows;
        }
        let roots = connected.iter().map(|&(instance, _)| instance).collect();
        match self.connect_instances(roots, &state_reads, classes) {
            Some(labels) => {
                connected.sort_by_key(|&(instance, _)| labels[instance as usize]);
                for members in connected.chunk_by(|a, b| labels[a.0 as usize] == labels[b.0 as usize]) {
                    rows.push_row(members.iter().copied());
                }
            }
            None => rows.push_row(connected),
        }
        rows
    }

    /// Returns `None` for an instance that no row needs.
    fn classify_instance(
        &mut self,
        instance: InstanceId,
        classes: &VariableClasses,
        may_connect: bool,
    ) -> Option<MemberRole> {
        let relation = self.get_relation(instance);
        let (variable, entry) = (relation.target.variable, &self.variables[relation.target.variable]);
        let may_be_observed = entry.data.is_some() || !entry.deterministic_definitions.0.is_empty();
        let stochastic = match &relation.body {
            RelationBody::Stochastic(stochastic) if may_be_observed || may_connect => stochastic,
            RelationBody::Observable(..) => return Some(MemberRole::Unsupported),
            _ => return None,
        };
        // A formula on a latent variable is an error, which lowering reports without lowering the variable here.
        let has_formula = !entry.deterministic_definitions.0.is_empty() && classes.depends_on_states[variable];
        let counters = self.get_counters(instance);
        let read_data = |lowerer: &mut Self| {
            let lvalue = lowerer.evaluate_lvalue(&relation.target, &counters)?;
            let is_formula =
                |&offset: &usize| lowerer.variables[variable].deterministic_definitions.get(offset).is_some();
            if has_formula && lvalue.offsets.iter().any(is_formula) {
                return Ok(None);
            }
            lowerer.read_observed_values(relation, &lvalue).map(Some)
        };
        let (Ok(Some(values)), Ok(distribution)) = (self.complete(read_data), &stochastic.distribution) else {
            return Some(MemberRole::Unsupported);
        };
        let missing_count = values.iter().filter(|value| value.affine.offset.is_nan()).count();
        if missing_count == values.len() && !classes.is_ancestor[variable] && is_prunable(relation) {
            return None;
        }
        let is_supported = !stochastic.is_censored() && self.instances[instance as usize].state == TaskState::Pending;
        let datum = values[0].affine.offset;
        Some(match get_kind(relation).filter(|_| is_supported) {
            Some(ValueKind::Integer) if missing_count == 1 => MemberRole::State,
            Some(ValueKind::Integer) if matches!(distribution.family, Family::Bernoulli | Family::Categorical) => {
                MemberRole::Observed { key: datum as u32 }
            }
            // A count above 0 can exclude states, such as absence.
            Some(ValueKind::Integer) => MemberRole::Observed { key: u32::from(may_connect && datum != 0.0) },
            Some(ValueKind::Real | ValueKind::Potential | ValueKind::Vector | ValueKind::Counts)
                if missing_count == 0 =>
            {
                MemberRole::Observed { key: 0 }
            }
            _ => MemberRole::Unsupported,
        })
    }

    /// Labels the instances so that each of `pending` has the label of every state that it reads.
    fn connect_instances(
        &mut self,
        mut pending: Vec<InstanceId>,
        state_reads: &[Vec<&'a Access>],
        classes: &VariableClasses,
    ) -> Option<Vec<InstanceId>> {
        let mut sets = UnionFind::<InstanceId>::new(self.instances.len());
        let mut is_visited = vec![false; self.instances.len()];
        pending.iter().for_each(|&instance| is_visited[instance as usize] = true);
        let mut budget = MAX_READS_PER_INSTANCE * self.instances.len();
        while let Some(instance) = pending.pop() {
            let counters = self.get_counters(instance);
            for access in &state_reads[self.instances[instance as usize].relation_index as usize] {
                let offsets =
                    self.complete(|lowerer| lowerer.find_readable_offsets(access, &counters, classes)).ok()?;
                monitor::record_work(offsets.len());
                budget = budget.checked_sub(offsets.len())?;
                let variable = &self.variables[access.variable];
                for offset in offsets.into_iter().filter(|&offset| variable.get_datum(offset).is_none()) {
                    let Some(definition) = variable.get_definition(offset) else { continue };
                    sets.union(instance, definition);
                    if !std::mem::replace(&mut is_visited[definition as usize], true) {
                        pending.push(definition);
                    }
                }
            }
        }
        Some(sets.into_labeling())
    }

    /// The elements that `access` can read. An index that the data do not fix selects its entire dimension.
    fn find_readable_offsets(
        &mut self,
        access: &'a Access,
        counters: &[i32],
        classes: &VariableClasses,
    ) -> EvalResult<Offsets> {
        if let Some(offset) = self.try_compute_scalar_offset(access, counters) {
            return Ok(Offsets::from([offset]));
        }
        let extents = self.variables[access.variable].extents.clone();
        let mut selections = Selections::new();
        for (dimension, &extent) in extents.iter().enumerate() {
            selections.push(match access.indices.get(dimension) {
                Some(Some(index)) if classes.is_constant_expr(index) => {
                    let value = self.evaluate_expr(index, counters)?;
                    self.build_selection(access, counters, dimension, extent, &value)?
                }
                _ => Selection::Range { start: 0, length: extent },
            });
        }
        Ok(compute_offsets(&selections, &extents))
    }
}

fn collect_state_reads<'a>(relation: &'a ResolvedRelation, classes: &VariableClasses) -> Vec<&'a Access> {
    let mut accesses = Vec::new();
    relation.visit_exprs(&mut |expr| match expr {
        ResolvedExpr::Read(access) if classes.depends_on_states[access.variable] => accesses.push(access),
        _ => {}
    });
    accesses
}
