//! The attention loss on a split, and the attention on a few of its sentences for the report to draw.

use anyhow::{Context, Result};
use espalier_formats::{
    dataset::{Columns, Row, SplitReader},
    run::{ATTENTION_MAPS_FILE, Attention, Planting, Scoring, Table},
    tokenize::{Encoder, Tokenizer},
};
use espalier_io::progress::Progress;
use tch::Kind;

use super::{Model, drawn::drawn, scoring::sampled};
use crate::{
    data::{self, Batcher, Sequence, Totals},
    models::{
        Mode, Trainable,
        tpt::{Teacher, Tpt},
    },
    torch::Hardware,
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

    /// The sequences that hold a sentence of the sample. Each is made a document, so that no two run together.
    fn sampled_groups(
        &self,
        sample: Option<usize>,
        context_tokens: Option<usize>,
    ) -> impl Iterator<Item = Result<Vec<Row>>> {
        let mut chosen = sampled(self.reader.sentences(), sample).into_iter();
        self.groups().map(move |rows| {
            let mut sequences = data::sequences(rows?, context_tokens);
            sequences.retain(|sequence| Vec::from_iter(chosen.by_ref().take(sequence.len())).contains(&true));
            let alone = |(number, sequence): (usize, Sequence)| {
                sequence.into_iter().map(move |row| Row { document_id: number.to_string(), ..row })
            };
            Ok(sequences.into_iter().enumerate().flat_map(alone).collect())
        })
    }
}

/// One sentence's cells, in the rows that count.
pub struct Maps {
    pub teacher: Vec<f32>,
    /// The mean over the recipe's layers and heads.
    pub attention: Vec<f32>,
}

impl Maps {
    pub fn of(model: &Tpt, row: &Row) -> Result<Self> {
        let (_no_gradients, alone) = (tch::no_grad_guard(), [std::slice::from_ref(row)]);
        let batch = model.batcher(Mode::Measure).batch(&alone, &Totals::of(&alone));
        let (teacher, logs) = model
            .teacher
            .as_ref()
            .zip(batch.log_attention(model.transformer, Mode::Measure))
            .context("the sentence has no distances")?;
        Ok(Self {
            teacher: teacher.log_probabilities(row).iter().map(|cell| cell.exp() as f32).collect(),
            attention: logs.exp().mean_dim(0, false, Kind::Float).try_into()?,
        })
    }
}

pub fn measure(
    model: &Model,
    planting: &Planting,
    sentences: &Sentences,
    &Scoring { sample, context_tokens, .. }: &Scoring,
) -> Result<(Attention, Vec<Table>)> {
    let (model, Hardware { group, micro_batch_limit, .. }) = model.planted(planting, context_tokens)?;
    let _no_gradients = tch::no_grad_guard();
    let (batcher, teacher) = (model.batcher(Mode::Measure), Teacher::of_trees(planting));
    let own_loss = micro_batch_limit.halving(usize::MAX, |limit| {
        let (progress, mut attention_loss) =
            (Progress::new("sentence", sample.unwrap_or(sentences.reader.sentences())), 0.0);
        let add = |sequences: &[&[Row]], totals: &Totals| {
            let batch = batcher.batch(sequences, totals);
            if let Some((targets, log_student)) =
                batch.targets.as_ref().zip(batch.log_attention(model.transformer, Mode::Measure))
            {
                attention_loss += targets.loss(&log_student).double_value(&[]);
            }
            progress.advance(Totals::of(sequences).all.sentences * group.size());
            Ok(())
        };
        data::for_each_micro_batch(|| sentences.sampled_groups(sample, context_tokens), &batcher, *group, limit, add)?;
        Ok(attention_loss)
    })?;
    let attention_loss = group.gather(own_loss)?.into_iter().sum();

    let first_group = sentences.groups().next().transpose()?.unwrap_or_default();
    let drawn = drawn(first_group.into_iter().filter(|row| batcher.fits(row)).collect());
    let (mut trees, mut teachers, mut students) = (Vec::new(), Vec::new(), Vec::new());
    for row in &drawn {
        trees.push(serde_json::to_string(&row.tree(sentences.labels)?)?);
        let Maps { teacher, attention } = Maps::of(&model, row)?;
        teachers.push(teacher);
        students.push(attention);
    }
    let table = Table::new(ATTENTION_MAPS_FILE)
        .texts("sentence_id", drawn.iter().map(|row| &row.sentence_id))
        .texts("tree", trees.iter())
        .number_lists("teacher", teachers.iter())
        .number_lists("attention", students.iter());
    Ok((Attention { attention_loss, planting: teacher.planting }, vec![table]))
}
