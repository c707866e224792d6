//! TreeReg against the manual's example, and against its formulas in f64.

use espalier_syntax::tree::actions::{CLOSE, WORD};
use rand::Rng;
use tch::{Device, Kind};

use super::*;
use crate::{
    data::{Counts, Purpose, random_stream},
    models::transformer::tests::{assert_close, with_gradients},
};

const SETTINGS: TreeReg = TreeReg { weight: 1.0, every: 10, layer: 0 };

fn row(tokens_of_words: &[usize], actions: Vec<i32>) -> Row {
    let mut starts = vec![0, 1];
    tokens_of_words.iter().chain(&[1]).for_each(|tokens| starts.push(starts[starts.len() - 1] + tokens));
    Row { tokens: Tokens { ids: vec![0; starts[starts.len() - 1]], starts }, actions, ..Row::default() }
}

/// `states` are [position, width], with the sequences end to end.
fn loss(sequences: &[&[Row]], states: &Tensor, layout: Layout, step: Option<usize>) -> Option<Tensor> {
    let lengths = Vec::from_iter(sequences.iter().map(|rows| rows.iter().map(|row| row.tokens.predicted()).sum()));
    let packed = Packed::of_positions(lengths.clone(), |_, _| (0, None), layout, Device::Cpu);
    let slots =
        indices(packed.starts.iter().zip(lengths).flat_map(|(&start, length)| start..start + length), Device::Cpu);
    let empty = Tensor::zeros([packed.inputs.size()[0], states.size()[1]], (Kind::Float, Device::Cpu));
    let with_trees = Counts { sentences: sequences.iter().map(|rows| rows.len()).sum(), ..Counts::default() };
    let nodes = Nodes::new(SETTINGS, sequences, &packed, &Totals { with_trees, step, ..Totals::default() }, layout)?;
    Some(nodes.loss(&empty.index_copy(0, &slots, states)))
}

#[test]
fn the_manuals_example_and_its_schedule() {
    let h = [[9.0, 9.0], [1.0, 0.0], [3.0, 4.0], [0.0, 2.0f32]];
    let states = Tensor::from_slice2(&h).pad([0, 6], "constant", 7.0);
    let [right, left] = [vec![0, WORD, 0, WORD, WORD, CLOSE, CLOSE], vec![0, 0, WORD, WORD, CLOSE, WORD, CLOSE]]
        .map(|tree| [row(&[1; 3], tree)]);
    for (rows, expected) in [(&right, 0.02696), (&left, 3.62696)] {
        assert!((loss(&[rows], &states, Layout::Ragged, None).unwrap().double_value(&[]) - expected).abs() < 1e-5);
    }
    assert_eq!(parse::tree(&right[0].tokens, &h.each_ref().map(|state| &state[..])), right[0].actions);
    let steps = (1..25).filter(|&step| loss(&[&right], &states, Layout::Ragged, Some(step)).is_some());
    assert_eq!(Vec::from_iter(steps), [1, 11, 21]);
}

/// s(a, k, b) for each k that ends a word, over the words `start..end`. `h` has a row for each position.
fn slow_scores(h: &Tensor, tokens: &Tokens, start: usize, end: usize) -> Tensor {
    let o = |x: usize, y: usize| {
        let [x, y] = [x, y].map(|at| h.get(at as i64).narrow(0, 0, 3).to_kind(Kind::Double));
        (&x - x.dot(&y) * &y / y.dot(&y)).norm()
    };
    let zero = || Tensor::from(0.0);
    let span = |a: usize, b: usize| {
        (if a == 1 { zero() } else { o(b, a - 1) }) + if b == tokens.predicted() - 1 { zero() } else { o(b + 1, b) }
    };
    let (a, b) = (tokens.span(start + 1).start, tokens.span(end).end - 1);
    let ks = (start + 1..end).map(|word| tokens.span(word).end - 1);
    Tensor::stack(&Vec::from_iter(ks.map(|k| span(a, k) + span(k + 1, b))), 0)
}

fn random_states(positions: usize) -> Tensor {
    let mut random = random_stream(2, Purpose::Sample, [0; 2]);
    Tensor::from_slice(&Vec::from_iter((0..12 * positions).map(|_| random.random_range(-2.0..2.0f32)))).view([-1, 12])
}

#[test]
fn every_layout_gives_the_slow_versions_loss_and_gradients() {
    let rows = [
        row(&[2, 1, 3, 1, 1, 2], vec![0, 1, 1, WORD, WORD, WORD, CLOSE, CLOSE, WORD, 1, WORD, WORD, CLOSE, CLOSE]),
        row(&[3, 1], vec![0, WORD, WORD, CLOSE]),
        Row { heads: vec![2, 3, 0, 3], ..row(&[1, 2, 1, 1], vec![]) },
    ];
    let nodes: [&[[usize; 3]]; 3] = [&[[0, 3, 6], [0, 1, 3], [3, 4, 6]], &[], &[[0, 2, 3], [0, 3, 4]]];
    let lengths = rows.each_ref().map(|row| row.tokens.predicted() as i64);
    let states = random_states(lengths.iter().sum::<i64>() as usize).set_requires_grad(true);
    let mut slow = Tensor::from(0.0);
    for ((row, nodes), h) in rows.iter().zip(nodes).zip(states.split_with_sizes(lengths, 0)) {
        for &[start, middle, end] in nodes {
            let logs = slow_scores(&h, &row.tokens, start, end).log_softmax(0, None);
            slow -= logs.get((middle - start - 1) as i64) / (nodes.len() * rows.len()) as f64;
        }
    }
    let states = [states];
    let expected = with_gradients([slow], &states);
    for layout in [Layout::Ragged, Layout::Rounded, Layout::InRows, Layout::Bucketed] {
        // The last two share a context.
        let found = loss(&[&rows[..1], &rows[1..]], &states[0], layout, None).unwrap();
        assert_close(&with_gradients([found], &states), &expected, "TreeReg");
        let alone = loss(&[&rows[1..2]], &states[0].narrow(0, 0, lengths[1]), layout, None).unwrap();
        assert!(with_gradients([alone], &states).iter().all(|result| result.abs().sum(None).double_value(&[]) == 0.0));
    }
}

#[test]
fn a_parse_splits_each_span_where_the_slow_score_is_highest() {
    fn slow_tree(h: &Tensor, tokens: &Tokens, start: usize, end: usize) -> Vec<i32> {
        if end - start == 1 {
            return vec![WORD];
        }
        let middle = start + 1 + slow_scores(h, tokens, start, end).argmax(0, false).int64_value(&[]) as usize;
        [vec![0], slow_tree(h, tokens, start, middle), slow_tree(h, tokens, middle, end), vec![CLOSE]].concat()
    }
    let tokens = row(&[2, 1, 3, 1, 1, 2, 1, 1, 1, 2, 1], vec![]).tokens;
    let h = random_states(tokens.predicted());
    let values = crate::torch::numbers(&read_part(&h).contiguous());
    assert_eq!(parse::tree(&tokens, &Vec::from_iter(values.chunks(3))), slow_tree(&h, &tokens, 0, 11));
}
