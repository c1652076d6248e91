//! The verifier, which checks the invariants of a graph in time linear in its size.

use std::ops::RangeInclusive;

use crate::arena::{hash_input, hash_node};
use crate::{AffineValue, ExprGraph, NodeArena, NodeId, Op, Variate};

/// The first violated invariant of an [`ExprGraph`].
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "the message of each variant documents it and its fields")]
pub enum VerifyError {
    #[error("the operands of %{node} are not stored directly after those of the preceding node")]
    InvalidOperandRange { node: NodeId },
    #[error("%{node} has {operand_count} operands, which is invalid for {op:?}")]
    InvalidArity { node: NodeId, op: Op, operand_count: usize },
    #[error("%{node} uses %{operand}, which does not precede it")]
    UseBeforeDefinition { node: NodeId, operand: NodeId },
    #[error("an operand of %{node} has the invalid scale {scale} or offset {offset}")]
    InvalidCoefficient { node: NodeId, scale: f64, offset: f64 },
    #[error("the sum %{node} needs non-constant operands in ascending order, no offsets and a positive first scale")]
    NonCanonicalSum { node: NodeId },
    #[error("%{node} has {op:?}, which names an unregistered function or an unissued serial number")]
    InvalidOpArgument { node: NodeId, op: Op },
    #[error("%{node} has the invalid interval [{lower}, {upper}]")]
    InvalidInterval { node: NodeId, lower: f64, upper: f64 },
    #[error("the input filter of %{node} does not match the inputs that it depends on")]
    InvalidInputFilter { node: NodeId },
    #[error("the hash-consing index does not map the operation and operands of %{node} to it")]
    NotIndexed { node: NodeId },
    #[error("the hash-consing index has {entry_count} entries, expected {expected_count}")]
    IndexSizeMismatch { entry_count: usize, expected_count: usize },
}

impl ExprGraph {
    /// Checks the invariants that the simplifier, the analyses and the scheduler rely on, in linear time.
    pub fn verify(&self) -> Result<(), VerifyError> {
        let arena = self.arena();
        let (mut next_operand, mut interned_count) = (0, 0);
        for (id, node) in (0..).zip(&arena.nodes) {
            // An input has no operand storage and is not hash-consed.
            let is_interned = node.op != Op::Input;
            let first_operand = node.first_operand as usize;
            let end = first_operand + node.operand_count as usize;
            if end > arena.operands.len() || (is_interned && first_operand != next_operand) {
                return Err(VerifyError::InvalidOperandRange { node: id });
            }
            verify_op(&arena, id, self.variate_count.get())?;
            verify_operands(&arena, id)?;
            verify_analyses(&arena, id)?;
            if is_interned {
                verify_index_entry(&arena, id)?;
                next_operand = end;
                interned_count += 1;
            }
        }
        if arena.index.len() != interned_count {
            return Err(VerifyError::IndexSizeMismatch {
                entry_count: arena.index.len(),
                expected_count: interned_count,
            });
        }
        Ok(())
    }
}

/// Returns the operand counts that are valid for `op`.
fn get_arity(op: Op) -> RangeInclusive<usize> {
    match op {
        Op::Input | Op::Variate(Variate::Uniform | Variate::Normal, _) => 0..=0,
        Op::Unary(_) | Op::BlockOutput(_) | Op::LogIndicator | Op::LogIndicatorPositive => 1..=1,
        Op::Variate(Variate::LnGamma | Variate::Poisson, _) => 1..=1,
        Op::Mul | Op::Div | Op::Pow | Op::Max | Op::FiniteOr | Op::SoftmaxWeight => 2..=2,
        Op::Less | Op::ContinuousLess | Op::LessOrEqual | Op::Equal | Op::Variate(Variate::Binomial, _) => 2..=2,
        Op::LnRisingFactorial | Op::LnRisingFactorialDerivative => 2..=2,
        Op::Select => 3..=3,
        Op::Gather | Op::LnProduct | Op::Call(_) => 1..=usize::MAX,
        Op::Block(_) => 0..=usize::MAX,
        Op::Sum | Op::LogSumExp | Op::BlockAdjoint => 2..=usize::MAX,
        Op::Categorical => 3..=usize::MAX,
        Op::Series(_, numerator_count) => 2 + numerator_count as usize..=usize::MAX,
    }
}

