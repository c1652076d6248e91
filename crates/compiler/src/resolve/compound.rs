//! Compound distributions: those of other dialects that stand for several relations, often with latent states.
//!
//! The body of each is BUGS code, in which `x` is the left side of the relation, `n` and `m` are its extents, and a
//! parameter is its argument. Any other variable is local. It is indexed like `x`, so that each relation has its own.

use essaim_syntax::{
    Call, Definition, Diagnostic, Expression, ExpressionKind, Name, Operator, Relation, Span, Statement, Subset, parse,
};

use super::arguments::match_arguments;
use super::readings::regroup_range;
use crate::dialect::Dialect;
use crate::library::functions::internal::CHECK_INDEX;

struct Compound {
    /// Each name, with a digit for each required parameter: how many of the indices in the body its argument takes.
    variants: &'static [(&'static str, &'static str)],
    /// Those beyond the required ones are accepted and ignored.
    parameters: &'static [&'static str],
    /// The number of dimensions of `x`.
    rank: usize,
    body: &'static str,
}

const LOOP_COUNTERS: [&str; 3] = ["j", "k", "t"];

static COMPOUNDS: &[Compound] = &[
    Compound {
        variants: &[("dOcc_s", "00"), ("dOcc_v", "01")],
        parameters: &["probOcc", "probDetect", "len"],
        rank: 1,
        body: "state[1] ~ dbern(probOcc); for (j in 1:n) { x[j] ~ dbern(state[1] * probDetect[j]) }",
    },
    Compound {
        variants: &[
            ("dDynOcc_sss", "000011"),
            ("dDynOcc_ssv", "000111"),
            ("dDynOcc_ssm", "000211"),
            ("dDynOcc_svs", "001011"),
            ("dDynOcc_svv", "001111"),
            ("dDynOcc_svm", "001211"),
            ("dDynOcc_vss", "010011"),
            ("dDynOcc_vsv", "010111"),
            ("dDynOcc_vsm", "010211"),
            ("dDynOcc_vvs", "011011"),
            ("dDynOcc_vvv", "011111"),
            ("dDynOcc_vvm", "011211"),
        ],
        parameters: &["init", "probPersist", "probColonize", "p", "start", "end"],
        rank: 2,
        body: "state[1, 1] ~ dbern(init)
            for (t in 2:n) {
                state[t, 1] ~ dbern(state[t - 1, 1] * probPersist[t - 1] + (1 - state[t - 1, 1]) * probColonize[t - 1])
            }
            for (t in 1:n) { for (j in start[t]:end[t]) { x[t, j] ~ dbern(state[t, 1] * p[t, j]) } }",
    },
    Compound {
        variants: &[("dCJS_ss", "00"), ("dCJS_sv", "01"), ("dCJS_vs", "10"), ("dCJS_vv", "11")],
        parameters: &["probSurvive", "probCapture", "len"],
        rank: 1,
        body: "state[1] <- 1; x[1] ~ dbern(1)
            for (t in 2:n) { state[t] ~ dbern(state[t - 1] * probSurvive[t - 1]); x[t] ~ dbern(state[t] * probCapture[t]) }",
    },
    Compound {
        variants: &[("dHMM", "122"), ("dHMMo", "132"), ("dDHMM", "123"), ("dDHMMo", "133")],
        parameters: &["init", "probObs", "probTrans", "len", "checkRowSums"],
        rank: 1,
        body: "state[1] ~ dcat(init)
            for (t in 2:n) { state[t] ~ dcat(probTrans[state[t - 1], , t - 1]) }
            for (t in 1:n) { x[t] ~ dcat(probObs[state[t], , t]) }",
    },
    Compound {
        variants: &[("dNmixture_s", "00"), ("dNmixture_v", "01"), ("dNmixtureAD_s", "00"), ("dNmixtureAD_v", "01")],
        parameters: &["lambda", "prob", "Nmin", "Nmax", "len"],
        rank: 1,
        body: "state[1] ~ dpois(lambda); for (j in 1:n) { x[j] ~ dbin(prob[j], state[1]) }",
    },
    Compound {
        variants: &[("dNmixture_BNB_s", "000"), ("dNmixture_BNB_v", "001")],
        parameters: &["lambda", "theta", "prob", "Nmin", "Nmax", "len"],
        rank: 1,
        body: "state[1] ~ dgampois(lambda, 1 / theta); for (j in 1:n) { x[j] ~ dbin(prob[j], state[1]) }",
    },
    Compound {
        variants: &[("dNmixture_BBP_s", "000"), ("dNmixture_BBP_v", "010")],
        parameters: &["lambda", "prob", "s", "Nmin", "Nmax", "len"],
        rank: 1,
        body: "state[1] ~ dpois(lambda); for (j in 1:n) { x[j] ~ dbetabin(prob[j] * s, (1 - prob[j]) * s, state[1]) }",
    },
    Compound {
        variants: &[("dNmixture_BBNB_s", "0000"), ("dNmixture_BBNB_v", "0010")],
        parameters: &["lambda", "theta", "prob", "s", "Nmin", "Nmax", "len"],
        rank: 1,
        body: "state[1] ~ dgampois(lambda, 1 / theta)
            for (j in 1:n) { x[j] ~ dbetabin(prob[j] * s, (1 - prob[j]) * s, state[1]) }",
    },
    Compound {
        variants: &[("dNmixture_BNB_oneObs", "000")],
        parameters: &["lambda", "theta", "prob", "Nmin", "Nmax"],
        rank: 0,
        body: "x ~ dgampois(lambda * prob, 1 / theta)",
    },
    Compound {
        variants: &[("dNmixture_BBP_oneObs", "000")],
        parameters: &["lambda", "prob", "s", "Nmin", "Nmax"],
        rank: 0,
        body: "state ~ dpois(lambda); x ~ dbetabin(prob * s, (1 - prob) * s, state)",
    },
    Compound {
        variants: &[("dNmixture_BBNB_oneObs", "0000")],
        parameters: &["lambda", "theta", "prob", "s", "Nmin", "Nmax"],
        rank: 0,
        body: "state ~ dgampois(lambda, 1 / theta); x ~ dbetabin(prob * s, (1 - prob) * s, state)",
    },
    Compound {
        variants: &[("dBetaBinom_s", "000"), ("dBetaBinom_v", "011")],
        parameters: &["N", "shape1", "shape2", "len"],
        rank: 1,
        body: "for (j in 1:n) { x[j] ~ dbetabin(shape1[j], shape2[j], N) }",
    },
    // The partial correlations of a C-vine are independent (Lewandowski, Kurowicka and Joe 2009).
    Compound {
        variants: &[("dlkj_corr_cholesky", "00")],
        parameters: &["eta", "p"],
        rank: 2,
        body: "for (j in 1:p) {
                remainder[1, j] <- 1
                for (k in 1:(j - 1)) {
                    partial[k, j] ~ dbeta(eta + (p - 1 - k) / 2, eta + (p - 1 - k) / 2)
                    x[k, j] <- (2 * partial[k, j] - 1) * sqrt(remainder[k, j])
                    remainder[k + 1, j] <- 4 * remainder[k, j] * partial[k, j] * (1 - partial[k, j])
                    x[j, k] <- 0
                }
                x[j, j] <- sqrt(remainder[j, j])
            }",
    },
    // With omega = L D Lᵀ, the rows of Lᵀ x are independent fields, and the Jacobian is 1.
    Compound {
        variants: &[("mv.car", "0000")],
        parameters: &["adj", "weights", "num", "omega"],
        rank: 2,
        body: "for (k in 1:n) { field[k, 1:m] ~ car.normal(adj, weights, num, pow(chol(omega)[k, k], 2)) }
            for (j in 1:m) { x[1:n, j] <- backsolve(chol(omega), diag(chol(omega)) * field[1:n, j]) }",
    },
    Compound {
        variants: &[("spatial.exp", "000000")],
        parameters: &["mu", "east", "north", "tau", "phi", "kappa"],
        rank: 1,
        body: "x ~ dmnorm.vcov(mu, correlation.exp(east, north, phi, kappa) / tau)",
    },
    Compound {
        variants: &[("spatial.disc", "00000")],
        parameters: &["mu", "east", "north", "tau", "alpha"],
        rank: 1,
        body: "x ~ dmnorm.vcov(mu, correlation.disc(east, north, alpha) / tau)",
    },
    Compound { variants: &[("dpois.conv", "0")], parameters: &["mu"], rank: 0, body: "x ~ dpois(sum(mu))" },
    Compound { variants: &[("rand.walk", "0")], parameters: &["tau"], rank: 1, body: "x ~ drw1(tau, 1:n)" },
    Compound {
        variants: &[("dmstate", "000")],
        parameters: &["previous", "time", "intensities"],
        rank: 0,
        body: "x ~ dcat(mexp(intensities * time)[previous, ])",
    },
];

