//! Errors about names, indices and cycles, in terms of the model's own variables and loop counters.

use essaim_syntax::{CONDITIONAL, Diagnostic, Span};
use essaim_target::format_element_name;

use super::{EvalError, EvalResult, Lowerer, Task, fail_at};
use crate::graph::InstanceId;
use crate::resolve::{Access, ResolvedExpr, ResolvedRelation, find_similar_name};
use crate::shape::{describe_shape, format_number, to_integer, unravel_offset};

/// The maximum number of tasks that the error for a cycle lists.
const MAX_LISTED_CYCLE_LENGTH: usize = 8;

impl EvalError {
    /// Converts the error of an evaluation after lowering, when no task can be deferred.
    pub(super) fn into_diagnostic(self) -> Diagnostic {
        match self {
            Self::Unreported(error) => *error,
            _ => Diagnostic::error("it cannot be evaluated"),
        }
    }
}

impl<'a> Lowerer<'a, '_> {
    /// Formats the name of an element, such as `b[2,1]`.
    pub fn format_element_name(&self, variable: usize, offset: usize) -> String {
        format_element_name(&self.model.names[variable], &unravel_offset(&self.variables[variable].extents, offset))
    }

    /// Formats the name of a rectangular subset, such as `b[2,1:3]`.
    pub(super) fn format_subset_name(&self, variable: usize, offsets: &[usize]) -> String {
        let (name, extents) = (&self.model.names[variable], &self.variables[variable].extents);
        let first_indices = unravel_offset(extents, offsets[0]);
        let last_indices = unravel_offset(extents, offsets[offsets.len() - 1]);
        if first_indices.is_empty() {
            return name.clone();
        }
        let format_range =
            |(first, last): (usize, usize)| if first == last { first.to_string() } else { format!("{first}:{last}") };
        let ranges: Vec<String> = first_indices.into_iter().zip(last_indices).map(format_range).collect();
        format!("{name}[{}]", ranges.join(","))
    }

    /// Returns the variable that `instance` defines, and the offset of its first element.
    pub fn locate_instance(&mut self, instance: InstanceId) -> (usize, usize) {
        let target = &self.get_relation(instance).target;
        let lvalue = self.evaluate_lvalue(target, &self.get_counters(instance));
        (target.variable, lvalue.map_or(0, |lvalue| lvalue.offsets[0]))
    }

    /// Returns the variable that `instance` defines, and the offsets of its elements.
    pub fn locate_elements(&mut self, instance: InstanceId) -> (usize, Vec<usize>) {
        let target = &self.get_relation(instance).target;
        let lvalue = self.evaluate_lvalue(target, &self.get_counters(instance));
        (target.variable, lvalue.map_or(vec![0], |lvalue| lvalue.offsets.to_vec()))
    }

    /// Formats the name of the subset that `instance` defines.
    pub fn format_instance_name(&mut self, instance: InstanceId) -> String {
        self.format_access_name(&self.get_relation(instance).target, &self.get_counters(instance))
    }

    /// Gives `diagnostic` the span of the relation of `instance`, and a label with its loop counters.
    pub fn attach_instance_span(&self, instance: InstanceId, diagnostic: Diagnostic) -> Diagnostic {
        let relation = self.get_relation(instance);
        // An error in a user's definition keeps its location.
        let error = if diagnostic.call_spans.is_empty() { diagnostic.at(relation.span) } else { diagnostic }.into();
        self.attach_counters(error, relation, &self.get_counters(instance)).into_diagnostic()
    }

    fn format_access_name(&mut self, access: &'a Access, counters: &[i32]) -> String {
        match self.evaluate_lvalue(access, counters) {
            Ok(lvalue) => self.format_subset_name(access.variable, &lvalue.offsets),
            Err(_) => self.model.names[access.variable].clone(),
        }
    }

    /// Formats the name of the subset that `expr` reads, if it is only a read.
    pub(super) fn format_expr_name(&mut self, expr: &'a ResolvedExpr, counters: &[i32]) -> Option<String> {
        match expr {
            ResolvedExpr::Read(access) => Some(self.format_access_name(access, counters)),
            ResolvedExpr::LoopInvariant { expr, .. } => self.format_expr_name(expr, counters),
            _ => None,
        }
    }

    /// Labels `error` with the values of the loop counters, unless it already has a label.
    pub(super) fn attach_counters(&self, error: EvalError, relation: &ResolvedRelation, counters: &[i32]) -> EvalError {
        match error {
            EvalError::Unreported(diagnostic) if diagnostic.label.is_none() && !counters.is_empty() => {
                let names = relation.loops.iter().map(|&loop_index| &self.model.loops[loop_index].counter);
                let pairs = names.zip(counters).filter(|(name, _)| *name != CONDITIONAL);
                let bindings: Vec<String> = pairs.map(|(name, value)| format!("{name} = {value}")).collect();
                let label = (!bindings.is_empty()).then(|| format!("when {}", bindings.join(", ")));
                Diagnostic { label, ..*diagnostic }.into()
            }
            _ => error,
        }
    }

    /// The error for a running `task` that depends on itself.
    pub(super) fn diagnose_cycle(&mut self, task: Task) -> Diagnostic {
        let cycle_start = self.task_stack.iter().position(|&other| other == task).unwrap_or(0);
        let cycle = self.task_stack[cycle_start..].to_vec();
        if let Some(error) = cycle.iter().find_map(|&task| self.diagnose_missing_response(task)) {
            return error;
        }
        let format_task_name = |task: Task| match task {
            Task::Layout(variable) => self.model.names[variable].clone(),
            Task::Instance(instance) => self.format_instance_name(instance),
        };
        let mut names: Vec<String> = cycle.into_iter().take(MAX_LISTED_CYCLE_LENGTH).map(format_task_name).collect();
        names.dedup();
        let span = match task {
            Task::Layout(variable) => self.iter_defining_relations(variable).next().map(|relation| relation.span),
            Task::Instance(instance) => Some(self.get_relation(instance).span),
        };
        let (name, path) = (&names[0], names.join(" needs "));
        let error = Diagnostic::error(format!("{name} is defined in terms of itself: {path} needs {name}"));
        Diagnostic { span, ..error }
            .help("relations hold all at once, so one of these needs a prior or a value instead")
    }

    pub(super) fn iter_defining_relations(&self, variable: usize) -> impl Iterator<Item = &ResolvedRelation> {
        self.variables[variable].relation_indices.iter().map(|&index| &self.model.relations[index])
    }

    /// Detects the usual cause of a layout cycle: a loop over `1:length(y)` defines `y`, which the data lack.
    fn diagnose_missing_response(&self, task: Task) -> Option<Diagnostic> {
        let Task::Layout(variable) = task else { return None };
        let name = &self.model.names[variable];
        if self.data.get(name).is_some() {
            return None;
        }
        let relation = self.iter_defining_relations(variable).find(|relation| !relation.loops.is_empty())?;
        let help = match find_similar_name(name, self.data.names()) {
            Some(suggestion) => format!("did you mean {suggestion}, which the data have? Names are case-sensitive"),
            None => format!("add {name} to the data, or give the loop a length of its own"),
        };
        let message = format!("{name} is not in the data, so its size is unknown in the loop that defines it");
        Some(Diagnostic::error(message).at(relation.span).help(help))
    }

    /// Fails if the data have an entry for `variable` that could not be read.
    pub(super) fn check_data_readable(&self, variable: usize, span: Span) -> EvalResult<()> {
        match self.data.get(&self.model.names[variable]) {
            Some(Err(error)) if self.variables[variable].data.is_none() => fail_at(span, error.to_string()),
            _ => Ok(()),
        }
    }

    /// Fails unless `access` has one index for each of `extents`.
    #[inline]
    pub(super) fn check_rank(&self, access: &Access, extents: &[usize]) -> EvalResult<()> {
        if access.indices.len() == extents.len() {
            return Ok(());
        }
        let format_rank = |rank: usize| if rank == 1 { "1 index".to_owned() } else { format!("{rank} indices") };
        let (name, shape) = (&self.model.names[access.variable], describe_shape(extents));
        let (expected, actual) = (format_rank(extents.len()), format_rank(access.indices.len()));
        fail_at(access.span, format!("{name} is {shape} and takes {expected}, but has {actual} here"))
    }

    pub(super) fn diagnose_undefined_variable(&self, access: &Access) -> Diagnostic {
        let name = &self.model.names[access.variable];
        let defined_names =
            self.model.relations.iter().map(|relation| self.model.names[relation.target.variable].as_str());
        let help = if !self.variables[access.variable].relation_indices.is_empty() {
            "the loops that would define it are empty".to_owned()
        } else if let Some(suggestion) = find_similar_name(name, defined_names.chain(self.data.names())) {
            format!("did you mean {suggestion}?")
        } else {
            format!("give {name} a prior or a formula, or add it to the data")
        };
        Diagnostic::error(format!("{name} is not defined, and is not in the data")).at(access.span).help(help)
    }

    pub(super) fn diagnose_undefined_element(&self, access: &Access, offset: usize) -> Diagnostic {
        let name = self.format_element_name(access.variable, offset);
        let error = match self.variables[access.variable].data {
            Some(_) => Diagnostic::error(format!("{name} is missing from the data, and has no distribution"))
                .help("fill it in, drop its row, or give it a prior so that it is imputed"),
            None => Diagnostic::error(format!("{name} is read, but no relation defines it"))
                .help("check the ranges of the loops"),
        };
        error.at(access.span)
    }

    /// The error for an `index` in the 0-based `dimension` of `access` that is out of range or not an integer.
    pub(super) fn diagnose_invalid_index(
        &mut self,
        access: &'a Access,
        counters: &[i32],
        dimension: usize,
        index: f64,
    ) -> Diagnostic {
        let name = &self.model.names[access.variable];
        let source_name = access.indices[dimension].as_ref().and_then(|expr| self.format_expr_name(expr, counters));
        let source_note = source_name.map_or(String::new(), |source_name| format!(" ({source_name})"));
        let subject =
            if access.indices.len() == 1 { "the index".to_owned() } else { format!("index {}", dimension + 1) };
        let extent = self.variables[access.variable].extents.get(dimension);
        let (violation, help) = match (to_integer(index), extent) {
            (None, _) => ("which is not an integer".to_owned(), "round it, or code the groups as 1, 2, …"),
            (Some(1..), Some(extent)) => {
                (format!("but it only goes up to {extent}"), "check the loop's range against the size of the data")
            }
            _ => ("but indices start at 1".to_owned(), "if groups are numbered from 0, add 1"),
        };
        let message = format!("{subject} of {name} is {}{source_note}, {violation}", format_number(index));
        Diagnostic::error(message).at(access.span).help(help)
    }
}
