//! The RNNG one action at a time, for many hypotheses at once.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
};

use espalier_syntax::transitions::{Action, TransitionSystem};
use tch::{Device, Kind, Tensor};

use super::{
    Composer, Layers, Rnng,
    attention::{Closing, Closings},
    composition::Phrases,
    layers::{Affine, Linear},
    stack::{self, Stack},
};
use crate::{
    models::Mode,
    search::{Slot, Slots, Stepper, distinct},
    torch::{Download, Downloads, indices, put_rows},
};

/// The commonest tokens hold most of the probability, so a softmax over them alone bounds the whole one closely.
const COMMON_TOKENS: i64 = 256;

/// What every live stack item holds, as tensors of [slot, width].
struct Store {
    vectors: Tensor,
    /// Each layer's states and memories.
    cells: [[Tensor; 2]; 2],
    hidden: Tensor,
}

impl Store {
    fn tensors(&mut self) -> impl Iterator<Item = &mut Tensor> {
        [&mut self.vectors, &mut self.hidden].into_iter().chain(self.cells.as_flattened_mut())
    }
}

/// Items with the same content have the same vector, whatever lies below them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Content {
    /// A label or the start, by its row of the fixed vectors.
    Fixed(usize),
    Token(usize),
    /// By the number of compositions before it.
    Phrase(usize),
}

pub struct Item {
    slot: Slot,
    content: Content,
    actions: Download,
}

pub struct RnngStepper {
    layers: Layers,
    system: &'static dyn TransitionSystem,
    device: Device,
    /// The labels' embeddings and then the start's, with their shares of the first layer's gates.
    fixed_vectors: Tensor,
    fixed_inputs: Tensor,
    common_tokens: Linear,
    store: RefCell<Store>,
    slots: Slots,
    /// Each holds a label's vector, from which a composition starts.
    label_slots: Vec<Slot>,
    composed: Cell<usize>,
    downloads: Downloads,
}

impl RnngStepper {
    pub fn new(rnng: &Rnng, mode: Mode) -> Self {
        let _no_gradients = tch::no_grad_guard();
        let (layers, device, Affine { weight, bias }) = (rnng.layers(mode), rnng.parameters.device(), &rnng.vocabulary);
        let fixed_vectors = Tensor::cat(&[&rnng.labels, &rnng.start.unsqueeze(0)], 0);
        let (_, common) = bias.topk(COMMON_TOKENS.min(bias.size()[0]), 0, true, false);
        let empty = || Tensor::zeros([0, rnng.config.width], (Kind::Float, device));
        let mut store = Store { vectors: empty(), cells: [[empty(), empty()], [empty(), empty()]], hidden: empty() };
        let slots = Slots::default();
        let label_slots = slots.take(rnng.config.grammar.labels.len(), store.tensors());
        put_rows(&mut store.vectors, &indices(label_slots.iter().map(|slot| slot.row), device), &rnng.labels);
        Self {
            system: rnng.config.grammar.order.system(),
            device,
            fixed_inputs: layers.stack[0].input.forward(&fixed_vectors),
            fixed_vectors,
            common_tokens: Affine { weight: weight.index_select(0, &common), bias: bias.index_select(0, &common) }
                .ready(mode.of_a_searchs_vocabulary(device)),
            store: RefCell::new(store),
            slots,
            label_slots,
            composed: Cell::default(),
            downloads: Downloads::default(),
            layers,
        }
    }

    /// Item i lies on the slot `below[i]`. Its vector is a row of the fixed vectors and then the `new` ones.
    fn items(&self, below: Vec<usize>, vectors: Vec<(usize, Content)>, new: &Tensor) -> Vec<Item> {
        let (rows, contents): (Vec<_>, Vec<_>) = vectors.into_iter().unzip();
        let slots = self.slots.take(below.len(), self.store.borrow_mut().tensors());
        let (store, Layers { stack, top, actions, .. }) = (&mut *self.store.borrow_mut(), &self.layers);
        let (parents, parent_rows) = distinct(below.into_iter());
        let [parents, parent_rows, rows, targets] =
            [&parents, &parent_rows, &rows, &slots.iter().map(|slot| slot.row).collect()]
                .map(|list| indices(list.iter().copied(), self.device));
        let keep = |part: &mut Tensor, values: &Tensor| put_rows(part, &targets, values);
        keep(&mut store.vectors, &Tensor::cat(&[&self.fixed_vectors, new], 0).index_select(0, &rows));
        let mut step = |layer: usize, inputs: &Tensor, input_rows: &Tensor| {
            let earlier = store.cells[layer].each_ref().map(|part| part.index_select(0, &parents));
            let [states, memories] = stack[layer].step(inputs, input_rows, &earlier, &parent_rows);
            keep(&mut store.cells[layer][0], &states);
            keep(&mut store.cells[layer][1], &memories);
            states
        };
        let lower = step(0, &Tensor::cat(&[&self.fixed_inputs, &stack[0].input.forward(new)], 0), &rows);
        let upper = step(1, &stack[1].input.forward(&lower), &indices(0..slots.len(), self.device));
        let hidden = top.forward(&upper).relu();
        keep(&mut store.hidden, &hidden);
        let log_probabilities = self.downloads.of_rows(&actions.forward(&hidden).log_softmax(1, None));
        let item = |((slot, content), actions)| Item { slot, content, actions };
        slots.into_iter().zip(contents).zip(log_probabilities).map(item).collect()
    }

