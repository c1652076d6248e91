//! The block operation that sums the log densities of the rows of a plate.

use std::any::Any;
use std::sync::Arc;

use essaim_ir::{BlockKernel, BlockOperation, BlockUsage, Expr, ExprGraph, KernelContext, Op};
use essaim_math::{Lanes, columns};
use essaim_vm::{Interpreter, Program};

use super::hessian::{HessianEvaluator, HessianPattern};
use super::jobs::{Block, InterpreterPool, Job, create_jobs, iter_block_runs};
use super::section::{OperandList, Section};
use super::table::RowTable;
use crate::domain_violations::{VIOLATION_KIND_COUNT, count_violations};

/// The outputs are the log density, the counts of [`count_violations`], the gradient, and entries of the Hessian.
const FIRST_GRADIENT_OUTPUT: u32 = 1 + VIOLATION_KIND_COUNT as u32;

/// What the program of a block computes. The fast form is the first template, and the exact form is the last.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Variant {
    Fast { has_gradient: bool },
    Exact { has_gradient: bool },
    Violations,
}

pub struct PlateDensity {
    sections: Vec<Section>,
    operand_count: usize,
    jobs: Vec<Job>,
    /// By section, block size and variant.
    interpreters: InterpreterPool<(usize, usize, Variant)>,
    hessian_pattern: HessianPattern,
}

