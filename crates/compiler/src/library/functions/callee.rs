//! Function lookup, including the density, CDF and quantile functions that are derived from each distribution.

use essaim_ir::{Expr, ExprGraph};
use essaim_special::Tail;
use essaim_syntax::Diagnostic;
use smallvec::SmallVec;

use super::index::index_value;
use super::{Function, FunctionBody, broadcast, internal, iter_functions};
use crate::library::distributions::{Distribution, DistributionInstance, bind_named_arguments, iter_distributions};
use crate::shape::{Value, describe_shape, squeeze_extents};

/// The function that a call in an expression refers to.
pub enum Callee {
    Builtin(&'static Function),
    /// Its errors have spans, so lowering calls it directly.
    User(&'static dyn UserFunction),
    Distribution {
        function: DistributionFunction,
        distribution: &'static Distribution,
        /// The name of each argument after the first. Empty if none is named.
        keywords: Box<[Option<String>]>,
    },
    /// A function of the distribution of the node in its first argument, which only lowering can evaluate.
    Node(NodeFunction),
    /// `(array)[indices]`. The arguments are the array and the indices that are not empty.
    Index {
        is_empty: Box<[bool]>,
    },
}

/// A function that the model defines.
pub trait UserFunction: Sync {
    /// Whether it maps over the elements of its arguments.
    fn is_elementwise(&self) -> bool;
    /// Inlines the definition.
    fn call<'t>(&self, graph: &'t ExprGraph, arguments: &[Value<'t>]) -> Result<Value<'t>, Diagnostic>;
}

/// R's `lower.tail` and `log.p`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TailOptions {
    pub tail: Tail,
    pub is_logarithm: bool,
}

impl TailOptions {
    const DEFAULT: Self = Self { tail: Tail::Lower, is_logarithm: false };
}

/// OpenBUGS's `cumulative(node, x)`, `density(node, x)` and `deviance(node, x)`.
#[derive(Clone, Copy)]
pub struct NodeFunction(DistributionFunction);

impl NodeFunction {
    /// The value at `x`, given the distribution of the node.
    pub fn evaluate_at<'t>(self, instance: &DistributionInstance<'t>, x: Expr<'t>) -> Expr<'t> {
        if !instance.is_truncated() {
            return self.0.evaluate_at(instance, &[x]);
        }
        let normalizer = instance.ln_mass().exp();
        if self.0 == DistributionFunction::Density {
            return self.0.evaluate_at(instance, &[x]) / normalizer;
        }
        if self.0 == DistributionFunction::Deviance {
            return self.0.evaluate_at(instance, &[x]) + instance.ln_mass() * 2.0;
        }
        let mass_below = instance.truncate([x.constant(f64::NEG_INFINITY), x]).ln_mass().exp();
        x.less(instance.truncation[0]).select(x.constant(0.0), mass_below / normalizer)
    }
}

/// A function that is derived from a distribution `dfoo`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DistributionFunction {
    /// `logdensity.foo`
    LogDensity,
    /// `dfoo`, or `pdf.foo`
    Density,
    /// `dev.foo`: −2 times the log density.
    Deviance,
    /// `pfoo`, or `cdf.foo`
    Cdf(TailOptions),
    /// `qfoo`
    Quantile(TailOptions),
}

const PREFIXES: [(&str, DistributionFunction); 7] = [
    ("cdf.", DistributionFunction::Cdf(TailOptions::DEFAULT)),
    ("pdf.", DistributionFunction::Density),
    ("dev.", DistributionFunction::Deviance),
    ("logdensity.", DistributionFunction::LogDensity),
    ("d", DistributionFunction::Density),
    ("p", DistributionFunction::Cdf(TailOptions::DEFAULT)),
    ("q", DistributionFunction::Quantile(TailOptions::DEFAULT)),
];

impl Callee {
    pub fn from_name(name: &str) -> Option<Self> {
        if let Some(function) = iter_functions().chain(internal::ALL).find(|function| function.names.contains(&name)) {
            return Some(Self::Builtin(function));
        }
        match name {
            "cumulative" => return Some(Self::Node(NodeFunction(DistributionFunction::Cdf(TailOptions::DEFAULT)))),
            "density" => return Some(Self::Node(NodeFunction(DistributionFunction::Density))),
            "deviance" => return Some(Self::Node(NodeFunction(DistributionFunction::Deviance))),
            // OpenBUGS's dhyper has other arguments.
            "cdf.hyper" | "pdf.hyper" | "dev.hyper" => return None,
            _ => {}
        }
        Self::derive_from_distribution(name, iter_distributions)
    }

    /// Finds the function `name` among those of the distributions that `iter_candidates` yields.
    pub fn derive_from_distribution<I: Iterator<Item = &'static Distribution>>(
        name: &str,
        iter_candidates: impl Fn() -> I,
    ) -> Option<Self> {
        PREFIXES.into_iter().find_map(|(prefix, function)| {
            let stem = name.strip_prefix(prefix)?;
            let has_stem = |alias: &&str| alias.strip_prefix('d').unwrap_or(alias) == stem;
            let distribution = iter_candidates().find(|distribution| distribution.names.iter().any(has_stem))?;
            let needs_cdf = matches!(function, DistributionFunction::Cdf(_) | DistributionFunction::Quantile(_));
            let user_defined = distribution.implementation.as_user_defined();
            let has_cdf = user_defined.map_or(distribution.kind.is_scalar(), |definition| definition.defines_cdf());
            (has_cdf || !needs_cdf).then_some(Self::Distribution { function, distribution, keywords: Box::default() })
        })
    }

