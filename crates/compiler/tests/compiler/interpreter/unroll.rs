//! Unrolls a syntax tree and its data into scalar expressions. Panics if the model is invalid.

use std::collections::BTreeMap;
use std::rc::Rc;

use essaim_data::Data;
use essaim_syntax::{
    Bounds, BoundsKind, Call, Definition, Expression, ExpressionKind, File, Operator, Relation, Statement, Subset,
};

use super::expr::{Expr, evaluate_all, merge_scopes};
use super::{DistributionInstance, Factor, LatentVariable, Model, distributions, functions};

/// A variable's name with one-based indices.
type Element = (String, Vec<usize>);
type LoopCounters = BTreeMap<String, f64>;

/// An array of expressions in column-major order.
#[derive(Clone)]
struct Value {
    extents: Vec<usize>,
    items: Vec<Expr>,
}

impl Value {
    fn from_vector(items: Vec<Expr>) -> Self {
        Self { extents: vec![items.len()], items }
    }

    /// Applies `function` elementwise. Scalar arguments are broadcast.
    fn map_elements(arguments: &[Self], function: impl Fn(&[f64]) -> f64 + Copy + 'static) -> Self {
        let longest = arguments.iter().max_by_key(|argument| argument.items.len()).unwrap();
        let select_operands = |index: usize| {
            arguments.iter().map(|argument| argument.items[index % argument.items.len()].clone()).collect()
        };
        let items = (0..longest.items.len()).map(|index| Expr::apply(select_operands(index), function)).collect();
        Self { extents: longest.extents.clone(), items }
    }

    fn multiply_matrix(&self, right: &Self) -> Self {
        let inner = if let [row_count, _] = right.extents[..] { row_count } else { right.items.len() };
        let row_count = self.items.len() / inner;
        let column_count = right.items.len() / inner;
        let build_entry = |index: usize| {
            let select_factors =
                |k| [&self.items[index % row_count + row_count * k], &right.items[k + inner * (index / row_count)]];
            Expr::apply((0..inner).flat_map(select_factors).cloned().collect(), |x| {
                x.chunks(2).map(|x| x[0] * x[1]).sum()
            })
        };
        let extents = [row_count, column_count].into_iter().filter(|&extent| extent > 1).collect();
        Self { extents, items: (0..row_count * column_count).map(build_entry).collect() }
    }
}

/// Returns the Cartesian product of `lists`, with the first list varying fastest.
fn compute_cartesian_product<T: Clone>(lists: &[Vec<T>]) -> Vec<Vec<T>> {
    lists.iter().fold(vec![Vec::new()], |tuples, list| {
        let append_item =
            |item: &T| tuples.iter().map(|tuple| [&tuple[..], std::slice::from_ref(item)].concat()).collect();
        list.iter().flat_map::<Vec<Vec<T>>, _>(append_item).collect()
    })
}

fn format_element_name((variable, indices): &Element) -> String {
    let indices: Vec<String> = indices.iter().map(usize::to_string).collect();
    if indices.is_empty() { variable.clone() } else { format!("{variable}[{}]", indices.join(",")) }
}

/// A relation with fixed values of its loop counters.
struct RelationInstance<'a> {
    relation: &'a Relation,
    counters: LoopCounters,
    elements: Vec<Element>,
}

struct Unroller<'a> {
    data: &'a Data,
    coordinate_names: &'a [String],
    definitions: BTreeMap<Element, Rc<RelationInstance<'a>>>,
    /// One term of each observed `dsum`, with the observed sum and the other terms.
    solved_terms: BTreeMap<Element, (f64, Vec<Element>)>,
    model: Model,
}

pub fn unroll_model(file: &File, data: &Data, coordinate_names: &[String]) -> Model {
    let mut unroller = Unroller {
        data,
        coordinate_names,
        definitions: BTreeMap::new(),
        solved_terms: BTreeMap::new(),
        model: Model::default(),
    };
    unroller.record_definitions(&file.model, &LoopCounters::new());
    for element in unroller.definitions.keys().cloned().collect::<Vec<_>>() {
        unroller.evaluate_element(&element);
    }
    unroller.model.variable_names.extend(unroller.definitions.into_keys().map(|(name, _)| name));
    unroller.model.variable_names.dedup();
    unroller.model
}

