//! Resolves the user's monitors, pinned variables, proposals and initial values against the model.

use essaim_data::Data;
use essaim_ir::{NodeId, Subgraph};
use essaim_math::Lanes;
use essaim_syntax::{Diagnostic, parse_relation, parse_subset};

use crate::codegen::UserProposal;
use crate::factor_graph::{FactorGraph, Parameterization};
use crate::library::distributions::ValueKind;
use crate::lower::Lowerer;
use crate::options::CompileOptions;
use crate::resolve::{Access, RelationBody, ResolvedModel, ResolvedRelation};
use crate::shape::{describe_shape, format_number, squeeze_extents};

/// The options that are written in the BUGS language, each with its source text.
pub struct ResolvedOptions {
    pub monitors: Vec<(String, Access)>,
    pinned: Vec<(String, Access)>,
    proposals: Vec<(String, ResolvedRelation)>,
}

/// Quotes `source` in the message and drops the span, which does not refer to the model's text.
fn add_source_context(source: &str, error: Diagnostic) -> Vec<Diagnostic> {
    vec![Diagnostic { help: error.help, ..Diagnostic::error(format!("in `{source}`: {}", error.message)) }]
}

/// Parses and resolves each of `sources`, and pairs it with the result.
fn resolve_sources<Tree, Resolved>(
    sources: &[String],
    parse: fn(&str) -> Result<Tree, Vec<Diagnostic>>,
    mut resolve: impl FnMut(&Tree) -> Resolved,
) -> Result<Vec<(String, Resolved)>, Vec<Diagnostic>> {
    let mut resolved = Vec::new();
    for source in sources {
        let tree = parse(source).map_err(|mut errors| add_source_context(source, errors.remove(0)))?;
        resolved.push((source.clone(), resolve(&tree)));
    }
    Ok(resolved)
}

impl ResolvedOptions {
    pub fn new(model: &mut ResolvedModel, options: &CompileOptions) -> Result<Self, Vec<Diagnostic>> {
        Ok(Self {
            monitors: resolve_sources(&options.monitors, parse_subset, |subset| model.resolve_subset(subset).0)?,
            pinned: resolve_sources(&options.pinned, parse_subset, |subset| model.resolve_subset(subset).0)?,
            proposals: resolve_sources(&options.proposals, parse_relation, |relation| {
                model.resolve_relation(relation)
            })?,
        })
    }

    /// The inputs that must not be marginalised.
    pub fn find_pinned_inputs<'a>(&'a self, lowerer: &mut Lowerer<'a, '_>) -> Result<Vec<NodeId>, Vec<Diagnostic>> {
        let mut inputs = Vec::new();
        let pinned = self.pinned.iter().map(|(source, access)| (source, access));
        let proposed = self.proposals.iter().map(|(source, relation)| (source, &relation.target));
        for (source, access) in pinned.chain(proposed) {
            let elements = lowerer.evaluate_elements(access).map_err(|error| add_source_context(source, error))?;
            inputs.extend(elements.iter().filter_map(|(_, value)| value.node()));
        }
        // A proposal reads the current values of the latent variables in its arguments.
        for (source, relation) in &self.proposals {
            let RelationBody::Stochastic(stochastic) = &relation.body else { continue };
            let distributions = lowerer
                .evaluate_elements(&relation.target)
                .and_then(|elements| lowerer.instantiate_distributions(stochastic, elements.len()))
                .map_err(|error| add_source_context(source, error))?;
            for parent in distributions.iter().flat_map(|distribution| distribution.parents()) {
                inputs.extend(parent.graph.subgraph([parent]).nodes());
            }
        }
        inputs.sort_unstable();
        inputs.dedup();
        Ok(inputs)
    }

    pub fn compile_proposals<'a, 't>(
        &'a self,
        lowerer: &mut Lowerer<'a, 't>,
        graph: &FactorGraph<'_, 't>,
        parameterization: &Parameterization<'t>,
    ) -> Result<Vec<UserProposal>, Vec<Diagnostic>> {
        let mut proposals = Vec::new();
        for (source, relation) in &self.proposals {
            let proposal = compile_proposal(relation, lowerer, graph, parameterization);
            proposals.push(proposal.map_err(|error| add_source_context(source, error))?);
        }
        Ok(proposals)
    }
}

