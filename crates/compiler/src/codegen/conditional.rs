//! Full conditionals that can be drawn from exactly: finite, conjugate, or a truncated prior.

use essaim_ir::{AffineValue, Bindings, Expr, ExprGraph, Subgraph};
use essaim_math::{Lanes, Stream};
use essaim_target::Conditional;
use essaim_vm::{Interpreter, Program};

use super::TargetSpec;
use crate::factor_graph::{
    FactorGraph, Parameterization, color_sites, conjugacy, find_dependent_factors, is_indicator_op,
};
use crate::library::distributions::DistributionInstance;

/// The most values of a discrete coordinate that are enumerated for its conditional, and the budget for doing so.
const MAX_ENUMERATED_VALUE_COUNT: f64 = 2000.0;
const ENUMERATION_BUDGET: usize = 2_000_000;

/// The full conditional of a few coordinates, as a function of the coordinates.
pub struct FullConditional {
    coordinates: Vec<usize>,
    draws: Vec<AffineValue>,
    log_density: AffineValue,
    is_latent: bool,
}

impl FullConditional {
    /// The conditional of a discrete coordinate with few values, whose factors sum to `log_density`.
    fn from_enumeration(spec: &TargetSpec, coordinate: usize, log_density: Expr) -> Option<Self> {
        let (exprs, input, space) = (log_density.graph, spec.inputs[coordinate], &spec.space);
        let (min_value, max_value) = space.discrete_bounds[coordinate.checked_sub(space.continuous_count)?];
        let is_enumerable = max_value - min_value < MAX_ENUMERATED_VALUE_COUNT;
        if !is_enumerable || space.sum_constraints.iter().any(|members| members.contains(&coordinate)) {
            return None;
        }
        let value_count = (max_value - min_value) as usize + 1;
        let mut budget = ENUMERATION_BUDGET;
        let table = log_density.tabulate(input, min_value, value_count, &mut budget)?;
        let log_weights: Vec<Expr> = (0..value_count).map(|index| table.value_at(index)).collect();
        let log_mass = (exprs.node(input) - min_value + 1.0).gather(&log_weights) - exprs.log_sum_exp(&log_weights);
        let draws = vec![(exprs.categorical(&log_weights) + min_value).affine];
        Some(Self { coordinates: vec![coordinate], draws, log_density: log_mass.affine, is_latent: true })
    }
}

