//! The search against slow, obvious versions, on tiny models with random weights.

use espalier_formats::run::Search;
use espalier_syntax::{
    transitions::{Action, Order},
    tree::{
        Structure,
        actions::{CLOSE, Limits, WORD},
    },
};
use rand::Rng;
use tch::Device;

use super::{
    Stepper,
    hypothesis::{Hypothesis, catch_up},
    rules::{Rules, log_sum},
    sentences::{Found, Sentence, follow, search},
};
use crate::{
    data::{Purpose, random_stream},
    grammar::Grammar,
    models::{
        Mode,
        action_lm::{
            ActionStepper,
            tests::{KINDS, tiny},
        },
        rnng::{Config, Rnng, RnngStepper},
    },
};

const ORDERS: [Order; 2] = [Order::TopDown, Order::InOrder];
/// More than the softmax that bounds a token's probability covers.
const TOKENS: usize = 300;
const LABELS: usize = 2;

fn grammar(order: Order, max_open: usize, max_opens_in_a_row: usize) -> Grammar {
    Grammar {
        order,
        labels: (0..LABELS).map(|label| label.to_string()).collect(),
        limits: Limits { max_open, max_opens_in_a_row },
        structure: Structure::Constituency,
        conversion: Default::default(),
    }
}

fn rnng(grammar: &Grammar, device: Device) -> RnngStepper {
    let rnng = Rnng::new(Config::new(6, TOKENS, grammar.clone()), device);
    rnng.parameters.scramble();
    RnngStepper::new(&rnng, Mode::Measure)
}

/// Runs the check on every model that has the grammar's order.
macro_rules! for_each_model {
    ($grammar:expr, $device:expr, |$model:ident| $check:block) => {
        let $model = rnng($grammar, $device);
        $check
        for kind in KINDS.into_iter().filter(|_| $grammar.order == Order::TopDown) {
            let transformer = tiny(kind, $grammar.clone(), TOKENS, $device);
            let $model = ActionStepper::new(&transformer, 0, Mode::Measure);
            $check
        }
    };
}

fn searched(
    model: &impl Stepper,
    grammar: &Grammar,
    settings: Search,
    sentences: &[Sentence],
    lanes: usize,
) -> Vec<Found> {
    search(model, &Rules::new(grammar, &settings), settings, sentences, lanes, &mut |_| {})
}

/// Every tree over so many words, with at most `depth` phrases above a word.
fn trees(words: usize, depth: usize) -> Vec<Vec<i32>> {
    fn children(words: usize, depth: usize) -> Vec<Vec<i32>> {
        let with_first = |length| {
            let firsts = trees(length, depth).into_iter().chain((length == 1).then(|| vec![WORD]));
            let rests = if length == words { vec![Vec::new()] } else { children(words - length, depth) };
            firsts.flat_map(|first| rests.iter().map(move |rest| [&first[..], rest].concat())).collect::<Vec<_>>()
        };
        (1..=words).flat_map(with_first).collect()
    }
    let labelled = |inside: Vec<i32>| (0..LABELS as i32).map(move |label| [&[label], &inside[..], &[CLOSE]].concat());
    if depth == 0 { Vec::new() } else { children(words, depth - 1).into_iter().flat_map(labelled).collect() }
}

/// Whether the actions stay within the limits, counted as the manual words them.
fn is_within(actions: &[Action], limits: Limits) -> bool {
    let (mut open, mut in_a_row) = (0, 0);
    actions.iter().enumerate().all(|(at, action)| {
        match action {
            Action::Open { .. } => (open, in_a_row) = (open + 1, in_a_row + 1),
            Action::Close if matches!(actions[at - 1], Action::Open { .. }) => open -= 1,
            Action::Close => (open, in_a_row) = (open - 1, 0),
            _ => in_a_row = 0,
        }
        open <= limits.max_open && in_a_row <= limits.max_opens_in_a_row
    })
}

