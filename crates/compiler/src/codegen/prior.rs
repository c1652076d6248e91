//! The priors of top-level coordinates, each compiled on first use in an expression graph of its own.

use std::sync::{Arc, OnceLock};

use essaim_ir::{ExprGraph, Interval};
use essaim_math::{Lanes, Stream};
use essaim_target::Prior;
use essaim_vm::{Interpreter, Program};
use rustc_hash::FxHashMap;

use crate::factor_graph::{FactorGraph, Parameterization};
use crate::scalar_prior::{ScalarPrior, find_center};

pub struct LazyPrior {
    prior: ScalarPrior,
    compiled: OnceLock<Option<CompiledPrior>>,
}

impl LazyPrior {
    pub fn compile_prior(&self) -> Option<Box<dyn Prior>> {
        self.compiled.get_or_init(|| CompiledPrior::new(&self.prior)).as_ref().map(Prior::clone_box)
    }
}

/// The prior of each continuous coordinate that is top-level and not whitened. Equal priors share their programs.
pub fn collect_priors(graph: &FactorGraph, parameterization: &Parameterization) -> Vec<Option<Arc<LazyPrior>>> {
    let mut priors_by_key = FxHashMap::default();
    let coordinates = &parameterization.coordinates[..parameterization.whitened_range().start];
    let priors = coordinates.iter().map(|coordinate| {
        let is_reparameterized = coordinate.inverse.is_none() || graph.scalars[coordinate.scalar].is_noncentered;
        let prior = ScalarPrior::new(graph, coordinate.scalar).filter(|_| !is_reparameterized)?;
        let entry = priors_by_key.entry(prior.build_key());
        Some(Arc::clone(entry.or_insert_with(|| Arc::new(LazyPrior { prior, compiled: OnceLock::new() }))))
    });
    priors.collect()
}

#[derive(Clone)]
struct CompiledPrior {
    center: f64,
    draw_program: Interpreter,
    density_program: Interpreter,
}

impl CompiledPrior {
    fn new(prior: &ScalarPrior) -> Option<Self> {
        let exprs = ExprGraph::default();
        let (prior, bijector) = prior.instantiate(&exprs)?;
        let coordinate = exprs.add_input(Interval::ALL, false);
        let (value, log_jacobian) = bijector.constrain(coordinate);
        let log_density = prior.ln_density_in_support(&[value]) + log_jacobian;
        let draw = prior.draw_elements().map_or(exprs.constant(f64::NAN), |draws| bijector.unconstrain(draws[0]));
        Some(Self {
            center: find_center(&prior, bijector),
            draw_program: Program::new(&exprs, &[], &[draw]).into(),
            density_program: Program::with_gradient(log_density, &[coordinate.affine.node], 1).into(),
        })
    }
}

impl Prior for CompiledPrior {
    fn center(&self) -> f64 {
        self.center
    }

    fn draw(&mut self, stream: &mut Stream) -> Lanes {
        let mut draws = [Lanes::ZERO];
        self.draw_program.run_with_stream(&[], stream, &mut draws);
        draws[0]
    }

    fn log_density_and_derivative(&mut self, values: Lanes) -> (Lanes, Lanes) {
        let mut derivatives = [Lanes::ZERO];
        (self.density_program.evaluate_scalar(&[values], &mut derivatives), derivatives[0])
    }

    fn clone_box(&self) -> Box<dyn Prior> {
        Box::new(self.clone())
    }
}
