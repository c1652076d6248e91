//! Scalar expressions of the latent variables, represented as closures.

use std::cell::RefCell;
use std::rc::Rc;

use super::precision::has_lost_precision;

/// A bit set of latent variables.
pub type VariableSet = u128;

pub fn contains_variable(set: VariableSet, variable: usize) -> bool {
    set >> variable & 1 == 1
}

/// Yields the members of `set` in ascending order.
pub fn iterate_variables(set: VariableSet) -> impl Iterator<Item = usize> {
    let remainders = std::iter::successors(Some(set), |remaining| Some(remaining & remaining.checked_sub(1)?));
    remainders.take_while(|&remaining| remaining != 0).map(|remaining| remaining.trailing_zeros() as usize)
}

type Evaluator = dyn Fn(&[f64]) -> f64;

#[derive(Clone)]
pub struct Expr {
    /// The latent variables that the expression may read.
    pub scope: VariableSet,
    evaluator: Rc<Evaluator>,
}

impl Expr {
    pub fn new(scope: VariableSet, evaluator: impl Fn(&[f64]) -> f64 + 'static) -> Self {
        match scope {
            0 => Self::from_constant(evaluator(&[])),
            _ => Self { scope, evaluator: Rc::new(evaluator) },
        }
    }

    pub fn from_constant(value: f64) -> Self {
        Self { scope: 0, evaluator: Rc::new(move |_| value) }
    }

    pub fn from_variable(variable: usize) -> Self {
        let max_count = VariableSet::BITS as usize;
        assert!(variable < max_count, "the interpreter supports at most {max_count} latent variables");
        Self::new(1 << variable, move |state| state[variable])
    }

    /// Applies `function` to the values of `operands`.
    pub fn apply(operands: Vec<Self>, function: impl Fn(&[f64]) -> f64 + 'static) -> Self {
        Self::new(merge_scopes(&operands), move |state| function(&evaluate_all(&operands, state)))
    }

    pub fn evaluate(&self, state: &[f64]) -> f64 {
        (self.evaluator)(state)
    }

    /// Caches the latest value. An inaccurate value is not cached, so that each use records its loss of precision.
    pub fn memoize(self) -> Self {
        let cache: RefCell<Option<(Vec<f64>, f64)>> = RefCell::default();
        Self::new(self.scope, move |state| {
            let inputs = || iterate_variables(self.scope).map(|variable| state[variable]);
            if let Some((cached_inputs, cached_value)) = &*cache.borrow()
                && inputs().eq(cached_inputs.iter().copied())
            {
                return *cached_value;
            }
            let value = self.evaluate(state);
            cache.replace((!has_lost_precision()).then(|| (inputs().collect(), value)));
            value
        })
    }
}

pub fn merge_scopes<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> VariableSet {
    exprs.into_iter().fold(0, |scope, expr| scope | expr.scope)
}

pub fn evaluate_all(exprs: &[Expr], state: &[f64]) -> Vec<f64> {
    exprs.iter().map(|expr| expr.evaluate(state)).collect()
}
