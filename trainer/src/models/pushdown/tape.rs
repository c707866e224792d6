//! The stack of spans, and each token's depth in its span. Training and search both ask here.

/// Deeper tokens count as the deepest of these.
pub const DEPTHS: usize = 50;

/// Position 0 is the start, which is the first span.
#[derive(Clone)]
pub struct Tape {
    depths: Vec<u8>,
    /// Each span's first position, from the bottom of the stack.
    starts: Vec<usize>,
}

impl Default for Tape {
    fn default() -> Self {
        Self { depths: vec![0], starts: vec![0] }
    }
}

impl Tape {
    /// By position.
    pub fn depths(&self) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator {
        self.depths.iter().map(|&depth| usize::from(depth).min(DEPTHS - 1))
    }

    /// How far before the next token its target lies, if it joins no span, one, two, and so on up to all.
    pub fn offsets(&self) -> impl Iterator<Item = usize> {
        let beyond_the_top = self.starts[1..].iter().rev().map(|start| self.depths.len() + 1 - start);
        [0, 1].into_iter().chain(beyond_the_top)
    }

    /// Adds the next token, which joins so many spans.
    pub fn attach(&mut self, spans: usize) {
        self.starts.push(self.depths.len());
        self.depths.push(0);
        for _ in 0..spans {
            self.starts.pop();
            let joined = &mut self.depths[self.starts[self.starts.len() - 1]..];
            joined.iter_mut().for_each(|depth| *depth = depth.saturating_add(1));
        }
    }
}