fn verify_op(arena: &NodeArena, node: NodeId, variate_count: u32) -> Result<(), VerifyError> {
    let (op, operand_count) = (arena.op(node), arena.operands(node).len());
    match op {
        _ if !get_arity(op).contains(&operand_count) => Err(VerifyError::InvalidArity { node, op, operand_count }),
        Op::Call(index) if index as usize >= arena.external_functions().len() => {
            Err(VerifyError::InvalidOpArgument { node, op })
        }
        Op::Block(index) if index as usize >= arena.block_operations().len() => {
            Err(VerifyError::InvalidOpArgument { node, op })
        }
        Op::Variate(_, serial) if serial > variate_count => Err(VerifyError::InvalidOpArgument { node, op }),
        _ => Ok(()),
    }
}

fn verify_operands(arena: &NodeArena, node: NodeId) -> Result<(), VerifyError> {
    let operands = arena.operands(node);
    for &AffineValue { node: operand, scale, offset } in operands {
        let is_constant = operand == AffineValue::NO_NODE;
        if !is_constant && operand >= node {
            return Err(VerifyError::UseBeforeDefinition { node, operand });
        }
        let is_valid = if is_constant { scale == 0.0 } else { scale != 0.0 && scale.is_finite() && offset.is_finite() };
        if !is_valid {
            return Err(VerifyError::InvalidCoefficient { node, scale, offset });
        }
    }
    if arena.op(node) == Op::Sum {
        let is_ascending = operands.is_sorted_by(|earlier, later| earlier.node < later.node);
        let is_linear = operands.iter().all(|operand| operand.value().is_none() && operand.offset == 0.0);
        if !is_ascending || !is_linear || operands[0].scale < 0.0 {
            return Err(VerifyError::NonCanonicalSum { node });
        }
    }
    Ok(())
}

/// Checks the interval and the input filter of a node.
fn verify_analyses(arena: &NodeArena, id: NodeId) -> Result<(), VerifyError> {
    let (node, operands) = (&arena.nodes[id as usize], arena.operands(id));
    let (lower, upper) = (node.interval.lower, node.interval.upper);
    // A model with contradictory bounds gives an input an empty interval, which its users inherit.
    let is_empty = |operand: &AffineValue| {
        arena.nodes.get(operand.node as usize).is_some_and(|operand| operand.interval.lower > operand.interval.upper)
    };
    let is_wrongly_empty = lower > upper && node.op != Op::Input && !operands.iter().any(is_empty);
    if lower.is_nan() || upper.is_nan() || is_wrongly_empty {
        return Err(VerifyError::InvalidInterval { node: id, lower, upper });
    }
    let expected_filter = match node.op {
        Op::Input => hash_input(id),
        _ => arena.merge_input_filters(operands),
    };
    if node.input_filter != expected_filter {
        return Err(VerifyError::InvalidInputFilter { node: id });
    }
    Ok(())
}

