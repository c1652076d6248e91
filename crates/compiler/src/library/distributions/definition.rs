//! The types that make up the definition of a distribution.

use essaim_ir::{Expr, ExprGraph};
use essaim_special::Tail;
use essaim_syntax::Diagnostic;

use super::domain::Domain;
use crate::shape::{Extents, Value};

/// A built-in distribution.
pub struct Distribution {
    /// The canonical name, followed by its aliases.
    pub names: &'static [&'static str],
    /// The density, as the language reference states it.
    pub description: &'static str,
    pub family: Family,
    pub kind: ValueKind,
    pub parameters: &'static [Parameter],
    pub implementation: &'static dyn DistributionImpl,
}

impl Distribution {
    /// The canonical name.
    pub fn name(&self) -> &'static str {
        self.names[0]
    }

    /// The parameter names, separated by commas.
    pub fn format_parameter_list(&self) -> String {
        let names: Vec<&str> = self.parameters.iter().map(|parameter| parameter.name).collect();
        names.join(", ")
    }

    pub fn has_only_scalar_parameters(&self) -> bool {
        self.parameters.iter().all(|parameter| parameter.domain.is_scalar())
    }
}

/// A formal parameter of a distribution.
pub struct Parameter {
    pub name: &'static str,
    pub domain: Domain,
}

/// Identifies the distributions that the compiler treats specially. Parameterisations of a distribution share a family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// `dnorm`
    Normal,
    /// `dlnorm`
    LogNormal,
    /// `dflat`
    Flat,
    /// `dgen.gamma` and its special case `dweib`
    GeneralizedGamma,
    /// `dbern`
    Bernoulli,
    /// `dbin`
    Binomial,
    /// `dcat`
    Categorical,
    /// `dpois`
    Poisson,
    /// `dmnorm` and `dmnorm.vcov`
    MultivariateNormal,
    /// `drw1`
    RandomWalk,
    /// `car.normal` and `dcar_normal`
    ConditionalAutoregressive,
    /// `dsample`
    Sample,
    Other,
}

/// The type of a distribution's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Real,
    Integer,
    /// One of two numbers, which are arguments.
    TwoPoint,
    /// A log-likelihood term that ignores the observed value.
    Potential,
    Vector,
    /// A vector of non-negative integers with a given sum.
    Counts,
    Simplex,
    PositiveDefinite,
}

impl ValueKind {
    pub fn is_scalar(self) -> bool {
        matches!(self, Self::Real | Self::Integer | Self::TwoPoint | Self::Potential)
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::Integer | Self::Counts)
    }
}

/// The arguments of a distribution, after their number and shapes have been checked.
#[derive(Clone, Copy)]
pub struct Arguments<'a, 't> {
    pub graph: &'t ExprGraph,
    pub values: &'a [Value<'t>],
}

/// A constraint on the arguments that their domains do not express.
pub struct ParameterConstraint<'t> {
    /// 0 if the constraint holds, and −∞ otherwise.
    pub log_indicator: Expr<'t>,
    /// The error message for a violation.
    pub message: &'static str,
}

