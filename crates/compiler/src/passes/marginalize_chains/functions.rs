//! Converts expressions in the shared count to the functions of a block, with one program for each shape of term.

use essaim_ir::{AffineValue, Bindings, Expr, Interval, NodeId, Op, Template};
use essaim_vm::Program;
use rustc_hash::FxHashMap;

use crate::count_chains::{Argument, CHUNK_SIZE, CountFunction, Term, TermProgram};

/// An operand in the shape of a term.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum OperandShape {
    /// The next argument.
    Constant,
    Input,
    /// An earlier node, or the count at index 0. A scale or an offset is the next argument.
    Node {
        index: usize,
        has_scale: bool,
        has_offset: bool,
    },
}

type TermShape = Vec<(Op, Vec<OperandShape>)>;

/// The programs of all blocks.
pub struct ProgramCache<'t> {
    pub count: Expr<'t>,
    pub programs: Vec<TermProgram>,
    indices: FxHashMap<TermShape, usize>,
}

impl<'t> ProgramCache<'t> {
    pub fn new(count: Expr<'t>) -> Self {
        Self { count, programs: Vec::new(), indices: FxHashMap::default() }
    }

    /// Returns the index of the program for the node of `term`, and its arguments.
    fn find_program(&mut self, term: Expr<'t>) -> (usize, Vec<Expr<'t>>) {
        let exprs = term.graph;
        let slice = exprs.slice_between(&[self.count.affine.node], &[term]);
        let mut arguments = Vec::new();
        let mut classify_operand = |operand: Expr<'t>| {
            let AffineValue { node, scale, offset } = operand.affine;
            let Some(index) = slice.index_of(node) else {
                arguments.push(operand);
                return if operand.value().is_some() { OperandShape::Constant } else { OperandShape::Input };
            };
            let (has_scale, has_offset) = (scale != 1.0, offset != 0.0);
            let constants = [has_scale.then_some(scale), has_offset.then_some(offset)];
            arguments.extend(constants.into_iter().flatten().map(|value| exprs.constant(value)));
            OperandShape::Node { index, has_scale, has_offset }
        };
        let mut shape = TermShape::new();
        for &node in &slice.nodes()[1..] {
            let (op, operands) = (exprs.arena().op(node), exprs.node(node).operands());
            shape.push((op, operands.into_iter().map(&mut classify_operand).collect()));
        }
        let index = *self.indices.entry(shape).or_insert_with_key(|shape| {
            self.programs.push(compile_shape(shape, self.count, &arguments));
            self.programs.len() - 1
        });
        (index, arguments)
    }
}

/// Only the number of `arguments`, and which of them are constants, affects the result.
fn compile_shape<'t>(shape: &TermShape, count: Expr<'t>, arguments: &[Expr<'t>]) -> TermProgram {
    let exprs = count.graph;
    let add_input = |_| exprs.add_input(Interval::ALL, false);
    let parameters: Vec<Expr> = (0..arguments.len()).map(add_input).collect();
    let mut remaining = parameters.iter().copied();
    let mut next_parameter = || remaining.next().expect("each argument has a parameter");
    let mut nodes = vec![count];
    for (op, operands) in shape {
        let mut build_operand = |operand: &OperandShape| match *operand {
            OperandShape::Constant | OperandShape::Input => next_parameter(),
            OperandShape::Node { index, has_scale, has_offset } => {
                let scaled = if has_scale { nodes[index] * next_parameter() } else { nodes[index] };
                if has_offset { scaled + next_parameter() } else { scaled }
            }
        };
        let operands: Vec<Expr> = operands.iter().map(&mut build_operand).collect();
        nodes.push(exprs.apply(*op, &operands));
    }
    let mut inputs: Vec<NodeId> = [count].iter().chain(&parameters).map(|input| input.affine.node).collect();
    let template = Template::new(exprs, &inputs, &nodes[nodes.len() - 1..]);
    let build_value = |step| template.instantiate(exprs, [count + step as f64].iter().chain(&parameters).copied())[0];
    let values: Vec<Expr> = (0..CHUNK_SIZE).map(build_value).collect();
    let value_program = Program::new(exprs, &inputs, &values);

    let weights: Vec<Expr> = (0..CHUNK_SIZE).map(add_input).collect();
    inputs.extend(weights.iter().map(|weight| weight.affine.node));
    let variables = parameters.iter().zip(arguments).filter(|(_, argument)| argument.value().is_none());
    let variables: Vec<NodeId> = variables.map(|(parameter, _)| parameter.affine.node).collect();
    let gradient = exprs.dot(&weights, &values).gradient(&variables);
    TermProgram { values: value_program.into(), gradient: Program::new(exprs, &inputs, &gradient).into() }
}

/// The inputs and the functions of one block.
#[derive(Default)]
pub struct FunctionTable<'t> {
    pub inputs: Vec<Expr<'t>>,
    pub functions: Vec<CountFunction>,
    input_indices: FxHashMap<ValueKey, usize>,
}

pub type ValueKey = (NodeId, u64, u64);

pub fn to_key(value: Expr) -> ValueKey {
    (value.affine.node, value.affine.scale.to_bits(), value.affine.offset.to_bits())
}

impl<'t> FunctionTable<'t> {
    pub fn add_input(&mut self, value: Expr<'t>) -> usize {
        *self.input_indices.entry(to_key(value)).or_insert_with(|| {
            self.inputs.push(value);
            self.inputs.len() - 1
        })
    }

    /// Adds the sum of `terms` for the counts from `origin`, without its intercept. Returns its index and that intercept.
    pub fn add_function(
        &mut self,
        terms: &[Expr<'t>],
        origin: usize,
        cache: &mut ProgramCache<'t>,
    ) -> (usize, Expr<'t>) {
        let (exprs, count) = (cache.count.graph, cache.count.affine.node);
        let (constant, summands) = exprs.split_summands(terms.iter().copied());
        let mut function =
            CountFunction { origin, intercept: None, slope: None, constant_terms: vec![], variable_terms: vec![] };
        let mut linear_terms = vec![exprs.constant(constant)];
        for (&summand, degree) in summands.iter().zip(exprs.compute_degrees(&summands, &[count])) {
            if degree <= 1 {
                linear_terms.push(summand);
                continue;
            }
            let (program, arguments) = cache.find_program(summand);
            let is_constant = arguments.iter().all(|argument| argument.value().is_some());
            let to_argument = |argument: Expr<'t>| {
                argument.value().map_or_else(|| Argument::Input(self.add_input(argument)), Argument::Constant)
            };
            let term = Term {
                program,
                scale: summand.affine.scale,
                arguments: arguments.into_iter().map(to_argument).collect(),
            };
            if is_constant { &mut function.constant_terms } else { &mut function.variable_terms }.push(term);
        }
        let linear_part = exprs.sum(linear_terms);
        let slope = linear_part.gradient(&[count])[0];
        function.slope = (!slope.equals_constant(0.0)).then(|| self.add_input(slope));
        self.functions.push(function);
        let at_origin = Bindings::from_iter([(count, AffineValue::constant(origin as f64))]);
        (self.functions.len() - 1, linear_part.substitute(&at_origin))
    }
}
