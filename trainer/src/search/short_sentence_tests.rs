//! Models that have put nearly all their probability on a few short sentences, where any that is counted twice shows.

use espalier_formats::{
    dataset::Row,
    run::{ActionModel, Composition, Search},
    tokenize::{Encoder, Tokenizer},
};
use espalier_syntax::{
    transitions::Order,
    tree::actions::{CLOSE, WORD},
};
use tch::{Device, Tensor};

use super::{Stepper, follow::follow, rules::Rules, tests::searched};
use crate::{
    data::{Batcher, Totals},
    grammar::{Grammar, Oracle, Vocabulary},
    models::{
        ACTION, Losses, Mode, NEXT_WORD, OBJECTIVE, Parameters, Trainable,
        action_lm::{self, ActionLm, ActionStepper, ActionTraining},
        pushdown::{self, Pushdown, PushdownStepper, PushdownTraining},
        rnng::{self, Rnng, RnngStepper, RnngTraining},
        transformer::tests::tiny_config,
    },
};

/// All of up to three words over a vocabulary of two, of which the second has several tokens.
fn sentences(tokenizer: &Tokenizer, order: Order) -> Vec<Row> {
    let row = |(length, bits): (usize, usize)| {
        let words = Vec::from_iter((0..length).map(|at| ["ab", "cd"][bits >> at & 1]));
        let (heads, actions) = match (length, bits & 1) {
            (1, _) => (vec![0], vec![0, WORD, CLOSE]),
            (2, first) => ([vec![2, 0], vec![0, 1]][first].clone(), vec![0, WORD, WORD, CLOSE]),
            (_, 0) => (vec![2, 0, 2], vec![0, 0, WORD, WORD, CLOSE, WORD, CLOSE]),
            _ => (vec![0, 3, 1], vec![0, WORD, WORD, WORD, CLOSE]),
        };
        let row = Row { tokens: Encoder::new(tokenizer).encode(&words).unwrap(), ..Row::default() };
        if order == Order::ArcStandard { Row { heads, ..row } } else { Row { actions, ..row } }
    };
    (1..=3).flat_map(|length| (0..1 << length).map(move |bits| (length, bits))).map(row).collect()
}

/// By RMSProp. Gives the losses afterwards.
fn fit(model: &impl Trainable, rows: &[Row]) -> Losses {
    const STEPS: usize = 250;
    let batch = model.batcher(Mode::Measure).batch(&Vec::from_iter(rows.chunks(1)), &Totals::of(&[rows]));
    let parameters = model.parameters().tensors();
    let mut squares = Vec::from_iter(parameters.iter().map(|parameter| parameter.detach().ones_like()));
    for step in 0..STEPS {
        model.losses(&batch, Mode::Measure).get(OBJECTIVE).unwrap().backward();
        for (parameter, square) in parameters.iter().zip(&mut squares).filter(|(own, _)| own.grad().defined()) {
            let mut gradient = parameter.grad();
            *square = &*square * 0.8 + gradient.square() * 0.2;
            let change: Tensor = &gradient / (square.sqrt() + 1e-8) * (0.04 * (1.0 - step as f64 / STEPS as f64));
            drop((parameter.detach().g_sub_(&change), gradient.zero_()));
        }
    }
    model.losses(&batch, Mode::Measure)
}

