//! Sorts the rows into classes, and lowers each class that is large enough as a template. Whatever has no template
//! stays pending, and is unrolled.

use std::rc::Rc;

use essaim_ir::{Expr, Interval};

use super::identical_rows::sum_identical_rows;
use super::row_states::{RowDensity, compares_own_unknown, count_state_values, marginalize_states};
use super::rows::{MemberRole, RowList};
use super::template::{Interruption, TemplateState};
use super::variable_classes::VariableClasses;
use super::{Lowerer, TaskState};
use crate::graph::{InstanceId, Observation};
use crate::passes::{FailureReason, PassOutcome, Rewrite};
use crate::plate::{OperandList, Partition, PlateDensity, RowTable, Section, apply_draws, reduce_rows};
use crate::resolve::RelationBody;

/// The rows of a plate are lowered at most this many times on average, while their classes are being split.
const MAX_ATTEMPTS_PER_ROW: usize = 20;

#[derive(Clone, Copy)]
pub struct PlateOptions {
    /// The fewest `~` instances of a plate.
    min_member_count: usize,
    /// The same, to lower states without specialising on the observations, which makes each row slower.
    min_unspecialized_member_count: usize,
    /// The fewest rows of a class, and of one that is specialised on its observations.
    min_row_count: usize,
    min_specialized_row_count: usize,
    /// The fewest members for each distinct value of a gather.
    min_gather_sharing: usize,
    /// The fewest rows for each distinct value of a subexpression that is computed outside the rows.
    min_subexpression_sharing: usize,
    /// Whether only sufficient statistics are allowed, so that every latent variable and factor stays visible.
    pub requires_reduction: bool,
    /// Whether the deviance, which conditions on the states, is recorded.
    pub needs_deviance: bool,
}

impl PlateOptions {
    /// Templates wherever they are cheaper than unrolling.
    pub const AUTOMATIC: Self = Self {
        min_member_count: 500,
        min_unspecialized_member_count: 5000,
        min_row_count: 6,
        min_specialized_row_count: 24,
        min_gather_sharing: 2,
        min_subexpression_sharing: 8,
        requires_reduction: false,
        needs_deviance: false,
    };
    /// Templates wherever they are possible.
    pub const FORCED: Self = Self {
        min_member_count: 2,
        min_unspecialized_member_count: 2,
        min_row_count: 1,
        min_specialized_row_count: 3,
        min_gather_sharing: 1,
        min_subexpression_sharing: 2,
        ..Self::AUTOMATIC
    };
}

/// The classes of rows that are summed by one block operation.
struct PlateBuilder<'r, 't> {
    list: &'r RowList,
    classes: Rc<VariableClasses>,
    options: PlateOptions,
    sections: Vec<Section>,
    operands: OperandList<'t>,
    reduced: Vec<Expr<'t>>,
    /// The log densities of the observations given their states.
    conditional_densities: Vec<Expr<'t>>,
}

