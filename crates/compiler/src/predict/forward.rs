//! Gives each latent node of a model on new data either the stored draws of the fit, or a draw from its distribution.

use essaim_ir::{Expr, ExprGraph, NodeId};
use essaim_syntax::Diagnostic;
use rustc_hash::FxHashSet;

use crate::compiled_model::Output;
use crate::describe::collect_variable_names;
use crate::graph::{LatentNode, ModelGraph};
use crate::lower::Lowerer;
use crate::outputs::OutputList;
use crate::stored_draws::{ColumnBinder, DrawProgram, ElementKey, identify_element};

/// Where the values of a latent node come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Stored,
    Drawn,
    /// Why it has no values.
    Unavailable(&'static str),
}

pub struct ForwardSampler<'l, 'a, 't> {
    pub exprs: &'t ExprGraph,
    pub lowerer: &'l mut Lowerer<'a, 't>,
    /// The elements that mean what they meant in the fit, and that its data depend on.
    pub estimated_elements: &'l FxHashSet<ElementKey>,
}

pub struct ForwardProgram {
    pub program: DrawProgram,
    /// The variables that the outputs take from the fit.
    pub stored_variables: Vec<String>,
    /// Those that they draw, in whole or in part.
    pub drawn_variables: Vec<String>,
}

fn iter_inputs(node: &LatentNode) -> impl Iterator<Item = NodeId> {
    node.values.iter().filter_map(|value| value.node())
}

impl<'t> ForwardSampler<'_, '_, 't> {
    pub fn compile_outputs(
        &mut self,
        outputs: OutputList<'t>,
        stored_outputs: &[Output],
    ) -> Result<ForwardProgram, Diagnostic> {
        let (exprs, model) = (self.exprs, std::mem::take(&mut self.lowerer.graph));
        let mut binder = ColumnBinder::new(stored_outputs);
        let censored: FxHashSet<usize> = model.censored_records.iter().map(|record| record.latent_index).collect();
        let nodes = model.latent_nodes.iter().enumerate();
        let sources: Vec<Source> =
            nodes.map(|(index, node)| self.bind_node(node, censored.contains(&index), &mut binder)).collect();

        let needed = exprs
            .subgraph(outputs.values.iter().copied())
            .extend_transitively(|input| Some([*binder.bindings.get(&input)?]));
        let needed_nodes = || {
            model
                .latent_nodes
                .iter()
                .zip(&sources)
                .filter(|(node, _)| iter_inputs(node).any(|input| needed.contains(input)))
        };
        for (node, source) in needed_nodes() {
            if let Source::Unavailable(reason) = source {
                let error = Diagnostic::error(format!(
                    "{} cannot be predicted: {reason}",
                    self.lowerer.format_instance_name(node.instance)
                ));
                return Err(self.lowerer.attach_instance_span(
                    node.instance,
                    error.help(
                        "fit the model to the old and the new data together, with NA for what is to be predicted",
                    ),
                ));
            }
            if let (Source::Drawn, Some(error)) = (source, &node.argument_error) {
                return Err(Diagnostic::clone(error));
            }
        }
        let unbound: FxHashSet<NodeId> = binder.find_unbound_inputs(exprs, &outputs.values).into_iter().collect();
        let unmonitored =
            model.latent_nodes.iter().filter(|node| iter_inputs(node).any(|input| unbound.contains(&input)));
        let names = collect_variable_names(self.lowerer, unmonitored.map(|node| node.variable));
        if !names.is_empty() {
            let options: Vec<String> = names.iter().map(|name| format!("--monitor {name}")).collect();
            let help = format!("fit the model again with {} added to its monitors", options.join(" "));
            return Err(Diagnostic::error(format!(
                "the prediction needs draws of {}, which the fit lacks",
                names.join(", ")
            ))
            .help(help));
        }
        let [stored_variables, drawn_variables] = [Source::Stored, Source::Drawn].map(|expected| {
            collect_variable_names(
                self.lowerer,
                needed_nodes().filter(|(_, source)| **source == expected).map(|(node, _)| node.variable),
            )
        });
        let drawn_inputs: Vec<NodeId> = needed_nodes()
            .filter(|(_, source)| **source == Source::Drawn)
            .flat_map(|(node, _)| iter_inputs(node))
            .collect::<FxHashSet<_>>()
            .into_iter()
            .collect();
        self.warn_about_ignored_evidence(&model, &drawn_inputs);
        Ok(ForwardProgram {
            program: binder.compile_program(exprs, outputs.metadata, &outputs.values),
            stored_variables,
            drawn_variables,
        })
    }

    fn bind_node(&mut self, node: &LatentNode<'t>, is_censored: bool, binder: &mut ColumnBinder) -> Source {
        let is_estimated =
            |&offset: &usize| self.estimated_elements.contains(&identify_element(self.lowerer, node.variable, offset));
        let estimated_count = node.offsets.iter().filter(|offset| is_estimated(offset)).count();
        if estimated_count == node.offsets.len() {
            binder.bind_stored_draws(self.lowerer, node);
            return Source::Stored;
        }
        if estimated_count > 0 || node.is_partly_observed {
            return Source::Unavailable("only some elements of its multivariate distribution are new");
        }
        // The bounds of a censored record are not part of its distribution.
        if node.log_divisor.is_some() && !is_censored {
            return Source::Unavailable("it is new, and its prior has bounds other than T( , )");
        }
        if !binder.bind_prior_draws(node) {
            return Source::Unavailable("it is new, and its distribution is improper or defines no draw");
        }
        Source::Drawn
    }

    /// Forward sampling cannot condition on an observation whose distribution depends on a drawn value.
    fn warn_about_ignored_evidence(&mut self, model: &ModelGraph<'t>, drawn_inputs: &[NodeId]) {
        let observations = model.observations.iter().map(|entry| (entry.instance, self.exprs.expr(entry.log_density)));
        let (instances, log_densities): (Vec<_>, Vec<Expr>) = observations.unzip();
        let dependents = self.exprs.slice_between(drawn_inputs, &log_densities);
        if let Some(index) = log_densities.iter().position(|log_density| dependents.contains(log_density.affine.node)) {
            let name = self.lowerer.format_instance_name(instances[index]);
            let warning = Diagnostic::warning(format!(
                "the value of {name} does not inform the new latent variables that it depends on"
            ))
            .help("to condition on it, fit the model to the old and the new data together");
            self.lowerer.warnings.push(self.lowerer.attach_instance_span(instances[index], warning));
        }
    }
}
