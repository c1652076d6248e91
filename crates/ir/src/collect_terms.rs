//! Compression of long sums: like terms are merged, common factors are extracted, and sums of squares are replaced by
//! their QR factor.

use essaim_math::matrix::triangularize_rows;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::affine::AffineKey;
use crate::simplify::MAX_EXPONENT_OFFSET;
use crate::{AffineValue, Expr, ExprGraph, NodeId, Op, Unary};

/// The number of levels of common factors that are extracted.
const MAX_FACTOR_DEPTH: u32 = 3;
/// The square of a linear form with more terms or more nested sums than these is not compressed.
const MAX_LINEAR_TERM_COUNT: usize = 600;
const MAX_NESTED_SUM_COUNT: usize = 32;

/// A multimap in insertion order, so that results never depend on hashing.
type OrderedMultimap<K, V> = IndexMap<K, SmallVec<V, 1>, FxBuildHasher>;

/// A constant and the summands that are added to it.
type SplitSum<'g> = (f64, Vec<Expr<'g>>);

/// What to do with a common factor once its cofactors are compressed.
#[derive(Clone, Copy, PartialEq)]
enum Factoring {
    /// Multiply their sum by it, which is cheapest to evaluate.
    Extract,
    /// Multiply each by it, which keeps the dependencies of each summand minimal.
    Distribute,
}

/// A summand `square` that is a multiple of (Σ `terms` + `constant`)².
struct SquaredLinearForm<'g> {
    square: Expr<'g>,
    constant: f64,
    /// In ascending order of node.
    terms: Vec<Expr<'g>>,
}