impl<'a> Unroller<'a> {
    fn record_definitions(&mut self, statements: &'a [Statement], counters: &LoopCounters) {
        for statement in statements {
            match statement {
                Statement::For { counter, values: range, body } => {
                    for value in evaluate_all(&self.evaluate(range, counters).items, &[]) {
                        let mut inner = counters.clone();
                        inner.insert(counter.text.clone(), value);
                        self.record_definitions(body, &inner);
                    }
                }
                Statement::Relation(relation) => {
                    let elements = self.resolve_elements(&relation.target, counters);
                    if let Definition::Distribution(call, _) = &relation.definition
                        && let ("dsum", Some(sum)) = (call.name.text.as_str(), self.find_datum(&elements[0]))
                    {
                        let resolve_term = |argument: &essaim_syntax::Argument| match &argument.value.kind {
                            ExpressionKind::Subset(subset) => self.resolve_elements(subset, counters).remove(0),
                            _ => panic!("the terms of dsum must be latent variables"),
                        };
                        let mut terms: Vec<Element> = call.arguments.iter().map(resolve_term).collect();
                        let solved =
                            terms.iter().rposition(|term| !self.coordinate_names.contains(&format_element_name(term)));
                        self.solved_terms.insert(terms.remove(solved.unwrap_or(0)), (sum, terms));
                    }
                    let instance = Rc::new(RelationInstance { relation, counters: counters.clone(), elements });
                    self.definitions
                        .extend(instance.elements.iter().map(|element| (element.clone(), instance.clone())));
                }
            }
        }
    }

    fn find_extents(&self, variable: &str) -> Vec<usize> {
        if let Some(array) = self.data.get(variable) {
            let extents = &array.unwrap().extents;
            return if extents == &[1] { Vec::new() } else { extents.clone() };
        }
        let defined_indices =
            self.definitions.keys().filter(|element| element.0 == variable).map(|element| element.1.clone());
        defined_indices
            .reduce(|extents, indices| extents.iter().zip(indices).map(|(&a, b)| a.max(b)).collect())
            .unwrap_or_default()
    }

    fn find_datum(&self, (variable, indices): &Element) -> Option<f64> {
        let array = self.data.get(variable)?.unwrap();
        let offset =
            indices.iter().zip(&array.extents).rev().fold(0, |offset, (index, size)| offset * size + index - 1);
        Some(array.values[offset]).filter(|value| !value.is_nan())
    }

    /// Returns the index values of `subset` in each dimension.
    fn evaluate_indices(&mut self, subset: &Subset, counters: &LoopCounters) -> Vec<Vec<Expr>> {
        let build_full_range = |extent: usize| (1..=extent).map(|index| Expr::from_constant(index as f64)).collect();
        if subset.indices.is_empty() {
            return self.find_extents(&subset.name.text).into_iter().map(build_full_range).collect();
        }
        let per_dimension = subset.indices.iter().enumerate().map(|(dimension, index)| match index {
            Some(index) => self.evaluate(index, counters).items,
            None => build_full_range(self.find_extents(&subset.name.text)[dimension]),
        });
        per_dimension.collect()
    }

    fn resolve_elements(&mut self, subset: &Subset, counters: &LoopCounters) -> Vec<Element> {
        let evaluate_constants =
            |indices: Vec<Expr>| evaluate_all(&indices, &[]).into_iter().map(|index| index as usize).collect();
        compute_cartesian_product(&self.evaluate_indices(subset, counters))
            .into_iter()
            .map(|indices| (subset.name.text.clone(), evaluate_constants(indices)))
            .collect()
    }

    /// Returns the element of `variable` at `indices`, which may be latent. It is NaN if they are out of range.
    fn gather_element(&mut self, variable: &str, mut indices: Vec<Expr>) -> Expr {
        let Some(latent_dimension) = indices.iter().position(|index| index.scope != 0) else {
            return self.evaluate_element(&(
                variable.to_owned(),
                indices.iter().map(|index| index.evaluate(&[]) as usize).collect(),
            ));
        };
        let index = indices[latent_dimension].clone();
        let candidates: Vec<Expr> = (1..=self.find_extents(variable)[latent_dimension])
            .map(|position| {
                indices[latent_dimension] = Expr::from_constant(position as f64);
                self.gather_element(variable, indices.clone())
            })
            .collect();
        Expr::new(index.scope | merge_scopes(&candidates), move |state| {
            candidates
                .get((index.evaluate(state) as usize).wrapping_sub(1))
                .map_or(f64::NAN, |candidate| candidate.evaluate(state))
        })
    }

