//! Rows of a model's tensors, lent to the states that some hypothesis still has.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    hash::Hash,
    rc::Rc,
};

use espalier_syntax::transitions::Action;
use tch::Tensor;

/// It is given back when it is dropped.
pub struct Slot {
    pub row: usize,
    free: Rc<RefCell<Vec<usize>>>,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.free.borrow_mut().push(self.row);
    }
}

#[derive(Default)]
pub struct Slots {
    free: Rc<RefCell<Vec<usize>>>,
    capacity: Cell<usize>,
}

impl Slots {
    /// Where too few are free, the `tensors` grow by rows of zeros.
    pub fn take<'a>(&self, count: usize, tensors: impl IntoIterator<Item = &'a mut Tensor>) -> Vec<Slot> {
        let (mut free, capacity) = (self.free.borrow_mut(), self.capacity.get());
        if free.len() < count {
            let added = count.max(capacity / 2);
            tensors.into_iter().for_each(|tensor| *tensor = tensor.constant_pad_nd([0, 0, 0, added as i64]));
            free.extend(capacity..capacity + added);
            self.capacity.set(capacity + added);
        }
        let rest = free.len() - count;
        free.drain(rest..).map(|row| Slot { row, free: self.free.clone() }).collect()
    }
}

/// The distinct values, and each value's place among them.
pub fn distinct<T: Copy + Eq + Hash>(values: impl Iterator<Item = T>) -> (Vec<T>, Vec<usize>) {
    let (mut seen, mut distinct) = (HashMap::new(), Vec::new());
    let mut place = |value| {
        *seen.entry(value).or_insert_with(|| {
            distinct.push(value);
            distinct.len() - 1
        })
    };
    let places = values.map(&mut place).collect();
    (distinct, places)
}

/// The states after the moves, with each distinct move made once: sentences that part at a word make the same ones before it.
pub fn once_each<S>(moves: &[(&Rc<S>, Action)], make: impl FnOnce(&[(&Rc<S>, Action)]) -> Vec<Rc<S>>) -> Vec<Rc<S>> {
    let (_, places) = distinct(moves.iter().map(|&(state, action)| (Rc::as_ptr(state), action)));
    let mut firsts = Vec::new();
    for (&one, &place) in moves.iter().zip(&places) {
        firsts.extend((place == firsts.len()).then_some(one));
    }
    let states = make(&firsts);
    places.into_iter().map(|place| states[place].clone()).collect()
}
