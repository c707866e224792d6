//! A Transformer over actions, one action at a time, for many hypotheses at once.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use espalier_syntax::transitions::Action;
use tch::{Device, Kind, Tensor};

use super::{
    ActionLm, Biases,
    cache::Keys,
    context::{Context, Read, Symbols},
};
use crate::{
    models::{
        Mode,
        transformer::{Output, logits},
    },
    search::{LOGITS_AT_A_TIME, Slot, Slots, Stepper},
    torch::{Download, Downloads, PackedWeights, indices, put_rows},
};

/// What passes between two layers then stays in the cache.
const MOVES_IN_A_CPU_PASS: usize = 384;

pub struct State {
    context: Context<Rc<Slot>>,
    /// That of the symbol which predicts the next action.
    slot: Rc<Slot>,
    actions: Download,
}

struct Store {
    /// For each layer, [slot, 2 * width].
    keys_and_values: Vec<Tensor>,
    hidden: Tensor,
    /// [slot, 1]: the logarithm of the sum over the tokens' exponentiated logits.
    token_normalizers: Tensor,
}

pub struct ActionStepper<'a> {
    model: &'a ActionLm,
    symbols: Symbols,
    biases: Biases,
    mode: Mode,
    start_id: u32,
    /// On a CPU, the tokens' rows of the embedding, laid out once, and a bias of zeros.
    packed_tokens: Option<(PackedWeights, Tensor)>,
    store: RefCell<Store>,
    slots: Slots,
    downloads: Downloads,
}

fn own_slot(read: &Read<Rc<Slot>>) -> &Rc<Slot> {
    &read.keys().next().expect("every symbol sees itself").1
}

impl<'a> ActionStepper<'a> {
    pub fn new(model: &'a ActionLm, start_id: u32, mode: Mode) -> Self {
        let (spec, device) = (model.transformer.spec, model.transformer.device());
        let empty = |width| Tensor::zeros([0, width], (Kind::Float, device));
        let keys_and_values = (0..spec.layers).map(|_| empty(2 * spec.width)).collect();
        let tokens = model.transformer.backbone.head().detach().narrow(0, 0, model.config.symbols().tokens as i64);
        let packed_tokens = mode.of_a_searchs_vocabulary(device).packed(&tokens);
        Self {
            model,
            symbols: model.config.symbols(),
            biases: tch::no_grad(|| model.biases()),
            // Packed layers round their own operands, so nothing between them need be converted.
            mode: if mode.kernels(device).can_pack(device) { Mode::Measure } else { mode },
            start_id,
            packed_tokens: packed_tokens.map(|packed| (packed, tokens.select(1, 0).zeros_like())),
            store: RefCell::new(Store { keys_and_values, hidden: empty(spec.width), token_normalizers: empty(1) }),
            slots: Slots::default(),
            downloads: Downloads::default(),
        }
    }

    fn take_slots(&self, count: usize) -> impl FnMut() -> Rc<Slot> + use<> {
        let Store { keys_and_values, hidden, token_normalizers } = &mut *self.store.borrow_mut();
        let mut slots = self.slots.take(count, keys_and_values.iter_mut().chain([hidden, token_normalizers]));
        move || Rc::new(slots.pop().expect("each symbol has been counted"))
    }

    /// [read, width]. A layer stores all its keys before any query attends, so a close's two copies share a pass.
    fn hidden(&self, reads: &[Read<Rc<Slot>>]) -> Tensor {
        let (transformer, family, device) =
            (&self.model.transformer, self.symbols.family, self.model.transformer.device());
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
        let positions =
            indices(reads.iter().map(|read| read.view.place.position.min(transformer.spec.context - 1)), device);
        let own = indices(reads.iter().map(|read| own_slot(read).row), device);
        let (store, width) = (&mut *self.store.borrow_mut(), transformer.spec.width);
        let Output { hidden, .. } =
            transformer.backbone.states([&inputs, &positions], &[], self.mode, &mut |layer, qkv| {
                let (qkv, bias) = self.biases.applied(layer, qkv.to_kind(Kind::Float), &cells);
                let stored = &mut store.keys_and_values[layer];
                put_rows(stored, &own, &qkv.narrow(1, width, 2 * width));
                keys.attend(&qkv.narrow(1, 0, width), stored, bias.as_ref(), transformer.spec.heads)
            });
        put_rows(&mut store.hidden, &own, &hidden);
        hidden
    }

