//! The three families against the manual's table, and against a slow, obvious version in f64.

use espalier_formats::{
    dataset::Row,
    tokenize::{Encoder, Tokenizer},
};
use espalier_syntax::{
    transitions::Action,
    tree::{
        Structure,
        actions::{CLOSE, Limits, WORD},
    },
};
use tch::{Device, Kind};

use super::{training::positions, *};
use crate::{
    data::{Batcher, Totals},
    grammar::{Oracle, Vocabulary},
    models::{ACTION, Mode, NEXT_WORD, OBJECTIVE, Trainable, transformer::Layout},
    search::Stepper,
};

pub const KINDS: [ActionModel; 3] = [ActionModel::Plm, ActionModel::PlmMask, ActionModel::Tg];

pub fn tiny(kind: ActionModel, grammar: Grammar, tokens: usize, device: Device) -> ActionLm {
    let mut config = transformer::gpt2::Config::default();
    (config.vocab_size, config.n_embd, config.n_head, config.n_layer, config.n_positions) =
        (tokens as i64, 12, 3, 2, 256);
    let model = ActionLm::new(Config::new(kind, grammar, transformer::Config::Gpt2(config)), Parameters::new(device));
    model.transformer.parameters.scramble();
    model
}

fn training(kind: ActionModel) -> (ActionTraining, Vec<Row>) {
    let tokenizer = Tokenizer::train_bpe(&[(" ab".to_owned(), 9)].into(), 259).unwrap();
    let grammar = Grammar {
        order: Order::TopDown,
        labels: ["S", "NP"].map(String::from).into(),
        limits: Limits { max_open: 99, max_opens_in_a_row: 99 },
        structure: Structure::Constituency,
        conversion: Default::default(),
    };
    let row = |words: &[&str], actions| Row {
        tokens: Encoder::new(&tokenizer).encode(words).unwrap(),
        actions,
        ..Row::default()
    };
    let rows = vec![
        // Deeper than the offsets reach.
        row(&["a", "ab"], [vec![1; 66], vec![WORD, CLOSE, CLOSE, WORD], vec![CLOSE; 64]].concat()),
        row(&["abc", "ab", "d", "é"], vec![0, 1, 1, WORD, CLOSE, CLOSE, WORD, 0, WORD, 1, WORD, CLOSE, CLOSE, CLOSE]),
        row(&["x"], vec![1, WORD, CLOSE]),
    ];
    let oracle = Oracle::new(&grammar, Vocabulary::whole(&tokenizer), &grammar.labels);
    let model = tiny(kind, grammar, oracle.vocabulary.size, Device::Cpu);
    (ActionTraining { model, oracle, start_id: tokenizer.start_id }, rows)
}

#[test]
fn inputs_targets_depths_and_masks_are_those_of_the_manuals_table() {
    let actions = Order::TopDown.system().actions_of(&[0, 1, WORD, CLOSE, WORD, CLOSE], &[vec![1], vec![2]]);
    // One more action, so that the root's close is read too.
    let actions = [&actions[..], &[Action::GENERATE]].concat();
    let table = |family: &'static dyn Family, names: &[&str]| {
        let symbols = Symbols::new(family, names.len(), 2);
        let line = |(read, target): (context::Read<()>, Option<u32>)| {
            let shown = |(key, ()): &(Place, ())| match family.relation(&read.view, *key) {
                plm_mask::INSIDE if !family.has_typed_closes() => format!("[{}]", key.position),
                _ => key.position.to_string(),
            };
            let mut keys: Vec<String> = read.keys().map(shown).collect();
            keys.reverse();
            let target = target.filter(|&row| row > 0).map_or("-", |row| names[row as usize]);
            format!("{} {target} {}: {}", names[read.view.row], read.view.place.depth, keys.join(" "))
        };
        positions(&symbols, 0, &actions).into_iter().map(line).collect::<Vec<_>>()
    };
    assert_eq!(
        table(&tg::Tg, &["start", "dogs", "bark", "(S", "(NP", "S)", "NP)"]),
        [
            "start (S 0: 0",
            "(S (NP 1: 0 1",
            "(NP dogs 2: 0 1 2",
            "dogs NP) 3: 0 1 2 3",
            "NP) - 2: 2 3 4",
            "NP) bark 2: 0 1 4 5",
            "bark S) 2: 0 1 4 6",
            "S) - 1: 1 4 6 7",
            "S) - 1: 0 7 8",
        ]
    );
    // Head 1 sees the keys in brackets, and head 0 the others. With no brackets both see all.
    assert_eq!(
        table(&plm_mask::PlmMask, &["start", "dogs", "bark", "(S", "(NP", ")"]),
        [
            "start (S 0: 0",
            "(S (NP 1: 0 [1]",
            "(NP dogs 2: 0 1 [2]",
            "dogs ) 3: 0 1 [2] [3]",
            ") bark 2: 0 [1] [2] [3] [4]",
            "bark ) 2: 0 [1] [2] [3] [4] [5]",
            ") - 1: 0 1 2 3 4 5 6",
        ]
    );
}