/// A lookup returns one node, so this also rejects duplicates.
fn verify_index_entry(arena: &NodeArena, node: NodeId) -> Result<(), VerifyError> {
    let (op, operands) = (arena.op(node), arena.operands(node));
    let hash = hash_node(op, operands);
    if hash != arena.nodes[node as usize].hash || arena.find_node(hash, op, operands) != Some(node) {
        return Err(VerifyError::NotIndexed { node });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::VerifyError::*;
    use super::*;
    use crate::Interval;

    /// Builds `%2 = %0 + %1`, `%3 = %0 × %2` and `%4 = exp(%3)`, applies `corrupt`, and returns the error.
    fn verify_corrupted(corrupt: impl FnOnce(&mut NodeArena)) -> VerifyError {
        let graph = ExprGraph::default();
        let [x, y] = [(); 2].map(|()| graph.add_input(Interval::ALL, false));
        ((x + y) * x).exp();
        assert_eq!(graph.verify(), Ok(()));
        corrupt(&mut graph.arena.borrow_mut());
        graph.verify().expect_err("the graph is corrupt")
    }

    #[test]
    fn rejects_operand_range_out_of_bounds() {
        assert_eq!(verify_corrupted(|arena| arena.nodes[4].operand_count = 9), InvalidOperandRange { node: 4 });
        assert_eq!(verify_corrupted(|arena| arena.nodes[4].first_operand = 0), InvalidOperandRange { node: 4 });
    }

    #[test]
    fn rejects_wrong_arity() {
        let expected = InvalidArity { node: 3, op: Op::Select, operand_count: 2 };
        assert_eq!(verify_corrupted(|arena| arena.nodes[3].op = Op::Select), expected);
    }

    #[test]
    fn rejects_use_before_definition() {
        assert_eq!(verify_corrupted(|arena| arena.operands[2].node = 3), UseBeforeDefinition { node: 3, operand: 3 });
    }

    #[test]
    fn rejects_infinite_or_zero_scale() {
        for scale in [f64::INFINITY, 0.0] {
            let expected = InvalidCoefficient { node: 4, scale, offset: 0.0 };
            assert_eq!(verify_corrupted(|arena| arena.operands[4].scale = scale), expected);
        }
    }

    #[test]
    fn rejects_non_canonical_sum() {
        assert_eq!(verify_corrupted(|arena| arena.operands.swap(0, 1)), NonCanonicalSum { node: 2 });
        assert_eq!(verify_corrupted(|arena| arena.operands[1].offset = 1.0), NonCanonicalSum { node: 2 });
        assert_eq!(verify_corrupted(|arena| arena.operands[0].scale = -1.0), NonCanonicalSum { node: 2 });
    }

    #[test]
    fn rejects_unregistered_function_and_unissued_serial_number() {
        for op in [Op::Call(0), Op::Variate(Variate::Poisson, 1)] {
            assert_eq!(verify_corrupted(|arena| arena.nodes[4].op = op), InvalidOpArgument { node: 4, op });
        }
    }

    #[test]
    fn rejects_inverted_or_nan_interval() {
        let error = verify_corrupted(|arena| arena.nodes[3].interval = Interval::new(2.0, 1.0));
        assert_eq!(error, InvalidInterval { node: 3, lower: 2.0, upper: 1.0 });
        let error = verify_corrupted(|arena| arena.nodes[0].interval.lower = f64::NAN);
        assert!(matches!(error, InvalidInterval { node: 0, .. }), "{error}");
    }

    #[test]
    fn rejects_stale_input_filter() {
        assert_eq!(verify_corrupted(|arena| arena.nodes[3].input_filter = 0), InvalidInputFilter { node: 3 });
    }

    #[test]
    fn rejects_inconsistent_index() {
        assert_eq!(verify_corrupted(|arena| arena.index.clear()), NotIndexed { node: 2 });
        assert_eq!(verify_corrupted(|arena| arena.operands[4].scale = 2.0), NotIndexed { node: 4 });
        let error = verify_corrupted(|arena| arena.nodes.truncate(4));
        assert_eq!(error, IndexSizeMismatch { entry_count: 3, expected_count: 2 });
    }

    #[test]
    fn accepts_empty_interval_inherited_from_input() {
        let graph = ExprGraph::default();
        graph.add_input(Interval::new(3.0, 1.0), false).exp();
        graph.add_input(Interval::new(-200.0, -100.0), false).exp_m1();
        assert_eq!(graph.verify(), Ok(()));
    }
}
