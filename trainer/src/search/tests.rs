//! The search against slow, obvious versions, on tiny models with random weights.

use espalier_formats::run::{Composition, Search, Stop};
use espalier_syntax::{
    transitions::{Action, Order},
    tree::actions::{CLOSE, Limits, WORD},
};
use rand::Rng;
use tch::Device;

use super::{
    Stepper,
    follow::follow,
    hypothesis::{Hypothesis, catch_up},
    rules::{Rules, log_sum},
    sentences::{Found, Searcher, Sentence},
    union::Sets,
};
use crate::{
    data::{Purpose, random_stream},
    grammar::Grammar,
    models::{
        Mode,
        action_lm::{
            ActionStepper,
            tests::{KINDS, order_of, tiny},
        },
        pushdown::{self, PushdownStepper},
        rnng::{Config, Rnng, RnngStepper},
    },
};

const ORDERS: [Order; 4] = [Order::TopDown, Order::InOrder, Order::ArcStandard, Order::Attachments];
/// More than the softmax that bounds a token's probability covers.
const TOKENS: usize = 300;
const LABELS: usize = 2;

fn rnng(grammar: &Grammar, composition: Composition, device: Device) -> RnngStepper {
    let rnng = Rnng::new(Config::new(6, TOKENS, composition, grammar.clone()), device);
    rnng.parameters.scramble();
    RnngStepper::new(&rnng, Mode::Measure)
}

/// Runs the check on every model that has the grammar's order.
macro_rules! for_each_model {
    ($grammar:expr, $device:expr, |$model:ident| $check:block) => {
        if $grammar.order == Order::Attachments {
            let pushdown = pushdown::tests::tiny(TOKENS, $device);
            let $model = PushdownStepper::new(&pushdown, [0, 1], Mode::Measure);
            $check
        } else {
            for $model in [Composition::Lstm, Composition::Attention].map(|own| rnng($grammar, own, $device)) {
                $check
            }
        }
        for kind in KINDS.into_iter().filter(|&kind| $grammar.order == order_of(kind)) {
            let transformer = tiny(kind, $grammar.clone(), TOKENS, $device);
            let $model = ActionStepper::new(&transformer, 0, Mode::Measure);
            $check
        }
    };
}