fn compile_proposal<'a, 't>(
    relation: &'a ResolvedRelation,
    lowerer: &mut Lowerer<'a, 't>,
    graph: &FactorGraph<'_, 't>,
    parameterization: &Parameterization<'t>,
) -> Result<UserProposal, Diagnostic> {
    let RelationBody::Stochastic(stochastic) = &relation.body else {
        return Err(Diagnostic::error("a proposal needs ~ and a distribution"));
    };
    let elements = lowerer.evaluate_elements(&relation.target)?;
    let distributions = lowerer.instantiate_distributions(stochastic, elements.len())?;
    let scalar_inputs = parameterization.coordinates.iter().map(|coordinate| graph.scalars[coordinate.scalar].input);
    let scalar_inputs = Subgraph::from_nodes(graph.exprs, scalar_inputs);
    let bound_dependencies = graph.find_bound_dependencies();
    let mut coordinate_distributions = Vec::new();
    for (&(offset, value), distribution) in elements.iter().zip(distributions.iter().cycle()) {
        let name = lowerer.format_element_name(relation.target.variable, offset);
        let input = value.node().filter(|_| value.is_identical(value.base_node()));
        let Some(coordinate) = input.and_then(|input| scalar_inputs.index_of(input)) else {
            let message = format!("{name} is not an unknown that the data bear on, so it is not sampled");
            return Err(Diagnostic::error(message));
        };
        let index = parameterization.coordinates[coordinate].scalar;
        let scalar = &graph.scalars[index];
        let (expected_kind, domain) =
            if scalar.is_discrete { (ValueKind::Integer, "integers") } else { (ValueKind::Real, "real numbers") };
        if distribution.kind() != expected_kind || distribution.draw_elements().is_none() {
            return Err(Diagnostic::error(format!("{name} needs a proper scalar distribution on {domain}")));
        }
        let is_coupled = graph.sum_constraints.iter().any(|constraint| constraint.scalars.contains(&index))
            || scalar.bounds.iter().any(|bound| bound.value().is_none())
            || !graph.is_independent_scalar(index)
            || bound_dependencies.contains(scalar.input);
        if is_coupled {
            let message = format!("{name} is tied to other unknowns by bounds or a total, so it cannot move alone");
            return Err(Diagnostic::error(message));
        }
        coordinate_distributions.push((coordinate, distribution.clone()));
    }
    Ok(UserProposal::new(graph, parameterization, &coordinate_distributions))
}

/// Rejects initial values that are invalid or have the wrong shape, and warns about names that are not latent.
fn validate_initial_values(lowerer: &mut Lowerer, graph: &FactorGraph, values: &Data) -> Result<(), Vec<Diagnostic>> {
    let is_latent = |variable: &usize| graph.model.latent_nodes.iter().any(|node| node.variable == *variable);
    for name in values.names().filter(|name| !name.starts_with('.')) {
        let Some(variable) = lowerer
            .model
            .find_variable(name)
            .filter(|variable| is_latent(variable) || lowerer.has_summed_states(*variable))
        else {
            let warning = Diagnostic::warning(format!("{name} is not an unknown, so its starting value is ignored"));
            if !lowerer.warnings.contains(&warning) {
                lowerer.warnings.push(warning);
            }
            continue;
        };
        let extents = &lowerer.variables[variable].extents;
        let message = match values.get(name) {
            Some(Err(error)) => error.to_string(),
            Some(Ok(array)) if squeeze_extents(&array.extents) != squeeze_extents(extents) => {
                let (expected, actual) = (describe_shape(extents), describe_shape(&array.extents));
                format!("{name} is {expected}, but its starting values are {actual}")
            }
            _ => continue,
        };
        return Err(vec![Diagnostic::error(message)]);
    }
    Ok(())
}

/// The scalars that have initial values, with NaN in the lanes that have none. `value_sets` are assigned to the lanes
/// round-robin.
pub fn resolve_initial_values(
    lowerer: &mut Lowerer,
    graph: &FactorGraph,
    value_sets: &[Data],
) -> Result<Vec<(usize, Lanes)>, Vec<Diagnostic>> {
    if value_sets.is_empty() {
        return Ok(Vec::new());
    }
    for values in value_sets {
        validate_initial_values(lowerer, graph, values)?;
    }
    let mut initial_values = Vec::new();
    for (index, scalar) in graph.scalars.iter().enumerate() {
        let node = graph.latent_node(index);
        let (name, offset) = (&lowerer.model.names[node.variable], node.offsets[scalar.element_index]);
        let values = Lanes::from_fn(|lane| {
            let array = value_sets[lane % value_sets.len()].get(name).and_then(Result::ok);
            array.map_or(f64::NAN, |array| array.values[offset])
        });
        let is_outside_support = |value: f64| {
            value < scalar.bounds[0].interval().lower
                || value > scalar.bounds[1].interval().upper
                || (scalar.is_discrete && value.fract() > 0.0)
        };
        if let Some(lane) = values.mask_where(is_outside_support).lanes().next() {
            let (name, value) = (lowerer.format_element_name(node.variable, offset), format_number(values[lane]));
            let warning = Diagnostic::warning(format!("{name} cannot be {value}, so that starting value is ignored"));
            let warning = lowerer.attach_instance_span(node.instance, warning);
            lowerer.add_warning(warning);
        }
        if values.mask_where(f64::is_finite).any() {
            initial_values.push((index, values.map(|value| if is_outside_support(value) { f64::NAN } else { value })));
        }
    }
    Ok(initial_values)
}
