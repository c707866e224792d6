//! What each action does to the RNNG's stack. Training and search differ only in what an item holds.

use espalier_syntax::transitions::{Action, TransitionSystem};

use crate::chain::Chain;

/// Each item with the action that pushed it. The start, at the bottom, has none.
pub type Stack<T> = Chain<(Option<Action>, T)>;

pub struct Closed<'a, T> {
    pub label: usize,
    /// The label's item. An arc has none.
    pub opened: Option<&'a T>,
    pub children: Vec<&'a T>,
    pub rest: &'a Stack<T>,
}

/// Pops what a close or an arc composes, which must be there.
pub fn close<'a, T>(stack: &'a Stack<T>, action: Action, system: &dyn TransitionSystem) -> Closed<'a, T> {
    let (mut label, mut opened, mut children, mut rest) = (action.arc(), None, Vec::new(), stack);
    for _ in 0..system.reduced(action, &mut stack.iter().map_while(|(action, _)| *action)) {
        let ((action, item), below) = rest.split().expect("the start is never popped");
        match action {
            Some(Action::Open { label: index }) if label.is_none() => (label, opened) = (Some(*index), Some(item)),
            _ => children.push(item),
        }
        rest = below;
    }
    children.reverse();
    Closed { label: label.expect("only an open phrase is closed"), opened, children, rest }
}

pub fn top<T>(stack: &Stack<T>) -> &T {
    &stack.split().expect("the start is never popped").0.1
}