pub(super) fn searched(
    model: &impl Stepper,
    grammar: &Grammar,
    settings: Search,
    sentences: &[Sentence],
    lanes: usize,
) -> Vec<Found> {
    let (rules, hypotheses_at_a_time) = (&Rules::new(grammar, &settings), lanes * settings.beam.max(20));
    let mut done = 0.0;
    let found = Searcher { model, rules, settings, hypotheses_at_a_time, keeps_histories: true, ranks: false }
        .search(sentences, &mut |share| done += share);
    assert!((done - 1.0).abs() < 1e-9 || found.iter().any(|found| found.outgrown));
    found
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
fn all_tokens_at_once_have_their_own_probabilities() {
    let _no_gradients = tch::no_grad_guard();
    for order in ORDERS {
        for_each_model!(&Grammar::tiny(order, 2, 2), Device::Cpu, |model| {
            let (state, read) = (model.begin(), |download| model.downloads().read(&download).to_vec());
            let (all, one) = (read(model.all_tokens(&state, TOKENS)), read(model.tokens(&[(&state, 123)])));
            assert!((all[123] - one[0]).abs() < 1e-4 && log_sum(all.into_iter().map(f64::from)).abs() < 1e-4);
        });
    }
}

#[test]
fn a_very_wide_search_and_all_proposals_give_the_sum_over_all_trees_and_the_best_of_them() {
    let _no_gradients = tch::no_grad_guard();
    let wide = Search { beam: 100_000, word_beam: 100_000, ..Search::default() };
    // In-order, a word's first phrases are never open at once, so its trees are deeper than the limit.
    for (order, words, [max_open, max_in_a_row], depth) in [
        (Order::TopDown, vec![vec![5]], [3, 3], 3),
        (Order::TopDown, vec![vec![7, 299], vec![0], vec![41, 3, 3]], [3, 2], 3),
        (Order::InOrder, vec![vec![5, 6]], [3, 3], 3),
        (Order::InOrder, vec![vec![7, 299], vec![0]], [2, 2], 4),
    ] {
        let grammar = Grammar::tiny(order, max_open, max_in_a_row);
        let mut all: Vec<_> =
            trees(words.len(), depth).iter().map(|tree| order.system().actions_of(tree, &words)).collect();
        all.retain(|actions| is_within(actions, grammar.limits));
        for_each_model!(&grammar, Device::Cpu, |model| {
            // Each tree is followed alone here, so that nothing is shared.
            let rules = Rules::new(&grammar, &wide);
            let step = all.len().div_ceil(20);
            let followed = follow(&model, &rules, &all, 50);
            for (actions, together) in all.iter().zip(&followed).step_by(step) {
                let alone = follow(&model, &rules, std::slice::from_ref(actions), 1)[0].joint.own;
                assert!((alone - together.joint.own).abs() < 1e-4);
            }
            let expected = log_sum(followed.iter().map(|one| one.joint.own));
            let best = all.iter().zip(&followed).max_by(|a, b| a.1.joint.own.total_cmp(&b.1.joint.own)).unwrap().0;
            let mut founds = Vec::from_iter(
                [wide, Search { stop: Stop::Sound, ..wide }, wide.with_particles(1 << 60)]
                    .map(|settings| searched(&model, &grammar, settings, std::slice::from_ref(&words), 1).remove(0)),
            );
            // A narrow search's trees are among the proposals, and must not count twice.
            let narrow = searched(&model, &grammar, Search::default(), std::slice::from_ref(&words), 1).remove(0);
            let both = Vec::from_iter(all.iter().cloned().chain(narrow.histories.iter().map(|own| own.to_vec())));
            let (proposed, searched) = (0..all.len(), all.len()..both.len());
            let sets = Sets { searched, searched_with_half: None, proposed, half_of_the_proposals: all.len() / 2 };
            let (united, bounds) = sets.united(&both, &follow(&model, &rules, &both, 50), true).unwrap();
            assert!(
                united.finished.len() == all.len()
                    && (log_sum(united.finished.iter().map(|one| one.1)) - expected).abs() < 1e-4
            );
            let [search, proposals, halved] =
                [bounds.search, bounds.proposals, bounds.halved].map(|bits| -bits.unwrap() * std::f64::consts::LN_2);
            let last = words.len() - 1;
            assert!(
                (search - narrow.prefixes[last]).abs() < 1e-4 && (proposals - founds[0].prefixes[last]).abs() < 1e-4
            );
            assert!(search - 1e-4 < halved && halved < proposals + 1e-4);
            founds.push(united);
            for (way, found) in founds.iter().enumerate() {
                let sum = found.prefixes[words.len()];
                assert!(
                    (sum - expected).abs() < 1e-4,
                    "{order}, {way}: {sum} for {expected}, over {} trees",
                    all.len()
                );
                assert_eq!(&found.best, best);
            }
        });
    }
}

/// With all the word's tokens, or with the action alone if it generates none. `from` must have caught up.
fn plainly_extended<M: Stepper>(
    (model, rules): (&M, &Rules),
    from: &Hypothesis<M::State>,
    (action, log_p): (Action, f64),
    tokens: &[usize],
) -> Hypothesis<M::State> {
    let mut next = from.extended(action, from.log_p + log_p);
    for (at, &token) in tokens.iter().enumerate().filter(|_| action == Action::GENERATE) {
        let (mut before, mut log_p) = (if at == 0 { from.clone() } else { next.clone() }, next.log_p);
        catch_up(model, [&mut before].into_iter());
        log_p += if at == 0 { 0.0 } else { rules.inside_a_word(model.actions(&before.state)) };
        log_p += f64::from(model.downloads().read(&model.tokens(&[(&before.state, token)]))[0]);
        next = before.extended(Action::Generate { token, starts_word: at == 0 }, log_p);
    }
    next
}

/// The manual's particle filter, for words of one token. `None` if rounding kills every hypothesis.
fn plain_filter<M: Stepper>(model: &M, rules: &Rules, particles: f64, words: &Sentence) -> Option<Vec<f64>> {
    let (mut open, mut prefixes) = (vec![(Hypothesis::new(model.begin()), particles)], Vec::new());
    for tokens in words.iter().map(Vec::as_slice).chain([&[][..]]) {
        let mut complete = Vec::new();
        while let Some((mut from, count)) = open.pop() {
            catch_up(model, [&mut from].into_iter());
            let choices = Vec::from_iter(rules.choices(from.parser, !tokens.is_empty(), model.actions(&from.state)));
            let legal: f64 = choices.iter().map(|(_, log_p)| log_p.exp()).sum();
            for choice @ (action, log_p) in choices {
                let (next, count) = (
                    plainly_extended((model, rules), &from, choice, tokens),
                    (count * log_p.exp() / legal).round_ties_even(),
                );
                match (count > 0.0, rules.completes(&from.parser, action)) {
                    (true, true) => complete.push(next),
                    (true, false) => open.push((next, count)),
                    (false, _) => {}
                }
            }
        }
        let prefix = complete.iter().map(|one| one.log_p.exp()).reduce(|a, b| a + b)?;
        let counts =
            Vec::from_iter(complete.iter().map(|one| (particles * one.log_p.exp() / prefix).round_ties_even()));
        open = complete.into_iter().zip(counts).filter(|(_, count)| *count > 0.0).collect();
        prefixes.push(prefix.ln());
    }
    Some(prefixes)
}

#[test]
fn sentences_filtered_together_get_what_a_plain_filter_gives_each() {
    let _no_gradients = tch::no_grad_guard();
    let sentences =
        [&[5, 299, 7][..], &[5, 299, 8, 1], &[4]].map(|words| Vec::from_iter(words.iter().map(|&word| vec![word])));
    let mut compared = 0;
    for (grammar, particles) in
        ORDERS.into_iter().flat_map(|order| [13, 61].map(|particles| (Grammar::tiny(order, 4, 2), particles)))
    {
        let settings = Search::default().with_particles(particles);
        for_each_model!(&grammar, Device::Cpu, |model| {
            for (found, words) in searched(&model, &grammar, settings, &sentences, 2).iter().zip(&sentences) {
                let Some(expected) = plain_filter(&model, &Rules::new(&grammar, &settings), particles as f64, words)
                else {
                    continue;
                };
                assert!(are_close(&found.prefixes, &expected), "{settings}: {:?} for {expected:?}", found.prefixes);
                compared += 1;
            }
        });
    }
    assert!(compared > 30);
}

fn are_close(found: &[f64], expected: &[f64]) -> bool {
    found.len() == expected.len() && found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-3)
}

