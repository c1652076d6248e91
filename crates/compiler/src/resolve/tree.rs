//! The nodes of the resolved syntax tree.

use essaim_syntax::{BoundsKind, Diagnostic, Operator, Span};

use crate::library::distributions::Distribution;
use crate::library::functions::Callee;

/// An expression whose variables, loop counters and functions are resolved.
pub enum ResolvedExpr {
    Number(f64),
    /// The counter of the enclosing loop at this depth, where the outermost has depth 0.
    Counter(usize),
    Read(Access),
    /// A subset whose shape is used but whose values are not, as in the argument of `length`.
    Shape(Access),
    Call(Callee, Vec<ResolvedExpr>, Span),
    Negate(Box<ResolvedExpr>),
    Not(Box<ResolvedExpr>),
    /// Left-associative binary operators of equal precedence.
    Chain(Box<ResolvedExpr>, Vec<(Operator, ResolvedExpr)>, Span),
    /// An expensive subexpression that depends only on the outermost `loop_depth` counters. Its value is cached until
    /// they change.
    LoopInvariant {
        cache_slot: usize,
        loop_depth: usize,
        expr: Box<ResolvedExpr>,
    },
    /// A resolution error, which is reported when the node is evaluated.
    Invalid(Box<Diagnostic>),
}

impl ResolvedExpr {
    /// Calls `visitor` with this expression and with each of its subexpressions.
    fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Self)) {
        visitor(self);
        match self {
            Self::Number(_) | Self::Counter(_) | Self::Invalid(_) => {}
            Self::Read(access) | Self::Shape(access) => {
                access.indices.iter().flatten().for_each(|index| index.visit(visitor))
            }
            Self::Call(_, arguments, _) => arguments.iter().for_each(|argument| argument.visit(visitor)),
            Self::Negate(expr) | Self::Not(expr) | Self::LoopInvariant { expr, .. } => expr.visit(visitor),
            Self::Chain(first, rest, _) => {
                first.visit(visitor);
                rest.iter().for_each(|(_, operand)| operand.visit(visitor));
            }
        }
    }

    /// Whether this expression or one of its subexpressions satisfies `predicate`.
    pub fn contains(&self, predicate: &impl Fn(&Self) -> bool) -> bool {
        let mut has_match = false;
        self.visit(&mut |expr| has_match = has_match || predicate(expr));
        has_match
    }
}

/// A variable with its subscripts.
pub struct Access {
    pub variable: usize,
    /// `None` is an empty subscript, which selects the full extent.
    pub indices: Vec<Option<ResolvedExpr>>,
    pub span: Span,
}

/// A deterministic function that may stand on the right of `~`, so that data can constrain its value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ObservableFunction {
    Interval,
    Round,
    Sum,
}

/// The right side of a relation.
pub enum RelationBody {
    Deterministic(ResolvedExpr),
    Stochastic(StochasticRelation),
    /// The expression is the call of the function.
    Observable(ObservableFunction, ResolvedExpr),
}

/// The right side of a `~` relation with a distribution.
pub struct StochasticRelation {
    /// The error is reported when the relation is evaluated.
    pub distribution: Result<&'static Distribution, Box<Diagnostic>>,
    pub arguments: Vec<Argument>,
    pub bounds: Option<Bounds>,
    pub span: Span,
}

impl StochasticRelation {
    /// Iterates over the arguments in source order.
    pub fn iter_argument_exprs(&self) -> impl Iterator<Item = &ResolvedExpr> {
        self.arguments.iter().map(|argument| &argument.value)
    }

    /// Whether it has `C` or `I` bounds.
    pub fn is_censored(&self) -> bool {
        self.bounds.as_ref().is_some_and(|bounds| bounds.kind != BoundsKind::Truncation)
    }

    pub fn has_named_arguments(&self) -> bool {
        self.arguments.iter().any(|argument| argument.name.is_some())
    }
}

/// An argument of a distribution, which may be named, as in `sd = 2`.
pub struct Argument {
    pub name: Option<String>,
    pub value: ResolvedExpr,
}

/// A `T`, `C` or `I` clause. An omitted bound is `None`.
pub struct Bounds {
    pub kind: BoundsKind,
    pub lower: Option<ResolvedExpr>,
    pub upper: Option<ResolvedExpr>,
}

/// A relation with its enclosing loops.
pub struct ResolvedRelation {
    /// Indices into `ResolvedModel::loops`, outermost first.
    pub loops: Vec<usize>,
    pub target: Access,
    pub body: RelationBody,
    pub span: Span,
}

impl ResolvedRelation {
    /// Calls `visitor` with each subexpression of the right side.
    pub fn visit_exprs<'a>(&'a self, visitor: &mut impl FnMut(&'a ResolvedExpr)) {
        match &self.body {
            RelationBody::Deterministic(expr) | RelationBody::Observable(_, expr) => expr.visit(visitor),
            RelationBody::Stochastic(stochastic) => {
                let limits = stochastic.bounds.iter().flat_map(|bounds| bounds.lower.iter().chain(&bounds.upper));
                stochastic.iter_argument_exprs().chain(limits).for_each(|expr| expr.visit(visitor));
            }
        }
    }

    /// The variables whose values the right side reads, perhaps with duplicates.
    pub fn collect_read_variables(&self) -> Vec<usize> {
        let mut variables = Vec::new();
        self.visit_exprs(&mut |expr| {
            if let ResolvedExpr::Read(access) = expr {
                variables.push(access.variable);
            }
        });
        variables
    }
}

/// The header of a `for` loop.
pub struct Loop {
    pub counter: String,
    pub values: ResolvedExpr,
    pub span: Span,
}

/// An entry of the `var` list.
pub struct Declaration {
    pub variable: usize,
    pub extents: Vec<ResolvedExpr>,
    pub span: Span,
}
