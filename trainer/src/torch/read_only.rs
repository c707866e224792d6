//! Sharing a model between threads, which tch's tensors do not allow by themselves.

use std::panic::RefUnwindSafe;

pub struct ReadOnly<'a, T>(pub &'a T);

// SAFETY: the bounds rule out `Rc` and cells, which leaves tensors as all that keeps `T` from being `Sync`. libtorch lets
// threads read a tensor together, and this type serves only scoring, which writes to no parameter.
unsafe impl<T: Send + RefUnwindSafe> Sync for ReadOnly<'_, T> {}

impl<'a, T> ReadOnly<'a, T> {
    /// A closure that named the field would capture the bare reference.
    pub fn get(&self) -> &'a T {
        self.0
    }
}

impl<T> Clone for ReadOnly<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for ReadOnly<'_, T> {}