impl<'t> Lowerer<'_, 't> {
    pub(super) fn lower_plates(&mut self, options: PlateOptions) {
        let is_stochastic =
            |&instance: &InstanceId| matches!(self.get_relation(instance).body, RelationBody::Stochastic(_));
        if (0..self.instances.len() as InstanceId).filter(is_stochastic).count() < options.min_member_count {
            return;
        }
        let classes = VariableClasses::new(self);
        let classes = Rc::new(if options.requires_reduction { classes.without_states() } else { classes });
        let list = self.find_rows(&classes);
        self.lower_rows(&list, &classes, options);

        // States that many observations share, such as inclusion indicators, are left to the passes over the model.
        let mut observations = RowList::default();
        for index in list.rows.iter().filter(|row| row.len() >= options.min_member_count).cloned().flatten() {
            let (instance, role) = (list.instances[index], list.roles[index]);
            if matches!(role, MemberRole::Observed { .. })
                && self.instances[instance as usize].state == TaskState::Pending
            {
                observations.push_row([(instance, role)]);
            }
        }
        self.lower_rows(
            &observations,
            &Rc::new(classes.without_states()),
            PlateOptions { requires_reduction: true, ..options },
        );
    }

    fn lower_rows(&mut self, list: &RowList, classes: &Rc<VariableClasses>, options: PlateOptions) {
        let to_signature = |(&instance, &role): (&InstanceId, &MemberRole)| {
            let role = if let MemberRole::Observed { .. } = role { MemberRole::Observed { key: 0 } } else { role };
            (self.instances[instance as usize].relation_index, role)
        };
        let signatures: Vec<(u32, MemberRole)> = list.instances.iter().zip(&list.roles).map(to_signature).collect();
        let mut groups = Partition::new(list.rows.iter().map(|row| &signatures[row.clone()])).collect_groups();
        let get_signature = |rows: &[u32]| &signatures[list.rows[rows[0] as usize].clone()];
        let has_role =
            |rows: &[u32], expected: MemberRole| get_signature(rows).iter().any(|&(_, role)| role == expected);
        groups
            .retain(|rows| has_role(rows, MemberRole::Observed { key: 0 }) && !has_role(rows, MemberRole::Unsupported));
        let get_plate_key = |rows: &Vec<u32>| (get_signature(rows)[0].0, has_role(rows, MemberRole::State));
        groups.sort_by_key(get_plate_key);
        for groups in groups.chunk_by(|a, b| get_plate_key(a) == get_plate_key(b)) {
            let member_count: usize = groups.iter().map(|rows| rows.len() * get_signature(rows).len()).sum();
            if member_count < options.min_member_count {
                continue;
            }
            let has_states = get_plate_key(&groups[0]).1;
            let allows_unspecialized = !has_states || member_count >= options.min_unspecialized_member_count;
            let pending =
                groups.iter().flat_map(|rows| specialize_rows(list, rows, allows_unspecialized, options)).collect();
            let mut builder = PlateBuilder {
                list,
                classes: classes.clone(),
                options,
                sections: Vec::new(),
                operands: OperandList::default(),
                reduced: Vec::new(),
                conditional_densities: Vec::new(),
            };
            self.lower_classes(&mut builder, pending);
            self.finish_plate(builder, list.instances[list.rows[groups[0][0] as usize].start]);
        }
    }

    fn lower_classes(&mut self, builder: &mut PlateBuilder<'_, 't>, mut pending: Vec<Vec<u32>>) {
        let mut budget = MAX_ATTEMPTS_PER_ROW * pending.iter().map(Vec::len).sum::<usize>();
        pending.reverse();
        while let Some(rows) = pending.pop() {
            let result = if rows.len() < builder.options.min_row_count || rows.len() > budget {
                Err(Interruption::Failure(FailureReason::TooFewSimilarRows))
            } else {
                budget -= rows.len();
                self.lower_class(builder, &rows)
            };
            let outcome = match result {
                Ok(rewrite) => PassOutcome::Applied(rewrite),
                Err(Interruption::Failure(reason)) => PassOutcome::Failed(reason),
                Err(Interruption::Split(partition)) => {
                    let to_rows = |indices: Vec<u32>| indices.into_iter().map(|index| rows[index as usize]).collect();
                    pending.extend(partition.collect_groups().into_iter().rev().map(to_rows));
                    continue;
                }
            };
            for index in builder.list.rows[rows[0] as usize].clone() {
                let variable = self.get_relation(builder.list.instances[index]).target.variable;
                match (builder.list.roles[index], outcome) {
                    (MemberRole::State, PassOutcome::Applied(_)) => {
                        self.plate_result.record_variable(PassOutcome::Applied(Rewrite::MarginalizeDiscrete), variable);
                    }
                    (MemberRole::State, _) => {}
                    _ => self.plate_result.record_variable(outcome, variable),
                }
            }
        }
    }

    fn lower_class(&mut self, builder: &mut PlateBuilder<'_, 't>, rows: &[u32]) -> Result<Rewrite, Interruption> {
        let (exprs, list, options) = (self.exprs, builder.list, builder.options);
        let roles = &list.roles[list.rows[rows[0] as usize].clone()];
        let table = RowTable::new(exprs, rows.len(), options.min_subexpression_sharing);
        let mut state =
            TemplateState::new(table, builder.classes.clone(), rows.len() * roles.len() / options.min_gather_sharing);
        for member in 0..roles.len() {
            state.add_frame(rows.iter().map(|&row| list.instances[list.rows[row as usize].start + member]).collect());
        }
        let TemplateState { mut table, frames, graph: row_graph, .. } = self.lower_template(state)?;

        let state_frames =
            || frames.iter().zip(roles).filter(|&(_, &role)| role == MemberRole::State).map(|(frame, _)| frame);
        let mut outputs: Vec<Expr> = state_frames().map(|frame| frame.values[0]).collect();
        let mut ranges: Vec<(Interval, bool)> = outputs.iter().map(|state| (state.interval(), true)).collect();
        let state_count = outputs.len();
        if options.needs_deviance && state_count > 0 {
            outputs
                .push(exprs.sum(row_graph.observations.iter().map(|observation| exprs.expr(observation.log_density))));
            ranges.push((Interval::ALL, false));
        }
        if state_count > 0 && compares_own_unknown(&table, &row_graph) {
            return Err(Interruption::Failure(FailureReason::RowsHaveOwnUnknowns));
        }
        let joint_rows = sum_identical_rows(&table, &row_graph, &outputs, state_count, &ranges);
        let row = match &joint_rows {
            Some(rows) => RowDensity { log_density: rows.log_density, draws: Vec::new() },
            None => marginalize_states(&mut table, &row_graph, &outputs)
                .ok_or(Interruption::Failure(FailureReason::StatesRemain))?,
        };
        let reduction =
            reduce_rows(&table, row.log_density).ok_or(Interruption::Failure(FailureReason::NonFiniteDensity))?;
        let is_reduced = reduction.remainder.equals_constant(0.0);
        if options.requires_reduction && !is_reduced {
            return Err(Interruption::Failure(FailureReason::NoSufficientStatistics));
        }

        builder.reduced.push(reduction.reduced);
        if !is_reduced {
            builder.sections.push(PlateDensity::create_section(&mut table, reduction.remainder, &mut builder.operands));
        }
        self.graph.has_zeros_ones_trick |= row_graph.has_zeros_ones_trick;
        for (index, frame) in frames.iter().enumerate() {
            let is_observed = matches!(roles.get(index), Some(MemberRole::Observed { .. }));
            for &instance in &frame.instances {
                let state = &mut self.instances[instance as usize].state;
                if *state == TaskState::Pending {
                    *state = if is_observed { TaskState::Done } else { TaskState::Templated };
                }
            }
        }
        if state_count > 0 {
            let value_count = count_state_values(&outputs[..state_count], joint_rows.is_some());
            self.graph.templated_value_count += rows.len() as f64 * (value_count + row_graph.observations.len() as f64);
            let block = joint_rows.map_or_else(|| apply_draws(&mut table, &row.draws, ranges), |rows| rows.draws);
            let first_outputs = || (0..).step_by(outputs.len()).take(rows.len());
            for (index, frame) in (0..).zip(state_frames()) {
                let draws = first_outputs().map(|first| (block.affine.node, first + index));
                self.state_draws.extend(frame.instances.iter().copied().zip(draws));
            }
            let densities = first_outputs().filter(|_| options.needs_deviance);
            builder.conditional_densities.extend(densities.map(|first| block.block_output(first + state_count as u32)));
        }
        Ok(if is_reduced { Rewrite::CompressRows } else { Rewrite::CompileTemplate })
    }

    /// Adds the plate to the model as one observation, under the name of `instance`.
    fn finish_plate(&mut self, builder: PlateBuilder<'_, 't>, instance: InstanceId) {
        let PlateBuilder { sections, operands, mut reduced, conditional_densities, .. } = builder;
        if reduced.is_empty() {
            return;
        }
        if !sections.is_empty() {
            reduced.push(PlateDensity::apply(self.exprs, sections, operands));
        }
        if !conditional_densities.is_empty() {
            self.graph
                .conditional_densities
                .insert(self.graph.observations.len(), self.exprs.sum(conditional_densities));
        }
        self.graph.observations.push(Observation { instance, log_density: self.exprs.sum(reduced).affine });
        self.graph.has_plates = true;
    }
}

/// Divides rows with one signature into those that share their observations, and the rest.
fn specialize_rows(list: &RowList, rows: &[u32], allows_unspecialized: bool, options: PlateOptions) -> Vec<Vec<u32>> {
    let partition = Partition::new(rows.iter().map(|&row| &list.roles[list.rows[row as usize].clone()]));
    let min_row_count = if allows_unspecialized { options.min_specialized_row_count } else { options.min_row_count };
    let to_rows = |indices: Vec<u32>| Vec::from_iter(indices.into_iter().map(|index| rows[index as usize]));
    let (mut classes, rare): (Vec<_>, Vec<_>) =
        partition.collect_groups().into_iter().map(to_rows).partition(|rows| rows.len() >= min_row_count);
    let mut unspecialized = rare.concat();
    unspecialized.sort_unstable();
    classes.extend((allows_unspecialized && !unspecialized.is_empty()).then_some(unspecialized));
    classes
}