/// A position of the slow version.
struct Symbol {
    row: usize,
    target: Option<usize>,
    depth: i64,
    /// For each head, the positions that it sees.
    sees: [Vec<usize>; 3],
}

fn slow_symbols(kind: ActionModel, tokens: usize, start: usize, actions: &[Action]) -> Vec<Symbol> {
    let mut symbols = vec![Symbol { row: start, target: None, depth: 0, sees: [vec![0], vec![0], vec![0]] }];
    let (mut stack, mut open) = (vec![0], Vec::<(usize, usize)>::new());
    for action in actions {
        let (at, mut depth) = (symbols.len(), open.len() as i64 + 1);
        let closed = if *action == Action::Close { open.pop() } else { None };
        let row = match (*action, closed) {
            (Action::Generate { token, .. }, _) => token,
            (Action::Open { label }, _) => {
                open.push((at, label));
                tokens + label
            }
            (_, closed) => {
                depth -= 1;
                tokens + 2 + if kind == ActionModel::Tg { closed.unwrap().1 } else { 0 }
            }
        };
        symbols[at - 1].target = Some(row);
        let mut add = |sees| symbols.push(Symbol { row, target: None, depth, sees });
        let all = |positions: Vec<usize>| [positions.clone(), positions.clone(), positions];
        match (kind, closed, open.last()) {
            (ActionModel::Tg, Some((opened, _)), _) => {
                let popped = stack.split_off(stack.iter().position(|&position| position == opened).unwrap());
                add(all([popped, vec![at]].concat()));
                stack.push(at);
                add(all([stack.clone(), vec![at + 1]].concat()));
            }
            (ActionModel::Tg, None, _) => {
                stack.push(at);
                add(all(stack.clone()));
            }
            (ActionModel::PlmMask, _, Some(&(p, _))) => add([(0..p).collect(), (p..=at).collect(), (0..=at).collect()]),
            _ => add(all((0..=at).collect())),
        }
    }
    symbols
}

/// Each action's log probability, one query and one head at a time.
fn slow_logs(training: &ActionTraining, actions: &[Action]) -> Tensor {
    let (kind, parameters) = (training.model.config.model_type, training.parameters().named());
    let get = |name: String| {
        parameters.iter().find(|(own, _)| *own == format!("transformer.{name}")).unwrap().1.to_kind(Kind::Double)
    };
    let affine = |x: &Tensor, name: String| x.mm(&get(format!("{name}.weight"))) + get(format!("{name}.bias"));
    let norm = |x: &Tensor, name: String| {
        x.layer_norm([12], Some(get(format!("{name}.weight"))), Some(get(format!("{name}.bias"))), 1e-5, false)
    };
    let sinusoid = |offset: i64| {
        let angle = |at: i32| offset.clamp(-1, 62) as f64 / 10_000f64.powf(f64::from(2 * at) / 12.0);
        Vec::from_iter((0..6).map(|at| angle(at).sin()).chain((0..6).map(|at| angle(at).cos())))
    };
    let symbols = slow_symbols(kind, training.oracle.vocabulary.size, training.start_id as usize, actions);
    let wte = get("wte.weight".into());
    let mut x = Tensor::stack(&Vec::from_iter(symbols.iter().map(|symbol| wte.get(symbol.row as i64))), 0);
    if kind != ActionModel::Tg {
        x = &x + get("wpe.weight".into()).narrow(0, 0, symbols.len() as i64);
    }
    for layer in ["h.0", "h.1"] {
        let qkv = affine(&norm(&x, format!("{layer}.ln_1")), format!("{layer}.attn.c_attn")).view([-1, 3, 3, 4]);
        let mut mixed = Vec::new();
        for (at, symbol) in (0..).zip(&symbols) {
            for (head, sees) in (0..).zip(&symbol.sees) {
                let seen =
                    qkv.index_select(0, &crate::torch::indices(sees.iter().copied(), Device::Cpu)).select(2, head);
                let (q, keys, values) = (qkv.get(at).get(0).get(head), seen.select(1, 1), seen.select(1, 2));
                let scores = if kind == ActionModel::Tg {
                    let [u, v, w] = ["content_bias", "offset_bias", "offset_weight"]
                        .map(|name| get(format!("{layer}.attn.{name}")).narrow(-1, 4 * head, 4));
                    let r: Vec<_> = sees.iter().map(|&key| sinusoid(symbol.depth - symbols[key].depth)).collect();
                    keys.mv(&(&q + u)) + Tensor::from_slice2(&r).mm(&w).mv(&(&q + v))
                } else {
                    keys.mv(&q)
                };
                mixed.push(values.tr().mv(&(scores / 2.0).softmax(0, None)));
            }
        }
        x = &x + affine(&Tensor::cat(&mixed, 0).view([-1, 12]), format!("{layer}.attn.c_proj"));
        let inner = affine(&norm(&x, format!("{layer}.ln_2")), format!("{layer}.mlp.c_fc")).gelu("tanh");
        x = &x + affine(&inner, format!("{layer}.mlp.c_proj"));
    }
    let logs = norm(&x, "ln_f".into()).mm(&wte.tr()).log_softmax(1, None);
    let of_targets = (0..).zip(&symbols).filter_map(|(at, symbol)| Some(logs.get(at).get(symbol.target? as i64)));
    Tensor::stack(&of_targets.collect::<Vec<_>>(), 0)
}

