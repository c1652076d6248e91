//! A faster form of a log density, which multiplies probabilities where the log-space form adds their logarithms.
//!
//! One logarithm then serves many rows, and a sum over hidden states needs no exponential for each state. The dynamic
//! range is smaller: the result is NaN wherever a product leaves it, and the caller must fall back on log space.

use rustc_hash::FxHashMap;

use crate::expr::Operands;
use crate::{AffineValue, Expr, ExprGraph, NodeId, Op, Unary};

/// The number of factors that share one logarithm.
const FACTORS_PER_LOGARITHM: usize = 64;
/// A sum inside a product or an exponent is rewritten if it has at least this many summands.
const MIN_INNER_SUMMAND_COUNT: usize = 16;
/// Logarithms are combined only if at least this many have the same weight.
const MIN_LOGARITHM_COUNT: usize = 4;
/// A sum over states stays in log space if one path multiplies more probabilities than this, since it would underflow.
const MAX_PATH_LENGTH: f64 = 60.0;
/// A shared probability counts as this much. It is mostly near 1, and only its block of rows falls back on log space.
const SHARED_PATH_LENGTH: f64 = 0.25;
/// The recursion limit of a decomposition.
const MAX_DECOMPOSITION_DEPTH: u32 = 4 * MAX_PATH_LENGTH as u32;
/// The number of levels of common factors that are searched for sums.
const MAX_FACTOR_DEPTH: u32 = 3;
/// The logarithm of a value up to this is that of a probability, or of a sum of a few.
const MAX_WEIGHT_SUM: f64 = 100.0;
/// An integer weight up to this magnitude becomes a power.
const MAX_POWER: f64 = 32.0;

/// ln(`factor` / `divisor`) + `exponent`
#[derive(Clone, Copy)]
struct Decomposition<'g> {
    factor: Expr<'g>,
    divisor: Expr<'g>,
    exponent: Expr<'g>,
    /// The maximum number of probabilities that one path through `factor` multiplies.
    path_length: f64,
}

impl<'g> Decomposition<'g> {
    fn from_exponent(exponent: Expr<'g>) -> Self {
        Self { factor: exponent.constant(1.0), divisor: exponent.constant(1.0), exponent, path_length: 0.0 }
    }

    fn from_factor(factor: Expr<'g>, path_length: f64) -> Self {
        Self { factor, path_length, ..Self::from_exponent(factor.constant(0.0)) }
    }

    /// Builds Σ exp(`terms`). Consecutive terms with one divisor and exponent share their multiplication.
    fn sum_exponentials(graph: &'g ExprGraph, terms: &[Self]) -> Expr<'g> {
        let groups = terms.chunk_by(|a, b| a.divisor.is_identical(b.divisor) && a.exponent.is_identical(b.exponent));
        graph.sum(groups.map(|group| {
            let multiplier = group[0].divisor.recip() * group[0].exponent.unary(Unary::CheckedExp);
            graph.sum(group.iter().map(|term| term.factor)) * multiplier
        }))
    }
}

struct LinearSpaceRewriter<'a, 'g> {
    graph: &'g ExprGraph,
    is_shared: &'a dyn Fn(Expr<'g>) -> bool,
    decompositions: FxHashMap<NodeId, Option<Decomposition<'g>>>,
    rewritten_sums: FxHashMap<NodeId, Expr<'g>>,
}

impl<'g> Expr<'g> {
    /// Returns the same function evaluated in linear space. It is NaN where a product is out of range.
    pub fn to_linear_space(self) -> Self {
        self.to_linear_space_with(&|_| false)
    }

    /// The same for the template of a row. A log probability that `is_shared` by many rows gets its own exponential.
    pub fn to_linear_space_with(self, is_shared: &dyn Fn(Self) -> bool) -> Self {
        let graph = self.graph;
        let (decompositions, rewritten_sums) = Default::default();
        let mut rewriter = LinearSpaceRewriter { graph, is_shared, decompositions, rewritten_sums };
        let (constant, summands) = graph.split_summands([self]);
        rewriter.rewrite_sum(constant, summands, MAX_FACTOR_DEPTH).unwrap_or(self)
    }
}

