//! A proof of concavity by the composition rules of disciplined convex programming (Grant, Boyd and Ye 2006).

use crate::{AffineValue, Expr, NodeId, Op, Subgraph, Unary};

#[derive(Clone, Copy, PartialEq, Eq)]
struct Curvature {
    is_convex: bool,
    is_concave: bool,
}

const AFFINE: Curvature = Curvature { is_convex: true, is_concave: true };

impl Curvature {
    fn negate(self) -> Self {
        Self { is_convex: self.is_concave, is_concave: self.is_convex }
    }

    fn add(self, other: Self) -> Self {
        Self { is_convex: self.is_convex && other.is_convex, is_concave: self.is_concave && other.is_concave }
    }
}

impl Expr<'_> {
    /// Whether this is provably concave in `leaves`, at any values of the other inputs.
    pub fn is_concave(self, leaves: &[NodeId]) -> bool {
        let slice = self.graph.slice_between(leaves, &[self]);
        let mut curvatures = vec![AFFINE; leaves.len()];
        for &node in &slice.nodes()[leaves.len()..] {
            let curvature = infer_curvature(self.graph.node(node), &slice, &curvatures);
            if !curvature.is_convex && !curvature.is_concave {
                return false;
            }
            curvatures.push(curvature);
        }
        get_curvature(self.affine, &slice, &curvatures).is_concave
    }
}

fn get_curvature(value: AffineValue, slice: &Subgraph, curvatures: &[Curvature]) -> Curvature {
    let curvature = slice.index_of(value.node).map_or(AFFINE, |index| curvatures[index]);
    if value.scale < 0.0 { curvature.negate() } else { curvature }
}

fn infer_curvature(node: Expr, slice: &Subgraph, curvatures: &[Curvature]) -> Curvature {
    let operands = node.operands();
    let get = |operand: &Expr| get_curvature(operand.affine, slice, curvatures);
    let sum = operands.iter().map(get).fold(AFFINE, Curvature::add);
    let convex_if = |is_convex: bool| Curvature { is_convex, is_concave: false };
    match node.op() {
        Some(Op::Sum) => sum,
        Some(Op::Mul) => {
            match operands.iter().find(|factor| !slice.contains(factor.affine.node)).map(|factor| factor.interval()) {
                Some(coefficient) if coefficient.lower >= 0.0 => sum,
                Some(coefficient) if coefficient.upper <= 0.0 => sum.negate(),
                Some(_) => sum.add(sum.negate()),
                None => convex_if(false),
            }
        }
        Some(Op::Unary(Unary::Exp | Unary::Softplus) | Op::LogSumExp) => convex_if(sum.is_convex),
        Some(Op::Unary(Unary::Square | Unary::Abs)) => convex_if(sum == AFFINE),
        Some(Op::Unary(Unary::LnPhi)) => convex_if(sum.is_concave).negate(),
        Some(Op::Block(_)) => {
            convex_if(sum == AFFINE && node.block_operation().is_some_and(|block| block.is_concave())).negate()
        }
        Some(Op::BlockOutput(0)) => sum,
        _ => convex_if(false),
    }
}
