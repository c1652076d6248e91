//! Functions of one count and of the inputs of a block, evaluated at consecutive counts.

use essaim_math::fearless_simd::prelude::*;
use essaim_math::fearless_simd::{dispatch, f64x8};
use essaim_math::{Lanes, SimdLevel, columns};
use essaim_vm::Interpreter;

/// The number of consecutive counts in one evaluation.
pub const CHUNK_SIZE: usize = 8;

pub type Chunk = [Lanes; CHUNK_SIZE];

/// The code that all terms of one shape share.
#[derive(Clone)]
pub struct TermProgram {
    /// From the first count and the arguments, to the values at each count of a chunk.
    pub values: Interpreter,
    /// From the same and a weight for each count, to the derivatives of the weighted sum in each [`Argument::Input`].
    pub gradient: Interpreter,
}

#[derive(Clone, Copy)]
pub enum Argument {
    Constant(f64),
    Input(usize),
}

/// A multiple of a [`TermProgram`].
pub struct Term {
    pub program: usize,
    pub scale: f64,
    pub arguments: Vec<Argument>,
}

/// `intercept` + `slope` × (count − `origin`) + the terms, for counts from `origin`.
pub struct CountFunction {
    pub origin: usize,
    /// Indices of inputs.
    pub intercept: Option<usize>,
    pub slope: Option<usize>,
    /// The terms that depend on no input, whose values are cached.
    pub constant_terms: Vec<Term>,
    pub variable_terms: Vec<Term>,
}

impl CountFunction {
    pub fn is_constant_in_count(&self) -> bool {
        self.slope.is_none() && self.constant_terms.is_empty() && self.variable_terms.is_empty()
    }
}

pub struct FunctionEvaluator {
    programs: Vec<TermProgram>,
    /// By function, the sum of its constant terms at each count from its origin.
    tables: Vec<Vec<f64>>,
    arguments: Vec<Lanes>,
    derivatives: Vec<Lanes>,
}

impl FunctionEvaluator {
    pub fn new(programs: &[TermProgram], function_count: usize) -> Self {
        let tables = vec![Vec::new(); function_count];
        Self { programs: programs.to_vec(), tables, arguments: Vec::new(), derivatives: Vec::new() }
    }

    fn load_arguments(&mut self, term: &Term, first_count: usize, inputs: &[Lanes]) {
        self.arguments.clear();
        self.arguments.push(Lanes::splat(first_count as f64));
        self.arguments.extend(term.arguments.iter().map(|&argument| match argument {
            Argument::Constant(value) => Lanes::splat(value),
            Argument::Input(index) => inputs[index],
        }));
    }

    fn add_terms(&mut self, terms: &[Term], first_count: usize, inputs: &[Lanes], sums: &mut Chunk) {
        for term in terms {
            let mut values = [Lanes::ZERO; CHUNK_SIZE];
            self.load_arguments(term, first_count, inputs);
            self.programs[term.program].values.run(&self.arguments, &mut values);
            columns::add_scaled(sums, Lanes::splat(term.scale), &values);
        }
    }

    /// Writes the values of the function at `index`, from `first_count`.
    pub fn evaluate_chunk(
        &mut self,
        functions: &[CountFunction],
        index: usize,
        first_count: usize,
        inputs: &[Lanes],
        values: &mut Chunk,
    ) {
        let function = &functions[index];
        let offset = first_count - function.origin;
        while self.tables[index].len() < offset + CHUNK_SIZE {
            let mut sums = [Lanes::ZERO; CHUNK_SIZE];
            self.add_terms(&function.constant_terms, function.origin + self.tables[index].len(), inputs, &mut sums);
            self.tables[index].extend(sums.map(|sum| sum[0]));
        }
        let table = &self.tables[index][offset..][..CHUNK_SIZE];
        let read_input = |input: Option<usize>| input.map_or(&Lanes::ZERO, |input| &inputs[input]);
        let (intercept, slope) = (read_input(function.intercept), read_input(function.slope));
        dispatch!(SimdLevel::selected().dispatch_token(), simd => {
            for step in 0..CHUNK_SIZE {
                let base = intercept.load(simd) + table[step];
                // The slope may be infinite.
                let distance = offset + step;
                values[step].store(if distance == 0 { base } else { slope.load(simd).mul_add(distance as f64, base) });
            }
        });
        self.add_terms(&function.variable_terms, first_count, inputs, values);
    }

    /// Adds to `gradient` the derivatives of the sum of `function` with `weights`, which start at `first_count`.
    pub fn add_gradient(
        &mut self,
        function: &CountFunction,
        first_count: usize,
        weights: &[Lanes],
        inputs: &[Lanes],
        gradient: &mut [Lanes],
    ) {
        dispatch!(SimdLevel::selected().dispatch_token(), simd => {
            let (mut sum, mut moment) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 0.0));
            for (weight, distance) in weights.iter().zip(first_count - function.origin..) {
                sum += weight.load(simd);
                moment = weight.load(simd).mul_add(distance as f64, moment);
            }
            for (input, derivative) in [(function.intercept, sum), (function.slope, moment)] {
                if let Some(input) = input {
                    let total = gradient[input].load(simd) + derivative;
                    gradient[input].store(total);
                }
            }
        });
        for term in &function.variable_terms {
            let term_inputs = term.arguments.iter().filter_map(|&argument| match argument {
                Argument::Constant(_) => None,
                Argument::Input(index) => Some(index),
            });
            self.derivatives.resize(term_inputs.clone().count(), Lanes::ZERO);
            for (chunk, count) in weights.chunks(CHUNK_SIZE).zip((first_count..).step_by(CHUNK_SIZE)) {
                self.load_arguments(term, count, inputs);
                self.arguments.extend_from_slice(chunk);
                self.arguments.resize(1 + term.arguments.len() + CHUNK_SIZE, Lanes::ZERO);
                self.programs[term.program].gradient.run(&self.arguments, &mut self.derivatives);
                for (input, &derivative) in term_inputs.clone().zip(&self.derivatives) {
                    gradient[input] = gradient[input] + derivative * term.scale;
                }
            }
        }
    }
}
