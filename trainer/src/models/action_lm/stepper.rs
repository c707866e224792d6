//! A Transformer over actions, one action at a time, for many hypotheses at once.

use std::rc::Rc;

use espalier_syntax::transitions::Action;
use tch::{Device, Tensor};

use super::{
    ActionLm, Biases,
    context::{Context, Read, Symbols},
};
use crate::{
    models::{
        Mode,
        transformer::{Cache, Queries, logits},
    },
    search::{Slot, Stepper, once_each},
    torch::{Download, Downloads, indices},
};

pub struct State {
    context: Context<Rc<Slot>>,
    /// That of the symbol which predicts the next action.
    slot: Rc<Slot>,
    actions: Download,
}

pub struct ActionStepper<'a> {
    model: &'a ActionLm,
    symbols: Symbols,
    biases: Biases,
    start_id: u32,
    cache: Cache<'a>,
    downloads: Downloads,
}

fn own_slot(read: &Read<Rc<Slot>>) -> &Rc<Slot> {
    &read.keys().next().expect("every symbol sees itself").1
}

impl<'a> ActionStepper<'a> {
    pub fn new(model: &'a ActionLm, start_id: u32, mode: Mode) -> Self {
        let (symbols, biases) = (model.config.symbols(), tch::no_grad(|| model.biases()));
        let cache = Cache::new(&model.transformer, symbols.tokens, mode);
        Self { model, symbols, biases, start_id, cache, downloads: Downloads::default() }
    }

    /// [read, width]. The two copies of a close share a pass.
    fn hidden(&self, reads: &[Read<Rc<Slot>>]) -> Tensor {
        let (family, device, mut queries) = (self.symbols.family, self.cache.device(), Queries::default());
        for read in reads {
            let keys = read.keys().map(|(key, slot)| (slot.row, family.relation(&read.view, *key)));
            queries.add(read.view.place.position, family.relations(), keys);
        }
        let heads = self.symbols.heads(reads.len(), reads.iter().map(|read| read.view).enumerate(), device);
        let inputs = self.model.embed(&indices(reads.iter().map(|read| read.view.row), device), heads.as_ref());
        self.cache.read(&inputs, queries, &|layer, qkv, _| self.biases.applied(layer, qkv))
    }

    fn pass(&self, moves: &[(&Rc<State>, Action)]) -> Vec<Rc<State>> {
        let mut slot = self.cache.take_slots(moves.iter().map(|&(_, action)| self.symbols.roles(action).len()).sum());
        let (mut contexts, mut reads) = (Vec::new(), Vec::new());
        for (state, action) in moves {
            let mut context = state.context.clone();
            context.read(&self.symbols, *action, &mut slot, &mut reads);
            contexts.push(context);
        }
        self.states(contexts, &reads)
    }

    /// From the order of the embedding's rows to that of `TransitionSystem::all`, which has one close before the opens.
    fn with_own_close(&self, logs: &Tensor, contexts: &[Context<Rc<Slot>>]) -> Tensor {
        let close =
            |context: &Context<_>| 1 + self.symbols.row(Action::Close, context.innermost_label()) - self.symbols.tokens;
        let (closes, labels) =
            (indices(contexts.iter().map(close), logs.device()), self.model.config.grammar.labels.len());
        Tensor::cat(
            &[logs.narrow(1, 0, 1), logs.gather(1, &closes.unsqueeze(1), false), logs.narrow(1, 1, labels as i64)],
            1,
        )
    }

    /// Each context ends with one of the reads that predict.
    fn states(&self, contexts: Vec<Context<Rc<Slot>>>, reads: &[Read<Rc<Slot>>]) -> Vec<Rc<State>> {
        let (predicting, device) =
            (|| reads.iter().enumerate().filter(|(_, read)| read.view.predicts), self.cache.device());
        let hidden = self.hidden(reads).index_select(0, &indices(predicting().map(|(row, _)| row), device));
        let of_tokens =
            self.cache.normalize(&indices(predicting().map(|(_, read)| own_slot(read).row), device), &hidden);
        let others = self.model.transformer.backbone.head().slice(0, self.symbols.tokens as i64, None, 1);
        let logs = Tensor::cat(&[of_tokens, logits(&hidden, &others)], 1).log_softmax(1, None);
        let actions = if self.symbols.has_arcs() { logs } else { self.with_own_close(&logs, &contexts) };
        let state = |((context, (_, read)), actions)| Rc::new(State { slot: own_slot(read).clone(), actions, context });
        contexts.into_iter().zip(predicting()).zip(self.downloads.of_rows(&actions)).map(state).collect()
    }
}

impl Stepper for ActionStepper<'_> {
    type State = Rc<State>;

    fn begin(&self) -> Self::State {
        let (context, read) = Context::start(self.start_id as usize, self.cache.take_slots(1)());
        self.states(vec![context], &[read]).remove(0)
    }

    fn advance(&self, moves: &[(&Self::State, Action)]) -> Vec<Self::State> {
        once_each(moves, |moves| {
            moves.chunks(self.cache.moves_in_a_pass()).flat_map(|moves| self.pass(moves)).collect()
        })
    }

    /// The start comes before them, and one open, or the root's arc after them.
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
        self.downloads.of_all(&self.cache.token_logs(queries.iter().map(|&(state, token)| (state.slot.row, token))))
    }

    fn downloads(&self) -> &Downloads {
        &self.downloads
    }

    fn waits_are_costly(&self) -> bool {
        self.cache.device() != Device::Cpu
    }
}