/// The conjugate conditionals, and those of scalars with no children. Finite conditionals are derived on demand.
pub fn derive_conditionals<'t>(
    graph: &FactorGraph<'_, 't>,
    parameterization: &Parameterization<'t>,
) -> Vec<FullConditional> {
    let exprs = graph.exprs;
    let sampled = graph.select_sampled(|_, _| true);
    let mut factors_by_scalar = vec![Vec::new(); graph.scalars.len()];
    let dependent_factors = find_dependent_factors(exprs, &graph.factors, &graph.collect_inputs(&sampled));
    for (&scalar, factors) in sampled.iter().zip(dependent_factors) {
        factors_by_scalar[scalar] = factors;
    }
    let mut coordinate_by_scalar = vec![None; graph.scalars.len()];
    for (index, coordinate) in parameterization.coordinates.iter().enumerate() {
        coordinate_by_scalar[coordinate.scalar] = Some(index);
    }
    let bound_dependencies = graph.find_bound_dependencies();
    // The result is still a function of the scalars.
    let build_conditional = |scalars: &[usize], distribution: DistributionInstance<'t>| {
        let indices: Vec<usize> = scalars.iter().filter_map(|&scalar| coordinate_by_scalar[scalar]).collect();
        let coordinates = indices.iter().map(|&index| parameterization.coordinates[index]);
        let inverses: Vec<Expr> = coordinates.clone().map(|coordinate| coordinate.inverse).collect::<Option<_>>()?;
        let inputs = graph.collect_inputs(scalars);
        if inputs.iter().any(|&input| bound_dependencies.contains(input)) {
            return None;
        }
        // A draw may read other scalars but not its own, so this substitution must be separate from the final one.
        let scalar_draws: Bindings =
            inputs.iter().zip(distribution.draw_elements()?).map(|(&input, draw)| (input, draw.affine)).collect();
        let values: Vec<Expr> = inputs.iter().map(|&input| exprs.node(input)).collect();
        let log_density = distribution.ln_density_in_support(&values)
            + exprs.sum(coordinates.map(|coordinate| coordinate.log_jacobian));
        Some(FullConditional {
            draws: exprs.substitute(&inverses, &scalar_draws).iter().map(|draw| draw.affine).collect(),
            coordinates: indices,
            log_density: log_density.affine,
            is_latent: graph.is_missing_datum(scalars[0]),
        })
    };

    let mut conditionals = Vec::new();
    let mut is_childless = vec![false; graph.scalars.len()];
    let parents = find_nodes_with_children(graph);
    let is_indicator = |&factor: &usize| graph.factors[factor].op().is_some_and(is_indicator_op);
    for &index in &sampled {
        let (scalar, prior) = (&graph.scalars[index], &graph.latent_node(index).distribution);
        is_childless[index] = !parents.contains(scalar.input)
            && !scalar.is_pinned
            && prior.kind().is_scalar()
            && prior.has_cdf()
            && !factors_by_scalar[index].iter().any(is_indicator);
        if is_childless[index] {
            conditionals.extend(build_conditional(&[index], prior.truncate(scalar.bounds)));
        }
    }
    for candidate in conjugacy::find_candidates(graph).iter().filter(|candidate| !is_childless[candidate.scalars[0]]) {
        let mut factor_indices: Vec<usize> =
            candidate.scalars.iter().flat_map(|&scalar| &factors_by_scalar[scalar]).copied().collect();
        factor_indices.sort_unstable();
        factor_indices.dedup();
        let log_density = exprs.collect_like_terms(graph.collect_factors(&factor_indices));
        if let Some(mut distributions) = conjugacy::derive_full_conditionals(graph, &[candidate], log_density) {
            conditionals.extend(build_conditional(&candidate.scalars, distributions.remove(0)));
        } else if let Some(distribution) = conjugacy::derive_inverse_gamma_conditional(graph, candidate, log_density) {
            conditionals.extend(build_conditional(&candidate.scalars, distribution));
        }
    }
    substitute_coordinates(&mut conditionals, graph, parameterization);
    conditionals
}

/// Converts functions of the scalars to functions of the coordinates, in one batch that shares subexpressions.
fn substitute_coordinates(
    conditionals: &mut [FullConditional],
    graph: &FactorGraph,
    parameterization: &Parameterization,
) {
    let exprs = graph.exprs;
    let values: Vec<&mut AffineValue> = (conditionals.iter_mut())
        .flat_map(|conditional| conditional.draws.iter_mut().chain([&mut conditional.log_density]))
        .collect();
    let roots: Vec<Expr> = values.iter().map(|value| exprs.expr(**value)).collect();
    let roots = exprs.substitute(&roots, &graph.solved_inputs);
    for (value, root) in values.into_iter().zip(exprs.substitute(&roots, &parameterization.scalar_values)) {
        *value = root.affine;
    }
}

/// The nodes that affect more than their own prior and bounds. Marginalised children and bounds count too.
fn find_nodes_with_children<'t>(graph: &FactorGraph<'_, 't>) -> Subgraph<'t> {
    let exprs = graph.exprs;
    let sampled_inputs = graph.collect_input_set(&graph.select_sampled(|_, _| true));
    let has_eliminated_input =
        |&indicator: &Expr<'t>| exprs.subgraph([indicator]).inputs().any(|input| !sampled_inputs.contains(input));
    let indicators = graph.model.constraints.iter().map(|constraint| constraint.indicator);
    exprs.subgraph(
        (graph.iter_observation_densities())
            .chain(graph.iter_active_nodes().flat_map(|node| node.distribution.parents().chain(node.log_divisor)))
            .chain(indicators.filter(has_eliminated_input))
            .chain(graph.solved_inputs.values().map(|&value| exprs.expr(value))),
    )
}

/// Full conditionals that are independent given the other coordinates.
#[derive(Clone)]
struct GibbsBlock {
    coordinates: Vec<usize>,
    is_latent: bool,
    draw_program: Interpreter,
    density_program: Interpreter,
    draws: Vec<Lanes>,
}

