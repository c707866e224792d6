//! A sentence and its tree as the actions of a model of both. Training and search know trees only through these.

mod arc_standard;
mod attachments;
mod in_order;
mod top_down;

use crate::{
    choice,
    tree::{Structure, actions::Limits},
};

choice!(Order { TopDown, InOrder, ArcStandard, Attachments });

impl Order {
    pub fn system(self) -> &'static dyn TransitionSystem {
        match self {
            Self::TopDown => &top_down::TopDown,
            Self::InOrder => &in_order::InOrder,
            Self::ArcStandard => &arc_standard::ArcStandard,
            Self::Attachments => &attachments::Attachments,
        }
    }

    pub fn can_spell(self, structure: Structure) -> bool {
        if self == Self::ArcStandard { structure == Structure::Dependency } else { structure.has_phrases() }
    }

    /// The others have no labels and no limits.
    pub fn opens_phrases(self) -> bool {
        self.system().own_labels().is_none()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Action {
    /// `token` is a row of the model's embedding.
    Generate {
        token: usize,
        starts_word: bool,
    },
    Close,
    Final,
    Open {
        label: usize,
    },
    /// The top item becomes the head of the one below it.
    LeftArc,
    RightArc,
    Root,
    /// The last token joins so many spans, from the top of the stack down.
    Attach {
        spans: usize,
    },
}

impl Action {
    /// Stands for generating whatever comes next.
    pub const GENERATE: Self = Self::Generate { token: 0, starts_word: true };

    pub fn token(self) -> Option<usize> {
        if let Self::Generate { token, .. } = self { Some(token) } else { None }
    }

    /// An arc's index in its system's own labels.
    pub fn arc(self) -> Option<usize> {
        [Self::LeftArc, Self::RightArc, Self::Root].iter().position(|&arc| arc == self)
    }
}

/// All that legality depends on, but the words.
#[derive(Clone, Copy, Default)]
pub struct ParserState {
    open: usize,
    opens_in_a_row: usize,
    /// The words, subtrees or spans on the stack of a system that opens no phrases.
    items: usize,
    last: Option<Action>,
}

impl ParserState {
    fn just_opened(&self) -> bool {
        matches!(self.last, Some(Action::Open { .. }))
    }

    fn has_room(&self, limits: Limits) -> bool {
        self.open < limits.max_open && self.opens_in_a_row < limits.max_opens_in_a_row
    }

    pub fn after(self, action: Action) -> Self {
        let (open, opens_in_a_row) = match action {
            Action::Open { .. } => (self.open + 1, self.opens_in_a_row + 1),
            // Only in-order closes just after an open, which makes a phrase of one child.
            Action::Close => (self.open - 1, if self.just_opened() { self.opens_in_a_row } else { 0 }),
            _ => (self.open, 0),
        };
        let items = match action {
            Action::Generate { starts_word: true, .. } => self.items + 1,
            Action::LeftArc | Action::RightArc => self.items - 1,
            Action::Attach { spans } => self.items.saturating_sub(spans),
            _ => self.items,
        };
        Self { open, opens_in_a_row, items, last: Some(action) }
    }
}

/// A tree is given as a dataset stores it, and a word as its tokens.
pub trait TransitionSystem: Sync {
    /// The actions that have no label. In the softmax over actions they come before the opens, or the attachments.
    fn unlabelled(&self) -> &'static [Action];

    /// Given where it opens no phrases, and so takes no labels from a dataset.
    fn own_labels(&self) -> Option<&'static [&'static str]> {
        None
    }

    /// Whether actions come between a word's tokens, so that a search must take each token as a word.
    fn acts_inside_words(&self) -> bool {
        false
    }

    fn actions_of(&self, tree: &[i32], words: &[Vec<usize>]) -> Vec<Action>;

    fn tree_of(&self, actions: &[Action], words: &[Vec<usize>]) -> Vec<i32>;

    /// The answer is the same for every label.
    fn is_legal(&self, state: &ParserState, action: Action, limits: Limits, words_remain: bool) -> bool;

    fn ends_the_sentence(&self, state: &ParserState, action: Action) -> bool;

    /// How many items a close or an arc takes off a stack, given the actions that pushed them, from the top down.
    fn reduced(&self, action: Action, pushed_by: &mut dyn Iterator<Item = Action>) -> usize;

    /// The phrases that are open or, where none ever is, the items on the stack.
    fn unfinished(&self, state: &ParserState) -> usize {
        if self.own_labels().is_some() { state.items } else { state.open }
    }

    /// In the order of the softmax. Attachments follow them, as many as a stack allows.
    fn all(&self, labels: usize) -> Vec<Action> {
        let opens = (0..labels).filter(|_| self.own_labels().is_none()).map(|label| Action::Open { label });
        self.unlabelled().iter().copied().chain(opens).collect()
    }

    /// The action's place in that order.
    fn index(&self, action: Action) -> usize {
        match action {
            Action::Open { label: number } | Action::Attach { spans: number } => self.unlabelled().len() + number,
            _ => self.unlabelled().iter().position(|&other| other == action).unwrap_or(0),
        }
    }
}

fn is_inside_a_word(action: &Action) -> bool {
    matches!(action, Action::Generate { starts_word: false, .. })
}

fn generating(tokens: Option<&Vec<usize>>) -> impl Iterator<Item = Action> {
    tokens.into_iter().flatten().enumerate().map(|(at, &token)| Action::Generate { token, starts_word: at == 0 })
}

#[cfg(test)]
mod tests;
