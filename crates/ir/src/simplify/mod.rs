//! The constructors of expressions, which fold constants and apply algebraic identities as they build.

mod arithmetic;
mod elementary;
mod logarithm;
mod logic;
mod odds;
mod operators;

use smallvec::SmallVec;

use crate::{Expr, ExprGraph, ExternalFunction, Op, Variate};

/// An offset of an exponent is moved out as the factor `exp(offset)` only below this magnitude.
pub(crate) const MAX_EXPONENT_OFFSET: f64 = 30.0;

impl ExprGraph {
    /// Builds any operation other than [`Op::Input`], simplified.
    pub fn apply<'g>(&'g self, op: Op, operands: &[Expr<'g>]) -> Expr<'g> {
        match op {
            Op::Input => unreachable!("Op::Input is created by add_input, not by apply"),
            Op::Sum => self.sum(operands.iter().copied()),
            Op::Mul => operands[0] * operands[1],
            Op::Div => operands[0] / operands[1],
            Op::Pow => operands[0].pow(operands[1]),
            Op::Max => operands[0].max(operands[1]),
            Op::Less => operands[0].less(operands[1]),
            Op::ContinuousLess => operands[0].continuous_less(operands[1]),
            Op::LessOrEqual => operands[0].less_or_equal(operands[1]),
            Op::Equal => operands[0].equal(operands[1]),
            Op::FiniteOr => operands[0].finite_or(operands[1]),
            Op::Select => operands[0].select(operands[1], operands[2]),
            Op::Gather => operands[0].gather(&operands[1..]),
            Op::LogSumExp => self.log_sum_exp(operands),
            Op::SoftmaxWeight => operands[0].to_softmax_weight(operands[1]),
            Op::LogIndicator => operands[0].log_indicator(),
            Op::LogIndicatorPositive => operands[0].log_indicator_positive(),
            Op::Unary(function) => operands[0].unary(function),
            Op::Series(output, numerator_count) => self.apply_series(output, numerator_count, operands),
            Op::Call(index) => {
                let function = self.arena().external_functions()[index as usize];
                self.call(function, operands)
            }
            Op::LnRisingFactorial => operands[0].ln_rising_factorial_of_exp(operands[1]),
            Op::Block(_) | Op::BlockAdjoint | Op::BlockOutput(_) => self.intern_exprs(op, operands),
            Op::Categorical | Op::LnProduct | Op::LnRisingFactorialDerivative | Op::Variate(..) => {
                self.intern_exprs(op, operands)
            }
        }
    }

    /// Builds a call of `function`, or evaluates it if all `arguments` are constants.
    pub fn call<'g>(&'g self, function: &'static dyn ExternalFunction, arguments: &[Expr<'g>]) -> Expr<'g> {
        let constants: Option<SmallVec<f64, 8>> = arguments.iter().map(|argument| argument.value()).collect();
        if let Some(constants) = constants {
            return self.constant(function.call(&constants));
        }
        let index = self.arena.borrow_mut().register_function(function);
        self.intern_exprs(Op::Call(index), arguments)
    }

    /// Builds a random variate that is independent of all others.
    pub fn variate<'g>(&'g self, distribution: Variate, parameters: &[Expr<'g>]) -> Expr<'g> {
        let serial_number = self.variate_count.get() + 1;
        self.variate_count.set(serial_number);
        self.intern_exprs(Op::Variate(distribution, serial_number), parameters)
    }
}