/// The names of all compound distributions.
pub fn iter_compound_names() -> impl Iterator<Item = &'static str> {
    COMPOUNDS.iter().flat_map(|compound| compound.variants).map(|&(name, _)| name)
}

/// Returns the statements that `relation` stands for, if its distribution is a compound one.
pub fn expand_compound(relation: &Relation, dialect: Dialect) -> Option<Result<Vec<Statement>, Diagnostic>> {
    let Definition::Distribution(call, bounds) = &relation.definition else { return None };
    let (compound, ranks) = COMPOUNDS.iter().find_map(|compound| {
        Some((compound, compound.variants.iter().find(|(name, _)| *name == call.name.text)?.1.as_bytes()))
    })?;
    if bounds.is_some() {
        return Some(Err(Diagnostic::error(format!("{} cannot have bounds", call.name.text)).at(call.span)));
    }
    Some(Expansion::new(compound, ranks, relation, call, dialect).map(|expansion| {
        let mut statements = parse(&format!("model {{ {} }}", compound.body)).expect("every body is valid").model;
        expansion.instantiate_statements(&mut statements);
        statements
    }))
}

/// A compound distribution with the left side and the arguments of one relation.
struct Expansion {
    compound: &'static Compound,
    /// The number of indices of each argument, as ASCII digits.
    ranks: &'static [u8],
    target: Subset,
    arguments: Vec<Expression>,
    span: Span,
}

