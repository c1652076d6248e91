//! Summaries of the data, such as the mean that centres a covariate. The parameters were estimated relative to them, so
//! they keep their values in the fit.

use essaim_data::{Array, Data};
use essaim_syntax::{Expression, ExpressionKind, File, Statement, Subset};
use rustc_hash::{FxHashMap, FxHashSet};

use super::axes::{Axes, UnitId, is_range};
use super::new_data::UnitChange;
use super::roles::Roles;
use crate::resolve::ScopedRelation;

/// The summaries that standardise a covariate, also in a quantity that no distribution depends on.
const MOMENTS: [&str; 3] = ["mean", "sd", "var"];
const OTHER_SUMMARIES: [&str; 8] = ["sum", "prod", "min", "max", "ranked", "inprod", "inprod2", "length"];
/// The functions whose arguments are sizes.
const SHAPE_FUNCTIONS: [&str; 2] = ["rep", "diag"];

/// Rewrites each summary to read copies of the fit's data.
pub struct SummaryFreezer<'a, F> {
    roles: &'a Roles<'a>,
    axes: &'a Axes<'a>,
    changes: &'a FxHashMap<UnitId, UnitChange>,
    /// Returns a variable's values in the fit, if they are constant.
    get_fitted_array: F,
    /// The variables that loops and sizes depend on, which must follow the new data.
    layout_variables: FxHashSet<&'a str>,
    /// The counters of the enclosing loops, and whether each runs over a changed unit.
    counters: Vec<(String, bool)>,
    /// The copies that the rewritten model reads.
    pub copies: Data,
    /// The text of each summary.
    pub sources: Vec<String>,
}

impl<'a, F: FnMut(&str) -> Option<Array>> SummaryFreezer<'a, F> {
    pub fn new(
        roles: &'a Roles,
        axes: &'a Axes,
        changes: &'a FxHashMap<UnitId, UnitChange>,
        get_fitted_array: F,
    ) -> Self {
        let layout_reads =
            roles.relations.iter().flat_map(ScopedRelation::iter_layout_reads).map(|subset| subset.name.text.as_str());
        let layout_variables =
            roles.dependencies.find_ancestors(layout_reads.chain(axes.iter_count_variables().map(|(_, name)| name)));
        let (counters, copies, sources) = Default::default();
        Self { roles, axes, changes, get_fitted_array, layout_variables, counters, copies, sources }
    }

    pub fn freeze_summaries(&mut self, file: &mut File) {
        for block in [&mut file.data, &mut file.model] {
            self.visit_statements(block, &file.source);
        }
    }

    fn visit_statements(&mut self, statements: &mut [Statement], source: &str) {
        for statement in statements {
            match statement {
                Statement::For { counter, values, body } => {
                    let is_changed =
                        self.axes.find_loop_unit(values).is_some_and(|unit| self.changes.contains_key(&unit));
                    self.counters.push((counter.text.clone(), is_changed));
                    self.visit_statements(body, source);
                    self.counters.pop();
                }
                Statement::Relation(relation) if self.layout_variables.contains(relation.target.name.text.as_str()) => {
                }
                Statement::Relation(relation) => {
                    let is_parent = relation.get_distribution().is_some()
                        || self.roles.parents.contains(relation.target.name.text.as_str());
                    relation
                        .collect_operands_mut()
                        .into_iter()
                        .for_each(|operand| self.visit_expression(operand, is_parent, source));
                }
            }
        }
    }

    /// `is_parent` says whether a distribution depends on the expression.
    fn visit_expression(&mut self, expression: &mut Expression, is_parent: bool, source: &str) {
        let is_summary = match &expression.kind {
            ExpressionKind::Call(call) if SHAPE_FUNCTIONS.contains(&&*call.name.text) => return,
            ExpressionKind::Call(call) => {
                let name = call.name.text.as_str();
                (MOMENTS.contains(&name) || (is_parent && OTHER_SUMMARIES.contains(&name)))
                    && expression
                        .iter_descendants()
                        .filter_map(Expression::as_subset)
                        .any(|subset| self.spans_changed_unit(subset))
            }
            ExpressionKind::Subset(subset) => {
                let is_count = |(unit, name)| name == subset.name.text && self.changes.contains_key(&unit);
                is_parent && self.find_counter(subset).is_none() && self.axes.iter_count_variables().any(is_count)
            }
            _ => false,
        };
        if is_summary && self.copy_variables(expression) {
            let text =
                source[expression.span.start..expression.span.end].split_whitespace().collect::<Vec<_>>().join(" ");
            self.sources.extend((!self.sources.contains(&text)).then_some(text));
            self.rename_variables(expression);
        } else if expression.as_subset().is_none() {
            expression
                .collect_operands_mut()
                .into_iter()
                .for_each(|operand| self.visit_expression(operand, is_parent, source));
        }
    }

    fn find_counter(&self, subset: &Subset) -> Option<bool> {
        let counter = self.counters.iter().rfind(|(name, _)| *name == subset.name.text && subset.indices.is_empty());
        counter.map(|&(_, is_changed)| is_changed)
    }

    fn spans_changed_unit(&self, subset: &Subset) -> bool {
        /// The axes of a bare name that are examined.
        const MAX_RANK: usize = 8;
        let mut units = self.axes.iter_units(&subset.name.text, MAX_RANK);
        units.any(|(axis, unit)| self.changes.contains_key(&unit) && subset.indices.get(axis).is_none_or(is_range))
    }

    /// Copies the variables that `expression` reads. Returns false if one is random, or the counter of a changed unit.
    fn copy_variables(&mut self, expression: &Expression) -> bool {
        expression.iter_descendants().filter_map(Expression::as_subset).all(|subset| {
            if let Some(is_changed) = self.find_counter(subset) {
                return !is_changed;
            }
            let copy_name = name_copy(&subset.name.text);
            self.copies.get(&copy_name).is_some()
                || (self.get_fitted_array)(&subset.name.text)
                    .map(|array| self.copies.insert(copy_name, array))
                    .is_some()
        })
    }

    fn rename_variables(&self, expression: &mut Expression) {
        if let ExpressionKind::Subset(subset) = &mut expression.kind
            && self.find_counter(subset).is_none()
        {
            subset.name.text = name_copy(&subset.name.text);
        }
        expression.collect_operands_mut().into_iter().for_each(|operand| self.rename_variables(operand));
    }
}

fn name_copy(name: &str) -> String {
    format!("the fit's {name}")
}
