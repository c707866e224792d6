//! The attention loss on a split, and the attention on a few of its sentences for the report to draw.

use anyhow::Result;
use espalier_corpus::{
    dataset::{Columns, Row, SplitReader},
    run::{ATTENTION_MAPS_FILE, Attention, Planting},
    tokenize::{Encoder, Tokenizer},
};
use tch::Kind;

use super::{drawn::drawn, scoring::sampled, table::Table};
use crate::{
    data::{self, Batcher, Passage, Totals},
    models::{
        Mode, Trainable,
        tpt::{Teacher, Tpt},
    },
    progress::Progress,
    team,
    torch::MicroBatch,
};

pub struct Sentences<'a> {
    pub reader: &'a SplitReader,
    pub labels: &'a [String],
    /// The model's, which need not be the dataset's.
    pub tokenizer: &'a Tokenizer,
}

impl Sentences<'_> {
    pub fn groups(&self) -> impl Iterator<Item = Result<Vec<Row>>> {
        let mut encoder = Encoder::new(self.tokenizer);
        self.reader.groups(Columns::All).map(move |rows| {
            rows?.into_iter().map(|row| Ok(Row { tokens: encoder.encode(&row.words)?, ..row })).collect()
        })
    }

    /// The passages that hold a sentence of the sample. Each is made a document, so that no two run together.
    fn sampled_groups(
        &self,
        sample: Option<usize>,
        context_tokens: Option<usize>,
    ) -> impl Iterator<Item = Result<Vec<Row>>> {
        let mut chosen = sampled(self.reader.sentences(), sample).into_iter();
        self.groups().map(move |rows| {
            let mut passages = data::passages(rows?, context_tokens);
            passages.retain(|passage| Vec::from_iter(chosen.by_ref().take(passage.len())).contains(&true));
            let alone = |(number, passage): (usize, Passage)| {
                passage.into_iter().map(move |row| Row { document_id: number.to_string(), ..row })
            };
            Ok(passages.into_iter().enumerate().flat_map(alone).collect())
        })
    }
}

pub fn measure(
    model: &Tpt,
    planting: &Planting,
    sentences: &Sentences,
    sample: Option<usize>,
    micro_batch: &MicroBatch,
) -> Result<(Attention, Vec<Table>)> {
    let _no_gradients = tch::no_grad_guard();
    let (batcher, teacher) = (model.batcher(Mode::Measure), Teacher::of_trees(planting));
    let own_loss = micro_batch.halving(usize::MAX, |limit| {
        let (mut progress, mut attention_loss) =
            (Progress::new("sentence", sample.unwrap_or(sentences.reader.sentences())), 0.0);
        let add = |passages: &[&[Row]], totals: &Totals| {
            let batch = batcher.batch(passages, totals);
            if let (Some(targets), (_, Some(log_student))) = (&batch.targets, model.forward(&batch, Mode::Measure)) {
                attention_loss += targets.loss(&log_student).double_value(&[]);
            }
            progress.advance(Totals::of(passages).all.sentences * team::size());
            Ok(())
        };
        data::for_each_piece(|| sentences.sampled_groups(sample, model.context_tokens), &batcher, limit, add)?;
        Ok(attention_loss)
    })?;
    let attention_loss = team::gather(own_loss)?.into_iter().sum();

    let first_group = sentences.groups().next().transpose()?.unwrap_or_default();
    let drawn = drawn(first_group.into_iter().filter(|row| batcher.fits(row)).collect());
    let (mut trees, mut teachers, mut students) = (Vec::new(), Vec::new(), Vec::new());
    for row in &drawn {
        trees.push(serde_json::to_string(&row.tree(sentences.labels)?)?);
        teachers.push(teacher.log_probabilities(row).iter().map(|cell| cell.exp() as f32).collect());
        let alone = [std::slice::from_ref(row)];
        let (_, log_student) = model.forward(&batcher.batch(&alone, &Totals::of(&alone)), Mode::Measure);
        students.extend(
            log_student.map(|groups| Vec::<f32>::try_from(groups.exp().mean_dim(0, false, Kind::Float))).transpose()?,
        );
    }
    let table = Table::new(ATTENTION_MAPS_FILE)
        .texts("sentence_id", drawn.iter().map(|row| &row.sentence_id))
        .texts("tree", trees.iter())
        .number_lists("teacher", teachers.iter())
        .number_lists("attention", students.iter());
    Ok((Attention { attention_loss, planting: teacher.planting }, vec![table]))
}