    fn compose(&self, phrases: Vec<Closing>) -> Tensor {
        let Store { vectors, cells, .. } = &*self.store.borrow();
        match &self.layers.composer {
            Composer::Lstm(composer) => {
                let chains = phrases
                    .into_iter()
                    .map(|phrase| [vec![self.label_slots[phrase.label].row], phrase.children].concat());
                composer.compose(&Phrases::new(&Vec::from_iter(chains), self.device), vectors, 0.0)
            }
            Composer::Attention(attention) => {
                attention.compose(&Closings::new(&phrases, self.device), vectors, &cells[1][0])
            }
        }
    }

    /// [query]: each token's logit, less the logarithm of the sum over the tokens that `among` has.
    fn log_shares(&self, queries: &[(&Stack<Item>, usize)], among: &Linear) -> Download {
        let slots = indices(queries.iter().map(|(state, _)| stack::top(state).slot.row), self.device);
        let tokens = indices(queries.iter().map(|&(_, token)| token), self.device);
        let (hidden, Linear { weight, bias, .. }) =
            (self.store.borrow().hidden.index_select(0, &slots), &self.layers.vocabulary);
        let logits =
            (&hidden * weight.index_select(0, &tokens)).sum_dim_intlist(1, false, None) + bias.index_select(0, &tokens);
        self.downloads.of_all(&(logits - among.log_normalizers(&hidden).squeeze_dim(1)).clamp_max(0.0))
    }
}

impl Stepper for RnngStepper {
    type State = Stack<Item>;

    fn begin(&self) -> Self::State {
        let start = self.fixed_vectors.size()[0] as usize - 1;
        // The state before the start is zeros.
        let empty = self.slots.take(1, self.store.borrow_mut().tensors()).remove(0);
        self.store.borrow_mut().tensors().for_each(|tensor| drop(tensor.get(empty.row as i64).zero_()));
        let items =
            self.items(vec![empty.row], vec![(start, Content::Fixed(start))], &self.fixed_vectors.narrow(0, 0, 0));
        items.into_iter().fold(Stack::default(), |stack, item| stack.pushed((None, item)))
    }

    fn advance(&self, moves: &[(&Self::State, Action)]) -> Vec<Self::State> {
        let (tokens, token_places) = distinct(moves.iter().filter_map(|(_, action)| action.token()));
        let (mut token_places, first_token) = (token_places.into_iter(), self.fixed_vectors.size()[0] as usize);
        let (mut rests, mut rows, mut phrases) = (Vec::new(), Vec::new(), Vec::new());
        // Hypotheses that differ only further down close the same phrase, which is composed once.
        let (mut phrase_places, reads_the_top) =
            (HashMap::new(), matches!(self.layers.composer, Composer::Attention(_)));
        for &(state, action) in moves {
            let (rest, row) = match action {
                Action::Open { label } => (state, (label, Content::Fixed(label))),
                Action::Close | Action::LeftArc | Action::RightArc | Action::Root => {
                    let stack::Closed { label, children, rest, .. } = stack::close(state, action, self.system);
                    let (top, contents) =
                        (stack::top(state).slot.row, Vec::from_iter(children.iter().map(|item| item.content)));
                    let place =
                        *phrase_places.entry((label, contents, reads_the_top.then_some(top))).or_insert_with(|| {
                            let children = children.iter().map(|item| item.slot.row).collect();
                            phrases.push(Closing { label, children, top });
                            phrases.len() - 1
                        });
                    (rest, (first_token + tokens.len() + place, Content::Phrase(self.composed.get() + place)))
                }
                _ => {
                    let place = token_places.next().expect("nothing follows the final action");
                    (state, (first_token + place, Content::Token(tokens[place])))
                }
            };
            rests.push(rest);
            rows.push(row);
        }
        self.composed.update(|count| count + phrases.len());
        let mut new = vec![self.layers.vocabulary.weight.index_select(0, &indices(tokens, self.device))];
        new.extend((!phrases.is_empty()).then(|| self.compose(phrases)));
        let items =
            self.items(rests.iter().map(|rest| stack::top(rest).slot.row).collect(), rows, &Tensor::cat(&new, 0));
        rests
            .iter()
            .zip(moves)
            .zip(items)
            .map(|((rest, (_, action)), item)| rest.pushed((Some(*action), item)))
            .collect()
    }

    fn actions<'a>(&self, state: &'a Self::State) -> &'a [f32] {
        self.downloads.read(&stack::top(state).actions)
    }

    fn tokens(&self, queries: &[(&Self::State, usize)]) -> Download {
        self.log_shares(queries, &self.layers.vocabulary)
    }

    fn token_bounds(&self, queries: &[(&Self::State, usize)]) -> Download {
        self.log_shares(queries, &self.common_tokens)
    }

    /// `tokens` would sum over the vocabulary for each of them.
    fn all_tokens(&self, state: &Self::State, count: usize) -> Download {
        let Linear { weight, bias, .. } = &self.layers.vocabulary;
        let logits = weight.mv(&self.store.borrow().hidden.get(stack::top(state).slot.row as i64)) + bias;
        self.downloads.of_all(&logits.log_softmax(0, None).narrow(0, 0, count as i64))
    }

    fn downloads(&self) -> &Downloads {
        &self.downloads
    }

    fn waits_are_costly(&self) -> bool {
        self.device != Device::Cpu
    }
}
