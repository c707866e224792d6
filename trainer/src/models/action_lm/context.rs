//! What each symbol reads, and which earlier ones it may attend to. Training and search both ask here.

use espalier_syntax::transitions::Action;

use super::Family;
use crate::chain::Chain;

/// What becomes of a symbol, once it has attended.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Later ones see it.
    Pushed,
    /// It sees only the phrase that it closes, and later ones see it in that phrase's place. It predicts nothing.
    Composes,
    /// No later one sees it.
    Passes,
}

#[derive(Clone, Copy, Default)]
pub struct Place {
    pub position: usize,
    /// 0 for the start, and else 1 plus the phrases around it, without its own.
    pub depth: usize,
}

/// One symbol, as a query.
#[derive(Clone, Copy)]
pub struct View {
    /// Its row of the embedding.
    pub row: usize,
    pub place: Place,
    pub predicts: bool,
    /// The position of the innermost phrase that is still open after it.
    pub innermost_open: Option<usize>,
    first_visible: usize,
}

/// A symbol with its keys. `T` is whatever the caller keeps for a position.
pub struct Read<T> {
    pub view: View,
    keys: Chain<(Place, T)>,
}

impl<T> Read<T> {
    /// From itself backward.
    pub fn keys(&self) -> impl Iterator<Item = &(Place, T)> {
        self.keys.iter().take_while(|(place, _)| place.position >= self.view.first_visible)
    }
}

#[derive(Clone, Copy)]
struct OpenPhrase {
    label: usize,
    place: Place,
}

/// All that has been read. A clone shares it.
#[derive(Clone)]
pub struct Context<T> {
    pub length: usize,
    keys: Chain<(Place, T)>,
    open: Chain<OpenPhrase>,
}

impl<T: Clone> Context<T> {
    /// `row` is the start token's.
    pub fn start(row: usize, kept: T) -> (Self, Read<T>) {
        let mut context = Self { length: 0, keys: Chain::default(), open: Chain::default() };
        let read = context.push(row, Place::default(), Role::Pushed, kept);
        (context, read)
    }

    fn innermost(&self) -> Option<OpenPhrase> {
        self.open.iter().next().copied()
    }

    /// The label that a close would end.
    pub fn innermost_label(&self) -> usize {
        self.innermost().map_or(0, |phrase| phrase.label)
    }

    /// `of_phrase` is the symbol's own place, or for a close that of its open.
    fn push(&mut self, row: usize, of_phrase: Place, role: Role, kept: T) -> Read<T> {
        let place = Place { position: self.length, depth: of_phrase.depth };
        let keys = self.keys.pushed((place, kept.clone()));
        let first_visible = if role == Role::Composes { of_phrase.position } else { 0 };
        match role {
            Role::Pushed => self.keys = keys.clone(),
            Role::Composes => {
                self.keys = self.keys.below(|(key, _)| key.position >= first_visible).pushed((place, kept))
            }
            Role::Passes => {}
        }
        self.length += 1;
        let innermost_open = self.innermost().map(|phrase| phrase.place.position);
        Read { view: View { row, place, predicts: role != Role::Composes, innermost_open, first_visible }, keys }
    }

    /// Adds the action's symbols to `reads`. `kept` is called once for each.
    pub fn read(&mut self, symbols: &Symbols, action: Action, mut kept: impl FnMut() -> T, reads: &mut Vec<Read<T>>) {
        let (row, around) = (symbols.row(action, self.innermost_label()), self.innermost());
        let mut place = Place { position: self.length, depth: around.map_or(1, |phrase| phrase.place.depth + 1) };
        match (action, around) {
            (Action::Open { label }, _) => self.open = self.open.pushed(OpenPhrase { label, place }),
            (Action::Close, Some(closed)) => {
                self.open = self.open.below(|phrase| phrase.place.position == closed.place.position).clone();
                place = closed.place;
            }
            _ => {}
        }
        reads.extend(symbols.roles(action).iter().map(|&role| self.push(row, place, role, kept())));
    }
}

/// The embedding's rows: the tokenizer's ids, then the opens, then the closes.
#[derive(Clone, Copy)]
pub struct Symbols {
    pub(super) family: &'static dyn Family,
    pub tokens: usize,
    labels: usize,
}

impl Symbols {
    pub(super) fn new(family: &'static dyn Family, rows: usize, labels: usize) -> Self {
        let symbols = Self { family, tokens: 0, labels };
        Self { tokens: rows.saturating_sub(symbols.actions()), ..symbols }
    }

    /// The rows that are no tokens.
    pub(super) fn actions(&self) -> usize {
        self.labels + if self.family.has_typed_closes() { self.labels } else { 1 }
    }

    pub(super) fn row(&self, action: Action, innermost_label: usize) -> usize {
        match action {
            Action::Generate { token, .. } => token,
            Action::Open { label } => self.tokens + label,
            Action::Close | Action::Final => {
                self.tokens + self.labels + if self.family.has_typed_closes() { innermost_label } else { 0 }
            }
        }
    }

    pub(super) fn roles(&self, action: Action) -> &'static [Role] {
        if action == Action::Close { self.family.closing() } else { &[Role::Pushed] }
    }

    /// Where the pair lies in [slot * relation].
    pub(super) fn cell(&self, slot: usize, relation: usize) -> usize {
        slot * self.family.relations() + relation
    }
}