impl PlateDensity {
    /// Makes a section of a template, with a faster form of it in linear space.
    pub fn create_section<'t>(
        table: &mut RowTable<'t>,
        log_density: Expr<'t>,
        operands: &mut OperandList<'t>,
    ) -> Section {
        let prepare = |table: &mut RowTable<'t>, root: Expr<'t>| {
            let root = table.hoist_shared(root);
            table.precompute_data(&[root])[0]
        };
        let exact = prepare(table, log_density);
        let fast = exact.separate_exponentials().to_linear_space_with(&|expr| {
            let dependence = table.get_dependence(expr);
            dependence.is_invariant() || (dependence.has_gathers && expr.op() == Some(Op::Input))
        });
        let fast = prepare(table, fast);
        Section::new(table, &[&[fast], &[exact]], false, operands)
    }

    /// Builds the sum over all rows of `sections`.
    pub fn apply<'t>(exprs: &'t ExprGraph, sections: Vec<Section>, operands: OperandList<'t>) -> Expr<'t> {
        let operands = operands.into_exprs();
        let operand_count = operands.len();
        let plate = Self {
            jobs: create_jobs(&sections, operand_count),
            sections,
            operand_count,
            interpreters: InterpreterPool::default(),
            hessian_pattern: HessianPattern::new(FIRST_GRADIENT_OUTPUT + operand_count as u32),
        };
        exprs.apply_block(Arc::new(plate), &operands).block_output(0)
    }

    /// The plate that `node` applies, if it is such a block.
    pub fn from_node(node: Expr) -> Option<Arc<Self>> {
        (node.block_operation()? as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// The counts of [`count_violations`] in the rows of the plate that `node` applies.
    pub fn read_violation_counts(node: Expr<'_>) -> [Expr<'_>; VIOLATION_KIND_COUNT] {
        std::array::from_fn(|index| node.block_output(1 + index as u32))
    }

    /// The operands that reach an operation that satisfies `predicate` in some row, perhaps with duplicates.
    pub fn find_operands_of(&self, predicate: fn(Op) -> bool) -> Vec<u32> {
        let mut operands = Vec::new();
        for section in &self.sections {
            let graph = ExprGraph::default();
            let block = section.instantiate_block(&graph, section.template_count() - 1, 1);
            let nodes = graph.subgraph(block.roots).nodes().to_vec();
            let matches =
                nodes.into_iter().map(|node| graph.node(node)).filter(|node| node.op().is_some_and(predicate));
            let dependencies = graph.subgraph(matches);
            for row in (0..section.row_count).filter(|_| !dependencies.nodes().is_empty()) {
                let rows = row..row + 1;
                let inputs = block.inputs.iter().zip(section.iter_operands(&rows));
                operands.extend(inputs.filter_map(|(&input, operand)| dependencies.contains(input).then_some(operand)));
            }
        }
        operands
    }

    fn with_interpreter<T>(&self, block: &Block, variant: Variant, action: impl FnOnce(&mut Interpreter) -> T) -> T {
        let section = &self.sections[block.section_index];
        let compile = || compile_block(section, block.rows.len(), variant);
        self.interpreters.with_interpreter((block.section_index, block.rows.len(), variant), compile, action)
    }

    /// Runs one block, and adds its outputs to `state` unless `rejects_nan` and the first is NaN in some lane.
    fn accumulate_block(
        &self,
        interpreter: &mut Interpreter,
        block: &Block,
        state: &mut JobState,
        rejects_nan: bool,
    ) -> bool {
        let indices = &self.jobs[state.job_index].input_indices[block.inputs.clone()];
        interpreter.run_gathered(
            &state.values,
            indices,
            self.sections[block.section_index].get_data(&block.rows),
            None,
        );
        let mut totals = [Lanes::ZERO; VIOLATION_KIND_COUNT];
        let totals = &mut totals[..state.totals.len()];
        interpreter.read_outputs(0, totals);
        if rejects_nan && totals[0].mask_where(f64::is_nan).any() {
            return false;
        }
        state.totals.iter_mut().zip(totals).for_each(|(sum, total)| *sum = *sum + *total);
        if !state.adjoints.is_empty() {
            interpreter.scatter_outputs(1, indices, &mut state.adjoints);
        }
        true
    }

    fn run_job(&self, variant: Variant, inputs: &[Lanes], state: &mut JobState) {
        let job = &self.jobs[state.job_index];
        state.values.clear();
        state.values.extend(job.operands.iter().map(|&operand| inputs[operand as usize]));
        state.totals.fill(Lanes::ZERO);
        state.adjoints.fill(Lanes::ZERO);
        // The fast form is NaN where a product of probabilities is out of range.
        let fallback =
            if let Variant::Fast { has_gradient } = variant { Some(Variant::Exact { has_gradient }) } else { None };
        for blocks in iter_block_runs(job) {
            self.with_interpreter(&blocks[0], variant, |interpreter| {
                for block in blocks {
                    if !self.accumulate_block(interpreter, block, state, fallback.is_some())
                        && let Some(fallback) = fallback
                    {
                        self.with_interpreter(block, fallback, |exact| {
                            self.accumulate_block(exact, block, state, false)
                        });
                    }
                }
            });
        }
    }

    fn create_pass(&self, variant: Variant) -> RowPass {
        let has_gradient =
            matches!(variant, Variant::Fast { has_gradient: true } | Variant::Exact { has_gradient: true });
        let create_state = |(job_index, job): (usize, &Job)| JobState {
            job_index,
            values: Vec::new(),
            totals: vec![Lanes::ZERO; if variant == Variant::Violations { VIOLATION_KIND_COUNT } else { 1 }],
            adjoints: vec![Lanes::ZERO; if has_gradient { job.operands.len() } else { 0 }],
        };
        RowPass { variant, states: self.jobs.iter().enumerate().map(create_state).collect() }
    }
}

fn compile_block(section: &Section, row_count: usize, variant: Variant) -> Program {
    let graph = ExprGraph::default();
    let is_fast = matches!(variant, Variant::Fast { .. });
    let block = section.instantiate_block(&graph, if is_fast { 0 } else { section.template_count() - 1 }, row_count);
    let log_density = graph.collect_like_terms(block.roots);
    let log_density = if is_fast { log_density.to_linear_space() } else { log_density };
    let outputs = match variant {
        Variant::Violations => count_violations(log_density).to_vec(),
        Variant::Fast { has_gradient: true } | Variant::Exact { has_gradient: true } => {
            [log_density].into_iter().chain(log_density.gradient(&block.inputs)).collect()
        }
        _ => vec![log_density],
    };
    Program::with_data(&graph, &block.inputs, &block.data_inputs, &outputs, Some(log_density))
}

impl BlockOperation for PlateDensity {
    fn output_count(&self) -> usize {
        FIRST_GRADIENT_OUTPUT as usize
    }

    fn partial_derivatives(&self, output: u32) -> Option<Vec<(u32, u32)>> {
        match output.checked_sub(FIRST_GRADIENT_OUTPUT) {
            None if output == 0 => Some((0..self.operand_count as u32).zip(FIRST_GRADIENT_OUTPUT..).collect()),
            Some(operand) if (operand as usize) < self.operand_count => {
                self.hessian_pattern.get_row(&self.sections, operand)
            }
            _ => None,
        }
    }

    fn is_concave(&self) -> bool {
        self.sections.iter().all(|section| {
            let graph = ExprGraph::default();
            let block = section.instantiate_block(&graph, section.template_count() - 1, 1);
            block.roots[0].is_concave(&block.inputs)
        })
    }

    fn estimate_cost(&self, usage: &BlockUsage) -> f64 {
        let has_gradient = usage.outputs.last().is_some_and(|&output| output >= FIRST_GRADIENT_OUTPUT);
        let get_cost =
            |interpreter: &mut Interpreter| if has_gradient { interpreter.cost() } else { interpreter.function_cost() };
        let estimate_run_cost = |blocks: &[Block]| {
            self.with_interpreter(&blocks[0], Variant::Fast { has_gradient: true }, get_cost) * blocks.len() as f64
        };
        self.jobs.iter().flat_map(iter_block_runs).map(estimate_run_cost).sum()
    }

    fn create_kernel(self: Arc<Self>, usage: &BlockUsage) -> Box<dyn BlockKernel> {
        let is_read = |first: u32, end: u32| usage.outputs.iter().any(|output| (first..end).contains(output));
        let has_gradient = is_read(FIRST_GRADIENT_OUTPUT, u32::MAX);
        let hessian = self.hessian_pattern.create_evaluator(&self.sections, &usage.outputs);
        let mut passes = Vec::new();
        if is_read(0, 1) || has_gradient {
            // The two forms read different operands, so the gradient must come from the same one as the Hessian.
            let variant =
                if hessian.is_some() { Variant::Exact { has_gradient } } else { Variant::Fast { has_gradient } };
            passes.push(self.create_pass(variant));
        }
        if is_read(1, FIRST_GRADIENT_OUTPUT) {
            passes.push(self.create_pass(Variant::Violations));
        }
        Box::new(DensityKernel { plate: self, passes, hessian })
    }
}

struct JobState {
    job_index: usize,
    /// By [`Job::operands`].
    values: Vec<Lanes>,
    adjoints: Vec<Lanes>,
    totals: Vec<Lanes>,
}

/// One evaluation of every row.
struct RowPass {
    variant: Variant,
    states: Vec<JobState>,
}

struct DensityKernel {
    plate: Arc<PlateDensity>,
    passes: Vec<RowPass>,
    hessian: Option<HessianEvaluator>,
}

impl BlockKernel for DensityKernel {
    fn evaluate(&mut self, inputs: &[Lanes], outputs: &mut [Lanes], context: &mut KernelContext) {
        let plate = &*self.plate;
        outputs.fill(Lanes::ZERO);
        for RowPass { variant, states } in &mut self.passes {
            context.run_jobs(states, |state| plate.run_job(*variant, inputs, state));
            let first_output = usize::from(*variant == Variant::Violations);
            for (state, job) in states.iter().zip(&plate.jobs) {
                outputs[first_output..].iter_mut().zip(&state.totals).for_each(|(sum, &total)| *sum = *sum + total);
                // The outputs end at the last one that is read.
                let gradient = &mut outputs[FIRST_GRADIENT_OUTPUT as usize..];
                columns::add_indexed(gradient, &job.operands, &state.adjoints);
            }
        }
        if let Some(hessian) = &mut self.hessian {
            hessian.evaluate(&plate.sections, inputs, outputs);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use essaim_ir::{Interval, NodeId};
    use essaim_math::{LANES, Stream};

    use super::*;
    use crate::plate::Partition;

    #[test]
    fn matches_hessian_of_unrolled_rows() {
        const ROW_COUNT: usize = 203;
        let (exprs, mut stream) = (ExprGraph::default(), Stream::new(1));
        let inputs: Vec<Expr> = (0..6).map(|_| exprs.add_input(Interval::ALL, false)).collect();
        let leaves: Vec<NodeId> = inputs.iter().map(|input| input.affine.node).collect();
        let mut table = RowTable::new(&exprs, ROW_COUNT, 8);
        // Both gathers can be the same input, and so can a gather and the scalar.
        let [sorted, shuffled] =
            [Partition::new((0..ROW_COUNT).map(|row| row / 70)), Partition::new((0..ROW_COUNT).map(|row| row % 6))]
                .map(|partition| table.add_gather(Rc::new(partition.clone()), &inputs[..partition.group_count()]));
        let x = table.add_column((0..ROW_COUNT).map(|_| stream.normal()).collect());
        let row = -(sorted * shuffled + inputs[0].exp() * x).softplus();
        let unrolled = exprs.sum(table.instantiate_rows(&[row], &Vec::from_iter(0..ROW_COUNT as u32)));
        let mut operands = OperandList::default();
        let section = PlateDensity::create_section(&mut table, row, &mut operands);
        let point: Vec<Lanes> = inputs.iter().map(|_| Lanes::from_fn(|_| stream.normal())).collect();

        let [actual, expected] = [PlateDensity::apply(&exprs, vec![section], operands), unrolled].map(|function| {
            let mut entries = vec![exprs.constant(0.0); leaves.len().pow(2)];
            for (row, derivatives) in
                exprs.jacobian(&function.gradient(&leaves), &leaves, usize::MAX).unwrap().iter().enumerate()
            {
                derivatives.iter().for_each(|&(column, entry)| entries[row * leaves.len() + column as usize] = entry);
            }
            let mut values = vec![Lanes::ZERO; entries.len()];
            Interpreter::from(Program::new(&exprs, &leaves, &entries)).run(&point, &mut values);
            values
        });
        for (actual, expected) in actual.iter().zip(&expected) {
            assert!((0..LANES).all(|lane| (actual[lane] - expected[lane]).abs() < 1e-8), "{actual:?} {expected:?}");
        }
    }
}