fn is_range(index: &Option<Expression>) -> bool {
    index.as_ref().is_none_or(|index| index.as_range().is_some())
}

/// `upper - lower + 1`
fn build_range_length((lower, upper): (&Expression, &Expression)) -> Expression {
    let one = Expression::from_number(1.0, upper.span);
    upper.clone().apply_operator(Operator::Subtract, lower.clone()).apply_operator(Operator::Add, one)
}

/// The elements of `subset` at `indices`, which count from the start of each of its ranges.
fn select_elements(subset: &Subset, indices: Vec<Option<Expression>>) -> Subset {
    if subset.indices.is_empty() {
        return Subset { indices, ..subset.clone() };
    }
    let mut selected = subset.clone();
    for (range, index) in selected.indices.iter_mut().filter(|index| is_range(index)).zip(indices) {
        let Some(index) = index else { continue };
        *range = Some(match range.as_ref().and_then(Expression::as_range) {
            Some(ends @ (lower, _)) => {
                let checked = Expression::from_call(CHECK_INDEX, [index, build_range_length(ends)], subset.span);
                let offset =
                    lower.clone().apply_operator(Operator::Subtract, Expression::from_number(1.0, subset.span));
                checked.apply_operator(Operator::Add, offset)
            }
            None => index,
        });
    }
    selected
}

/// Whether `subset` is a bare name, or has `rank` ranges.
fn has_rank(subset: &Subset, rank: usize) -> bool {
    subset.indices.is_empty() || subset.indices.iter().filter(|index| is_range(index)).count() == rank
}

impl Expansion {
    fn new(
        compound: &'static Compound,
        ranks: &'static [u8],
        relation: &Relation,
        call: &Call,
        dialect: Dialect,
    ) -> Result<Self, Diagnostic> {
        let mut arguments = match_arguments(call, compound.parameters, ranks.len())?;
        let mut target = relation.target.clone();
        if dialect == Dialect::Bugs {
            let operands = arguments.iter_mut().flat_map(Expression::collect_operands_mut);
            for index in operands.chain(target.indices.iter_mut().flatten()) {
                *index = regroup_range(index).unwrap_or_else(|| index.clone());
            }
        }
        if !has_rank(&target, compound.rank) {
            let expected =
                ["one element", "one range, as in y[i, 1:n]", "two ranges, as in y[1:n, 1:m]"][compound.rank];
            return Err(
                Diagnostic::error(format!("the left side of {} must have {expected}", call.name.text)).at(target.span)
            );
        }
        Ok(Self { compound, ranks, target, arguments, span: call.span })
    }

