//! The families against the manual's tables, and against a slow, obvious version in f64.

use espalier_formats::{
    dataset::Row,
    run::ModelKind,
    tokenize::{Encoder, Tokenizer},
};
use espalier_syntax::{
    transitions::Action,
    tree::actions::{CLOSE, WORD},
};
use tch::Device;

use super::{training::positions, *};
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

pub const KINDS: [ActionModel; 4] = [ActionModel::Plm, ActionModel::PlmMask, ActionModel::Tg, ActionModel::Dtg];

pub fn order_of(kind: ActionModel) -> Order {
    ModelKind::from(kind).orders()[0]
}

pub fn tiny(kind: ActionModel, grammar: Grammar, tokens: usize, device: Device) -> ActionLm {
    let model = ActionLm::new(Config::new(kind, grammar, tiny_config(tokens)), Parameters::new(device));
    model.transformer.parameters.scramble();
    model
}

fn training(kind: ActionModel) -> (ActionTraining, Vec<Row>) {
    let tokenizer = Tokenizer::train_bpe(&[(" ab".to_owned(), 9)].into(), 259).unwrap();
    let grammar = Grammar::tiny(order_of(kind), 99, 99);
    let row = |words: &[&str], actions, heads| Row {
        tokens: Encoder::new(&tokenizer).encode(words).unwrap(),
        actions,
        heads,
        ..Row::default()
    };
    // The first of each is deeper than the offsets reach.
    let rows = match kind {
        ActionModel::Dtg => vec![
            row(&["ab"; 66], vec![], (0..66).collect()),
            row(&["abc", "ab", "d", "é", "x"], vec![], vec![3, 3, 0, 5, 3]),
            row(&["abc", "de"], vec![], vec![0, 1]),
            row(&["xy"], vec![], vec![0]),
        ],
        _ => vec![
            row(&["a", "ab"], [vec![1; 66], vec![WORD, CLOSE, CLOSE, WORD], vec![CLOSE; 64]].concat(), vec![]),
            row(
                &["abc", "ab", "d", "é"],
                vec![0, 1, 1, WORD, CLOSE, CLOSE, WORD, 0, WORD, 1, WORD, CLOSE, CLOSE, CLOSE],
                vec![],
            ),
            row(&["x"], vec![1, WORD, CLOSE], vec![]),
        ],
    };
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

#[test]
fn dtgs_inputs_targets_and_relative_positions_are_those_of_the_manuals_table() {
    let names = ["start", "The", "dog", "chased", "cats", "LA", "RA", "ROOT", "end"];
    let actions = Order::ArcStandard.system().actions_of(&[2, 3, 0, 3], &[1, 2, 3, 4].map(|token| vec![token]));
    let symbols = Symbols::new(&dtg::Dtg, names.len(), 3);
    let line = |(read, target): (context::Read<()>, Option<u32>)| {
        let offset = |key: Place| dtg::Dtg.relation(&read.view, key) as i64 - tg::at_offset(0) as i64;
        let mut keys = Vec::from_iter(read.keys().map(|(key, ())| format!("{}:{}", key.position, offset(*key))));
        keys.reverse();
        let head = symbols.heads(1, [(0, read.view)].into_iter(), Device::Cpu).unwrap().int64_value(&[0]);
        let head = String::from_iter(usize::try_from(head).map(|row| format!("+{}", names[row])));
        format!("{}{head} {} {}", names[read.view.row], target.map_or("-", |row| names[row as usize]), keys.join(" "))
    };
    assert_eq!(
        Vec::from_iter(positions(&symbols, 0, &actions).into_iter().map(line)),
        [
            "start The 0:0",
            "The dog 0:1 1:0",
            "dog LA 0:2 1:1 2:0",
            "LA+dog - 1:-1 2:0 3:0",
            "LA+dog chased 0:1 3:0 4:0",
            "chased LA 0:2 3:1 5:0",
            "LA+chased - 3:-1 5:0 6:0",
            "LA+chased cats 0:1 6:0 7:0",
            "cats RA 0:2 6:1 8:0",
            "RA+chased - 6:0 8:-1 9:0",
            "RA+chased ROOT 0:1 9:0 10:0",
            "ROOT+start end 0:0 9:-1 11:0",
        ]
    );
}

/// A position of the slow version.
struct Symbol {
    /// Its input is the sum of these.
    rows: Vec<usize>,
    target: Option<usize>,
    /// For each head, the positions that it sees, each with its offset.
    sees: [Vec<(usize, i64)>; 3],
}

fn slow_symbols(kind: ActionModel, tokens: usize, start: usize, actions: &[Action]) -> Vec<Symbol> {
    let mut symbols = vec![Symbol { rows: vec![start], target: None, sees: [(); 3].map(|()| vec![(0, 0)]) }];
    let (mut stack, mut open, mut depths) = (vec![0], Vec::<(usize, usize)>::new(), vec![0]);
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
        let mut add = |sees: [Vec<usize>; 3]| {
            depths.push(depth);
            let sees = sees.map(|keys| keys.into_iter().map(|key| (key, depth - depths[key])).collect());
            symbols.push(Symbol { rows: vec![row], target: None, sees });
        };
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

fn slow_symbols_of_arcs(tokens: usize, start: usize, actions: &[Action]) -> Vec<Symbol> {
    let symbol = |rows, sees: Vec<_>| Symbol { rows, target: None, sees: [(); 3].map(|()| sees.clone()) };
    // Each item has its positions, and its head's last token.
    let (mut symbols, mut stack) = (vec![symbol(vec![start], vec![(0, 0)])], vec![(vec![0], start)]);
    let at_offset = |positions: &[usize], offset: i64| Vec::from_iter(positions.iter().map(|&key| (key, offset)));
    let whole = |stack: &[(Vec<usize>, usize)]| {
        Vec::from_iter(stack.iter().rev().zip(0..).flat_map(|((positions, _), above)| at_offset(positions, above)))
    };
    for &action in actions {
        let at = symbols.len();
        let others = [Action::LeftArc, Action::RightArc, Action::Root, Action::Final];
        let row = action.token().unwrap_or_else(|| tokens + others.iter().position(|&other| other == action).unwrap());
        symbols[at - 1].target = Some(row);
        if let Action::Generate { starts_word, .. } = action {
            let earlier = if starts_word { Vec::new() } else { stack.pop().unwrap().0 };
            stack.push(([earlier, vec![at]].concat(), row));
            symbols.push(symbol(vec![row], whole(&stack)));
        } else if action != Action::Final {
            let (top, below) = (stack.pop().unwrap(), stack.pop().unwrap());
            let (head, dependent) = if action == Action::LeftArc { (top, below) } else { (below, top) };
            let sees = [at_offset(&head.0, 0), at_offset(&dependent.0, -1), vec![(at, 0)]];
            symbols.push(symbol(vec![row, head.1], sees.concat()));
            stack.push((vec![at], head.1));
            symbols.extend(
                (action != Action::Root)
                    .then(|| symbol(vec![row, head.1], [whole(&stack), vec![(at + 1, 0)]].concat())),
            );
        }
    }
    symbols
}

/// Each action's log probability.
fn slow_logs(training: &ActionTraining, actions: &[Action]) -> Tensor {
    let (kind, slow) = (training.model.config.model_type, Slow(training.parameters()));
    let (tokens, start) = (training.oracle.vocabulary.size, training.start_id as usize);
    let symbols = match kind {
        ActionModel::Dtg => slow_symbols_of_arcs(tokens, start, actions),
        _ => slow_symbols(kind, tokens, start, actions),
    };
    let input = |symbol: &Symbol| slow.rows("wte.weight", symbol.rows.clone()).sum_dim_intlist(0, false, None);
    let (mut x, has_offsets) = (
        Tensor::stack(&Vec::from_iter(symbols.iter().map(input)), 0),
        matches!(kind, ActionModel::Tg | ActionModel::Dtg),
    );
    if !has_offsets {
        x += slow.rows("wpe.weight", 0..symbols.len());
    }
    let hidden = slow.hidden(x, |Query { layer, at, head, vector }| {
        let (sees, offsets): (Vec<_>, Vec<_>) = symbols[*at].sees[*head as usize].iter().copied().unzip();
        if !has_offsets {
            return (sees, Box::new(|_| Tensor::from(0.0)));
        }
        let [u, v, w] = ["content_bias", "offset_bias", "offset_weight"]
            .map(|name| slow.get(&format!("h.{layer}.attn.{name}")).narrow(-1, 4 * head, 4));
        let of_offsets =
            slow_sinusoids(offsets.into_iter().map(|offset| offset.clamp(-1, 62))).mm(&w).mv(&(vector + v));
        (sees, Box::new(move |keys| keys.mv(&u) + &of_offsets))
    });
    let logs = slow.logs(&hidden);
    let of_targets = (0..).zip(&symbols).filter_map(|(at, symbol)| Some(logs.get(at).get(symbol.target? as i64)));
    Tensor::stack(&of_targets.collect::<Vec<_>>(), 0)
}

fn actions_of(training: &ActionTraining, row: &Row) -> Vec<Action> {
    training.oracle.actions(row).unwrap()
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
        let parameters = training.parameters().tensors();
        let expected = with_gradients([-logs.mean(None), -of_tokens.mean(None), of_actions], &parameters);
        for layout in [Layout::Ragged, Layout::Rounded, Layout::InRows, Layout::Bucketed] {
            let mut batcher = training.batcher(Mode::Measure);
            batcher.layout = layout;
            for (row, actions) in rows.iter().zip(&sentences) {
                assert_eq!(batcher.length(row), positions(&training.model.config.symbols(), 0, actions).len());
            }
            let losses =
                training.losses(&batcher.batch(&Vec::from_iter(rows.chunks(1)), &Totals::of(&[&rows])), Mode::Measure);
            let found = [OBJECTIVE, NEXT_WORD, ACTION].map(|name| losses.get(name).unwrap().shallow_clone());
            assert_close(&with_gradients(found, &parameters), &expected, &kind.to_string());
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
                logs.push(f64::from(stepper.actions(&state)[training.oracle.system.index(action)] + of_token));
                // Rivals share the pass and the prefix, and their slots are used again.
                let rival = if kind == ActionModel::Dtg { Action::GENERATE } else { Action::Open { label: 1 } };
                let rivals = [rival, if action == Action::Final { rival } else { action }, Action::GENERATE];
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