    /// Applies R's `log`, `log.p` or `lower.tail`. Returns false if the function has no such argument.
    pub fn apply_flag(&mut self, keyword: &str, value: bool) -> bool {
        use DistributionFunction::{Cdf, Density, LogDensity, Quantile};
        let Self::Distribution { function, .. } = self else { return false };
        match (&mut *function, keyword) {
            (Density, "log") => *function = if value { LogDensity } else { Density },
            (Cdf(options) | Quantile(options), "log" | "log.p") => options.is_logarithm = value,
            (Cdf(options) | Quantile(options), "lower" | "lower.tail") => {
                options.tail = if value { Tail::Lower } else { Tail::Upper }
            }
            _ => return false,
        }
        true
    }

    /// Whether it maps over the elements of its arguments.
    pub fn is_elementwise(&self) -> bool {
        match self {
            Self::Builtin(function) => matches!(function.body, FunctionBody::Scalar(_)),
            Self::User(function) => function.is_elementwise(),
            Self::Distribution { distribution, .. } => distribution.has_only_scalar_parameters(),
            Self::Node(_) | Self::Index { .. } => false,
        }
    }

    pub fn call<'t>(&self, graph: &'t ExprGraph, arguments: &[Value<'t>]) -> Result<Value<'t>, String> {
        match self {
            Self::Builtin(function) => function.call(graph, arguments),
            Self::User(function) => function.call(graph, arguments).map_err(|error| error.message),
            Self::Distribution { function, distribution, keywords } => {
                function.call(graph, distribution, keywords, arguments)
            }
            Self::Node(_) => {
                Err("the arguments must be one element that has a scalar distribution, and one value".to_owned())
            }
            Self::Index { is_empty } => {
                let mut given = arguments[1..].iter();
                index_value(
                    &arguments[0],
                    is_empty.iter().map(|&is_empty| if is_empty { None } else { given.next() }).collect(),
                )
            }
        }
    }
}

impl DistributionFunction {
    /// `arguments` holds the point of evaluation, followed by the arguments of `distribution`.
    fn call<'t>(
        self,
        graph: &'t ExprGraph,
        distribution: &'static Distribution,
        keywords: &[Option<String>],
        arguments: &[Value<'t>],
    ) -> Result<Value<'t>, String> {
        let (x, distribution_arguments) = arguments.split_first().ok_or("the function needs arguments")?;
        let is_elementwise = distribution.kind.is_scalar()
            && distribution.has_only_scalar_parameters()
            && distribution_arguments.len() == distribution.parameters.len();
        let bind_keywords = |values: SmallVec<Value<'t>, 2>| match keywords {
            [] => Ok(values),
            _ => bind_named_arguments(distribution, keywords.iter().map(Option::as_deref).zip(values).collect()),
        };
        if is_elementwise && !keywords.is_empty() {
            let bind_scalars = |items: &[Expr<'t>]| bind_keywords(items.iter().copied().map(Value::scalar).collect());
            bind_scalars(&distribution_arguments.iter().map(|argument| argument.items[0]).collect::<Vec<_>>())?;
            return broadcast(arguments, |items| {
                let bound = bind_scalars(&items[1..]).expect("binding depends only on the keywords");
                let scalars: SmallVec<Expr, 4> = bound.iter().map(|value| value.items[0]).collect();
                self.evaluate_at(&DistributionInstance::from_scalars(graph, distribution, &scalars), &items[..1])
            });
        }
        if is_elementwise {
            return broadcast(arguments, |items| {
                self.evaluate_at(&DistributionInstance::from_scalars(graph, distribution, &items[1..]), &items[..1])
            });
        }
        let (instance, extents) = DistributionInstance::new(
            graph,
            distribution,
            bind_keywords(distribution_arguments.iter().cloned().collect())?,
        )
        .map_err(|message| format!("after the value itself, {message}"))?;
        if x.shape() != squeeze_extents(&extents) {
            let (expected, actual) = (describe_shape(&extents), describe_shape(&x.extents));
            return Err(format!("{} gives {expected}, not {actual}", distribution.name()));
        }
        Ok(Value::scalar(self.evaluate_at(&instance, &x.items)))
    }

    /// The value at `x`, which is NaN if the arguments of `instance` are invalid.
    fn evaluate_at<'t>(self, instance: &DistributionInstance<'t>, x: &[Expr<'t>]) -> Expr<'t> {
        let ln_density = || {
            let bound_indicators = x.iter().map(|&element| instance.log_support_indicator(element));
            let log_support = x[0].graph.sum(bound_indicators.chain(instance.log_sum_indicator(x)));
            let ln_density = instance.distribution.implementation.ln_joint_density(instance.arguments(), x);
            log_support.guard(ln_density, f64::NEG_INFINITY)
        };
        let value = match self {
            Self::LogDensity => ln_density(),
            Self::Density => ln_density().exp(),
            Self::Deviance => ln_density() * -2.0,
            Self::Cdf(TailOptions { tail, is_logarithm: true }) => instance.ln_tail(tail, x[0]),
            Self::Cdf(TailOptions { tail, .. }) => instance.ln_tail(tail, x[0]).exp(),
            Self::Quantile(TailOptions { tail, is_logarithm: true }) => instance.quantile(tail, x[0]),
            Self::Quantile(TailOptions { tail, .. }) => instance.quantile(tail, x[0].ln()),
        };
        instance.log_validity_indicator().guard(value, f64::NAN)
    }
}
