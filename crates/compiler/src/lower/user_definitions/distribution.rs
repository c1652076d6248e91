//! A user's definition as an implementation of a distribution.

use std::sync::OnceLock;

use essaim_ir::{Expr, ExprGraph, Interval};
use essaim_special::Tail;
use essaim_syntax::{Definition, Diagnostic, Expression, Name, Relation, Statement, Subset, UserDefinition};

use super::body::{Body, Output};
use super::validate::{CDF, DRAW, EXTENTS, LOG_DENSITY, SUPPORT};
use crate::dialect::Dialect;
use crate::graph::InstanceId;
use crate::library::distributions::{
    Arguments, Distribution, DistributionImpl, Domain, Family, Parameter, UserDistribution, ValueKind,
};
use crate::lower::{Lowerer, NodeRole, TaskState};
use crate::resolve::{RelationBody, UserScope};
use crate::shape::{Extents, MAX_ELEMENT_COUNT, Value, squeeze_extents, to_integer};

struct InlinedDistribution {
    body: Body,
    log_density: Output,
    support: Option<Output>,
    /// The support, if it depends on no parameter.
    constant_support: Option<[f64; 2]>,
    cdf: Option<Output>,
    draw: Option<Output>,
    /// `None` for a scalar.
    extents: Option<Output>,
    /// The distribution that this implements.
    registration: OnceLock<&'static Distribution>,
}

pub fn define_distribution(
    definition: &UserDefinition,
    is_integer: bool,
    dialect: Dialect,
    scope: &UserScope,
) -> Result<&'static Distribution, Diagnostic> {
    let mut statements = definition.body.clone();
    let (value, is_scalar) = (&definition.value, definition.value.extents.is_empty());
    if !is_scalar {
        let span = value.name.span;
        let target = Subset { name: Name { text: EXTENTS.to_owned(), span }, indices: Vec::new(), span };
        let formula = Definition::Formula(Expression::from_call("c", value.extents.clone(), span));
        statements.push(Statement::Relation(Box::new(Relation { target, definition: formula, span })));
    }
    let body = Body::new(definition, &statements, dialect, scope)?;
    let [log_density, support, cdf, draw, extents] =
        [LOG_DENSITY, SUPPORT, CDF, DRAW, EXTENTS].map(|name| body.find_output(name));
    // With no parameter bound, this succeeds only if the support reads none.
    let graph = ExprGraph::default();
    let constant_support = (support.as_ref())
        .and_then(|output| body.evaluate_output(&graph, output, &[], None).ok()?.to_constants()?.try_into().ok());
    let log_density = log_density.expect("validation found the log density");
    let inlined = InlinedDistribution {
        body,
        log_density,
        support,
        constant_support,
        cdf,
        draw,
        extents,
        registration: OnceLock::new(),
    };
    let inlined: &'static InlinedDistribution = Box::leak(Box::new(inlined));

    let parameters = definition.parameters.iter().map(|parameter| Parameter {
        name: parameter.name.text.clone().leak(),
        domain: if parameter.rank == 0 { Domain::ExtendedReal } else { Domain::Array },
    });
    let distribution = Distribution {
        names: vec![&*definition.name.text.clone().leak()].leak(),
        description: "defined in the model",
        family: Family::Other,
        kind: match (is_scalar, is_integer) {
            (true, false) => ValueKind::Real,
            (true, true) => ValueKind::Integer,
            (false, false) => ValueKind::Vector,
            (false, true) => ValueKind::Counts,
        },
        parameters: parameters.collect::<Vec<_>>().leak(),
        implementation: inlined,
    };
    Ok(inlined.registration.get_or_init(|| Box::leak(Box::new(distribution))))
}

impl InlinedDistribution {
    fn evaluate_extents(&self, arguments: Arguments) -> Result<Extents, Diagnostic> {
        let Some(output) = &self.extents else { return Ok(Extents::new()) };
        let value = self.body.evaluate_output(arguments.graph, output, arguments.values, None)?;
        let to_extent = |item: &Expr| usize::try_from(to_integer(item.value()?)?).ok();
        let extents: Option<Extents> = value.items.iter().map(to_extent).collect();
        let has_valid_size = |extents: &Extents| {
            (1..=MAX_ELEMENT_COUNT).contains(&extents.iter().copied().fold(1, usize::saturating_mul))
        };
        extents.filter(has_valid_size).ok_or_else(|| {
            Diagnostic::error(format!("its sizes must be fixed integers, with a product from 1 to {MAX_ELEMENT_COUNT}"))
        })
    }

    fn evaluate_support<'t>(&self, arguments: Arguments<'_, 't>) -> Result<[Expr<'t>; 2], Diagnostic> {
        let (None, Some(output)) = (self.constant_support, &self.support) else {
            let bounds = self.constant_support.unwrap_or([f64::NEG_INFINITY, f64::INFINITY]);
            return Ok(bounds.map(|bound| arguments.graph.constant(bound)));
        };
        let value = self.body.evaluate_output(arguments.graph, output, arguments.values, None)?;
        value.items[..].try_into().map_err(|_| self.body.diagnose_shape(output, &[2], &value))
    }

    fn evaluate_at<'t>(
        &self,
        output: &Output,
        arguments: Arguments<'_, 't>,
        x: &[Expr<'t>],
    ) -> Result<Expr<'t>, Diagnostic> {
        let value = Value { extents: self.evaluate_extents(arguments)?, items: x.into() };
        self.body.evaluate_scalar(arguments.graph, output, arguments.values, Some(&value))
    }

    fn evaluate_draw<'t>(&self, output: &Output, arguments: Arguments<'_, 't>) -> Result<Vec<Expr<'t>>, Diagnostic> {
        let extents = self.evaluate_extents(arguments)?;
        let draw = self.body.evaluate_output(arguments.graph, output, arguments.values, None)?;
        if draw.shape() == squeeze_extents(&extents) {
            Ok(draw.items.to_vec())
        } else {
            Err(self.body.diagnose_shape(output, &extents, &draw))
        }
    }

    fn count_elements(&self, arguments: Arguments) -> usize {
        self.evaluate_extents(arguments).map_or(1, |extents| extents.iter().product())
    }
}