impl GibbsBlock {
    fn new(exprs: &ExprGraph, spec: &TargetSpec, members: &[&FullConditional]) -> Self {
        let draws: Vec<Expr> = members.iter().flat_map(|member| &member.draws).map(|&draw| exprs.expr(draw)).collect();
        let draw_program = Program::new(exprs, &spec.inputs, &draws).into();
        let log_density = exprs.sum(members.iter().map(|member| exprs.expr(member.log_density)));
        Self {
            coordinates: members.iter().flat_map(|member| &member.coordinates).copied().collect(),
            is_latent: members[0].is_latent,
            draw_program,
            density_program: Program::new(exprs, &spec.inputs, &[log_density]).into(),
            draws: vec![Lanes::ZERO; draws.len()],
        }
    }
}

impl Conditional for GibbsBlock {
    fn coordinates(&self) -> &[usize] {
        &self.coordinates
    }

    fn is_latent(&self) -> bool {
        self.is_latent
    }

    fn draw(&mut self, point: &mut [Lanes], stream: &mut Stream) {
        self.draw_program.run_with_stream(point, stream, &mut self.draws);
        for (&coordinate, &draw) in self.coordinates.iter().zip(&self.draws) {
            // A draw that rounds to its bound has no finite coordinate.
            point[coordinate] = draw.mask_where(f64::is_finite).select(draw, point[coordinate]);
        }
    }

    fn log_density(&mut self, point: &[Lanes]) -> Lanes {
        self.density_program.evaluate_scalar(point, &mut [])
    }

    fn cost(&self) -> f64 {
        self.draw_program.cost()
    }

    fn clone_box(&self) -> Box<dyn Conditional> {
        Box::new(self.clone())
    }
}

/// Groups the conditionals of `coordinates` into blocks: those of latent data, then those of parameters.
pub fn compile_gibbs_blocks(exprs: &ExprGraph, spec: &TargetSpec, coordinates: &[usize]) -> Vec<Box<dyn Conditional>> {
    let is_discrete = |coordinate: usize| coordinate >= spec.space.continuous_count;
    if spec.conditionals.is_empty() && !coordinates.iter().copied().any(is_discrete) {
        return Vec::new();
    }
    let factors = spec.collect_factors(exprs);
    let requested_inputs = Subgraph::from_nodes(exprs, spec.collect_inputs(coordinates));
    let factors_by_site = find_dependent_factors(exprs, &factors, requested_inputs.nodes());
    let find_site = |&coordinate: &usize| requested_inputs.index_of(spec.inputs[coordinate]);
    let is_requested =
        |conditional: &&FullConditional| conditional.coordinates.iter().all(|index| find_site(index).is_some());
    let closed_form: Vec<&FullConditional> = spec.conditionals.iter().filter(is_requested).collect();
    let covered_coordinates = closed_form.iter().flat_map(|conditional| &conditional.coordinates);
    let covered_inputs = Subgraph::from_nodes(exprs, covered_coordinates.map(|&coordinate| spec.inputs[coordinate]));
    let mut enumerated = Vec::new();
    for (&coordinate, factor_indices) in coordinates.iter().zip(&factors_by_site) {
        if is_discrete(coordinate) && !covered_inputs.contains(spec.inputs[coordinate]) {
            let log_density = exprs.collect_like_terms(factor_indices.iter().map(|&index| factors[index]));
            enumerated.extend(FullConditional::from_enumeration(spec, coordinate, log_density));
        }
    }

    let collect_factor_indices = |conditional: &&FullConditional| {
        conditional.coordinates.iter().filter_map(find_site).flat_map(|site| &factors_by_site[site]).copied().collect()
    };
    let mut blocks: Vec<Box<dyn Conditional>> = Vec::new();
    for is_latent in [true, false] {
        let conditionals: Vec<&FullConditional> = closed_form
            .iter()
            .copied()
            .chain(&enumerated)
            .filter(|conditional| conditional.is_latent == is_latent)
            .collect();
        let factors_by_conditional: Vec<Vec<usize>> = conditionals.iter().map(collect_factor_indices).collect();
        for class in color_sites(&factors_by_conditional, factors.len()) {
            let members: Vec<&FullConditional> = class.iter().map(|&index| conditionals[index]).collect();
            blocks.push(Box::new(GibbsBlock::new(exprs, spec, &members)));
        }
    }
    blocks
}