impl<'g> LinearSpaceRewriter<'_, 'g> {
    /// Rewrites a factor of a summand, such as the sum of logarithms in a Student's t likelihood.
    fn rewrite_factor(&mut self, factor: Expr<'g>, depth: u32) -> Expr<'g> {
        let node = factor.affine.node;
        if factor.op() != Some(Op::Sum) || self.graph.arena().operands(node).len() < MIN_INNER_SUMMAND_COUNT {
            return factor;
        }
        if !self.rewritten_sums.contains_key(&node) {
            let rewritten = self.rewrite_sum(0.0, factor.operands().to_vec(), depth);
            self.rewritten_sums.insert(node, rewritten.unwrap_or(factor.base_node()));
        }
        factor.with_node(self.rewritten_sums[&node])
    }

    /// Rewrites `constant` + Σ `summands`, or returns `None` if no summand changes.
    fn rewrite_sum(&mut self, constant: f64, summands: Vec<Expr<'g>>, depth: u32) -> Option<Expr<'g>> {
        let graph = self.graph;
        // Both maps are keyed by the bits of a weight.
        let mut logarithm_counts: FxHashMap<u64, usize> = FxHashMap::default();
        let mut pending_factors: FxHashMap<u64, Vec<Expr>> = FxHashMap::default();
        for summand in &summands {
            if matches!(summand.op(), Some(Op::Unary(Unary::Softplus | Unary::Ln))) {
                *logarithm_counts.entry(summand.affine.scale.to_bits()).or_default() += 1;
            }
        }
        let (mut rewritten, mut has_changed) = (Vec::new(), false);
        for summand in summands {
            let weight = summand.affine.scale;
            let is_frequent = || logarithm_counts[&weight.to_bits()] >= MIN_LOGARITHM_COUNT;
            let weighted_factors: Option<(f64, Operands)> = match summand.op() {
                Some(Op::Unary(Unary::Softplus)) if is_frequent() => {
                    Some((-weight, [(-summand.operand(0)).logistic()].into()))
                }
                Some(Op::Unary(Unary::Ln)) if is_frequent() => Some((weight, summand.operands())),
                Some(Op::LnProduct) => Some((weight, summand.operands())),
                Some(Op::LogSumExp) => self
                    .decompose_node(summand.affine.node, 0)
                    .filter(|decomposition| decomposition.path_length <= MAX_PATH_LENGTH)
                    .map(|decomposition| (weight, [decomposition.factor].into())),
                _ => None,
            };
            if let Some((weight, new_factors)) = weighted_factors {
                let factors = pending_factors.entry(weight.to_bits()).or_default();
                factors.extend(new_factors);
                if factors.len() >= FACTORS_PER_LOGARITHM {
                    rewritten.push(graph.intern_exprs(Op::LnProduct, &std::mem::take(factors)) * weight);
                }
                has_changed = true;
            } else if summand.op() == Some(Op::Mul) && depth > 0 {
                let factors = [summand.operand(0), summand.operand(1)];
                let [left, right] = factors.map(|factor| self.rewrite_factor(factor, depth - 1));
                let is_unchanged = factors[0].is_identical(left) && factors[1].is_identical(right);
                rewritten.push(if is_unchanged { summand } else { left * right * weight });
                has_changed |= !is_unchanged;
            } else if summand.op() == Some(Op::LogSumExp) && depth > 0 {
                let terms = summand.operands();
                let new_terms: Operands = terms.iter().map(|&term| self.rewrite_factor(term, depth - 1)).collect();
                let changed = new_terms.iter().zip(&terms).filter(|(new, old)| !new.is_identical(**old));
                // `LogSumExp` would take the NaN of a product that is out of range for −∞, so it is added outside.
                let nan_flags: Operands = changed.map(|(&term, _)| term.unary(Unary::NanFlag)).collect();
                let is_unchanged = nan_flags.is_empty();
                rewritten.push(graph.log_sum_exp(&new_terms) * weight);
                rewritten.extend(nan_flags);
                has_changed |= !is_unchanged;
            } else {
                rewritten.push(summand);
            }
        }
        let mut partial_groups: Vec<_> =
            pending_factors.into_iter().filter(|(_, factors)| !factors.is_empty()).collect();
        partial_groups.sort_by_key(|(weight_bits, factors)| (factors[0].affine.node, *weight_bits));
        for (weight_bits, factors) in partial_groups {
            rewritten.push(graph.intern_exprs(Op::LnProduct, &factors) * f64::from_bits(weight_bits));
        }
        has_changed.then(|| graph.sum(rewritten) + constant)
    }

    /// Decomposes `node`, unless it contains no factor worth extracting.
    fn decompose_node(&mut self, node: NodeId, depth: u32) -> Option<Decomposition<'g>> {
        let (graph, expr) = (self.graph, self.graph.node(node));
        if expr.op() == Some(Op::Unary(Unary::Ln)) {
            let (argument, interval) = (expr.operand(0), expr.operand(0).interval());
            let is_probability = interval.lower >= 0.0 && interval.upper <= MAX_WEIGHT_SUM;
            return is_probability.then(|| Decomposition::from_factor(argument, 1.0));
        }
        let op = expr.op().filter(|op| matches!(op, Op::Sum | Op::LogSumExp | Op::Unary(Unary::Softplus)))?;
        if let Some(&cached) = self.decompositions.get(&node) {
            return cached;
        }
        let decomposition = match op {
            Op::Sum => {
                let operands = self.decompose_operands(expr, depth);
                operands.iter().any(|operand| operand.path_length > 0.0).then(|| Decomposition {
                    factor: graph.product(operands.iter().map(|operand| operand.factor)),
                    divisor: graph.product(operands.iter().map(|operand| operand.divisor)),
                    exponent: graph.sum(operands.iter().map(|operand| operand.exponent)),
                    path_length: operands.iter().map(|operand| operand.path_length).sum(),
                })
            }
            Op::LogSumExp => {
                let mut operands = self.decompose_operands(expr, depth);
                for operand in &mut operands {
                    operand.exponent = self.rewrite_factor(operand.exponent, 0);
                }
                let path_length = operands.iter().map(|operand| operand.path_length).fold(1.0, f64::max);
                Some(Decomposition::from_factor(Decomposition::sum_exponentials(graph, &operands), path_length))
            }
            _ => Some(Decomposition::from_factor(expr.operand(0).unary(Unary::CheckedExp) + 1.0, 1.0)),
        };
        self.decompositions.insert(node, decomposition);
        decomposition
    }

    fn decompose_operands(&mut self, expr: Expr<'g>, depth: u32) -> Vec<Decomposition<'g>> {
        let operands = expr.operands();
        if depth > MAX_DECOMPOSITION_DEPTH {
            // An infinite path length keeps every enclosing sum in log space.
            return vec![Decomposition::from_factor(expr.constant(1.0), f64::INFINITY); operands.len()];
        }
        operands.into_iter().map(|operand| self.decompose_affine(operand, depth + 1)).collect()
    }

    fn decompose_affine(&mut self, expr: Expr<'g>, depth: u32) -> Decomposition<'g> {
        let AffineValue { node, scale, offset } = expr.affine;
        if expr.node().is_some() && (self.is_shared)(expr) && expr.interval().upper <= MAX_WEIGHT_SUM.ln() {
            return Decomposition::from_factor(expr.unary(Unary::CheckedExp), SHARED_PATH_LENGTH);
        }
        let is_power = scale.fract() == 0.0 && scale.abs() <= MAX_POWER && node != AffineValue::NO_NODE;
        let decomposition = if is_power { self.decompose_node(node, depth) } else { None };
        let Some(Decomposition { factor, divisor, exponent, path_length }) = decomposition else {
            return Decomposition::from_exponent(expr);
        };
        let bases = if scale > 0.0 { [factor, divisor] } else { [divisor, factor] };
        let [factor, divisor] = bases.map(|base| base.pow(expr.constant(scale.abs())));
        Decomposition { factor, divisor, exponent: exponent * scale + offset, path_length: path_length * scale.abs() }
    }
}