/// The formulas of a distribution. They may assume valid arguments and a value in the support.
pub trait DistributionImpl: Sync {
    /// The lower and upper bound of each element.
    fn support<'t>(&self, arguments: Arguments<'_, 't>) -> [Expr<'t>; 2] {
        [f64::NEG_INFINITY, f64::INFINITY].map(|bound| arguments.graph.constant(bound))
    }
    /// The log density of a scalar.
    fn ln_density<'t>(&self, arguments: Arguments<'_, 't>, _x: Expr<'t>) -> Expr<'t> {
        arguments.graph.constant(0.0)
    }
    /// The joint log density of all elements.
    fn ln_joint_density<'t>(&self, arguments: Arguments<'_, 't>, x: &[Expr<'t>]) -> Expr<'t> {
        self.ln_density(arguments, x[0])
    }
    /// ln P(X ≤ x) or ln P(X > x). If `None`, callers sum the probability masses of a finite support.
    fn ln_tail<'t>(&self, _arguments: Arguments<'_, 't>, _tail: Tail, _x: Expr<'t>) -> Option<Expr<'t>> {
        None
    }
    /// The inverse of `ln_tail`. If `None`, callers invert it numerically.
    fn quantile<'t>(&self, _arguments: Arguments<'_, 't>, _tail: Tail, _ln_p: Expr<'t>) -> Option<Expr<'t>> {
        None
    }
    /// A new scalar variate. If `None`, callers use inverse transform sampling.
    fn draw_scalar<'t>(&self, _arguments: Arguments<'_, 't>) -> Option<Expr<'t>> {
        None
    }
    /// A new joint variate of all elements, or `None` for an improper distribution.
    fn draw_elements<'t>(&self, arguments: Arguments<'_, 't>) -> Option<Vec<Expr<'t>>> {
        self.draw_scalar(arguments).map(|draw| vec![draw])
    }
    /// A central value of a scalar, around which chains are initialised.
    fn location<'t>(&self, arguments: Arguments<'_, 't>) -> Expr<'t> {
        arguments.graph.constant(0.0)
    }
    /// The approximate precision around `location`, on the unconstrained scale.
    fn approximate_precision<'t>(&self, _arguments: Arguments<'_, 't>) -> Option<Expr<'t>> {
        None
    }
    /// A central value of each element.
    fn element_locations<'t>(&self, arguments: Arguments<'_, 't>) -> Vec<Expr<'t>> {
        vec![self.location(arguments)]
    }
    /// The extents of a value, or an error message if the arguments are inconsistent.
    fn infer_extents(&self, _arguments: Arguments) -> Result<Extents, String> {
        Ok(Extents::new())
    }
    /// The value that the elements must sum to.
    fn required_sum<'t>(&self, _arguments: Arguments<'_, 't>) -> Option<Expr<'t>> {
        None
    }
    /// The offsets of the elements that the arguments fix at 0.
    fn find_structural_zeros(&self, _arguments: Arguments) -> Vec<usize> {
        Vec::new()
    }
    /// The constraint on the arguments beyond their domains.
    fn parameter_constraint<'t>(&self, _arguments: Arguments<'_, 't>) -> Option<ParameterConstraint<'t>> {
        None
    }
    /// `None` for a built-in distribution.
    fn as_user_defined(&self) -> Option<&dyn UserDistribution> {
        None
    }
}

/// What a distribution that the model defines has beyond its formulas, which give NaN where the definition has an error.
pub trait UserDistribution {
    fn get_distribution(&self) -> &'static Distribution;
    /// Whether the definition has a distribution function.
    fn defines_cdf(&self) -> bool;
    /// The first error in evaluating the definition at `x`, or at any value if that is `None`.
    fn find_error<'t>(&self, arguments: Arguments<'_, 't>, x: Option<&[Expr<'t>]>) -> Option<Diagnostic>;
}

/// A number or an expression, so that a definition can use either.
pub trait IntoExpr<'t> {
    fn into_expr(self, graph: &'t ExprGraph) -> Expr<'t>;
}

impl<'t> IntoExpr<'t> for f64 {
    fn into_expr(self, graph: &'t ExprGraph) -> Expr<'t> {
        graph.constant(self)
    }
}

impl<'t> IntoExpr<'t> for Expr<'t> {
    fn into_expr(self, _: &'t ExprGraph) -> Expr<'t> {
        self
    }
}

/// Converts the lower and upper bound of a support to expressions.
pub fn convert_bounds<'t>(
    (lower, upper): (impl IntoExpr<'t>, impl IntoExpr<'t>),
    graph: &'t ExprGraph,
) -> [Expr<'t>; 2] {
    [lower.into_expr(graph), upper.into_expr(graph)]
}