    /// [state, 1 + action]: one logit for all tokens together, and then those of the opens and closes.
    fn action_logits(&self, hidden: &Tensor) -> Tensor {
        let (head, tokens) = (self.model.transformer.backbone.head(), self.symbols.tokens as i64);
        let of_portion = |hidden: &Tensor| logits(hidden, &head.narrow(0, 0, tokens)).logsumexp(1, true);
        let of_tokens = match &self.packed_tokens {
            Some((packed, zeros)) => packed.log_normalizers(hidden, zeros),
            None => Tensor::cat(
                &Vec::from_iter(
                    hidden.split(LOGITS_AT_A_TIME.div_ceil(self.symbols.tokens) as i64, 0).iter().map(of_portion),
                ),
                0,
            ),
        };
        Tensor::cat(&[of_tokens, logits(hidden, &head.slice(0, tokens, None, 1))], 1)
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
        let (device, labels) = (self.model.transformer.device(), self.model.config.grammar.labels.len() as i64);
        let logits =
            self.action_logits(&self.hidden(reads).index_select(0, &indices(predicting().map(|(row, _)| row), device)));
        let slots = indices(predicting().map(|(_, read)| own_slot(read).row), device);
        put_rows(&mut self.store.borrow_mut().token_normalizers, &slots, &logits.narrow(1, 0, 1));
        let close =
            |context: &Context<_>| 1 + self.symbols.row(Action::Close, context.innermost_label()) - self.symbols.tokens;
        let (logs, closes) = (logits.log_softmax(1, None), indices(contexts.iter().map(close), device).unsqueeze(1));
        // In the order of `TransitionSystem::all`.
        let actions =
            Tensor::cat(&[logs.narrow(1, 0, 1), logs.gather(1, &closes, false), logs.narrow(1, 1, labels)], 1);
        let state = |((context, (_, read)), actions)| Rc::new(State { slot: own_slot(read).clone(), actions, context });
        contexts.into_iter().zip(predicting()).zip(self.downloads.of_rows(&actions)).map(state).collect()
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
        let in_a_pass = if self.packed_tokens.is_some() { MOVES_IN_A_CPU_PASS } else { usize::MAX };
        let states: Vec<_> = moves.chunks(in_a_pass).flat_map(|moves| self.pass(moves)).collect();
        places.into_iter().map(|place| states[place].clone()).collect()
    }

    /// The start and one open come before them.
    fn most_tokens(&self) -> usize {
        self.model.transformer.spec.context.saturating_sub(2)
    }

    fn fits(&self, state: &Self::State) -> bool {
        state.context.length <= self.model.transformer.spec.context
    }

    fn actions<'a>(&self, state: &'a Self::State) -> &'a [f32] {
        self.downloads.read(&state.actions)
    }

    fn tokens(&self, queries: &[(&Self::State, usize)]) -> Download {
        let (head, device, store) =
            (self.model.transformer.backbone.head(), self.model.transformer.device(), self.store.borrow());
        let slots = indices(queries.iter().map(|(state, _)| state.slot.row), device);
        let tokens = head.index_select(0, &indices(queries.iter().map(|&(_, token)| token), device));
        let logits = (store.hidden.index_select(0, &slots) * tokens).sum_dim_intlist(1, true, None);
        self.downloads.of_all(&(logits - store.token_normalizers.index_select(0, &slots)))
    }

    /// The actions' softmax has covered the tokens already.
    fn token_bounds(&self, queries: &[(&Self::State, usize)]) -> Download {
        self.tokens(queries)
    }

    fn downloads(&self) -> &Downloads {
        &self.downloads
    }

    fn waits_are_costly(&self) -> bool {
        self.model.transformer.device() != Device::Cpu
    }
}