    fn evaluate_element(&mut self, element: &Element) -> Expr {
        let Some(instance) = self.definitions.get(element).cloned() else {
            return Expr::from_constant(self.find_datum(element).unwrap_or(f64::NAN));
        };
        if !self.model.elements.contains_key(&format_element_name(element)) {
            let items = match &instance.relation.definition {
                Definition::Formula(expression) => self.evaluate(expression, &instance.counters).items,
                Definition::Distribution(call, bounds) => match call.name.text.as_str() {
                    "dinterval" | "dround" | "dsum" => vec![self.unroll_observable_function(&instance, call)],
                    _ => self.unroll_stochastic_relation(&instance, call, bounds.as_ref()),
                },
            };
            self.model.elements.extend(instance.elements.iter().map(format_element_name).zip(items));
        }
        self.model.elements[&format_element_name(element)].clone()
    }

    fn evaluate_arguments(&mut self, call: &Call, counters: &LoopCounters) -> Vec<Value> {
        call.arguments.iter().map(|argument| self.evaluate(&argument.value, counters)).collect()
    }

    fn evaluate(&mut self, expression: &Expression, counters: &LoopCounters) -> Value {
        let build_scalar = |value: f64| Value::from_vector(vec![Expr::from_constant(value)]);
        match &expression.kind {
            ExpressionKind::Number(value) => build_scalar(*value),
            ExpressionKind::Subset(subset) if counters.contains_key(&subset.name.text) => {
                build_scalar(counters[&subset.name.text])
            }
            ExpressionKind::Subset(subset) => {
                let indices = self.evaluate_indices(subset, counters);
                let items = compute_cartesian_product(&indices)
                    .into_iter()
                    .map(|indices| self.gather_element(&subset.name.text, indices))
                    .collect();
                Value { extents: indices.iter().map(Vec::len).filter(|&extent| extent > 1).collect(), items }
            }
            ExpressionKind::Call(call) => apply_function(&call.name.text, self.evaluate_arguments(call, counters)),
            ExpressionKind::Index(..) => panic!("the interpreter does not implement indexed expressions"),
            ExpressionKind::Negate(inner) => Value::map_elements(&[self.evaluate(inner, counters)], |x| -x[0]),
            ExpressionKind::Not(inner) => {
                Value::map_elements(&[self.evaluate(inner, counters)], |x| f64::from(x[0] == 0.0))
            }
            ExpressionKind::Chain(first, rest) => {
                let first = self.evaluate(first, counters);
                rest.iter().fold(first, |left, &(operator, ref right)| {
                    let right = self.evaluate(right, counters);
                    match operator {
                        Operator::MatrixProduct => left.multiply_matrix(&right),
                        Operator::Sequence => {
                            let [first, last] = [left, right].map(|limit| limit.items[0].evaluate(&[]) as i32);
                            Value::from_vector((first..=last).map(|value| Expr::from_constant(value.into())).collect())
                        }
                        _ => Value::map_elements(&[left, right], move |x| {
                            functions::apply_operator(operator, x[0], x[1])
                        }),
                    }
                })
            }
        }
    }

    /// Unrolls `dinterval`, `dround` or `dsum`, which is a constraint if observed and a function otherwise.
    fn unroll_observable_function(&mut self, instance: &RelationInstance, call: &Call) -> Expr {
        let arguments = self.evaluate_arguments(call, &instance.counters);
        let Some(datum) = self.find_datum(&instance.elements[0]) else {
            return apply_function(&call.name.text, arguments).items.remove(0);
        };
        let x = arguments[0].items[0].clone();
        let parameters = &arguments[1].items;
        let get_cutpoint =
            |index: usize, default: f64| parameters.get(index).cloned().unwrap_or(Expr::from_constant(default));
        let limits = match call.name.text.as_str() {
            "dinterval" => [
                get_cutpoint((datum as usize).wrapping_sub(1), f64::NEG_INFINITY),
                get_cutpoint(datum as usize, f64::INFINITY),
            ],
            "dround" => {
                [-0.5, 0.5].map(|offset| Expr::from_constant(datum + offset / 10f64.powf(parameters[0].evaluate(&[]))))
            }
            _ => return Expr::from_constant(datum),
        };
        self.model.add_bounds(x, limits, call.name.text == "dinterval");
        Expr::from_constant(datum)
    }