#[test]
fn parser_measures_are_means_over_the_hypotheses_that_reach_the_word() {
    let (_no_gradients, grammar) = (tch::no_grad_guard(), Grammar::tiny(Order::TopDown, 2, 2));
    let (model, words) = (rnng(&grammar, Composition::Lstm, Device::Cpu), vec![vec![5, 6]]);
    // The word lies under one phrase or two, each with one of two labels.
    let all = Vec::from_iter(trees(1, 2).iter().map(|tree| grammar.order.system().actions_of(tree, &words)));
    let followed = follow(&model, &Rules::new(&grammar, &Search::default()), &all, 9);
    let total: f64 = followed.iter().map(|one| one.words[0].log_p.exp()).sum();
    let shares = Vec::from_iter(followed.iter().map(|one| one.words[0].log_p.exp() / total));
    let open: f64 = all.iter().zip(&shares).map(|(actions, share)| share * (actions.len() / 2 - 1) as f64).sum();
    let entropy: f64 = shares.iter().map(|share| -share * share.log2()).sum();
    let found = searched(&model, &grammar, Search::default(), &[words], 1)[0].measures[0];
    assert!(
        all.len() == 6 && are_close(&[found.actions, found.open_phrases, found.entropy], &[open + 1.0, open, entropy])
    );
}

