//! The terms of the loss that `train tpt` minimises. A new one is a file here, and its name in the list below.

use std::collections::{BTreeMap, BTreeSet};

use tch::Tensor;

use super::{Tpt, TptBatch};
use crate::models::{Losses, Mode, transformer::Output};

/// Declares each term's module, and lists its `TERM`.
macro_rules! terms {
    ($($term:ident),*) => {
        $(mod $term;)*
        pub const TERMS: &[Term] = &[$($term::TERM),*];
    };
}

terms!(next_word, attention, treereg);

pub struct Term {
    /// In snake case. The metrics have it as `NAME_loss`.
    pub name: &'static str,
    /// The layers, from 0, whose states it reads.
    pub states_of: fn(&Tpt) -> Vec<usize>,
    /// Its weight, and a scalar: this micro-batch's share of the batch's mean. `None` where it does not apply.
    /// It must read no value from the device.
    pub loss: fn(&Pass) -> Option<(f64, Tensor)>,
}

/// A micro-batch, and what the backbone has made of it.
pub struct Pass<'a> {
    pub model: &'a Tpt<'a>,
    pub batch: &'a TptBatch,
    pub mode: Mode,
    /// Its `states` are those of the term's own layers, and its `attention` that of the planted ones.
    pub output: &'a Output,
}

pub fn losses(model: &Tpt, batch: &TptBatch, mode: Mode) -> Losses {
    let layers_of = |term: &Term| (term.states_of)(model);
    let layers = Vec::from_iter(BTreeSet::from_iter(TERMS.iter().flat_map(layers_of)));
    let planted = batch.targets.as_ref().map_or(&[][..], |targets| &targets.planting.layers);
    let mut output = model.transformer.forward(&batch.packed, planted, &layers, mode);
    let states = BTreeMap::from_iter(layers.into_iter().zip(std::mem::take(&mut output.states)));
    let (mut weighted, mut terms) = (Vec::new(), Vec::new());
    for term in TERMS {
        output.states = layers_of(term).iter().map(|layer| states[layer].shallow_clone()).collect();
        if let Some((weight, value)) = (term.loss)(&Pass { model, batch, mode, output: &output }) {
            weighted.push(if weight == 1.0 { value.shallow_clone() } else { &value * weight });
            terms.push((term.name, value));
        }
    }
    Losses::new(weighted.into_iter().reduce(|sum, term| sum + term).expect("the next word always counts"), terms)
}
