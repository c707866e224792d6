//! A Transformer over actions, one action at a time, for many hypotheses at once.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use espalier_corpus::run::Order;
use tch::{Device, Kind, Tensor};

use super::{
    ActionLm,
    cache::Keys,
    context::{Context, Read, Symbols},
};
use crate::{
    models::{Mode, actions::Action, gpt2::logits},
    search::{LOGITS_AT_A_TIME, Slot, Slots, Stepper},
    torch::{Panels, indices, numbers},
};

/// What passes between two layers then stays in the cache.
const MOVES_IN_A_CPU_PASS: usize = 384;

pub struct State {
    context: Context<Rc<Slot>>,
    /// That of the symbol which predicts the next action.
    slot: Rc<Slot>,
    actions: Box<[f32]>,
    /// The logarithm of the sum over the tokens' exponentiated logits.
    token_normalizer: f32,
}

struct Store {
    /// For each layer, [slot, 2 * width].
    keys_and_values: Vec<Tensor>,
    hidden: Tensor,
}

pub struct ActionStepper<'a> {
    model: &'a ActionLm,
    symbols: Symbols,
    actions: Vec<Action>,
    start_id: u32,
    /// On a CPU, the tokens' rows of the embedding, laid out once.
    token_panels: Option<Panels>,
    store: RefCell<Store>,
    slots: Slots,
}

fn own_slot(read: &Read<Rc<Slot>>) -> &Rc<Slot> {
    &read.keys().next().expect("every symbol sees itself").1
}

impl<'a> ActionStepper<'a> {
    pub fn new(model: &'a ActionLm, start_id: u32) -> Self {
        let (config, device) = (&model.gpt2.config, model.gpt2.parameters.device());
        let empty = |width| Tensor::zeros([0, width], (Kind::Float, device));
        let keys_and_values = (0..config.n_layer).map(|_| empty(2 * config.n_embd)).collect();
        Self {
            model,
            symbols: model.config.symbols(),
            actions: Action::all(Order::TopDown, model.config.grammar.labels.len()),
            start_id,
            token_panels: (device == Device::Cpu)
                .then(|| Panels::new(&model.gpt2.wte.detach().narrow(0, 0, model.config.symbols().tokens as i64))),
            store: RefCell::new(Store { keys_and_values, hidden: empty(config.n_embd) }),
            slots: Slots::default(),
        }
    }

    fn take_slots(&self, count: usize) -> impl FnMut() -> Rc<Slot> + use<> {
        let Store { keys_and_values, hidden } = &mut *self.store.borrow_mut();
        let mut slots = self.slots.take(count, keys_and_values.iter_mut().chain([hidden]));
        move || Rc::new(slots.pop().expect("each symbol has been counted"))
    }

    /// [read, width]. A layer stores all its keys before any query attends, so a close's two copies share a pass.
    fn hidden(&self, reads: &[Read<Rc<Slot>>]) -> Tensor {
        let (gpt2, family, device) = (&self.model.gpt2, self.symbols.family, self.model.gpt2.parameters.device());
        let (mut seen, mut bounds, mut cells) = (Vec::new(), vec![0], Vec::new());
        for (query, read) in reads.iter().enumerate() {
            for (key, slot) in read.keys() {
                seen.push(slot.row);
                cells.extend(
                    (family.relations() > 0).then(|| self.symbols.cell(query, family.relation(&read.view, *key))),
                );
            }
            bounds.push(seen.len());
        }
        let (keys, cells) = (Keys::new(&seen, &bounds, device), indices(cells, device));
        let inputs = indices(reads.iter().map(|read| read.view.row), device);
        // What outgrows the context is still computed, since the search mostly drops it.
        let positions = indices(reads.iter().map(|read| read.view.place.position.min(gpt2.context() - 1)), device);
        let own = indices(reads.iter().map(|read| own_slot(read).row), device);
        let (store, width) = (&mut *self.store.borrow_mut(), gpt2.config.n_embd);
        let hidden = gpt2.layers(&inputs, &positions, Mode::Measure, |layer, qkv| {
            let (qkv, bias) = self.model.steered(layer, qkv, &cells);
            let stored = store.keys_and_values[layer].index_copy_(0, &own, &qkv.narrow(1, width, 2 * width));
            keys.attend(&qkv.narrow(1, 0, width), &stored, bias.as_ref(), gpt2.config.n_head)
        });
        drop(store.hidden.index_copy_(0, &own, &hidden));
        hidden
    }

