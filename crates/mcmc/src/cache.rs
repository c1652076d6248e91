//! Buffers and compiled programs that belong to one thread.

use std::fmt;

/// A lazily built value. It is neither cloned nor serialized, so it must not affect later draws.
pub(crate) struct Cache<T>(pub Option<T>);

impl<T> Cache<T> {
    pub fn get_or_init(&mut self, build: impl FnOnce() -> T) -> &mut T {
        self.0.get_or_insert_with(build)
    }
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self(None)
    }
}

impl<T> fmt::Debug for Cache<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Cache")
    }
}
