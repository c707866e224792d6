//! Pushdown against the manual's table, and against a slow, obvious version in f64.

use espalier_formats::{
    dataset::Row,
    tokenize::{Encoder, Tokenizer},
};
use espalier_syntax::{
    transitions::Action,
    tree::actions::{CLOSE, WORD},
};
use tch::Device;

use super::{tape::Tape, *};
use crate::{
    data::{Batcher, Totals},
    grammar::{Oracle, Vocabulary},
    models::{
        ACTION, Mode, NEXT_WORD, OBJECTIVE, Trainable,
        transformer::{
            Layout,
            tests::{Query, Slow, assert_close, slow_sinusoids, tiny_config, with_gradients},
        },
    },
    search::Stepper,
};

pub fn tiny(tokens: usize, device: Device) -> Pushdown {
    let model = Pushdown::new(
        Config::new(Grammar::tiny(Order::Attachments, 0, 0), tiny_config(tokens)),
        Parameters::new(device),
    );
    let parameters = &model.transformer.parameters;
    parameters.scramble();
    // The head's products are deep and unscaled, and would else give logits in the hundreds.
    for (_, parameter) in parameters.named().iter().filter(|(name, _)| name.starts_with("attachment")) {
        drop(parameter.detach().g_mul_scalar_(0.4));
    }
    model
}

#[test]
fn legal_targets_and_tapes_are_those_of_the_manuals_table() {
    let tree = [0, 0, WORD, WORD, CLOSE, 0, WORD, WORD, CLOSE, CLOSE];
    let (mut tape, mut lines) = (Tape::default(), Vec::new());
    for action in Order::Attachments.system().actions_of(&tree, &vec![vec![0]; 4]) {
        let Action::Attach { spans } = action else { continue };
        let targets = Vec::from_iter(tape.offsets().map(|offset| tape.depths().len() - offset));
        tape.attach(spans);
        lines.push(format!(
            "{targets:?} {} {}",
            targets[spans],
            String::from_iter(tape.depths().map(|depth| depth.to_string()))
        ));
    }
    assert_eq!(lines[..4], ["[1, 0] 1 00", "[2, 1, 0] 1 011", "[3, 2, 0] 3 0110", "[4, 3, 2, 0] 2 02222"]);
    assert!(lines[4].starts_with("[5, 4, 0] 0 "));
}

enum Node {
    Token(usize),
    Pair(Box<Node>, Box<Node>),
}

impl Node {
    fn right_factored(children: Vec<Self>) -> Self {
        children.into_iter().rev().reduce(|right, left| Self::Pair(left.into(), right.into())).unwrap()
    }

    fn of(row: &Row) -> Self {
        let (mut open, mut word) = (vec![Vec::new()], 0);
        for &step in &row.actions {
            let children = match step {
                WORD => {
                    word += 1;
                    row.tokens.span(word).map(Self::Token).collect()
                }
                CLOSE => open.pop().unwrap(),
                _ => {
                    open.push(Vec::new());
                    continue;
                }
            };
            open.last_mut().unwrap().push(Self::right_factored(children));
        }
        open.remove(0).remove(0)
    }

    /// Gives its last token. A higher node that ends there writes later.
    fn write_targets(&self, targets: &mut [usize]) -> usize {
        match self {
            Self::Token(at) => *at,
            Self::Pair(left, right) => {
                let [left, last] = [left, right].map(|child| child.write_targets(targets));
                targets[last] = left;
                last
            }
        }
    }
}

/// Each position's target, and the tape after it, but for the end's.
fn slow_targets_and_tapes(row: &Row) -> (Vec<usize>, Vec<Vec<usize>>) {
    let end = row.tokens.predicted();
    let mut targets = Vec::from_iter((0..end).chain([0]));
    Node::of(row).write_targets(&mut targets);
    let (mut stack, mut tapes) = (vec![0..=0], vec![vec![0]]);
    for k in 1..end {
        let (mut span, mut tape, mut reached) = (k..=k, [&tapes[k - 1][..], &[0]].concat(), k);
        while reached != targets[k] {
            let popped = stack.pop().unwrap();
            (span, reached) = (*popped.start()..=k, *popped.end());
            span.clone().for_each(|token| tape[token] += 1);
        }
        stack.push(span);
        tapes.push(tape);
    }
    (targets, tapes)
}

