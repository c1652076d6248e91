//! The expression graph: an arena of nodes, and the caches that go with it.

use std::any::Any;
use std::cell::{Cell, Ref, RefCell};

use rustc_hash::FxHashMap;

use crate::affine::AffineKey;
use crate::{AffineValue, Interval, NodeArena, NodeId};

/// A hash-consed directed acyclic graph of expressions. It is shared by the [`Expr`](crate::Expr)s built in it.
#[derive(Default)]
pub struct ExprGraph {
    pub(crate) arena: RefCell<NodeArena>,
    /// Scratch arrays with one entry per node. Subgraphs reuse them, so that a small one is cheap in a large graph.
    pub(crate) index_buffer_pool: RefCell<Vec<Vec<u32>>>,
    /// The simplified logarithm of each value whose logarithm has been built.
    pub(crate) logarithm_cache: RefCell<FxHashMap<AffineKey, AffineValue>>,
    /// The last serial number issued to a random variate.
    pub(crate) variate_count: Cell<u32>,
}

impl ExprGraph {
    /// Borrows the nodes. Building an expression while the borrow is alive panics.
    #[inline]
    pub fn arena(&self) -> Ref<'_, NodeArena> {
        self.arena.borrow()
    }

    /// The number of nodes, which is the [`NodeId`] of the next one.
    pub fn node_count(&self) -> usize {
        self.arena().nodes.len()
    }

    /// The number of nodes and operands, which measures both memory use and construction cost.
    pub fn size(&self) -> usize {
        let arena = self.arena();
        arena.nodes.len() + arena.operands.len()
    }

    /// Calls `action` on this graph's one value of type `T`, which may hold node indices. It must not use the graph.
    pub fn with_cache<T: Any + Default + Send, R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        let caches = &mut self.arena.borrow_mut().caches;
        if !caches.iter().any(|cache| cache.is::<T>()) {
            caches.push(Box::new(T::default()));
        }
        action(caches.iter_mut().find_map(|cache| cache.downcast_mut()).expect("it was just added"))
    }

    /// Records that the sum `node` always equals `value`, so that building it again returns a constant.
    pub fn assume_constant(&self, node: NodeId, value: f64) {
        self.arena.borrow_mut().nodes[node as usize].interval = Interval::new(value, value);
    }
}