impl ExprGraph {
    /// Splits the sum of `terms` into a constant and summands, flattening nested sums and merging equal nodes.
    pub fn split_summands<'g>(&'g self, terms: impl IntoIterator<Item = Expr<'g>>) -> (f64, Vec<Expr<'g>>) {
        let terms: Vec<AffineValue> = terms.into_iter().map(|term| term.affine).collect();
        let constant = terms.iter().map(|term| term.offset).sum();
        let subgraph = self.find_reachable(&terms, |op| op == Op::Sum);
        let (arena, mut scales) = (self.arena(), vec![0.0; subgraph.nodes().len()]);
        let accumulate_scale = |scales: &mut [f64], term: &AffineValue, factor: f64| {
            if let Some(index) = subgraph.index_of(term.node) {
                scales[index] += factor * term.scale;
            }
        };
        terms.iter().for_each(|term| accumulate_scale(&mut scales, term, 1.0));
        let mut summands = Vec::new();
        for (index, &node) in subgraph.nodes().iter().enumerate().rev() {
            let scale = scales[index];
            if arena.op(node) == Op::Sum {
                arena.operands(node).iter().for_each(|term| accumulate_scale(&mut scales, term, scale));
            } else if scale != 0.0 {
                summands.push(self.expr(AffineValue { node, scale, offset: 0.0 }));
            }
        }
        summands.reverse();
        (constant, summands)
    }

    /// Builds the sum of `terms` without nested sums.
    pub fn flatten_sum<'g>(&'g self, terms: impl IntoIterator<Item = Expr<'g>>) -> Expr<'g> {
        let (constant, summands) = self.split_summands(terms);
        self.sum(summands) + constant
    }

    /// Builds the sum of `terms` in the form that is cheapest to evaluate.
    pub fn collect_like_terms<'g>(&'g self, terms: impl IntoIterator<Item = Expr<'g>>) -> Expr<'g> {
        let (constant, summands) = self.compress_sum(self.split_summands(terms), MAX_FACTOR_DEPTH, Factoring::Extract);
        self.sum(summands) + constant
    }

    /// Splits a log density, the sum of `terms`, into a constant and log factors with minimal dependencies.
    pub fn split_factors<'g>(&'g self, terms: impl IntoIterator<Item = Expr<'g>>) -> (f64, Vec<Expr<'g>>) {
        let (constant, summands) =
            self.compress_sum(self.split_summands(terms), MAX_FACTOR_DEPTH, Factoring::Distribute);
        let (extra_constant, log_factors) = self.split_summands(summands);
        (constant + extra_constant, log_factors)
    }

    fn compress_sum<'g>(
        &'g self,
        (constant, summands): SplitSum<'g>,
        depth: u32,
        factoring: Factoring,
    ) -> SplitSum<'g> {
        let mut compressed = Vec::with_capacity(summands.len());
        let mut products: OrderedMultimap<(NodeId, NodeId), Expr> = OrderedMultimap::default();
        let mut exponentials: OrderedMultimap<AffineKey, Expr> = OrderedMultimap::default();
        let mut squares = Vec::new();
        for summand in summands {
            match summand.op() {
                Some(Op::Mul) => {
                    let nodes = (summand.operand(0).affine.node, summand.operand(1).affine.node);
                    products.entry(nodes).or_default().push(summand);
                }
                Some(Op::Unary(Unary::Square)) => squares.push(summand),
                Some(Op::Unary(Unary::Exp)) if summand.operand(0).affine.offset.abs() < MAX_EXPONENT_OFFSET => {
                    let exponent = summand.operand(0);
                    let key = (exponent - exponent.affine.offset).affine.key();
                    exponentials.entry(key).or_default().push(summand);
                }
                _ => compressed.push(summand),
            }
        }
        compressed.extend(exponentials.into_values().map(|group| merge_exponentials(&group)));
        self.merge_squares(squares, &mut compressed);
        let mut merged_products = Vec::new();
        for group in products.into_values() {
            match merge_products(&group) {
                Some((product, remainder)) => {
                    merged_products.push(product);
                    compressed.push(self.constant(remainder));
                }
                None => merged_products.extend(group),
            }
        }
        self.extract_common_factors(merged_products, depth, factoring, &mut compressed);
        (constant, compressed)
    }

    /// Groups `products` by their more frequent factor, and compresses the sum of the cofactors of each group.
    fn extract_common_factors<'g>(
        &'g self,
        products: Vec<Expr<'g>>,
        depth: u32,
        factoring: Factoring,
        output: &mut Vec<Expr<'g>>,
    ) {
        let mut use_counts: FxHashMap<AffineKey, u32> = FxHashMap::default();
        for factor in products.iter().flat_map(|product| [product.operand(0), product.operand(1)]) {
            *use_counts.entry(factor.affine.key()).or_default() += 1;
        }
        let mut groups: OrderedMultimap<AffineKey, (Expr, Expr)> = OrderedMultimap::default();
        for product in products {
            let (left, right) = (product.operand(0), product.operand(1));
            let (left_count, right_count) = (use_counts[&left.affine.key()], use_counts[&right.affine.key()]);
            if depth == 0 || left_count.max(right_count) == 1 || right.value().is_some() {
                output.push(product);
                continue;
            }
            let (factor, cofactor) = if left_count >= right_count { (left, right) } else { (right, left) };
            groups.entry(factor.affine.key()).or_default().push((factor, cofactor * product.affine.scale));
        }
        for group in groups.into_values() {
            let (factor, _) = group[0];
            let cofactors = || group.iter().map(|&(_, cofactor)| cofactor);
            if factoring == Factoring::Distribute && cofactors().any(|cofactor| may_cancel_infinity(cofactor, factor)) {
                output.extend(cofactors().map(|cofactor| factor * cofactor));
                continue;
            }
            let (constant, summands) = self.compress_sum(self.split_summands(cofactors()), depth - 1, factoring);
            match factoring {
                Factoring::Extract => output.push(factor * (self.sum(summands) + constant)),
                Factoring::Distribute => {
                    output
                        .extend(summands.into_iter().chain([self.constant(constant)]).map(|summand| factor * summand));
                }
            }
        }
    }

    /// Replaces the squares of many linear forms in the same n nodes by at most n + 1 squares.
    fn merge_squares<'g>(&'g self, squares: Vec<Expr<'g>>, output: &mut Vec<Expr<'g>>) {
        let mut groups: OrderedMultimap<(bool, Vec<NodeId>), SquaredLinearForm> = OrderedMultimap::default();
        for square in squares {
            let Some((constant, terms)) = match_linear_form(square.operand(0)) else {
                output.push(square);
                continue;
            };
            let nodes = terms.iter().map(|term| term.affine.node).collect();
            let form = SquaredLinearForm { square, constant, terms };
            groups.entry((square.affine.scale > 0.0, nodes)).or_default().push(form);
        }
        for forms in groups.into_values() {
            let (columns, sign) = (&forms[0].terms, forms[0].square.affine.scale.signum());
            if forms.len() <= columns.len() {
                output.extend(forms.iter().map(|form| form.square));
                continue;
            }
            for row in factorize_linear_forms(&forms).chunks(columns.len() + 1) {
                let terms = columns.iter().zip(row).map(|(column, &entry)| column.base_node() * entry);
                let form = self.sum(terms) + row[columns.len()];
                output.push(form.square() * sign);
            }
        }
    }
}