    fn unroll_stochastic_relation(
        &mut self,
        instance: &RelationInstance,
        call: &Call,
        bounds: Option<&Bounds>,
    ) -> Vec<Expr> {
        let arguments: Vec<_> =
            self.evaluate_arguments(call, &instance.counters).into_iter().map(|value| value.items).collect();
        let limits = bounds.map(|bounds| {
            [(&bounds.lower, f64::NEG_INFINITY), (&bounds.upper, f64::INFINITY)].map(|(limit, default)| match limit {
                Some(limit) => self.evaluate(limit, &instance.counters).items.remove(0),
                None => Expr::from_constant(default),
            })
        });
        let is_censoring = bounds.is_some_and(|bounds| match bounds.kind {
            BoundsKind::Interval => merge_scopes(arguments.iter().flatten()) != 0,
            kind => kind == BoundsKind::Censoring,
        });
        let distribution = Rc::new(DistributionInstance {
            name: call.name.text.clone(),
            arguments,
            truncation: limits.clone().filter(|_| !is_censoring),
        });

        let mut items = Vec::<Expr>::new();
        let mut defined_variables = 0;
        let element_count = instance.elements.len();
        let dimension = element_count.isqrt();
        let is_observed = instance.elements.iter().all(|element| self.find_datum(element).is_some());
        for (index, element) in instance.elements.iter().enumerate() {
            items.push(if let Some(datum) = self.find_datum(element) {
                Expr::from_constant(datum)
            } else if let Some((sum, terms)) = self.solved_terms.get(element).cloned() {
                Expr::apply(terms.iter().map(|term| self.evaluate_element(term)).collect(), move |x| {
                    sum - x.iter().sum::<f64>()
                })
            } else if distribution.name.contains("wish") && index % dimension < index / dimension {
                items[index / dimension + dimension * (index % dimension)].clone()
            } else if index + 1 == element_count && distributions::has_sum_constraint(&distribution.name) {
                let (distribution, others) = (distribution.clone(), items.clone());
                Expr::new(distribution.scope() | merge_scopes(&others), move |state| {
                    distributions::find_required_sum(&distribution.name, &distribution.evaluate_arguments(state))
                        .unwrap()
                        - evaluate_all(&others, state).iter().sum::<f64>()
                })
            } else {
                let variable = Expr::from_variable(self.model.latent_variables.len());
                self.model
                    .latent_variables
                    .push(LatentVariable { name: format_element_name(element), distribution: distribution.clone() });
                defined_variables |= variable.scope;
                variable
            });
        }
        if is_censoring && !is_observed {
            let (distribution, limits) = (distribution.clone(), limits.clone().unwrap());
            let scope = distribution.scope() | merge_scopes(&limits);
            self.model.censored_log_masses.push(Expr::new(scope, move |state| {
                distribution.ln_mass(limits.each_ref().map(|limit| limit.evaluate(state)), state)
            }));
        }
        if bounds.is_some_and(|bounds| bounds.kind != BoundsKind::Truncation) && !is_observed {
            self.model.add_bounds(items[0].clone(), limits.unwrap(), false);
        }
        // A random walk has the density of its increments, whose Jacobian in the free values is `element_count`.
        let log_jacobian = if ["drw1", "car.normal"].contains(&distribution.name.as_str()) && !is_observed {
            (element_count as f64).ln()
        } else {
            0.0
        };
        let x = items.clone();
        let ln_density = Expr::new(distribution.scope() | merge_scopes(&x), move |state| {
            distribution.ln_density(&evaluate_all(&x, state), state) + log_jacobian
        });
        self.model.factors.push(Factor { ln_density: ln_density.memoize(), defined_variables, is_observed });
        items
    }
}

fn apply_function(function: &str, arguments: Vec<Value>) -> Value {
    if let Some(function) = functions::find_scalar_function(function) {
        return Value::map_elements(&arguments, function);
    }
    let first = &arguments[0];
    match function {
        "c" => Value::from_vector(arguments.into_iter().flat_map(|argument| argument.items).collect()),
        "length" => Value::from_vector(vec![Expr::from_constant(first.items.len() as f64)]),
        "rep" => Value::from_vector(vec![first.items.clone(); arguments[1].items[0].evaluate(&[]) as usize].concat()),
        "t" => {
            let (row_count, column_count) = (first.extents[0], first.extents[1]);
            let items = (0..row_count * column_count)
                .map(|index| first.items[index / column_count + row_count * (index % column_count)].clone());
            Value { extents: vec![column_count, row_count], items: items.collect() }
        }
        _ => {
            let preserves_shape = matches!(function, "sort" | "order" | "rank" | "inverse");
            let extents = if preserves_shape { first.extents.clone() } else { Vec::new() };
            let build_item = |index: usize| {
                let (function, arguments) = (function.to_owned(), arguments.clone());
                Expr::new(merge_scopes(arguments.iter().flat_map(|argument| &argument.items)), move |state| {
                    let numbers: Vec<_> =
                        arguments.iter().map(|argument| evaluate_all(&argument.items, state)).collect();
                    functions::evaluate_array_function(&function, &numbers)[index]
                })
                .memoize()
            };
            Value { items: (0..extents.iter().product()).map(build_item).collect(), extents }
        }
    }
}