/// The log probabilities of the tokens and of their attachments.
fn slow_logs(model: &Pushdown, row: &Row) -> [Tensor; 2] {
    let (slow, ids) =
        (Slow(&model.transformer.parameters), Vec::from_iter(row.tokens.ids.iter().map(|&id| id as usize)));
    let ((targets, tapes), end) = (slow_targets_and_tapes(row), ids.len() - 1);
    let at_depths = |table: &str, at: usize| slow.rows(table, tapes[at].iter().map(|&depth| depth.min(49)));
    let inputs = slow.rows("wte.weight", ids[..end].to_vec()) + slow.rows("wpe.weight", 0..end);
    let h = slow.hidden(inputs, |Query { layer, at, vector, .. }| {
        let added = at_depths(&format!("depths.{layer}.weight"), *at).mv(vector);
        ((0..=*at).collect(), Box::new(move |_| added.shallow_clone()))
    });
    let weight = |name: &str| slow.get(&format!("attachment.{name}.weight"));
    let affine = |name: &str, x: &Tensor| x.mm(&weight(name).tr()) + slow.get(&format!("attachment.{name}.bias"));
    let mlp = |name: &str, x: [&Tensor; 2]| {
        affine(&format!("{name}.output"), &affine(&format!("{name}.input"), &Tensor::cat(&x, 1)).relu())
    };
    let of_attachment = |k: usize| {
        let e = slow.rows("wte.weight", [ids[k]]);
        let e = &e / (e.square().mean(None) + 1e-6).sqrt();
        let q = mlp("query", [&h.narrow(0, k as i64 - 1, 1).mm(&weight("query.state").tr()), &e]);
        let inputs =
            [h.narrow(0, 0, k as i64).mm(&weight("key.state").tr()), at_depths("attachment.depths.weight", k - 1)];
        let first = Tensor::cat(&inputs, 1).mm(&Tensor::cat(&[weight("key.input"), weight("key.depth")], 1).tr());
        let keys = (first + slow.get("attachment.key.input.bias")).relu().mm(&weight("key.output"));
        let positions = slow_sinusoids(-(k as i64)..=0).mm(&weight("position").tr());
        let logits = (Tensor::cat(&[keys, mlp("own", [&q, &e])], 0) + positions).mv(&q.get(0));
        logits.log_softmax(0, None).get(targets[k] as i64)
    };
    let logs = slow.logs(&h);
    let of_token = |k: usize| logs.get(k as i64 - 1).get(ids[k] as i64);
    [&of_token as &dyn Fn(usize) -> Tensor, &of_attachment]
        .map(|of| Tensor::stack(&Vec::from_iter((1..=end).map(of)), 0))
}

fn training() -> (PushdownTraining, Vec<Row>, Tokenizer) {
    let tokenizer = Tokenizer::train_bpe(&[(" ab".to_owned(), 9)].into(), 259).unwrap();
    let row = |words: &[&str], actions| Row {
        tokens: Encoder::new(&tokenizer).encode(words).unwrap(),
        actions,
        ..Row::default()
    };
    let rows = vec![
        // Deeper than the tables reach.
        row(&["ab"; 54], [vec![0; 54], [WORD, CLOSE].repeat(54)].concat()),
        row(&["abc", "ab", "d", "é", "ab"], vec![0, 1, 1, WORD, CLOSE, WORD, CLOSE, WORD, 1, WORD, WORD, CLOSE, CLOSE]),
        row(&["x"], vec![1, WORD, CLOSE]),
    ];
    let model = tiny(tokenizer.vocabulary_size(), Device::Cpu);
    let oracle = Oracle::new(&model.config.grammar, Vocabulary::whole(&tokenizer), &[]);
    (PushdownTraining { model, oracle }, rows, tokenizer)
}

#[test]
fn every_layout_gives_the_slow_versions_losses_and_gradients() {
    let (training, rows, _) = training();
    let (logs, parameters) =
        (Vec::from_iter(rows.iter().map(|row| slow_logs(&training.model, row))), training.parameters().tensors());
    let [tokens, attachments] =
        [0, 1].map(|part| -Tensor::cat(&Vec::from_iter(logs.iter().map(|own| &own[part])), 0).mean(None));
    let expected = with_gradients([&tokens + &attachments, tokens, attachments], &parameters);
    for layout in [Layout::Ragged, Layout::Rounded, Layout::InRows, Layout::Bucketed] {
        let mut batcher = training.batcher(Mode::Measure);
        batcher.layout = layout;
        let losses =
            training.losses(&batcher.batch(&Vec::from_iter(rows.chunks(1)), &Totals::of(&[&rows])), Mode::Measure);
        let found = [OBJECTIVE, NEXT_WORD, ACTION].map(|name| losses.get(name).unwrap().shallow_clone());
        assert_close(&with_gradients(found, &parameters), &expected, "Pushdown");
    }
}

#[test]
fn step_by_step_scores_equal_the_slow_versions() {
    let (_no_gradients, (mut training, rows, tokenizer)) = (tch::no_grad_guard(), training());
    training.model.pack_weights(Mode::Measure.kernels(Device::Cpu));
    let stepper = PushdownStepper::new(&training.model, [tokenizer.start_id, tokenizer.end_id], Mode::Measure);
    for row in &rows {
        let (mut state, mut logs) = (stepper.begin(), Vec::new());
        for action in training.oracle.actions(row).unwrap() {
            let of_token =
                action.token().map_or(0.0, |token| stepper.downloads().read(&stepper.tokens(&[(&state, token)]))[0]);
            logs.push(f64::from(stepper.actions(&state)[training.oracle.system.index(action)] + of_token));
            // A rival shares the pass and the prefix, and its slot is used again.
            let rival =
                if matches!(action, Action::Attach { .. }) { Action::Attach { spans: 0 } } else { Action::GENERATE };
            state = stepper.advance(&[(&state, rival), (&state, action)]).swap_remove(1);
        }
        let expected = Tensor::stack(&slow_logs(&training.model, row), 1).view(-1);
        assert!(Tensor::from_slice(&logs).allclose(&expected, 1e-4, 1e-4, false));
    }
}