/// The losses are for each of `tokens`.
fn check(stepper: &impl Stepper, grammar: &Grammar, oracle: &Oracle, rows: &[Row], (losses, tokens): (Losses, usize)) {
    let (_no_gradients, wide) = (tch::no_grad_guard(), Search { beam: 10_000, word_beam: 10_000, ..Search::default() });
    let derivations = Vec::from_iter(rows.iter().flat_map(|row| oracle.actions(row)));
    let followed = follow(stepper, &Rules::new(grammar, &wide), &derivations, 50);
    let trained = [NEXT_WORD, ACTION].map(|name| losses.get(name).unwrap().double_value(&[])).iter().sum::<f64>();
    let joint: f64 = followed.iter().map(|one| one.joint.own).sum();
    assert!((joint / tokens as f64 + trained).abs() < 1e-4, "{joint} for {trained} a token");

    let in_steps = |row: &Row| Rules::new(grammar, &wide).steps(&oracle.vocabulary.words(&row.tokens));
    let found = searched(stepper, grammar, wide, &Vec::from_iter(rows.iter().map(in_steps)), 1);
    let wholes = Vec::from_iter(found.iter().map(|found| found.prefixes[found.prefixes.len() - 1]));
    assert!(wholes.iter().zip(&followed).all(|(whole, own)| *whole > own.joint.own - 1e-4));
    let sum: f64 = wholes.iter().map(|whole| whole.exp()).sum();
    assert!((0.8..=1.0 + 1e-5).contains(&sum), "{sum}");
}

fn setting(order: Order, vocabulary: fn(&Tokenizer) -> Vocabulary) -> (Tokenizer, Grammar, Oracle, Vec<Row>) {
    let (tokenizer, grammar) =
        (Tokenizer::train_bpe(&[(" ab".to_owned(), 9)].into(), 259).unwrap(), Grammar::tiny(order, 0, 0));
    let (oracle, rows) = (Oracle::new(&grammar, vocabulary(&tokenizer), &[]), sentences(&tokenizer, order));
    (tokenizer, grammar, oracle, rows)
}

/// libtorch's generator is shared with the tests that run beside these.
fn start_small(parameters: &Parameters) {
    parameters.scramble();
    parameters.restore(&Vec::from_iter(parameters.snapshot().iter().map(|values| values * 0.3)));
}

#[test]
fn dtgs_training_and_search_agree_and_sum_to_at_most_1() {
    let (tokenizer, grammar, oracle, rows) = setting(Order::ArcStandard, Vocabulary::whole);
    let config = action_lm::Config::new(ActionModel::Dtg, grammar.clone(), tiny_config(oracle.vocabulary.size));
    let (model, start_id) = (ActionLm::new(config, Parameters::new(Device::Cpu)), tokenizer.start_id);
    let training = ActionTraining { model, oracle, start_id };
    start_small(training.parameters());
    let fitted = (fit(&training, &rows), Totals::of(&[&rows]).word_tokens());
    check(&ActionStepper::new(&training.model, start_id, Mode::Measure), &grammar, &training.oracle, &rows, fitted);
}

#[test]
fn pushdowns_do_too() {
    let (tokenizer, grammar, oracle, rows) = setting(Order::Attachments, Vocabulary::whole);
    let config = pushdown::Config::new(grammar.clone(), tiny_config(oracle.vocabulary.size));
    let training = PushdownTraining { model: Pushdown::new(config, Parameters::new(Device::Cpu)), oracle };
    start_small(training.parameters());
    let fitted = (fit(&training, &rows), Totals::of(&[&rows]).predicted_tokens);
    let stepper = PushdownStepper::new(&training.model, [tokenizer.start_id, tokenizer.end_id], Mode::Measure);
    check(&stepper, &grammar, &training.oracle, &rows, fitted);
}

#[test]
fn and_those_of_an_rnng_of_arcs() {
    for composition in [Composition::Lstm, Composition::Attention] {
        let (_, grammar, oracle, rows) = setting(Order::ArcStandard, Vocabulary::new);
        let rnng = Rnng::new(rnng::Config::new(12, oracle.vocabulary.size, composition, grammar.clone()), Device::Cpu);
        let training = RnngTraining { rnng, oracle, dropout: 0.0 };
        start_small(training.parameters());
        let fitted = (fit(&training, &rows), Totals::of(&[&rows]).word_tokens());
        check(&RnngStepper::new(&training.rnng, Mode::Measure), &grammar, &training.oracle, &rows, fitted);
    }
}
