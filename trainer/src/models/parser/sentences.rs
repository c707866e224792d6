//! Sentences as a parser reads them. A position is a sentence's start, one of its words, or its end.

use std::ops::Range;

use espalier_formats::tokenize::Tokens;
use tch::{Device, Tensor};

use crate::{
    models::{
        Mode,
        transformer::{Layout, Packed},
    },
    torch::{indices, upload},
};

pub const SHAPES: i64 = 5;

/// What an uncased tokenizer hides, for a word's first token. Every other token has 0.
fn shape(word: &str) -> usize {
    let capitals = word.chars().filter(|c| c.is_uppercase()).count();
    match (word.starts_with(char::is_uppercase), capitals) {
        (_, 0) => 1,
        (true, 1) => 2,
        _ if word.contains(char::is_lowercase) => 3,
        _ => 4,
    }
}

/// Stretches of at most `room` tokens, each with the part whose states it gives. Unless it lies at the sentence's edge,
/// a token has a quarter of a window on each side.
fn windows(tokens: usize, room: usize) -> Vec<[Range<usize>; 2]> {
    let (mut windows, mut done) = (Vec::new(), 0usize);
    while done < tokens {
        let start = done.saturating_sub(room / 4).min(tokens.saturating_sub(room));
        let end = tokens.min(start + room);
        let kept = if end == tokens { end } else { end - room / 4 };
        windows.push([start..end, done..kept]);
        done = kept;
    }
    windows
}

pub struct Sentences {
    pub packed: Packed,
    /// [slot]
    pub shapes: Tensor,
    /// These three are [token]: its slot, its position, and its share of that position.
    slots: Tensor,
    owners: Tensor,
    shares: Tensor,
    /// [position, 1]: 1 for a start, and else 0.
    pub is_start: Tensor,
    /// [sentence, side]: the positions of the start and the words, and then padding.
    pub grid: Tensor,
    pub side: usize,
    /// Each sentence's start, as a position.
    pub starts: Vec<usize>,
    pub positions: usize,
}

impl Sentences {
    pub fn new(sentences: &[(&[String], &Tokens)], window: usize, device: Device) -> Self {
        // For each window, the id and the shape of its tokens. For each token, its window and its place there.
        let (mut read, mut places) = (Vec::<Vec<(u32, usize)>>::new(), Vec::new());
        let (mut starts, mut owners, mut shares, mut positions) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for (words, tokens) in sentences {
            let mut all = Vec::from_iter(tokens.ids.iter().map(|&id| (id, 0)));
            words.iter().zip(&tokens.starts[1..]).for_each(|(word, &first)| all[first].1 = shape(word));
            places.push((read.len(), 0));
            for [seen, kept] in windows(all.len() - 2, window - 2) {
                places.extend(kept.map(|token| (read.len(), 1 + token - seen.start)));
                read.push([&all[..1], &all[1..][seen], &all[all.len() - 1..]].concat());
            }
            places.push((read.len() - 1, read[read.len() - 1].len() - 1));
            starts.push(positions);
            for span in (0..words.len() + 2).map(|position| tokens.span(position)) {
                owners.extend(span.clone().map(|_| positions));
                shares.extend(span.clone().map(|_| 1.0 / span.len() as f32));
                positions += 1;
            }
        }
        let (lengths, layout) = (read.iter().map(Vec::len).collect(), Layout::fastest(device, Mode::Measure));
        let packed = Packed::of_positions(lengths, |window, at| (read[window][at].0, None), layout, device);
        let (mut shapes, mut is_start) = (vec![0; packed.inputs.numel()], vec![0f32; positions]);
        for (tokens, &first) in read.iter().zip(&packed.starts) {
            shapes[first..].iter_mut().zip(tokens).for_each(|(slot, token)| *slot = token.1);
        }
        starts.iter().for_each(|&start| is_start[start] = 1.0);
        let side = 1 + sentences.iter().map(|(words, _)| words.len()).max().unwrap_or(0);
        let grid = starts.iter().flat_map(|start| (0..side).map(move |at| (start + at).min(positions - 1)));
        Self {
            shapes: indices(shapes, device),
            slots: indices(places.into_iter().map(|(window, at)| packed.starts[window] + at), device),
            owners: indices(owners, device),
            shares: upload(Tensor::from_slice(&shares), device),
            is_start: upload(Tensor::from_slice(&is_start), device).unsqueeze(1),
            grid: indices(grid, device).view([-1, side as i64]),
            packed,
            side,
            starts,
            positions,
        }
    }

    /// From [slot, width] to [position, width]: the mean of each one's tokens.
    pub fn by_position(&self, states: &Tensor) -> Tensor {
        let sums = Tensor::zeros([self.positions as i64, states.size()[1]], (states.kind(), states.device()));
        sums.index_add(0, &self.owners, &(states.index_select(0, &self.slots) * self.shares.unsqueeze(1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_give_each_token_once_with_room_on_both_sides() {
        assert_eq!(windows(8, 8), [[0..8, 0..8]]);
        assert_eq!(windows(15, 8), [[0..8, 0..6], [4..12, 6..10], [7..15, 10..15]]);
    }
}
