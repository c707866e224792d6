//! Pushdown one action at a time, for many hypotheses at once. A token costs only the attachment head, and the
//! Transformer reads it once it is attached.

use std::rc::Rc;

use espalier_syntax::transitions::Action;
use tch::{Device, Tensor};

use super::{
    Pushdown, RELATIONS,
    attachment::{Candidate, Candidates},
    tape::Tape,
};
use crate::{
    chain::Chain,
    models::{
        Mode,
        transformer::{Cache, Layout, Queries},
    },
    search::{Slot, Stepper, distinct, once_each},
    torch::{Download, Downloads, indices},
};

/// All that has been read.
struct Prefix {
    tape: Tape,
    /// Each position's, from the last.
    slots: Chain<Rc<Slot>>,
}

impl Prefix {
    /// Each position's slot and depth, from the last.
    fn keys(&self) -> impl Iterator<Item = (usize, usize)> {
        self.slots.iter().map(|slot| slot.row).zip(self.tape.depths().rev())
    }

    fn last_slot(&self) -> usize {
        self.slots.split().expect("the start has been read").0.row
    }
}

pub struct State {
    prefix: Rc<Prefix>,
    /// The last token or the end, attached or not.
    token: usize,
    actions: Download,
}

pub struct PushdownStepper<'a> {
    model: &'a Pushdown,
    start_id: usize,
    end_id: usize,
    cache: Cache<'a>,
    downloads: Downloads,
}

type Move<'a> = (&'a Rc<State>, Action);

impl<'a> PushdownStepper<'a> {
    pub fn new(model: &'a Pushdown, [start_id, end_id]: [u32; 2], mode: Mode) -> Self {
        let cache = Cache::new(&model.transformer, model.transformer.spec.vocabulary, mode);
        Self { model, start_id: start_id as usize, end_id: end_id as usize, cache, downloads: Downloads::default() }
    }

    fn embed(&self, tokens: impl Iterator<Item = usize>) -> Tensor {
        self.model.transformer.backbone.embed(&indices(tokens, self.cache.device()))
    }

    fn states(&self, all: Vec<(Rc<Prefix>, usize)>, actions: &Tensor) -> Vec<Rc<State>> {
        let state = |((prefix, token), actions)| Rc::new(State { prefix, token, actions });
        all.into_iter().zip(self.downloads.of_rows(actions)).map(state).collect()
    }

    /// Each prefix ends with its token, whose slot is yet to be filled.
    fn read(&self, all: Vec<(Rc<Prefix>, usize)>) -> Vec<Rc<State>> {
        let mut queries = Queries::default();
        all.iter().for_each(|(prefix, _)| queries.add(prefix.tape.depths().len() - 1, RELATIONS, prefix.keys()));
        let relating = |layer, qkv, bare: &Tensor| self.model.relating(layer, qkv, bare);
        let hidden = self.cache.read(&self.embed(all.iter().map(|&(_, token)| token)), queries, &relating);
        let slots = || all.iter().map(|(prefix, _)| prefix.last_slot());
        drop(self.cache.normalize(&indices(slots(), self.cache.device()), &hidden));
        // The end is one of the tokens, so generating is certain.
        let actions = self.cache.token_logs(slots().map(|slot| (slot, self.end_id))).constant_pad_nd([1, 0]);
        self.states(all, &actions)
    }

    fn attach(&self, moves: &[Move]) -> Vec<Rc<State>> {
        let mut slot = self.cache.take_slots(moves.len());
        let attached = |&(state, action): &Move| {
            let mut prefix = Prefix { tape: state.prefix.tape.clone(), slots: state.prefix.slots.pushed(slot()) };
            if let Action::Attach { spans } = action {
                prefix.tape.attach(spans);
            }
            (Rc::new(prefix), state.token)
        };
        self.read(moves.iter().map(attached).collect())
    }

    fn generate(&self, moves: &[Move]) -> Vec<Rc<State>> {
        let generated = |(state, action): &Move| (state.prefix.clone(), action.token().unwrap_or(self.end_id));
        let (all, device) = (Vec::from_iter(moves.iter().map(generated)), self.cache.device());
        let keys = || {
            all.iter()
                .enumerate()
                .flat_map(|(token, (prefix, _))| (1..).zip(prefix.keys()).map(move |key| (token, key)))
        };
        let (slots, states) = distinct(keys().map(|(_, (_, (slot, _)))| slot));
        let candidate = |((token, (offset, (_, depth))), state)| Candidate { token, offset, state, depth };
        let candidates = Vec::from_iter(keys().zip(states).map(candidate));
        let candidates = Candidates::new(&candidates, [all.len(), slots.len()], Layout::Ragged, device);
        let before = self.cache.hidden(&indices(all.iter().map(|(prefix, _)| prefix.last_slot()), device));
        let (embedded, states) =
            (self.embed(all.iter().map(|&(_, token)| token)), self.cache.hidden(&indices(slots, device)));
        let logs =
            self.model.head.logits([&before, &embedded, &states], &candidates, self.cache.mode).log_softmax(1, None);

        // The last column is no candidate's, and stands for the actions that cannot follow.
        let (none, most) =
            (logs.size()[1] as usize - 1, all.iter().map(|(prefix, _)| prefix.tape.offsets().count()).max());
        let width = 2 + most.unwrap_or(0);
        let columns = all.iter().flat_map(|(prefix, _)| {
            [none; 2].into_iter().chain(prefix.tape.offsets()).chain(std::iter::repeat(none)).take(width)
        });
        let actions = logs.gather(1, &indices(columns, device).view([-1, width as i64]), false);
        self.states(all, &actions)
    }
}

impl Stepper for PushdownStepper<'_> {
    type State = Rc<State>;

    fn begin(&self) -> Self::State {
        let prefix = Prefix { tape: Tape::default(), slots: Chain::default().pushed(self.cache.take_slots(1)()) };
        self.read(vec![(Rc::new(prefix), self.start_id)]).remove(0)
    }

    fn advance(&self, moves: &[Move]) -> Vec<Self::State> {
        let attaches = |&(_, action): &Move| matches!(action, Action::Attach { .. });
        once_each(moves, |moves| {
            let (attaching, generating): (Vec<_>, Vec<_>) = moves.iter().copied().partition(attaches);
            let in_a_pass = self.cache.moves_in_a_pass();
            let mut attached = attaching.chunks(in_a_pass).flat_map(|moves| self.attach(moves));
            let mut generated = generating.chunks(in_a_pass).flat_map(|moves| self.generate(moves));
            moves.iter().filter_map(|one| if attaches(one) { attached.next() } else { generated.next() }).collect()
        })
    }

    /// The start comes before them.
    fn most_tokens(&self) -> usize {
        self.model.transformer.spec.context.saturating_sub(1)
    }

    fn actions<'a>(&self, state: &'a Self::State) -> &'a [f32] {
        self.downloads.read(&state.actions)
    }

    fn tokens(&self, queries: &[(&Self::State, usize)]) -> Download {
        let queries = queries.iter().map(|&(state, token)| (state.prefix.last_slot(), token));
        self.downloads.of_all(&self.cache.token_logs(queries))
    }

    fn downloads(&self) -> &Downloads {
        &self.downloads
    }

    fn waits_are_costly(&self) -> bool {
        self.cache.device() != Device::Cpu
    }
}
