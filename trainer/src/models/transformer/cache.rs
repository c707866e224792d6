//! A Transformer in a search. Each position's keys, values and state lie in a slot, for as long as a hypothesis has it.

use std::{cell::RefCell, rc::Rc};

use tch::{Device, Kind, Tensor};

use super::{Relating, Transformer, by_pair, logits, stored_keys::Keys};
use crate::{
    models::Mode,
    search::{LOGITS_AT_A_TIME, Slot, Slots},
    torch::{PackedWeights, indices, put_rows},
};

/// What passes between two layers then stays in the processor's cache.
const MOVES_IN_A_CPU_PASS: usize = 384;

/// New positions, each with the slots that it attends to.
#[derive(Default)]
pub struct Queries {
    own: Vec<usize>,
    positions: Vec<usize>,
    seen: Vec<usize>,
    ends: Vec<usize>,
    cells: Vec<usize>,
}

impl Queries {
    /// Each key is a slot and its relation, one of `relations`. The query's own comes first.
    pub fn add(&mut self, position: usize, relations: usize, keys: impl Iterator<Item = (usize, usize)>) {
        let first = self.seen.len();
        for (slot, relation) in keys {
            self.seen.push(slot);
            self.cells.extend((relations > 0).then_some(self.own.len() * relations + relation));
        }
        self.own.push(self.seen[first]);
        self.positions.push(position);
        self.ends.push(self.seen.len());
    }
}

struct Store {
    /// For each layer, [slot, 2 * attention width].
    keys_and_values: Vec<Tensor>,
    hidden: Tensor,
    /// [slot, 1]: the logarithm of the sum over the tokens' exponentiated logits.
    token_normalizers: Tensor,
}

pub struct Cache<'a> {
    transformer: &'a Transformer,
    pub mode: Mode,
    /// The first rows of the head are the tokens'.
    tokens: i64,
    /// On a CPU, those rows laid out once, and a bias of zeros.
    packed_tokens: Option<(PackedWeights, Tensor)>,
    store: RefCell<Store>,
    slots: Slots,
}

impl<'a> Cache<'a> {
    pub fn new(transformer: &'a Transformer, tokens: usize, mode: Mode) -> Self {
        let (spec, device) = (transformer.spec, transformer.device());
        let empty = |width| Tensor::zeros([0, width], (Kind::Float, device));
        let keys_and_values = (0..spec.layers).map(|_| empty(2 * spec.attention_width)).collect();
        let rows = transformer.backbone.head().detach().narrow(0, 0, tokens as i64);
        let packed_tokens = mode.of_a_searchs_vocabulary(device).packed(&rows);
        Self {
            transformer,
            // Packed layers round their own operands, so nothing between them need be converted.
            mode: if mode.kernels(device).can_pack(device) { Mode::Measure } else { mode },
            tokens: tokens as i64,
            packed_tokens: packed_tokens.map(|packed| (packed, rows.select(1, 0).zeros_like())),
            store: RefCell::new(Store { keys_and_values, hidden: empty(spec.width), token_normalizers: empty(1) }),
            slots: Slots::default(),
        }
    }

    pub fn device(&self) -> Device {
        self.transformer.device()
    }

    pub fn moves_in_a_pass(&self) -> usize {
        if self.packed_tokens.is_some() { MOVES_IN_A_CPU_PASS } else { usize::MAX }
    }

    pub fn take_slots(&self, count: usize) -> impl FnMut() -> Rc<Slot> + use<> {
        let Store { keys_and_values, hidden, token_normalizers } = &mut *self.store.borrow_mut();
        let mut slots = self.slots.take(count, keys_and_values.iter_mut().chain([hidden, token_normalizers]));
        move || Rc::new(slots.pop().expect("each position has been counted"))
    }

    /// [query, width], from embedded `inputs`. A layer stores all its keys before any query attends, so one query can see another.
    pub fn read(&self, inputs: &Tensor, queries: Queries, relating: Relating) -> Tensor {
        let (Queries { own, positions, seen, ends, cells }, device) = (queries, self.device());
        let (keys, spec) = (Keys::new(&seen, &[vec![0], ends].concat(), device), self.transformer.spec);
        // What outgrows the context is still computed, since the search mostly drops it.
        let positions = indices(positions.into_iter().map(|position| position.min(spec.context - 1)), device);
        let (own, cells, store) = (indices(own, device), indices(cells, device), &mut *self.store.borrow_mut());
        let mut attend = |layer: usize, qkv: Tensor, bare: &Tensor| {
            let (qkv, table) = relating(layer, qkv.to_kind(Kind::Float), bare);
            let (stored, bias) = (&mut store.keys_and_values[layer], table.map(|table| by_pair(&table, &cells)));
            put_rows(stored, &own, &qkv.narrow(1, spec.attention_width, 2 * spec.attention_width));
            keys.attend(&qkv.narrow(1, 0, spec.attention_width), stored, bias.as_ref(), spec.heads)
        };
        let hidden = self.transformer.backbone.states([inputs, &positions], &[], self.mode, &mut attend).hidden;
        put_rows(&mut store.hidden, &own, &hidden);
        hidden
    }

    /// [slot, width], of positions that have been read.
    pub fn hidden(&self, slots: &Tensor) -> Tensor {
        self.store.borrow().hidden.index_select(0, slots)
    }

    /// [slot, 1]: one logit for all tokens together, from the slots' `hidden` states. It is kept for `token_logs`.
    pub fn normalize(&self, slots: &Tensor, hidden: &Tensor) -> Tensor {
        let of_portion = |hidden: &Tensor| {
            logits(hidden, &self.transformer.backbone.head().narrow(0, 0, self.tokens)).logsumexp(1, true)
        };
        let normalizers = match &self.packed_tokens {
            Some((packed, zeros)) => packed.log_normalizers(hidden, zeros),
            None => {
                let portions = hidden.split(LOGITS_AT_A_TIME.div_ceil(self.tokens as usize) as i64, 0);
                Tensor::cat(&Vec::from_iter(portions.iter().map(of_portion)), 0)
            }
        };
        put_rows(&mut self.store.borrow_mut().token_normalizers, slots, &normalizers);
        normalizers
    }

    /// [query, 1]: each token's log probability among the tokens, after its slot.
    pub fn token_logs(&self, slots_and_tokens: impl Iterator<Item = (usize, usize)>) -> Tensor {
        let (slots, tokens): (Vec<_>, Vec<_>) = slots_and_tokens.unzip();
        let [slots, tokens] = [slots, tokens].map(|list| indices(list, self.device()));
        let rows = self.transformer.backbone.head().index_select(0, &tokens);
        let logits = (self.hidden(&slots) * rows).sum_dim_intlist(1, true, None);
        logits - self.store.borrow().token_normalizers.index_select(0, &slots)
    }
}