    /// [state, 1 + action]: one logit for all tokens together, and then those of the opens and closes.
    fn action_logits(&self, hidden: &Tensor) -> Tensor {
        let (wte, tokens) = (&self.model.gpt2.wte, self.symbols.tokens as i64);
        let of_portion = |hidden: &Tensor| logits(hidden, &wte.narrow(0, 0, tokens)).logsumexp(1, true);
        let of_tokens = match &self.token_panels {
            Some(panels) => panels.log_normalizers(hidden),
            None => Tensor::cat(
                &Vec::from_iter(
                    hidden.split(LOGITS_AT_A_TIME.div_ceil(self.symbols.tokens) as i64, 0).iter().map(of_portion),
                ),
                0,
            ),
        };
        Tensor::cat(&[of_tokens, logits(hidden, &wte.slice(0, tokens, None, 1))], 1)
    }

    fn pass(&self, moves: &[(Rc<State>, Action)]) -> Vec<Rc<State>> {
        let mut slot = self.take_slots(moves.iter().map(|&(_, action)| self.symbols.roles(action).len()).sum());
        let (mut contexts, mut reads) = (Vec::new(), Vec::new());
        for (state, action) in moves {
            let mut context = state.context.clone();
            context.read(&self.symbols, *action, &mut slot, &mut reads);
            contexts.push(context);
        }
        self.states(contexts, &reads)
    }

    /// Each context ends with one of the reads that predict.
    fn states(&self, contexts: Vec<Context<Rc<Slot>>>, reads: &[Read<Rc<Slot>>]) -> Vec<Rc<State>> {
        let predicting = || reads.iter().enumerate().filter(|(_, read)| read.view.predicts);
        let rows = indices(predicting().map(|(row, _)| row), self.model.gpt2.parameters.device());
        let logits = self.action_logits(&self.hidden(reads).index_select(0, &rows));
        let (normalizers, logs) = (numbers(&logits.select(1, 0).contiguous()), numbers(&logits.log_softmax(1, None)));
        let predictions = logs.chunks(1 + self.symbols.actions()).zip(normalizers);
        let state = |((context, (_, read)), (logs, token_normalizer)): ((Context<_>, _), (&[f32], _))| {
            let column =
                |&action| (1 + self.symbols.row(action, context.innermost_label())).saturating_sub(self.symbols.tokens);
            let actions = self.actions.iter().map(|action| logs[column(action)]).collect();
            Rc::new(State { slot: own_slot(read).clone(), actions, token_normalizer, context })
        };
        contexts.into_iter().zip(predicting()).zip(predictions).map(state).collect()
    }
}

impl Stepper for ActionStepper<'_> {
    type State = Rc<State>;

    fn begin(&self) -> Self::State {
        let (context, read) = Context::start(self.start_id as usize, self.take_slots(1)());
        self.states(vec![context], &[read]).remove(0)
    }

    fn advance(&self, moves: &[(&Self::State, Action)]) -> Vec<Self::State> {
        // Sentences that part at this word make the same moves before it.
        let (mut places, mut moves, asked) = (HashMap::new(), Vec::new(), moves);
        let mut place = |&(state, action): &(&Self::State, Action)| {
            *places.entry((state.slot.row, self.symbols.row(action, 0))).or_insert_with(|| {
                moves.push((state.clone(), action));
                moves.len() - 1
            })
        };
        let places: Vec<usize> = asked.iter().map(&mut place).collect();
        let in_a_pass = if self.token_panels.is_some() { MOVES_IN_A_CPU_PASS } else { usize::MAX };
        let states: Vec<_> = moves.chunks(in_a_pass).flat_map(|moves| self.pass(moves)).collect();
        places.into_iter().map(|place| states[place].clone()).collect()
    }

    /// The start and one open come before them.
    fn most_tokens(&self) -> usize {
        self.model.gpt2.context().saturating_sub(2)
    }

    fn fits(&self, state: &Self::State) -> bool {
        state.context.length <= self.model.gpt2.context()
    }

    fn actions<'a>(&self, state: &'a Self::State) -> &'a [f32] {
        &state.actions
    }

    fn tokens(&self, queries: &[(&Self::State, usize)]) -> Vec<f32> {
        let (wte, device) = (&self.model.gpt2.wte, self.model.gpt2.parameters.device());
        let slots = indices(queries.iter().map(|(state, _)| state.slot.row), device);
        let tokens = wte.index_select(0, &indices(queries.iter().map(|&(_, token)| token), device));
        let logits =
            numbers(&(self.store.borrow().hidden.index_select(0, &slots) * tokens).sum_dim_intlist(1, false, None));
        logits.into_iter().zip(queries).map(|(logit, (state, _))| logit - state.token_normalizer).collect()
    }

    /// The actions' softmax has covered the tokens already.
    fn token_bounds(&self, queries: &[(&Self::State, usize)]) -> Vec<f32> {
        self.tokens(queries)
    }
}
