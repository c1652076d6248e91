//! Factors exp(c (a + b)) into exp(c a) exp(c b), where a few such factors serve many exponentials, as on a grid.

use rustc_hash::FxHashMap;

use crate::{Bindings, Expr, Op, Unary};

/// Each factor must serve at least this many exponentials.
const MIN_USE_COUNT: usize = 3;

impl<'g> Expr<'g> {
    /// Returns the same function with fewer exponentials.
    pub fn separate_exponentials(self) -> Self {
        let nodes = self.graph.subgraph([self]).nodes().to_vec();
        let candidates: Vec<_> =
            nodes.into_iter().filter_map(|node| Some((node, split_exponent(self.graph.node(node))?))).collect();
        let mut use_counts: FxHashMap<_, usize> = FxHashMap::default();
        for part in candidates.iter().flat_map(|(_, parts)| parts) {
            *use_counts.entry(part.affine.key()).or_default() += 1;
        }
        // The simplifier would merge a product of plain exponentials again.
        let bindings: Bindings = (candidates.into_iter())
            .filter(|(_, parts)| parts.iter().all(|part| use_counts[&part.affine.key()] >= MIN_USE_COUNT))
            .map(|(node, [a, b])| (node, (a.unary(Unary::CheckedExp) * b.unary(Unary::CheckedExp)).affine))
            .collect();
        self.substitute(&bindings)
    }
}

/// The two summands of the exponent of `node`. Neither may be positive, so no factor underflows before the product does.
fn split_exponent(node: Expr<'_>) -> Option<[Expr<'_>; 2]> {
    let exponent = (node.op()? == Op::Unary(Unary::Exp))
        .then(|| node.operand(0))
        .filter(|exponent| exponent.affine.offset == 0.0)?;
    let is_pair = |sum: &Expr| sum.op() == Some(Op::Sum) && sum.affine.offset == 0.0 && sum.operands().len() == 2;
    let (multiplier, sum) = match (exponent.op()?, &exponent.operands()[..]) {
        (Op::Mul, &[left, right]) if is_pair(&right) => (left * exponent.affine.scale, right),
        (Op::Mul, &[left, right]) => (right * exponent.affine.scale, left),
        _ => (node.constant(1.0), exponent),
    };
    let parts = is_pair(&sum).then(|| [0, 1].map(|index| multiplier * (sum.operand(index) * sum.affine.scale)))?;
    parts.iter().all(|part| part.interval().upper <= 0.0).then_some(parts)
}
