//! A stack that is shared and never copied: pushing makes a new top, and leaves the old one as it was.

use std::rc::Rc;

pub struct Chain<T>(Option<Rc<Link<T>>>);

struct Link<T> {
    value: T,
    below: Chain<T>,
}

impl<T> Chain<T> {
    pub fn pushed(&self, value: T) -> Self {
        Self(Some(Rc::new(Link { value, below: self.clone() })))
    }

    /// The top, and all that lies below it.
    pub fn split(&self) -> Option<(&T, &Self)> {
        self.0.as_ref().map(|link| (&link.value, &link.below))
    }

    /// What is left once the top has been taken off for as long as it is `taken`.
    pub fn below(&self, taken: impl Fn(&T) -> bool) -> &Self {
        let mut rest = self;
        while let Some((_, below)) = rest.split().filter(|(top, _)| taken(top)) {
            rest = below;
        }
        rest
    }

    /// From the top down.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        std::iter::successors(self.split(), |(_, below)| below.split()).map(|(value, _)| value)
    }
}

impl<T: Copy> Chain<T> {
    /// From the bottom up.
    pub fn to_vec(&self) -> Vec<T> {
        let mut values = Vec::from_iter(self.iter().copied());
        values.reverse();
        values
    }
}

impl<T> Default for Chain<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Clone for Chain<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// A loop, since recursing down a long chain would overflow the call stack.
impl<T> Drop for Chain<T> {
    fn drop(&mut self) {
        while let Some(mut link) = self.0.take().and_then(Rc::into_inner) {
            self.0 = link.below.0.take();
        }
    }
}