/// Returns the R of the QR factorization of the matrix whose rows are the weighted coefficients of `forms`.
fn factorize_linear_forms(forms: &[SquaredLinearForm]) -> Vec<f64> {
    let weight_coefficients = |form: &SquaredLinearForm| {
        let weight = form.square.affine.scale.abs().sqrt();
        let coefficients = form.terms.iter().map(|term| term.affine.scale).chain([form.constant]);
        coefficients.map(|coefficient| weight * coefficient).collect::<SmallVec<f64, 16>>()
    };
    triangularize_rows(forms.iter().map(weight_coefficients), forms[0].terms.len() + 1)
}

/// Whether `count` can be 0 in a discrete state in which `logarithm` is −∞, as with no failures at a probability of 1.
/// Their product is then 0, but distributing it would give ∞ − ∞.
fn may_cancel_infinity(count: Expr, logarithm: Expr) -> bool {
    let graph = count.graph;
    (count.affine.offset != 0.0 || count.op() == Some(Op::Sum))
        && count.node().is_some()
        && count.base_node().is_integer()
        && (logarithm.interval().lower.is_infinite() || logarithm.interval().upper.is_infinite())
        && graph.subgraph([logarithm]).inputs().any(|input| graph.node(input).is_integer())
}

/// Flattens `form` into its constant and its terms in ascending order of node, unless it is too long.
fn match_linear_form(form: Expr) -> Option<SplitSum> {
    let arena = form.graph.arena();
    let mut pending_sums = SmallVec::<AffineValue, 4>::new();
    let (mut terms, mut sum_count) = (Vec::new(), 0);
    let (mut operands, mut factor) = (std::slice::from_ref(&form.affine), 1.0);
    loop {
        terms.reserve(operands.len());
        for operand in operands {
            let term = AffineValue { node: operand.node, scale: operand.scale * factor, offset: 0.0 };
            if arena.op(term.node) == Op::Sum { pending_sums.push(term) } else { terms.push(form.graph.expr(term)) }
        }
        let Some(sum) = pending_sums.pop() else { break };
        (operands, factor) = (arena.operands(sum.node), sum.scale);
        sum_count += 1;
        if sum_count > MAX_NESTED_SUM_COUNT || terms.len() + operands.len() > MAX_LINEAR_TERM_COUNT {
            return None;
        }
    }
    terms.sort_by_key(|term| term.affine.node);
    terms.dedup_by(|later, earlier| {
        let is_duplicate = later.affine.node == earlier.affine.node;
        earlier.affine.scale += if is_duplicate { later.affine.scale } else { 0.0 };
        is_duplicate
    });
    Some((form.affine.offset, terms))
}

/// Rewrites Σ wᵢ exp(x + bᵢ) as a multiple of its first exponential.
fn merge_exponentials<'g>(summands: &[Expr<'g>]) -> Expr<'g> {
    let get_offset = |summand: &Expr| summand.operand(0).affine.offset;
    let first_offset = get_offset(&summands[0]);
    let weights = summands.iter().map(|summand| summand.affine.scale * (get_offset(summand) - first_offset).exp());
    summands[0].base_node() * weights.sum::<f64>()
}

/// Rewrites Σ wᵢ (x + aᵢ)(y + bᵢ) as one product centered on the weighted means of a and b, and a constant.
fn merge_products<'g>(products: &[Expr<'g>]) -> Option<(Expr<'g>, f64)> {
    let is_mergeable = |product: &Expr| {
        let has_same_sign = product.affine.scale * products[0].affine.scale > 0.0;
        has_same_sign && (0..2).all(|index| product.operand(index).affine.scale == 1.0)
    };
    if products.len() < 2 || !products.iter().all(is_mergeable) {
        return None;
    }
    let sum_weighted = |get_value: &dyn Fn(&Expr) -> f64| -> f64 {
        products.iter().map(|product| product.affine.scale * get_value(product)).sum()
    };
    let get_offset = |product: &Expr, index: usize| product.operand(index).affine.offset;
    let weight_sum = sum_weighted(&|_| 1.0);
    let means = [0, 1].map(|index| sum_weighted(&|product| get_offset(product, index)) / weight_sum);
    let remainder = sum_weighted(&|product| (get_offset(product, 0) - means[0]) * (get_offset(product, 1) - means[1]));
    let factors = [0, 1].map(|index| (products[0].operand(index).base_node() + means[index]).affine);
    Some((products[0].graph.intern(Op::Mul, &factors) * weight_sum, remainder))
}
