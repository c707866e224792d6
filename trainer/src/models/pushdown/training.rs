//! Pushdown's losses, in one pass with the tree's own tape.

use std::path::Path;

use anyhow::Result;
use espalier_formats::dataset::{Columns, Row};
use espalier_syntax::transitions::Action;
use tch::{Device, Tensor};

use super::{
    Pushdown, RELATIONS,
    attachment::{Candidate, Candidates},
    tape::{DEPTHS, Tape},
};
use crate::{
    data::{Batcher, Totals},
    grammar::Oracle,
    models::{
        ACTION, Losses, Mode, NEXT_WORD, Parameters, Trainable, files, lists,
        transformer::{Layout, Packed},
    },
    torch::upload,
};

pub struct PushdownTraining {
    pub model: Pushdown,
    pub oracle: Oracle,
}

pub struct PushdownBatcher {
    oracle: Oracle,
    context: usize,
    pub(super) layout: Layout,
    device: Device,
}

/// A slot predicts its target, and then that token's attachment.
pub struct PushdownBatch {
    packed: Packed,
    /// [pair]
    cells: Tensor,
    candidates: Candidates,
    /// [slot]: the right candidate's offset, or -1 in an empty slot.
    offsets: Tensor,
    predicted_tokens: Tensor,
}

impl Batcher for PushdownBatcher {
    type Batch = PushdownBatch;

    fn columns(&self) -> Columns {
        self.oracle.columns()
    }

    fn fits(&self, row: &Row) -> bool {
        row.tokens.predicted() <= self.context
    }

    fn predicted_tokens(&self, totals: &Totals) -> usize {
        totals.predicted_tokens
    }

    fn batch(&self, sequences: &[&[Row]], totals: &Totals) -> PushdownBatch {
        let rows: Vec<&Row> = sequences.iter().copied().flatten().collect();
        let read = |row: usize, at: usize| (rows[row].tokens.ids[at], Some(rows[row].tokens.ids[at + 1]));
        let lengths = rows.iter().map(|row| row.tokens.predicted()).collect();
        let packed = Packed::of_positions(lengths, read, self.layout, self.device);
        let slots = packed.inputs.numel();
        let (mut candidates, mut offsets) = (Vec::new(), vec![-1; slots]);
        for (row, &start) in rows.iter().zip(&packed.starts) {
            let joined = |action| if let Action::Attach { spans } = action { Some(spans) } else { None };
            let mut tape = Tape::default();
            for (slot, spans) in (start..).zip(self.oracle.actions(row).into_iter().flatten().filter_map(joined)) {
                let candidate = |(state, depth)| Candidate { token: slot, offset: slot + 1 - state, state, depth };
                candidates.extend((start..).zip(tape.depths()).map(candidate));
                offsets[slot] = tape.offsets().nth(spans).map_or(-1, |offset| offset as i64);
                tape.attach(spans);
            }
        }
        // A slot attends to the candidates of its target, at the same depths.
        let cells = candidates.iter().map(|one| one.token * RELATIONS + one.depth).collect();
        PushdownBatch {
            cells: packed.cells(cells, RELATIONS, DEPTHS, self.layout),
            candidates: Candidates::new(&candidates, [slots; 2], self.layout, self.device),
            offsets: upload(Tensor::from_slice(&offsets), self.device),
            predicted_tokens: upload(Tensor::from(totals.predicted_tokens as f32), self.device),
            packed,
        }
    }

    fn inputs(batch: &PushdownBatch) -> Option<Vec<&Tensor>> {
        let own = vec![&batch.cells, &batch.offsets, &batch.predicted_tokens];
        Some([batch.packed.tensors(), batch.candidates.tensors(), own].concat())
    }
}

impl Trainable for PushdownTraining {
    type Batcher = PushdownBatcher;

    fn parameters(&self) -> &Parameters {
        &self.model.transformer.parameters
    }

    fn terms(&self) -> Vec<&'static str> {
        vec![NEXT_WORD, ACTION]
    }

    fn batcher(&self, mode: Mode) -> PushdownBatcher {
        let (device, context) = (self.parameters().device(), self.model.transformer.spec.context);
        PushdownBatcher { oracle: self.oracle.clone(), context, layout: Layout::fastest(device, mode), device }
    }

    fn losses(&self, batch: &PushdownBatch, mode: Mode) -> Losses {
        let (model, transformer, packed) = (&self.model, &self.model.transformer, &batch.packed);
        // One lookup makes one gradient of the table.
        let tokens = Tensor::cat(&[&packed.inputs, &packed.targets.clamp_min(0)], 0);
        let embedded = transformer.backbone.embed(&tokens).chunk(2, 0);
        let relating = |layer, qkv, bare: &Tensor| model.relating(layer, qkv, bare);
        let hidden = transformer.related(packed, &embedded[0], &relating, &batch.cells, mode);
        let [of_tokens, _] = transformer.losses(&hidden, &packed.targets, mode);
        let logits = model.head.logits([&hidden, &embedded[1], &hidden], &batch.candidates, mode);
        let [of_tokens, of_attachments] =
            [of_tokens, lists::nats(&logits, &batch.offsets)].map(|sum| sum / &batch.predicted_tokens);
        Losses::new(&of_tokens + &of_attachments, [(NEXT_WORD, of_tokens), (ACTION, of_attachments)])
    }

    fn save(&self, folder: &Path) -> Result<()> {
        files::save(folder, &self.model.config, self.parameters().named())
    }
}