#[test]
fn a_very_wide_beam_gives_the_sum_over_all_trees_and_the_best_of_them() {
    let _no_gradients = tch::no_grad_guard();
    let wide = Search { beam: 100_000, word_beam: 100_000, ..Search::default() };
    // In-order, a word's first phrases are never open at once, so its trees are deeper than the limit.
    for (order, words, [max_open, max_in_a_row], depth) in [
        (Order::TopDown, vec![vec![5]], [3, 3], 3),
        (Order::TopDown, vec![vec![7, 299], vec![0], vec![41, 3, 3]], [3, 2], 3),
        (Order::InOrder, vec![vec![5, 6]], [3, 3], 3),
        (Order::InOrder, vec![vec![7, 299], vec![0]], [2, 2], 4),
    ] {
        let grammar = grammar(order, max_open, max_in_a_row);
        let mut all: Vec<_> =
            trees(words.len(), depth).iter().map(|tree| order.system().actions_of(tree, &words)).collect();
        all.retain(|actions| is_within(actions, grammar.limits));
        for_each_model!(&grammar, Device::Cpu, |model| {
            let joints = follow(&model, &Rules::new(&grammar, &wide), &all);
            let found = searched(&model, &grammar, wide, std::slice::from_ref(&words), 1).remove(0);
            let (sum, expected) = (found.prefixes.last().unwrap(), log_sum(joints.iter().map(|joint| joint.own)));
            assert!((sum - expected).abs() < 1e-4, "{order}: {sum} for {expected}, over {} trees", all.len());
            assert_eq!(&found.best, all.iter().zip(&joints).max_by(|a, b| a.1.own.total_cmp(&b.1.own)).unwrap().0);
        });
    }
}

/// The manual's four steps, with every state and every softmax computed.
fn plain_search<M: Stepper>(model: &M, rules: &Rules, settings: Search, words: &Sentence) -> Vec<f64> {
    let best_first = |a: &Hypothesis<_>, b: &Hypothesis<_>| b.log_p.total_cmp(&a.log_p);
    let (mut open, mut prefixes) = (vec![Hypothesis::new(model.begin())], Vec::new());
    for tokens in words.iter().map(Vec::as_slice).chain([&[][..]]) {
        let (mut complete, mut inside) = (Vec::new(), 0);
        while !open.is_empty() && inside < settings.beam {
            catch_up(model, open.iter_mut());
            let mut extensions = Vec::new();
            for from in open.drain(..) {
                for (action, log_p) in rules.choices(from.parser, !tokens.is_empty(), model.actions(&from.state)) {
                    let mut next = from.extended(action, from.log_p + log_p);
                    for (at, &token) in tokens.iter().enumerate().filter(|_| action == Action::GENERATE) {
                        let (mut before, mut log_p) = (if at == 0 { from.clone() } else { next.clone() }, next.log_p);
                        catch_up(model, [&mut before].into_iter());
                        log_p += if at == 0 { 0.0 } else { rules.inside_a_word(model.actions(&before.state)) };
                        log_p += f64::from(model.downloads().read(&model.tokens(&[(&before.state, token)]))[0]);
                        next = before.extended(Action::Generate { token, starts_word: at == 0 }, log_p);
                    }
                    extensions.push((next, rules.completes(&from.parser, action)));
                }
            }
            extensions.sort_by(|a, b| best_first(&a.0, &b.0));
            let beam = &extensions[..settings.beam.min(extensions.len())];
            let count = beam.iter().filter(|(_, completes)| *completes).count();
            open.extend(beam.iter().filter(|(_, completes)| !completes).map(|(next, _)| next.clone()));
            let completing = extensions.into_iter().filter(|(_, completes)| *completes).map(|(next, _)| next);
            complete.extend(completing.take(count.max(settings.fast_track)));
            inside += count;
        }
        complete.sort_by(best_first);
        complete.truncate(settings.word_beam);
        prefixes.push(log_sum(complete.iter().map(|hypothesis| hypothesis.log_p)));
        open = complete;
    }
    prefixes
}

#[test]
fn sentences_searched_together_get_what_a_plain_search_gives_each() {
    compare_with_a_plain_search(Device::Cpu);
}

