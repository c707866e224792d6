//! What each action does to the RNNG's stack. Training and search differ only in what an item holds.

use espalier_corpus::run::Order;

use crate::{chain::Chain, models::actions::Action};

/// Each item with the action that pushed it. The start, at the bottom, has none.
pub type Stack<T> = Chain<(Option<Action>, T)>;

pub struct Closed<'a, T> {
    pub label: &'a T,
    pub children: Vec<&'a T>,
    pub rest: &'a Stack<T>,
}

/// Pops the innermost open phrase, which there must be.
pub fn close<T>(stack: &Stack<T>, order: Order) -> Closed<'_, T> {
    let (mut label, mut children, mut rest) = (None, Vec::new(), stack);
    while let Some(((action, item), below)) = rest.split() {
        rest = below;
        let is_whole = match action {
            Some(Action::Open { .. }) => {
                label = Some(item);
                order == Order::TopDown
            }
            // In-order, the first child lies below the label. If it is a word, all its tokens do.
            _ => {
                children.push(item);
                !matches!(action, Some(Action::Generate { starts_word: false, .. }))
            }
        };
        if is_whole && label.is_some() {
            break;
        }
    }
    children.reverse();
    Closed { label: label.expect("only an open phrase is closed"), children, rest }
}

pub fn top<T>(stack: &Stack<T>) -> &T {
    &stack.split().expect("the start is never popped").0.1
}