impl DistributionImpl for InlinedDistribution {
    fn support<'t>(&self, arguments: Arguments<'_, 't>) -> [Expr<'t>; 2] {
        self.evaluate_support(arguments).unwrap_or([arguments.graph.constant(f64::NAN); 2])
    }

    fn ln_density<'t>(&self, arguments: Arguments<'_, 't>, x: Expr<'t>) -> Expr<'t> {
        self.ln_joint_density(arguments, &[x])
    }

    fn ln_joint_density<'t>(&self, arguments: Arguments<'_, 't>, x: &[Expr<'t>]) -> Expr<'t> {
        self.evaluate_at(&self.log_density, arguments, x).unwrap_or(arguments.graph.constant(f64::NAN))
    }

    fn ln_tail<'t>(&self, arguments: Arguments<'_, 't>, tail: Tail, x: Expr<'t>) -> Option<Expr<'t>> {
        let cdf = self.evaluate_at(self.cdf.as_ref()?, arguments, &[x]).unwrap_or(x.constant(f64::NAN));
        Some((if tail == Tail::Lower { cdf } else { 1.0 - cdf }).ln())
    }

    fn draw_elements<'t>(&self, arguments: Arguments<'_, 't>) -> Option<Vec<Expr<'t>>> {
        let draws = self.evaluate_draw(self.draw.as_ref()?, arguments);
        Some(draws.unwrap_or_else(|_| vec![arguments.graph.constant(f64::NAN); self.count_elements(arguments)]))
    }

    fn element_locations<'t>(&self, arguments: Arguments<'_, 't>) -> Vec<Expr<'t>> {
        vec![self.location(arguments); self.count_elements(arguments)]
    }

    fn infer_extents(&self, arguments: Arguments) -> Result<Extents, String> {
        self.evaluate_extents(arguments).map_err(|error| error.message)
    }

    fn as_user_defined(&self) -> Option<&dyn UserDistribution> {
        Some(self)
    }
}

impl UserDistribution for InlinedDistribution {
    fn get_distribution(&self) -> &'static Distribution {
        self.registration.get().expect("it is set before the distribution is returned")
    }

    fn defines_cdf(&self) -> bool {
        self.cdf.is_some()
    }

    fn find_error<'t>(&self, arguments: Arguments<'_, 't>, x: Option<&[Expr<'t>]>) -> Option<Diagnostic> {
        let is_integer = self.get_distribution().kind.is_integer();
        let create_input = |_| arguments.graph.add_input(Interval::ALL, is_integer);
        let x = x.map_or_else(|| (0..self.count_elements(arguments)).map(create_input).collect(), <[Expr]>::to_vec);
        (self.evaluate_support(arguments).err())
            .or_else(|| self.evaluate_at(&self.log_density, arguments, &x).err())
            .or_else(|| self.evaluate_at(self.cdf.as_ref()?, arguments, &x).err())
            .or_else(|| self.evaluate_draw(self.draw.as_ref()?, arguments).err())
    }
}

impl Lowerer<'_, '_> {
    /// Evaluates all of a user-defined distribution for the first instance of each relation, since a missing value or a
    /// replicate would show an error in its draw only as NaN.
    pub(in crate::lower) fn validate_user_distributions(&mut self) {
        if self.model.user_scope.distributions.is_empty() || !self.errors.is_empty() {
            return;
        }
        // Evaluating the arguments of a row would unroll the states that its plate sums out.
        if self.instances.iter().any(|instance| instance.state == TaskState::Templated) {
            return;
        }
        let mut previous_relation = None;
        for instance in 0..self.instances.len() as InstanceId {
            let (relation, entry) = (self.get_relation(instance), self.instances[instance as usize]);
            let RelationBody::Stochastic(stochastic) = &relation.body else { continue };
            if entry.state != TaskState::Done
                || previous_relation.replace(entry.relation_index) == Some(entry.relation_index)
            {
                continue;
            }
            let Ok((distribution, _)) = self.evaluate_distribution(stochastic, &self.get_counters(instance)) else {
                continue;
            };
            let Some(user_defined) = distribution.distribution.implementation.as_user_defined() else { continue };
            let Ok(lvalue) = self.evaluate_lvalue(&relation.target, &self.get_counters(instance)) else { continue };
            let variable = relation.target.variable;
            let x: Option<Vec<Expr>> =
                lvalue.offsets.iter().map(|&offset| self.evaluate_element(variable, offset)).collect();
            let is_observed = |offset| self.element_role(variable, offset) == NodeRole::Observed;
            let has_observations = (0..self.variables[variable].extents.iter().product()).any(is_observed);
            if let Some(error) = user_defined.find_error(distribution.arguments(), x.as_deref()) {
                self.report_error(error.called_at(stochastic.span).into());
            } else if self.options.replicates && has_observations && distribution.draw_elements().is_none() {
                let (name, distribution_name) = (&self.model.names[variable], distribution.distribution.name());
                let message =
                    format!("{name} is left out of the replicates and of pD, because {distribution_name} has no draw");
                self.add_warning(
                    Diagnostic::warning(message).at(stochastic.span).help("add `draw <- ...` to its definition"),
                );
            }
        }
    }
}
