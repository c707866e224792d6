//! The flat loss against the method's formulas, written as plain loops.

use espalier_formats::{
    run::{Distances, Rows},
    tokenize::Tokens,
};
use espalier_syntax::tree::triangle_index;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

const LAYERS: usize = 2;
const HEADS: usize = 3;

/// [layer][head][query][key]
type Attention = Vec<Vec<Vec<Vec<f64>>>>;

fn sentence(random: &mut impl Rng, words: usize) -> (Row, Attention) {
    let mut starts = vec![0, 1];
    for word in 0..=words {
        starts.push(starts[word + 1] + if word < words { random.random_range(1..4) } else { 1 });
    }
    let ids: Vec<u32> = (0..starts[words + 2]).map(|_| random.random()).collect();
    let distances = (0..triangle_index(words + 2, 0)).map(|_| random.random_range(1..9)).collect();
    let mut weights = |query| {
        let raw: Vec<f64> = (0..=query).map(|_| random.random_range(0.01..1.0)).collect();
        raw.iter().map(|weight| weight / raw.iter().sum::<f64>()).collect()
    };
    let attention =
        (0..LAYERS).map(|_| (0..HEADS).map(|_| (0..ids.len() - 1).map(&mut weights).collect()).collect()).collect();
    (Row { tokens: Tokens { ids, starts }, distances, ..Row::default() }, attention)
}

/// The divergence of each counted row, for the mean of these (layer, head)s.
fn row_divergences(planting: &Planting, row: &Row, attention: &Attention, group: &[(usize, usize)]) -> Vec<f64> {
    let words = row.tokens.word_count();
    let (first, last) = if planting.rows == Rows::All { (0, words) } else { (1, words - 1) };
    let normalized = |raw: Vec<f64>| raw.iter().map(|value| value / raw.iter().sum::<f64>()).collect::<Vec<_>>();
    let divergence = |i: usize| {
        let distance = |j| match planting.distances {
            Distances::Sequential => (i + 1 - j) as f64,
            _ => f64::from(row.distances[triangle_index(i + 1, j)]),
        };
        let pooled = |j| {
            let pairs = row.tokens.span(i + 1).flat_map(|token| row.tokens.span(j).map(move |key| (token - 1, key)));
            pairs
                .flat_map(|(query, key)| group.iter().map(move |&(layer, head)| attention[layer][head][query][key]))
                .sum()
        };
        let teacher = normalized((first..=i).map(|j| (-distance(j) / planting.temperature).exp()).collect());
        teacher.iter().zip(normalized((first..=i).map(pooled).collect())).map(|(t, m)| t * (t / m).ln()).sum()
    };
    (first..=last).map(divergence).collect()
}

fn slow_loss(planting: &Planting, batch: &[(Row, Attention)]) -> f64 {
    let mean = |values: Vec<f64>| values.iter().sum::<f64>() / values.len() as f64;
    let divergence = |group: &[(usize, usize)]| {
        let sentences = batch.iter().map(|(row, attention)| row_divergences(planting, row, attention, group));
        match planting.rows {
            Rows::All => mean(sentences.flatten().collect()),
            Rows::Words => mean(sentences.filter(|rows| !rows.is_empty()).map(mean).collect()),
        }
    };
    let planted: Vec<_> = (0..LAYERS).flat_map(|layer| planting.heads.iter().map(move |&head| (layer, head))).collect();
    match planting.reduce {
        Reduce::Pooled => divergence(&planted),
        Reduce::LayerSum => planted.chunks(planting.heads.len()).map(divergence).sum(),
        Reduce::HeadMean => mean(planted.chunks(1).map(divergence).collect()),
    }
}

fn fast_loss(teacher: &Teacher, micro_batch: &[(Row, Attention)], totals: &Totals) -> f64 {
    let layer = |layer: usize| {
        let weights = (0..HEADS)
            .flat_map(|head| micro_batch.iter().flat_map(move |(_, attention)| attention[layer][head].concat()));
        Tensor::from_slice(&weights.collect::<Vec<_>>()).view([HEADS as i64, -1]).to_kind(Kind::Float)
    };
    let targets = Targets::new(
        teacher,
        &micro_batch.iter().map(|(row, _)| std::slice::from_ref(row)).collect::<Vec<_>>(),
        totals,
        Layout::Ragged,
        Device::Cpu,
    );
    targets.loss(&targets.log_student(&(0..LAYERS).map(layer).collect::<Vec<_>>())).double_value(&[])
}

fn planting(reduce: Reduce, rows: Rows, distances: Distances, temperature: f64) -> Planting {
    Planting { lambda: 1.0, layers: vec![0, 1], heads: vec![0, 2], reduce, distances, temperature, rows }
}

