//! The operands of nodes: affine functions of one node.

/// The index of a node in its arena. Operands always precede their users.
pub type NodeId = u32;

/// The hashable form of an [`AffineValue`]: its node, and the bits of its scale and offset.
pub type AffineKey = (NodeId, u64, u64);

/// `scale × node + offset`, or a constant. Data are thus coefficients, and need no nodes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AffineValue {
    /// The node, or [`AffineValue::NO_NODE`] for a constant.
    pub node: NodeId,
    /// Finite, and 0 for constants only.
    pub scale: f64,
    /// Finite, except in a constant.
    pub offset: f64,
}

impl AffineValue {
    /// The `node` of a constant.
    pub const NO_NODE: NodeId = NodeId::MAX;

    /// Creates a constant.
    #[inline]
    pub const fn constant(value: f64) -> Self {
        Self { node: Self::NO_NODE, scale: 0.0, offset: value }
    }

    /// Refers to `node` with scale 1 and offset 0.
    #[inline]
    pub const fn from_node(node: NodeId) -> Self {
        Self { node, scale: 1.0, offset: 0.0 }
    }

    /// The value, if this is a constant.
    #[inline]
    pub fn value(self) -> Option<f64> {
        (self.node == Self::NO_NODE).then_some(self.offset)
    }

    /// A key that is equal for identical values, NaN included. Adding 0 normalizes an offset of −0.
    #[inline]
    pub fn key(self) -> AffineKey {
        (self.node, self.scale.to_bits(), (self.offset + 0.0).to_bits())
    }
}
