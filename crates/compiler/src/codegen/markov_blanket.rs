//! The conditional log densities of coordinates that share no factor, for kernels that update many at once.

use essaim_ir::{Expr, ExprGraph};
use essaim_math::Lanes;
use essaim_target::{CountFactors, IndependentSites, SitePartition};
use essaim_vm::{Interpreter, Program};

use super::invariants::{hoist_invariants, merge_gathers};
use super::{TargetSpec, replace_poles_with_nan};
use crate::factor_graph::{color_sites, find_dependent_factors};

/// Conditionally independent coordinates, with a program for the conditional log density of each.
#[derive(Clone)]
struct ColorClass {
    coordinates: Vec<usize>,
    interpreter: Interpreter,
    /// Whether the densities depend on no coordinate outside the class.
    is_state_independent: bool,
}

impl ColorClass {
    /// `members` pairs each coordinate with the indices of its factors.
    fn new<'a, 't>(
        exprs: &'t ExprGraph,
        spec: &TargetSpec,
        factors: &[Expr<'t>],
        members: impl Iterator<Item = (usize, &'a Vec<usize>)>,
    ) -> Self {
        let (mut coordinates, mut log_densities) = (Vec::new(), Vec::new());
        for (coordinate, factor_indices) in members {
            coordinates.push(coordinate);
            log_densities.push(exprs.collect_like_terms(factor_indices.iter().map(|&index| factors[index])));
        }
        let is_state_independent = exprs.subgraph(log_densities.iter().copied()).inputs().count() <= coordinates.len();
        let interpreter = Program::new(exprs, &spec.inputs, &log_densities).into();
        Self { coordinates, interpreter, is_state_independent }
    }
}

impl IndependentSites for ColorClass {
    fn coordinates(&self) -> &[usize] {
        &self.coordinates
    }

    fn log_densities(&mut self, point: &[Lanes], log_densities: &mut [Lanes]) {
        self.interpreter.run(point, log_densities);
        for log_density in log_densities {
            *log_density = replace_poles_with_nan(*log_density);
        }
    }

    fn cost(&self) -> f64 {
        self.interpreter.cost()
    }

    fn clone_box(&self) -> Box<dyn IndependentSites> {
        Box::new(self.clone())
    }
}

impl CountFactors for ColorClass {
    fn are_state_independent(&self) -> bool {
        self.is_state_independent
    }

    fn log_densities(&mut self, point: &[Lanes], log_densities: &mut [Lanes]) {
        self.interpreter.run(point, log_densities);
    }

    fn clone_box(&self) -> Box<dyn CountFactors> {
        Box::new(self.clone())
    }
}

pub fn partition_sites(exprs: &ExprGraph, spec: &TargetSpec, coordinates: &[usize]) -> Vec<Box<dyn IndependentSites>> {
    if coordinates.is_empty() {
        return Vec::new();
    }
    let factors = spec.collect_factors(exprs);
    let factors_by_site = find_dependent_factors(exprs, &factors, &spec.collect_inputs(coordinates));
    let compile_class = |sites: Vec<usize>| -> Box<dyn IndependentSites> {
        let members = sites.into_iter().map(|site| (coordinates[site], &factors_by_site[site]));
        Box::new(ColorClass::new(exprs, spec, &factors, members))
    };
    color_sites(&factors_by_site, factors.len()).into_iter().map(compile_class).collect()
}

pub fn partition_varying_sites(exprs: &ExprGraph, spec: &TargetSpec, coordinates: &[usize]) -> SitePartition {
    if coordinates.is_empty() || coordinates.len() == spec.inputs.len() {
        return SitePartition { classes: partition_sites(exprs, spec, coordinates), invariants: None };
    }
    let varying = spec.collect_inputs(coordinates);
    let factors = merge_gathers(exprs, spec.collect_factors(exprs), &varying);
    let factors_by_site = find_dependent_factors(exprs, &factors, &varying);
    let sum_factors = |indices: &Vec<usize>| exprs.collect_like_terms(indices.iter().map(|&index| factors[index]));
    let mut log_densities: Vec<Expr> = factors_by_site.iter().map(sum_factors).collect();
    let invariants = hoist_invariants(exprs, &mut log_densities, &varying, &spec.inputs);
    let inputs = [&spec.inputs[..], &invariants.inputs].concat();
    let compile_class = |sites: Vec<usize>| -> Box<dyn IndependentSites> {
        let outputs: Vec<Expr> = sites.iter().map(|&site| log_densities[site]).collect();
        Box::new(ColorClass {
            coordinates: sites.iter().map(|&site| coordinates[site]).collect(),
            interpreter: Program::new(exprs, &inputs, &outputs).into(),
            is_state_independent: false,
        })
    };
    let classes = color_sites(&factors_by_site, factors.len()).into_iter().map(compile_class).collect();
    SitePartition { classes, invariants: Some(Box::new(invariants)) }
}

/// The factors of each count in a sum constraint, or `None` if two counts share a factor.
pub fn find_count_factors(
    exprs: &ExprGraph,
    spec: &TargetSpec,
    constraint_index: usize,
) -> Option<Box<dyn CountFactors>> {
    let factors = spec.collect_factors(exprs);
    let counts = &spec.space.sum_constraints[constraint_index];
    let factors_by_count = find_dependent_factors(exprs, &factors, &spec.collect_inputs(counts));
    if color_sites(&factors_by_count, factors.len()).len() != 1 {
        return None;
    }
    Some(Box::new(ColorClass::new(exprs, spec, &factors, counts.iter().copied().zip(&factors_by_count))))
}