/// The manual's four steps, with every state and every softmax computed.
fn plain_search<M: Stepper>(model: &M, rules: &Rules, settings: Search, words: &Sentence) -> Vec<f64> {
    let best_first = |a: &Hypothesis<_>, b: &Hypothesis<_>| b.log_p.total_cmp(&a.log_p);
    let (mut open, mut prefixes) = (vec![Hypothesis::new(model.begin())], Vec::new());
    for tokens in words.iter().map(Vec::as_slice).chain([&[][..]]) {
        let (mut complete, mut inside) = (Vec::new(), 0);
        while !open.is_empty() && (inside < settings.beam || settings.stop == Stop::Sound) {
            catch_up(model, open.iter_mut());
            let mut extensions = Vec::new();
            for from in open.drain(..) {
                for choice in rules.choices(from.parser, !tokens.is_empty(), model.actions(&from.state)) {
                    let next = plainly_extended((model, rules), &from, choice, tokens);
                    extensions.push((next, rules.completes(&from.parser, choice.0)));
                }
            }
            extensions.sort_by(|a, b| best_first(&a.0, &b.0));
            let beam = &extensions[..settings.beam.min(extensions.len())];
            let count = beam.iter().filter(|(_, completes)| *completes).count();
            open.extend(beam.iter().filter(|(_, completes)| !completes).map(|(next, _)| next.clone()));
            let completing = extensions.into_iter().filter(|(_, completes)| *completes).map(|(next, _)| next);
            complete.extend(completing.take(count.max(settings.fast_track)));
            inside += count;
            complete.sort_by(best_first);
            let last_kept = complete.get(settings.word_beam - 1).filter(|_| settings.stop == Stop::Sound);
            open.retain(|one| last_kept.is_none_or(|last| one.log_p >= last.log_p));
        }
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
    use super::{beam::Beam, word::WordSearch};
    use crate::torch::standin::{counted, on_the_stand_in};

    on_the_stand_in(|gpu| {
        compare_with_a_plain_search(gpu);
        let (_no_gradients, words) = (tch::no_grad_guard(), [&[7][..], &[299, 4, 4, 12], &[0, 1], &[]]);
        for grammar in ORDERS.map(|order| Grammar::tiny(order, 6, 3)) {
            let settings = Search { beam: 20, word_beam: 5, fast_track: 2, ..Search::default() };
            for_each_model!(&grammar, gpu, |model| {
                let (rules, mut kept, mut waits) =
                    (Rules::new(&grammar, &settings), vec![Hypothesis::new(model.begin())], Vec::new());
                for tokens in words {
                    let tokens =
                        if grammar.order == Order::Attachments { &tokens[..tokens.len().min(1)] } else { tokens };
                    let mut search = [Beam::new(kept, tokens, settings)];
                    while !search[0].is_done() {
                        waits.push(counted(|| Beam::round(&model, &rules, &mut search))[1]);
                    }
                    let [done] = search;
                    kept = done.into_complete();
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
        let grammar = Grammar::tiny(order, 6, 3);
        if order.system().acts_inside_words() {
            sentences.iter_mut().flatten().for_each(|tokens| tokens.truncate(1));
        }
        for (beam, word_beam, fast_track, renormalize, stop) in [
            (1, 1, 1, false, Stop::Count),
            (12, 3, 1, false, Stop::Count),
            (8, 8, 4, true, Stop::Count),
            (30, 2, 5, false, Stop::Count),
            (3, 7, 2, false, Stop::Count),
            (3, 7, 2, false, Stop::Sound),
            (12, 3, 1, false, Stop::Sound),
        ] {
            let settings = Search { beam, word_beam, fast_track, renormalize, stop, ..Search::default() };
            let rules = Rules::new(&grammar, &settings);
            for_each_model!(&grammar, device, |model| {
                for (found, words) in searched(&model, &grammar, settings, &sentences, 3).iter().zip(&sentences) {
                    let expected = plain_search(&model, &rules, settings, words);
                    assert!(
                        are_close(&found.prefixes, &expected),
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
    let beam = |fast_track, stop| Search { beam: 2, word_beam: 1, fast_track, stop, ..Search::default() };
    let filter = Search::default().with_particles(1);
    let ways = [
        (1, beam(0, Stop::Count)),
        (4, beam(0, Stop::Count)),
        (99, beam(1, Stop::Count)),
        (4, beam(0, Stop::Sound)),
        (1, filter),
        (99, filter),
    ];
    for (order, (limit, settings)) in ORDERS[..3].iter().flat_map(|&order| ways.map(|way| (order, way))) {
        let grammar = Grammar::tiny(order, limit, limit.min(5));
        let model = rnng(&grammar, Composition::Lstm, Device::Cpu);
        let found = searched(&model, &grammar, settings, std::slice::from_ref(&words), 1).remove(0);
        assert!(found.prefixes.len() == 151 && found.prefixes.iter().all(|prefix| prefix.is_finite()));
        // The oracle may take the same arcs in another order.
        let (system, tree) = (order.system(), order.system().tree_of(&found.best, &words));
        let again = system.actions_of(&tree, &words);
        assert!(again == found.best || !order.opens_phrases() && system.tree_of(&again, &words) == tree);
        let joint = follow(&model, &Rules::new(&grammar, &settings), &[found.best], 1)[0].joint.own;
        // A filter adds up all that finish, where a word beam of 1 keeps the best alone.
        let others = found.prefixes[150] - joint;
        assert!(others > -1e-2 && (others < 1e-2 || found.histories.len() > 2), "{order}, {limit}, {settings}");
    }
}

#[test]
fn only_sentences_whose_words_or_kept_brackets_outgrow_the_context_are_given_up() {
    let _no_gradients = tch::no_grad_guard();
    // The context is 256, of which the start and the one open of a flat tree take 2.
    let sentences = [3, 254, 255].map(|words| vec![vec![7]; words]);
    for (max_open, expected) in [(1, [false, false, true]), (3, [false, true, true])] {
        let grammar = Grammar::tiny(Order::TopDown, max_open, max_open);
        let transformer = tiny(KINDS[0], grammar.clone(), TOKENS, Device::Cpu);
        let settings = Search { beam: 6, word_beam: 3, ..Search::default() };
        let found = searched(&ActionStepper::new(&transformer, 0, Mode::Measure), &grammar, settings, &sentences, 3);
        assert_eq!(Vec::from_iter(found.iter().map(|found| found.outgrown)), expected);
    }
}