    /// The length of the range of the target with this position among its ranges.
    fn build_extent(&self, position: usize) -> Expression {
        let mut ranges = self.target.indices.iter().enumerate().filter(|(_, index)| is_range(index));
        let (axis, range) = ranges.nth(position).unwrap_or((position, &None));
        range.as_ref().and_then(Expression::as_range).map(build_range_length).unwrap_or_else(|| {
            let variable = Expression::from_subset(Subset { indices: Vec::new(), ..self.target.clone() });
            let extents = Expression::from_call("dim", [variable], self.span);
            let index = Expression::from_number(axis as f64 + 1.0, self.span);
            Expression::new(ExpressionKind::Index(Box::new(extents), vec![Some(index)]), self.span)
        })
    }

    /// A name that cannot hide a variable of the model.
    fn rename_counter(&self, counter: &str) -> Name {
        Name { text: format!("{counter}′"), span: self.span }
    }

    fn instantiate_statements(&self, statements: &mut [Statement]) {
        for statement in statements {
            match statement {
                Statement::For { counter, values, body } => {
                    *counter = self.rename_counter(&counter.text);
                    self.instantiate_expression(values);
                    self.instantiate_statements(body);
                }
                Statement::Relation(relation) => {
                    relation.target.indices.iter_mut().flatten().for_each(|index| self.instantiate_expression(index));
                    relation.target = self.instantiate_variable(&relation.target);
                    relation
                        .collect_operands_mut()
                        .into_iter()
                        .for_each(|operand| self.instantiate_expression(operand));
                    relation.span = Span { start: self.target.span.start, end: self.span.end };
                    if let Definition::Distribution(call, _) = &mut relation.definition {
                        (call.span, call.name.span) = (self.span, self.span);
                    }
                }
            }
        }
    }

    /// Instantiates `x` or a local variable, whose indices have been instantiated.
    fn instantiate_variable(&self, variable: &Subset) -> Subset {
        let mut selected = select_elements(&self.target, variable.indices.clone());
        if variable.name.text != "x" {
            selected.name.text = format!("{}.{}", selected.name.text, variable.name.text);
        }
        selected
    }

    fn instantiate_expression(&self, expression: &mut Expression) {
        expression.collect_operands_mut().into_iter().for_each(|operand| self.instantiate_expression(operand));
        (expression.span, expression.is_parenthesized) = (self.span, true);
        match &mut expression.kind {
            ExpressionKind::Call(call) => (call.span, call.name.span) = (self.span, self.span),
            ExpressionKind::Subset(subset) => *expression = self.instantiate_read(subset),
            _ => {}
        }
    }

    fn instantiate_read(&self, subset: &Subset) -> Expression {
        let name = subset.name.text.as_str();
        if LOOP_COUNTERS.contains(&name) {
            return Expression::from_subset(Subset {
                name: self.rename_counter(name),
                indices: Vec::new(),
                span: self.span,
            });
        }
        if let Some(position) = ["n", "m"].iter().position(|&extent| extent == name) {
            return self.build_extent(position);
        }
        let Some(position) = self.compound.parameters.iter().position(|&parameter| parameter == name) else {
            return Expression::from_subset(self.instantiate_variable(subset));
        };
        let (argument, rank) = (&self.arguments[position], usize::from(self.ranks[position] - b'0'));
        let indices: Vec<Option<Expression>> = subset.indices.iter().take(rank).cloned().collect();
        match argument.as_subset() {
            _ if indices.is_empty() => Expression { is_parenthesized: true, ..argument.clone() },
            Some(array) if has_rank(array, rank) => Expression::from_subset(select_elements(array, indices)),
            _ => Expression::new(ExpressionKind::Index(Box::new(argument.clone()), indices), argument.span),
        }
    }
}
