//! Binds the latent nodes of a model to the stored draws of a fit, for prediction and for reweighting.

use essaim_ir::{Bindings, Expr, ExprGraph, Interval, NodeId};
use essaim_math::{Lanes, Stream};
use essaim_vm::{Interpreter, Program};
use rustc_hash::FxHashMap;

use crate::compiled_model::{Output, Role};
use crate::graph::{LatentNode, ModelGraph};
use crate::lower::Lowerer;
use crate::shape::unravel_offset;

/// Computes quantities from some columns of the draws, with new random variates.
pub struct DrawProgram {
    /// What it computes.
    pub outputs: Vec<Output>,
    /// The columns of the fit that it reads.
    pub columns: Vec<usize>,
    interpreter: Interpreter,
}

impl DrawProgram {
    /// Computes `outputs` from `inputs`, which hold eight draws of each of the columns.
    pub fn evaluate(&mut self, inputs: &[Lanes], stream: &mut Stream, outputs: &mut [Lanes]) {
        self.interpreter.run_with_stream(inputs, stream, outputs);
    }
}

/// A variable with the indices of an element. Those of a scalar are `[1]`, since an array may have one element.
pub type ElementKey = (String, Vec<usize>);

fn build_key(name: &str, indices: Vec<usize>) -> ElementKey {
    (name.to_owned(), if indices.is_empty() { vec![1] } else { indices })
}

pub fn identify_element(lowerer: &Lowerer, variable: usize, offset: usize) -> ElementKey {
    build_key(&lowerer.model.names[variable], unravel_offset(&lowerer.variables[variable].extents, offset))
}

/// Describes a computed value that is not an element of the model.
pub fn describe_log_density(name: &str, indices: Vec<usize>) -> Output {
    Output { variable: name.to_owned(), indices, role: Role::Monitor, varies: true, whole: false }
}

/// The terms of the log likelihood: one for each observation, then one for each constraint.
pub fn iter_likelihood_terms<'t>(exprs: &'t ExprGraph, model: &ModelGraph<'t>) -> impl Iterator<Item = Expr<'t>> {
    let observations = model.observations.iter().map(|observation| exprs.expr(observation.log_density));
    observations.chain(model.constraints.iter().map(|constraint| constraint.indicator))
}

/// Matches latent elements with the columns of a fit.
pub struct ColumnBinder {
    columns_by_element: FxHashMap<ElementKey, usize>,
    columns_by_input: FxHashMap<NodeId, usize>,
    /// The inputs that are computed, and not read from a column.
    pub bindings: Bindings,
}

impl ColumnBinder {
    pub fn new(stored_outputs: &[Output]) -> Self {
        let monitors = stored_outputs.iter().enumerate().filter(|(_, output)| output.role == Role::Monitor);
        let columns_by_element =
            monitors.map(|(column, output)| (build_key(&output.variable, output.indices.clone()), column)).collect();
        Self { columns_by_element, columns_by_input: FxHashMap::default(), bindings: Bindings::default() }
    }

    /// Binds each element of `node` that the fit has draws of.
    pub fn bind_stored_draws<'t>(&mut self, lowerer: &mut Lowerer<'_, 't>, node: &LatentNode<'t>) {
        for (&offset, input) in node.offsets.iter().zip(&node.values).filter(|(_, input)| input.node().is_some()) {
            let Some(&column) = self.columns_by_element.get(&identify_element(lowerer, node.variable, offset)) else {
                continue;
            };
            let value = lowerer.evaluate_element(node.variable, offset).unwrap_or(*input);
            let mut column_input = *input;
            if !value.is_identical(*input) {
                // The input of `dpick` is the indicator of its first point.
                column_input = input.graph.add_input(Interval::ALL, false);
                let first_point =
                    value.substitute(&Bindings::from_iter([(input.affine.node, input.constant(1.0).affine)]));
                self.bindings.insert(input.affine.node, first_point.equal(column_input).affine);
            }
            self.columns_by_input.insert(column_input.affine.node, column);
        }
    }

    /// Binds `node` to a draw from its distribution. Returns false if that defines no draw.
    pub fn bind_prior_draws(&mut self, node: &LatentNode) -> bool {
        let Some(draws) = node.distribution.draw_elements() else { return false };
        let pairs = node.values.iter().zip(draws);
        self.bindings.extend(pairs.filter_map(|(value, draw)| Some((value.node()?, draw.affine))));
        true
    }

    /// Whether the fit has draws of `element`.
    pub fn has_column(&self, element: &ElementKey) -> bool {
        self.columns_by_element.contains_key(element)
    }

    /// The inputs of `values` that have neither a column nor a binding.
    pub fn find_unbound_inputs<'t>(&self, exprs: &'t ExprGraph, values: &[Expr<'t>]) -> Vec<NodeId> {
        let subgraph =
            exprs.subgraph(values.iter().copied()).extend_transitively(|input| Some([*self.bindings.get(&input)?]));
        let is_bound = |input: &NodeId| self.columns_by_input.contains_key(input) || self.bindings.contains_key(input);
        subgraph.inputs().filter(|input| !is_bound(input)).collect()
    }

    /// `values` must have no unbound input.
    pub fn compile_program<'t>(&self, exprs: &'t ExprGraph, outputs: Vec<Output>, values: &[Expr<'t>]) -> DrawProgram {
        let values = exprs.substitute(values, &self.bindings);
        let inputs: Vec<NodeId> = exprs.subgraph(values.iter().copied()).inputs().collect();
        let columns = inputs.iter().map(|input| self.columns_by_input[input]).collect();
        DrawProgram { outputs, columns, interpreter: Program::new(exprs, &inputs, &values).into() }
    }
}