#[test]
#[cfg(target_os = "linux")]
fn on_a_gpu_too_and_a_round_waits_twice_at_most() {
    use super::word::{WordSearch, round};
    use crate::torch::standin::{counted, on_the_stand_in};

    on_the_stand_in(|gpu| {
        compare_with_a_plain_search(gpu);
        let (_no_gradients, words) = (tch::no_grad_guard(), [&[7][..], &[299, 4, 4, 12], &[0, 1], &[]]);
        for grammar in ORDERS.map(|order| grammar(order, 6, 3)) {
            let settings = Search { beam: 20, word_beam: 5, fast_track: 2, ..Search::default() };
            for_each_model!(&grammar, gpu, |model| {
                let (rules, mut kept, mut waits) =
                    (Rules::new(&grammar, &settings), vec![Hypothesis::new(model.begin())], Vec::new());
                for tokens in words {
                    let mut search = [WordSearch::new(kept, tokens, settings)];
                    while !search[0].is_done() {
                        waits.push(counted(|| round(&model, &rules, &mut search))[1]);
                    }
                    kept = std::mem::take(&mut search[0].complete);
                }
                assert!(waits.len() > words.len() && waits.iter().max() == Some(&2), "{waits:?}");
            });
        }
    });
}

fn compare_with_a_plain_search(device: Device) {
    let (_no_gradients, mut random) = (tch::no_grad_guard(), random_stream(1, Purpose::Sample, [0; 2]));
    let mut word = |_| (0..random.random_range(1..=2)).map(|_| random.random_range(0..TOKENS)).collect();
    let mut sentences: Vec<Sentence> = [1, 4, 6].map(|length| (0..length).map(&mut word).collect()).into();
    sentences.extend([sentences[2][..3].to_vec(), sentences[1].clone()]);
    for order in ORDERS {
        let grammar = grammar(order, 6, 3);
        for (beam, word_beam, fast_track, renormalize) in
            [(1, 1, 1, false), (12, 3, 1, false), (8, 8, 4, true), (30, 2, 5, false), (3, 7, 2, false)]
        {
            let settings = Search { beam, word_beam, fast_track, renormalize, ..Search::default() };
            let rules = Rules::new(&grammar, &settings);
            for_each_model!(&grammar, device, |model| {
                for (found, words) in searched(&model, &grammar, settings, &sentences, 3).iter().zip(&sentences) {
                    let expected = plain_search(&model, &rules, settings, words);
                    let is_close =
                        found.prefixes.iter().zip(&expected).all(|(found, expected)| (found - expected).abs() < 1e-3);
                    assert!(
                        is_close && found.prefixes.len() == expected.len(),
                        "{order}, {settings}: {:?} for {expected:?}",
                        found.prefixes
                    );
                }
            });
        }
    }
}

#[test]
fn a_long_sentence_gets_a_parse_under_the_narrowest_settings() {
    let (_no_gradients, words) = (tch::no_grad_guard(), (0..150).map(|token| vec![token]).collect::<Sentence>());
    for (order, limit, fast_track) in
        ORDERS.into_iter().flat_map(|order| [(order, 1, 0), (order, 4, 0), (order, 99, 1)])
    {
        let grammar = grammar(order, limit, limit.min(5));
        let model = rnng(&grammar, Device::Cpu);
        let settings = Search { beam: 2, word_beam: 1, fast_track, ..Search::default() };
        let found = searched(&model, &grammar, settings, std::slice::from_ref(&words), 1).remove(0);
        assert!(found.prefixes.len() == 151 && found.prefixes.iter().all(|prefix| prefix.is_finite()));
        assert_eq!(order.system().actions_of(&order.system().tree_of(&found.best), &words), found.best);
        let joint = follow(&model, &Rules::new(&grammar, &settings), &[found.best])[0].own;
        assert!((joint - found.prefixes[150]).abs() < 1e-2, "{order}, {limit}");
    }
}

#[test]
fn only_sentences_whose_words_or_kept_brackets_outgrow_the_context_are_given_up() {
    let _no_gradients = tch::no_grad_guard();
    // The context is 256, of which the start and the one open of a flat tree take 2.
    let sentences = [3, 254, 255].map(|words| vec![vec![7]; words]);
    for (max_open, expected) in [(1, [false, false, true]), (3, [false, true, true])] {
        let grammar = grammar(Order::TopDown, max_open, max_open);
        let transformer = tiny(KINDS[0], grammar.clone(), TOKENS, Device::Cpu);
        let settings = Search { beam: 6, word_beam: 3, ..Search::default() };
        let found = searched(&ActionStepper::new(&transformer, 0, Mode::Measure), &grammar, settings, &sentences, 3);
        assert_eq!(Vec::from_iter(found.iter().map(|found| found.outgrown)), expected);
    }
}