#[test]
fn every_setting_gives_the_methods_loss_however_the_batch_is_split() {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let batch = [4, 7, 2, 3, 1].map(|words| sentence(&mut random, words));
    let totals = Totals::of(&batch.iter().map(|(row, _)| [row.clone()]).collect::<Vec<_>>());
    for reduce in [Reduce::Pooled, Reduce::LayerSum, Reduce::HeadMean] {
        for rows in [Rows::All, Rows::Words] {
            for (distances, temperature) in
                [(Distances::Tree, 1.0), (Distances::Tree, 0.4), (Distances::Sequential, 2.0)]
            {
                let planting = planting(reduce, rows, distances, temperature);
                let (teacher, expected) = (Teacher::new(&planting, &[], 0).unwrap(), slow_loss(&planting, &batch));
                for size in [1, 2, 5] {
                    let found: f64 =
                        batch.chunks(size).map(|micro_batch| fast_loss(&teacher, micro_batch, &totals)).sum();
                    assert!(
                        (found - expected).abs() < 1e-5,
                        "{planting:?} in micro-batches of {size}: {found} for {expected}"
                    );
                }
            }
        }
    }
}

#[test]
fn huge_distances_leave_the_loss_finite() {
    let (mut row, attention) = sentence(&mut ChaCha8Rng::seed_from_u64(1), 5);
    row.distances.iter_mut().for_each(|distance| *distance *= 1000);
    let teacher = Teacher::of_trees(&planting(Reduce::Pooled, Rows::All, Distances::Tree, 1.0));
    assert!(fast_loss(&teacher, &[(row.clone(), attention)], &Totals::of(&[[row]])).is_finite());
}

#[test]
fn random_distances_follow_the_histogram_and_the_seed() {
    let (row, _) = sentence(&mut ChaCha8Rng::seed_from_u64(2), 60);
    let planting = planting(Reduce::Pooled, Rows::All, Distances::Random, 1.0);
    let cells = |seed| Teacher::new(&planting, &[0, 0, 1, 0, 0, 3], seed).unwrap().log_probabilities(&row);
    assert_eq!(cells(1), cells(1));
    assert_ne!(cells(1), cells(2));
    // Distances are 2 a quarter of the time and otherwise 5, so a row has two values, 3 nats apart.
    let last_row = cells(1).split_off(triangle_index(61, 0));
    let highest = last_row.iter().copied().fold(f64::MIN, f64::max);
    assert!(last_row.iter().all(|cell| *cell == highest || (highest - cell - 3.0).abs() < 1e-9));
    assert!((6..=25).contains(&last_row.iter().filter(|cell| **cell == highest).count()));
}

/// One sequence's [head, pair] for each layer, in which every query also gives half its attention to earlier sentences.
fn in_one_context(sentences: &[(Row, Attention)]) -> Vec<Tensor> {
    let of_head = |layer: usize, head: usize| {
        let (mut weights, mut earlier) = (Vec::new(), 0);
        for (_, attention) in sentences {
            for own in &attention[layer][head] {
                weights.extend(
                    vec![0.5 / earlier as f64; earlier].into_iter().chain(own.iter().map(|weight| weight / 2.0)),
                );
            }
            earlier += attention[layer][head].len();
        }
        weights
    };
    let of_layer =
        |layer| Tensor::from_slice2(&Vec::from_iter((0..HEADS).map(|head| of_head(layer, head)))).to_kind(Kind::Float);
    (0..LAYERS).map(of_layer).collect()
}

#[test]
fn a_row_covers_only_its_own_sentence_and_plain_text_has_no_rows() {
    let mut random = ChaCha8Rng::seed_from_u64(3);
    let mut batch = [4, 3, 6, 1].map(|words| sentence(&mut random, words));
    batch[1].0.distances.clear();
    let (sequence, taught) = (batch.clone().map(|(row, _)| row), [0, 2, 3].map(|at| batch[at].clone()));
    for (reduce, rows) in [(Reduce::Pooled, Rows::All), (Reduce::LayerSum, Rows::Words), (Reduce::HeadMean, Rows::All)]
    {
        let planting = planting(reduce, rows, Distances::Tree, 1.0);
        let targets = Targets::new(
            &Teacher::of_trees(&planting),
            &[&sequence],
            &Totals::of(&[&sequence]),
            Layout::Ragged,
            Device::Cpu,
        );
        let found = targets.loss(&targets.log_student(&in_one_context(&batch))).double_value(&[]);
        assert!((found - slow_loss(&planting, &taught)).abs() < 1e-5, "{reduce}");
    }
}

#[test]
fn a_frozen_teacher_whose_attention_is_the_trees_gives_the_trees_loss() {
    let mut random = ChaCha8Rng::seed_from_u64(4);
    let batch = [4, 1, 6].map(|words| sentence(&mut random, words));
    let plain = batch.clone().map(|(row, _)| Row { distances: Vec::new(), ..row });
    for (reduce, rows) in [(Reduce::Pooled, Rows::Words), (Reduce::LayerSum, Rows::All), (Reduce::HeadMean, Rows::All)]
    {
        let planting = planting(reduce, rows, Distances::Tree, 1.0);
        let logs = batch.iter().flat_map(|(row, _)| Teacher::of_trees(&planting).log_probabilities(row));
        let log_teacher = Tensor::from_slice(&logs.collect::<Vec<_>>()).to_kind(Kind::Float).unsqueeze(0);
        let targets =
            Targets::new(&Teacher::frozen(&planting), &[&plain], &Totals::of(&[&plain]), Layout::Ragged, Device::Cpu);
        let found = targets.loss_under(&log_teacher, &targets.log_student(&in_one_context(&batch))).double_value(&[]);
        assert!((found - slow_loss(&planting, &batch)).abs() < 1e-5, "{reduce}");
    }
}
