//! What each action does to the RNNG's stack. Training and search differ only in what an item holds.

use espalier_syntax::transitions::{Action, TransitionSystem};

use crate::chain::Chain;

/// Each item with the action that pushed it. The start, at the bottom, has none.
pub type Stack<T> = Chain<(Option<Action>, T)>;

pub struct Closed<'a, T> {
    /// Its index, and its item.
    pub label: (usize, &'a T),
    pub children: Vec<&'a T>,
    pub rest: &'a Stack<T>,
}

/// Pops the innermost open phrase, which there must be.
pub fn close<'a, T>(stack: &'a Stack<T>, system: &dyn TransitionSystem) -> Closed<'a, T> {
    let (mut label, mut children, mut rest) = (None, Vec::new(), stack);
    for _ in 0..system.reduced(&mut stack.iter().map_while(|(action, _)| *action)) {
        let ((action, item), below) = rest.split().expect("the start is never popped");
        match action {
            Some(Action::Open { label: index }) if label.is_none() => label = Some((*index, item)),
            _ => children.push(item),
        }
        rest = below;
    }
    children.reverse();
    Closed { label: label.expect("only an open phrase is closed"), children, rest }
}

pub fn top<T>(stack: &Stack<T>) -> &T {
    &stack.split().expect("the start is never popped").0.1
}
