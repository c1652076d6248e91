//! Which variables depend on which, by name alone, as the model's text shows it.

use std::collections::{HashMap, HashSet};

use essaim_syntax::{Definition, Expression, ExpressionKind, Statement};

use super::Model;

/// The functions that turn a linear predictor into a probability.
const INVERSE_LINKS: [&str; 6] = ["ilogit", "expit", "phi", "iprobit", "icloglog", "plogis"];

#[derive(Default)]
pub(crate) struct VariableGraph<'a> {
    /// The variables that a `~` defines, in the order of the text.
    pub stochastic_variables: Vec<&'a str>,
    /// The variables that the relations of each variable read.
    dependencies: HashMap<&'a str, Vec<&'a str>>,
    /// The variables that are read inside an inverse link.
    link_arguments: Vec<&'a str>,
}

impl<'a> VariableGraph<'a> {
    pub fn new(model: &'a Model) -> Self {
        let mut graph = Self::default();
        graph.visit_statements(&model.syntax_tree().model);
        let mut seen = HashSet::new();
        graph.stochastic_variables.retain(|&name| seen.insert(name));
        graph
    }

    /// The variables on which some other stochastic variable depends, directly or through deterministic relations.
    pub fn find_stochastic_parents(&self) -> HashSet<&'a str> {
        let find_parents = |&name: &&'a str| self.iter_dependencies(name).filter(move |&parent| parent != name);
        self.expand_deterministic(self.stochastic_variables.iter().flat_map(find_parents).collect())
    }

    /// The variables that a linear predictor of a probability depends on, directly or through deterministic relations.
    pub fn find_link_coefficients(&self) -> HashSet<&'a str> {
        self.expand_deterministic(self.link_arguments.clone())
    }

    fn iter_dependencies(&self, name: &str) -> impl Iterator<Item = &'a str> + use<'a, '_> {
        self.dependencies.get(name).into_iter().flatten().copied()
    }

    fn expand_deterministic(&self, mut pending: Vec<&'a str>) -> HashSet<&'a str> {
        let (stochastic, mut found): (HashSet<_>, _) = (self.stochastic_variables.iter().collect(), HashSet::new());
        while let Some(name) = pending.pop() {
            if found.insert(name) && !stochastic.contains(&name) {
                pending.extend(self.iter_dependencies(name));
            }
        }
        found
    }

    fn visit_statements(&mut self, statements: &'a [Statement]) {
        for statement in statements {
            let relation = match statement {
                Statement::For { body, .. } => {
                    self.visit_statements(body);
                    continue;
                }
                Statement::Relation(relation) => relation,
            };
            let target = relation.target.name.text.as_str();
            match &relation.definition {
                Definition::Formula(formula) => self.visit_expression(target, formula, false),
                Definition::Distribution(call, bounds) => {
                    self.stochastic_variables.push(target);
                    let bounds = bounds.iter().flat_map(|bounds| bounds.lower.iter().chain(&bounds.upper));
                    for operand in call.arguments.iter().map(|argument| &argument.value).chain(bounds) {
                        self.visit_expression(target, operand, false);
                    }
                }
            }
        }
    }

    fn visit_expression(&mut self, target: &'a str, expression: &'a Expression, mut is_inside_link: bool) {
        let operands: Vec<&Expression> = match &expression.kind {
            ExpressionKind::Number(_) => Vec::new(),
            ExpressionKind::Subset(subset) => {
                self.dependencies.entry(target).or_default().push(&subset.name.text);
                self.link_arguments.extend(is_inside_link.then_some(subset.name.text.as_str()));
                subset.indices.iter().flatten().collect()
            }
            ExpressionKind::Call(call) => {
                is_inside_link |= INVERSE_LINKS.contains(&call.name.text.as_str());
                call.arguments.iter().map(|argument| &argument.value).collect()
            }
            ExpressionKind::Index(array, indices) => indices.iter().flatten().chain([&**array]).collect(),
            ExpressionKind::Negate(operand) | ExpressionKind::Not(operand) => vec![operand],
            ExpressionKind::Chain(first, rest) => rest.iter().map(|(_, operand)| operand).chain([&**first]).collect(),
        };
        operands.into_iter().for_each(|operand| self.visit_expression(target, operand, is_inside_link));
    }
}