fn actions_of(training: &ActionTraining, row: &Row) -> Vec<Action> {
    Order::TopDown.system().actions_of(&row.actions, &training.oracle.vocabulary.words(&row.tokens))
}

#[test]
fn every_layout_gives_the_slow_versions_losses_and_gradients() {
    for kind in KINDS {
        let (training, rows) = training(kind);
        let sentences: Vec<_> = rows.iter().map(|row| actions_of(&training, row)).collect();
        let logs = Tensor::cat(&Vec::from_iter(sentences.iter().map(|actions| slow_logs(&training, actions))), 0);
        let is_token =
            Vec::from_iter(sentences.concat().iter().map(|action| matches!(action, Action::Generate { .. })));
        let of_tokens = logs.masked_select(&Tensor::from_slice(&is_token));
        let of_actions = (of_tokens.sum(None) - logs.sum(None)) / of_tokens.numel() as f64;
        let with_gradients = |losses: [Tensor; 3]| {
            let gradients = Tensor::run_backward(&losses[..1], &training.parameters().tensors(), false, false);
            losses.into_iter().map(|loss| loss.to_kind(Kind::Float)).chain(gradients).collect::<Vec<_>>()
        };
        let expected = with_gradients([-logs.mean(None), -of_tokens.mean(None), of_actions]);
        for layout in [Layout::Ragged, Layout::Rounded, Layout::InRows, Layout::Bucketed] {
            let mut batcher = training.batcher(Mode::Measure);
            batcher.layout = layout;
            for (row, actions) in rows.iter().zip(&sentences) {
                assert_eq!(batcher.length(row), positions(&training.model.config.symbols(), 0, actions).len());
            }
            let losses =
                training.losses(&batcher.batch(&Vec::from_iter(rows.chunks(1)), &Totals::of(&[&rows])), Mode::Measure);
            let found =
                with_gradients([OBJECTIVE, NEXT_WORD, ACTION].map(|name| losses.get(name).unwrap().shallow_clone()));
            for (at, (found, expected)) in found.iter().zip(&expected).enumerate() {
                assert!(found.allclose(expected, 1e-4, 1e-4, false), "{kind}, result {at}");
            }
        }
    }
}

#[test]
fn step_by_step_scores_equal_the_slow_versions_and_the_training_pass() {
    let _no_gradients = tch::no_grad_guard();
    for kind in KINDS {
        let (mut training, rows) = training(kind);
        training.model.transformer.backbone.pack_weights(Mode::Measure.kernels(Device::Cpu));
        let stepper = ActionStepper::new(&training.model, training.start_id, Mode::Measure);
        for row in rows.chunks(1) {
            let (actions, mut state, mut logs) = (actions_of(&training, &row[0]), stepper.begin(), Vec::new());
            for &action in &actions {
                let of_token = if let Action::Generate { token, .. } = action {
                    stepper.downloads().read(&stepper.tokens(&[(&state, token)]))[0]
                } else {
                    0.0
                };
                logs.push(f64::from(stepper.actions(&state)[Order::TopDown.system().index(action)] + of_token));
                // Rivals share the pass and the prefix, and their slots are used again.
                let rivals = [Action::Open { label: 1 }, action, Action::GENERATE];
                state = stepper.advance(&rivals.map(|action| (&state, action))).swap_remove(1);
            }
            let (logs, batch) =
                (Tensor::from_slice(&logs), training.batcher(Mode::Measure).batch(&[row], &Totals::of(&[row])));
            assert!(logs.allclose(&slow_logs(&training, &actions), 0.0, 1e-4, false), "{kind}");
            assert!(
                (logs.mean(None) + training.losses(&batch, Mode::Measure).get(OBJECTIVE).unwrap())
                    .double_value(&[])
                    .abs()
                    < 1e-4
            );
        }
    }
}
