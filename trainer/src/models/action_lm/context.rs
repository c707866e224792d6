//! What each symbol reads, and which earlier ones it may attend to. Training and search both ask here.

use espalier_syntax::transitions::{Action, Order};
use tch::{Device, Tensor};

use super::Family;
use crate::{chain::Chain, torch::upload};

/// What becomes of a symbol, once it has attended.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Later ones see it.
    Pushed,
    /// It sees only the phrase or the items that it closes, and later ones see it in their place. It predicts nothing.
    Composes,
    /// Likewise, but it is the last, and predicts the end.
    Ends,
    /// No later one sees it.
    Passes,
}

#[derive(Clone, Copy, Default)]
pub struct Place {
    pub position: usize,
    /// 0 for the start, and else 1 plus the phrases around it, without its own. Among arcs, the items below its own.
    pub depth: usize,
    /// The row of a token, or of the last token of an arc's head word.
    head: usize,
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
    /// For an arc, the row that it adds to its own.
    head: Option<usize>,
    /// Where an arc composes, the depth of its dependent's item.
    pub dependent: Option<usize>,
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
        let read = context.push(row, Place { head: row, ..Place::default() }, Role::Pushed, kept);
        (context, read)
    }

    fn innermost(&self) -> Option<OpenPhrase> {
        self.open.iter().next().copied()
    }

    /// The label that a close would end.
    pub fn innermost_label(&self) -> usize {
        self.innermost().map_or(0, |phrase| phrase.label)
    }

    /// `of_phrase` is the symbol's own place, or where it composes, that of the first symbol that it covers.
    fn push(&mut self, row: usize, of_phrase: Place, role: Role, kept: T) -> Read<T> {
        let place = Place { position: self.length, ..of_phrase };
        let keys = self.keys.pushed((place, kept.clone()));
        let first_visible = if matches!(role, Role::Composes | Role::Ends) { of_phrase.position } else { 0 };
        match role {
            Role::Pushed => self.keys = keys.clone(),
            Role::Composes => {
                self.keys = self.keys.below(|(key, _)| key.position >= first_visible).pushed((place, kept))
            }
            Role::Passes | Role::Ends => {}
        }
        self.length += 1;
        let innermost_open = self.innermost().map(|phrase| phrase.place.position);
        let predicts = role != Role::Composes;
        Read { view: View { row, place, predicts, innermost_open, head: None, dependent: None, first_visible }, keys }
    }

    /// The stack's items are the keys of one depth: the start, a word's tokens, or an arc.
    fn read_among_arcs(&mut self, row: usize, action: Action, role: Role, kept: T) -> Read<T> {
        let places = || self.keys.iter().map(|(place, _)| *place);
        let top = places().next().unwrap_or_default();
        if let Action::Generate { starts_word, .. } = action {
            return self.push(row, Place { depth: top.depth + usize::from(starts_word), head: row, ..top }, role, kept);
        }
        let (item, dependent) = if role == Role::Passes {
            (top, None)
        } else {
            let below =
                || places().skip_while(|key| key.depth == top.depth).take_while(|key| key.depth + 1 == top.depth);
            let [last, first] = [below().next(), below().last()].map(Option::unwrap_or_default);
            let (head, dependent) = if action == Action::LeftArc { (top, last) } else { (last, top) };
            (Place { head: head.head, ..first }, Some(dependent.depth))
        };
        let Read { view, keys } = self.push(row, item, role, kept);
        Read { view: View { head: Some(item.head), dependent, ..view }, keys }
    }

    /// Adds the action's symbols to `reads`. `kept` is called once for each.
    pub fn read(&mut self, symbols: &Symbols, action: Action, mut kept: impl FnMut() -> T, reads: &mut Vec<Read<T>>) {
        let (row, around) = (symbols.row(action, self.innermost_label()), self.innermost());
        if symbols.has_arcs() {
            return reads
                .extend(symbols.roles(action).iter().map(|&role| self.read_among_arcs(row, action, role, kept())));
        }
        let depth = around.map_or(1, |phrase| phrase.place.depth + 1);
        let mut place = Place { position: self.length, depth, head: row };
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

/// The embedding's rows: the tokenizer's ids, then the opens and the closes, or the three arcs and the end.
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

    pub(super) fn has_arcs(&self) -> bool {
        self.family.order() == Order::ArcStandard
    }

    /// The rows that are no tokens.
    pub(super) fn actions(&self) -> usize {
        self.labels + if self.family.has_typed_closes() { self.labels } else { 1 }
    }

    pub(super) fn row(&self, action: Action, innermost_label: usize) -> usize {
        match (action, action.arc()) {
            (Action::Generate { token, .. }, _) => token,
            (Action::Open { label }, _) | (_, Some(label)) => self.tokens + label,
            _ => self.tokens + self.labels + if self.family.has_typed_closes() { innermost_label } else { 0 },
        }
    }

    pub(super) fn roles(&self, action: Action) -> &'static [Role] {
        match action {
            Action::Close | Action::LeftArc | Action::RightArc => self.family.closing(),
            Action::Root => &[Role::Ends],
            _ => &[Role::Pushed],
        }
    }

    /// As `ActionLm::embed` takes them, for so many slots. `None` where there are no arcs.
    pub(super) fn heads(
        &self,
        slots: usize,
        views: impl Iterator<Item = (usize, View)>,
        device: Device,
    ) -> Option<Tensor> {
        self.has_arcs().then(|| {
            let mut heads = vec![-1; slots];
            views.for_each(|(slot, view)| heads[slot] = view.head.map_or(-1, |row| row as i64));
            upload(Tensor::from_slice(&heads), device)
        })
    }
}
