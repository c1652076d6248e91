//! The domains of distribution parameters.

use essaim_ir::Expr;

use crate::shape::{EQUALITY_TOLERANCE, Value};
use crate::symmetric_matrix::SymmetricMatrix;

/// The shape of a parameter and its valid values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    Real,
    /// A real number or ±∞.
    ExtendedReal,
    Positive,
    NonNegative,
    Probability,
    Count,
    RealVector,
    PositiveVector,
    Weights,
    /// A strictly increasing vector.
    Ordered,
    /// A vector that is known at compile time.
    ConstantVector,
    PositiveDefinite,
    /// An array of any shape and values.
    Array,
}

impl Domain {
    pub fn is_scalar(self) -> bool {
        use Domain::*;
        matches!(self, Real | ExtendedReal | Positive | NonNegative | Probability | Count)
    }

    pub fn accepts_shape(self, value: &Value) -> bool {
        match self {
            _ if self.is_scalar() => value.items.len() == 1,
            Self::PositiveDefinite => value.is_square_matrix(),
            Self::Array => true,
            _ => value.shape().len() <= 1,
        }
    }

    /// A noun phrase that completes "must be".
    pub fn description(self) -> &'static str {
        match self {
            Self::Real => "a finite number",
            Self::ExtendedReal => "a number",
            Self::Positive => "a finite number above 0",
            Self::NonNegative => "a finite number, 0 or more",
            Self::Probability => "a number from 0 to 1",
            Self::Count => "an integer, 0 or more",
            Self::RealVector => "a vector of finite numbers",
            Self::PositiveVector => "a vector of finite numbers above 0",
            Self::Weights => "a vector of finite numbers, none negative and not all 0",
            Self::Ordered => "a vector of increasing numbers",
            Self::ConstantVector => "a vector that the data fix",
            Self::PositiveDefinite => "a symmetric, positive definite matrix",
            Self::Array => "an array",
        }
    }

    /// The log indicator that `value`, whose shape has been accepted, is in the domain.
    pub fn log_membership_indicator<'t>(self, value: &Value<'t>) -> Expr<'t> {
        let items = &value.items[..];
        let first = items[0];
        let graph = first.graph;
        let invalid = graph.constant(f64::NEG_INFINITY);

        if self == Self::Array {
            return graph.constant(0.0);
        }
        let allows_infinity = matches!(self, Self::ExtendedReal | Self::Ordered);
        let mut constants = items.iter().filter_map(|item| item.value());
        if constants.any(|constant| constant.is_nan() || (constant.is_infinite() && !allows_infinity)) {
            return invalid;
        }
        match self {
            Self::Real | Self::ExtendedReal | Self::RealVector | Self::Array => graph.constant(0.0),
            Self::Positive => first.log_indicator_positive(),
            Self::NonNegative => first.log_indicator(),
            Self::Probability => first.log_indicator() + (1.0 - first).log_indicator(),
            Self::Count => first.log_indicator() + log_integer_indicator(first),
            Self::PositiveVector => graph.sum(items.iter().map(|item| item.log_indicator_positive())),
            Self::Weights => {
                let all_non_negative = graph.sum(items.iter().map(|item| item.log_indicator()));
                all_non_negative + graph.sum(items.iter().copied()).log_indicator_positive()
            }
            Self::Ordered => {
                let differences = items.windows(2).map(|pair| graph.flatten_sum([pair[1], -pair[0]]));
                graph.sum(differences.map(Expr::log_indicator_positive))
            }
            Self::ConstantVector if value.to_constants().is_some() => graph.constant(0.0),
            Self::PositiveDefinite if !SymmetricMatrix::new(items).is_asymmetric() => {
                // A non-constant pivot needs no check, since the density takes its logarithm.
                let matrix = SymmetricMatrix::new(items);
                let pivots = if matrix.has_cheap_factorization() { matrix.factorize_ldl().pivots } else { Vec::new() };
                let indicators = pivots.iter().map(|pivot| pivot.log_indicator_positive());
                graph.sum(indicators.filter(|indicator| indicator.value().is_some()))
            }
            Self::ConstantVector | Self::PositiveDefinite => invalid,
        }
    }
}

/// The log indicator that `x` is within [`EQUALITY_TOLERANCE`] of an integer.
pub fn log_integer_indicator(x: Expr) -> Expr {
    if x.is_integer() {
        return x.constant(0.0);
    }
    let nearest_integer = (x + 0.5).floor();
    (EQUALITY_TOLERANCE - (x - nearest_integer).abs()).log_indicator()
}
