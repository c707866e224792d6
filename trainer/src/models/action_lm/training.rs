//! The losses of a Transformer over actions, with the trees given.

use std::path::Path;

use anyhow::Result;
use espalier_formats::dataset::{Columns, Row};
use espalier_syntax::transitions::Action;
use tch::{Device, Tensor};

use super::{
    ActionLm, HIDDEN, PLAIN,
    context::{Context, Read, Symbols},
};
use crate::{
    data::{self, Batcher, Totals},
    grammar::Oracle,
    models::{
        ACTION, Losses, Mode, NEXT_WORD, Parameters, Trainable, files,
        transformer::{Layout, Packed},
    },
    torch::{indices, upload},
};

pub struct ActionTraining {
    pub model: ActionLm,
    pub oracle: Oracle,
    pub start_id: u32,
}

pub struct ActionBatcher {
    symbols: Symbols,
    oracle: Oracle,
    start_id: u32,
    context: usize,
    pub(super) layout: Layout,
    device: Device,
}

pub struct ActionBatch {
    packed: Packed,
    /// [slot], where there are arcs.
    heads: Option<Tensor>,
    /// [pair], or empty where attention is plain.
    cells: Tensor,
    /// The whole batch's predicted symbols, and the tokens among them.
    counts: Tensor,
}

/// A sentence's positions, and each one's target. The last action is predicted and not read.
pub(super) fn positions(symbols: &Symbols, start_id: u32, actions: &[Action]) -> Vec<(Read<()>, Option<u32>)> {
    let (mut context, start) = Context::start(start_id as usize, ());
    let (mut reads, mut targets) = (vec![start], Vec::new());
    for (at, &action) in actions.iter().enumerate() {
        targets.push(symbols.row(action, context.innermost_label()) as u32);
        if at + 1 < actions.len() {
            context.read(symbols, action, || (), &mut reads);
        }
    }
    let mut targets = targets.into_iter();
    let with_target = |read: Read<()>| {
        let target = if read.view.predicts { targets.next() } else { None };
        (read, target)
    };
    reads.into_iter().map(with_target).collect()
}

impl ActionBatcher {
    fn cells(&self, sentences: &[Vec<(Read<()>, Option<u32>)>], packed: &Packed) -> Tensor {
        let (family, mut cells) = (self.symbols.family, Vec::new());
        let relations = family.relations();
        if relations == 0 {
            return indices([], self.device);
        }
        for (sentence, &start) in sentences.iter().zip(&packed.starts) {
            for (slot, (read, _)) in (start..).zip(sentence) {
                let first = cells.len();
                cells.resize(first + slot - start + 1, slot * relations + HIDDEN);
                for (key, ()) in read.keys() {
                    cells[first + key.position] = slot * relations + family.relation(&read.view, *key);
                }
            }
        }
        packed.cells(cells, relations, PLAIN, self.layout)
    }
}

impl Batcher for ActionBatcher {
    type Batch = ActionBatch;

    fn columns(&self) -> Columns {
        self.oracle.columns()
    }

    fn fits(&self, row: &Row) -> bool {
        self.length(row) <= self.context && self.oracle.covers(row)
    }

    fn length(&self, row: &Row) -> usize {
        if self.symbols.has_arcs() {
            return row.tokens.predicted() + 2 * row.tokens.word_count() - 1;
        }
        let closes = data::phrases(row).saturating_sub(1) * self.symbols.roles(Action::Close).len();
        row.tokens.predicted() + data::phrases(row) + closes
    }

    fn predicted_tokens(&self, totals: &Totals) -> usize {
        totals.word_tokens()
            + if self.symbols.has_arcs() { totals.all.words + totals.all.sentences } else { 2 * totals.phrases }
    }

    fn batch(&self, sequences: &[&[Row]], totals: &Totals) -> ActionBatch {
        let sentence = |row| Some(positions(&self.symbols, self.start_id, &self.oracle.actions(row)?));
        let sentences: Vec<_> = sequences.iter().copied().flatten().filter_map(sentence).collect();
        let read = |sentence: usize, at: usize| (sentences[sentence][at].0.view.row as u32, sentences[sentence][at].1);
        let packed = Packed::of_positions(sentences.iter().map(Vec::len).collect(), read, self.layout, self.device);
        let counts = [self.predicted_tokens(totals), totals.word_tokens()].map(|count| count as f32);
        let views = sentences
            .iter()
            .zip(&packed.starts)
            .flat_map(|(own, &start)| (start..).zip(own.iter().map(|(read, _)| read.view)));
        ActionBatch {
            heads: self.symbols.heads(packed.inputs.numel(), views, self.device),
            cells: self.cells(&sentences, &packed),
            counts: upload(Tensor::from_slice(&counts), self.device),
            packed,
        }
    }

    fn inputs(batch: &ActionBatch) -> Option<Vec<&Tensor>> {
        Some([batch.packed.tensors(), vec![&batch.cells, &batch.counts], Vec::from_iter(&batch.heads)].concat())
    }
}

impl Trainable for ActionTraining {
    type Batcher = ActionBatcher;

    fn parameters(&self) -> &Parameters {
        &self.model.transformer.parameters
    }

    fn terms(&self) -> Vec<&'static str> {
        vec![NEXT_WORD, ACTION]
    }

    fn batcher(&self, mode: Mode) -> ActionBatcher {
        let device = self.parameters().device();
        ActionBatcher {
            symbols: self.model.config.symbols(),
            oracle: self.oracle.clone(),
            start_id: self.start_id,
            context: self.model.transformer.spec.context,
            layout: Layout::fastest(device, mode),
            device,
        }
    }

    fn losses(&self, ActionBatch { packed, heads, cells, counts }: &ActionBatch, mode: Mode) -> Losses {
        let (model, transformer) = (&self.model, &self.model.transformer);
        let (biases, inputs) = (model.biases(), model.embed(&packed.inputs, heads.as_ref()));
        let hidden = transformer.related(packed, &inputs, &|layer, qkv, _| biases.applied(layer, qkv), cells, mode);
        let [sum, each] = transformer.losses(&hidden, &packed.targets, mode);
        let of_actions = (each * packed.targets.ge(model.config.symbols().tokens as i64)).sum(None);
        let terms = [(NEXT_WORD, (sum.detach() - &of_actions) / counts.get(1)), (ACTION, of_actions / counts.get(1))];
        Losses::new(sum / counts.get(0), terms)
    }

    fn save(&self, folder: &Path) -> Result<()> {
        files::save(folder, &self.model.config, self.parameters().named())
    }
}
