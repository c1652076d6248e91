//! The programs for a log density and its gradient: a fast linear-space form, and a log-space form as its fallback.

use std::ops::{Deref, Index, IndexMut};
use std::sync::{Arc, OnceLock};

use essaim_ir::{AffineValue, Executor, Expr, ExprGraph, NodeId};
use essaim_math::Lanes;
use essaim_vm::{Interpreter, Program};

use super::shards::ShardedGradient;

/// The programs that are compiled on first use.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ProgramVariant {
    LinearSpace,
    LogSpace,
    LogSpaceWithGradient,
}

/// One value for each [`ProgramVariant`].
#[derive(Clone, Default)]
struct VariantMap<T> {
    linear_space: T,
    log_space: T,
    log_space_with_gradient: T,
}

impl<T> Index<ProgramVariant> for VariantMap<T> {
    type Output = T;

    fn index(&self, variant: ProgramVariant) -> &T {
        match variant {
            ProgramVariant::LinearSpace => &self.linear_space,
            ProgramVariant::LogSpace => &self.log_space,
            ProgramVariant::LogSpaceWithGradient => &self.log_space_with_gradient,
        }
    }
}

impl<T> IndexMut<ProgramVariant> for VariantMap<T> {
    fn index_mut(&mut self, variant: ProgramVariant) -> &mut T {
        match variant {
            ProgramVariant::LinearSpace => &mut self.linear_space,
            ProgramVariant::LogSpace => &mut self.log_space,
            ProgramVariant::LogSpaceWithGradient => &mut self.log_space_with_gradient,
        }
    }
}

/// The expressions of the variants, and the compiled programs that all clones share.
struct ProgramCache {
    inputs: Vec<NodeId>,
    continuous_count: usize,
    linear_space: AffineValue,
    /// `None` if it is identical to `linear_space`.
    log_space: Option<AffineValue>,
    interpreters: VariantMap<OnceLock<Interpreter>>,
}

/// Only the linear-space form with its gradient is compiled eagerly, because most runs need no other.
#[derive(Clone)]
pub struct Density {
    cache: Arc<ProgramCache>,
    gradient: ShardedGradient,
    interpreters: VariantMap<Option<Interpreter>>,
    executor: Option<Arc<dyn Executor>>,
}

impl Density {
    /// The gradient is with respect to the first `continuous_count` of `inputs`.
    pub fn new(log_density: Expr, inputs: &[NodeId], continuous_count: usize, allows_linear_space: bool) -> Self {
        let linear_space = if allows_linear_space { log_density.to_linear_space() } else { log_density };
        let cache = ProgramCache {
            inputs: inputs.to_vec(),
            continuous_count,
            linear_space: linear_space.affine,
            log_space: (!linear_space.is_identical(log_density)).then_some(log_density.affine),
            interpreters: VariantMap::default(),
        };
        let gradient = ShardedGradient::new(linear_space, inputs, continuous_count);
        Self { cache: Arc::new(cache), gradient, interpreters: VariantMap::default(), executor: None }
    }

    pub fn cost(&self) -> f64 {
        self.gradient.function_cost()
    }

    pub fn gradient_cost(&self) -> f64 {
        self.gradient.cost()
    }

    pub fn set_executor(&mut self, executor: Option<Arc<dyn Executor>>) {
        self.gradient.set_executor(executor.clone());
        let VariantMap { linear_space, log_space, log_space_with_gradient } = &mut self.interpreters;
        for interpreter in [linear_space, log_space, log_space_with_gradient].into_iter().flatten() {
            interpreter.set_executor(executor.clone());
        }
        self.executor = executor;
    }

    /// Uses the gradient program, which is already compiled, because initialisation evaluates few points.
    pub fn evaluate_initial_point<T: Deref<Target = ExprGraph>>(
        &mut self,
        point: &[Lanes],
        borrow_exprs: impl Fn() -> T,
    ) -> Lanes {
        self.evaluate(point, Some(&mut vec![Lanes::ZERO; self.cache.continuous_count]), borrow_exprs)
    }

    /// Returns the log density. `borrow_exprs` is called only if a program must be compiled.
    pub fn evaluate<T: Deref<Target = ExprGraph>>(
        &mut self,
        point: &[Lanes],
        mut gradient: Option<&mut [Lanes]>,
        borrow_exprs: impl Fn() -> T,
    ) -> Lanes {
        let cache = &*self.cache;
        let mut run_variant = |variant: ProgramVariant, log_density: AffineValue, gradient: &mut [Lanes]| {
            let compile_variant = || {
                let exprs = borrow_exprs();
                let has_gradient = variant == ProgramVariant::LogSpaceWithGradient;
                let gradient_size = if has_gradient { cache.continuous_count } else { 0 };
                Program::with_gradient(exprs.expr(log_density), &cache.inputs, gradient_size).into()
            };
            let clone_variant = || {
                let mut interpreter: Interpreter = cache.interpreters[variant].get_or_init(compile_variant).clone();
                interpreter.set_executor(self.executor.clone());
                interpreter
            };
            self.interpreters[variant].get_or_insert_with(clone_variant).evaluate_scalar(point, gradient)
        };
        let log_density = match &mut gradient {
            Some(gradient) => self.gradient.evaluate(point, gradient),
            None => run_variant(ProgramVariant::LinearSpace, cache.linear_space, &mut []),
        };
        // The fallback cannot help a lane whose point is not finite.
        let nan_lanes = log_density.mask_where(f64::is_nan);
        let has_recoverable_lane =
            || point.iter().fold(nan_lanes, |mask, coordinate| mask & coordinate.mask_where(f64::is_finite)).any();
        match (cache.log_space.filter(|_| nan_lanes.any() && has_recoverable_lane()), gradient) {
            (None, _) => log_density,
            (Some(fallback), None) => run_variant(ProgramVariant::LogSpace, fallback, &mut []),
            (Some(fallback), Some(gradient)) => run_variant(ProgramVariant::LogSpaceWithGradient, fallback, gradient),
        }
    }
}
