//! Rows of a model's tensors, lent to the states that some hypothesis still has.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
};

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
pub fn distinct(values: impl Iterator<Item = usize>) -> (Vec<usize>, Vec<usize>) {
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
