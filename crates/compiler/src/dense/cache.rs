//! The factorisations of one matrix that are in use, shared by all programs and threads.
//!
//! A factorisation is a pure function of its key, so no result depends on whether it was found here.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use essaim_dense::{Factorization, FactorizationKind};

pub struct CacheEntry {
    kind: FactorizationKind,
    /// The inputs of the matrix, then the curvatures.
    key: Vec<f64>,
    pub factors: Factorization,
}

impl CacheEntry {
    pub fn has_key(&self, kind: FactorizationKind, key: &[f64]) -> bool {
        self.kind == kind && self.key.iter().map(|value| value.to_bits()).eq(key.iter().map(|value| value.to_bits()))
    }
}

/// An entry stays while a kernel holds it, and its memory is reused afterwards.
#[derive(Default)]
pub struct FactorizationCache(Mutex<Vec<Arc<CacheEntry>>>);

impl FactorizationCache {
    fn lock_entries(&self) -> MutexGuard<'_, Vec<Arc<CacheEntry>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn find_entry(&self, kind: FactorizationKind, key: &[f64]) -> Option<Arc<CacheEntry>> {
        self.lock_entries().iter().rfind(|entry| entry.has_key(kind, key)).cloned()
    }

    /// Adds the factorisation that `compute` writes.
    pub fn insert_entry(
        &self,
        kind: FactorizationKind,
        key: &[f64],
        compute: impl FnOnce(&mut Factorization),
    ) -> Arc<CacheEntry> {
        let unused = self.lock_entries().extract_if(.., |entry| Arc::strong_count(entry) == 1).next();
        let mut factors = unused.and_then(Arc::into_inner).map(|entry| entry.factors).unwrap_or_default();
        compute(&mut factors);
        let entry = Arc::new(CacheEntry { kind, key: key.to_vec(), factors });
        self.lock_entries().push(entry.clone());
        entry
    }
}
