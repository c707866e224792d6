//! The attention loss, on flat lists with no padding.
//!
//! A pair is a query token and one of its keys. A cell is a row of the teacher and one of its positions. Pairs are
//! summed into cells, and cells into rows.

use espalier_formats::{
    dataset::Row,
    run::{Planting, Reduce},
};
use tch::{Device, Kind, Tensor};

use super::Teacher;
use crate::{
    data::Totals,
    models::transformer::Layout,
    torch::{indices, upload},
};

/// Keeps the logarithm of an attention that has underflowed finite.
const LEAST_ATTENTION: f64 = 1e-30;

pub struct Targets {
    pub planting: Planting,
    heads: Tensor,
    /// [pair]. Cells count from 1 here, and 0 collects the pairs that no row counts.
    cell_of_pair: Tensor,
    /// [cell]
    row_of_cell: Tensor,
    /// [cell]: the teacher's probability times the row's weight in the batch's mean.
    weighted_teacher: Tensor,
    /// The sum of `weighted_teacher` times the teacher's logarithm.
    negative_entropy: Tensor,
    rows: i64,
}

impl Targets {
    pub fn new(teacher: &Teacher, sequences: &[&[Row]], totals: &Totals, layout: Layout, device: Device) -> Self {
        let (mut cell_of_pair, mut row_of_cell, mut weighted_teacher) = (Vec::new(), Vec::new(), Vec::new());
        let (mut negative_entropy, mut rows) = (0.0, 0);
        // Each with the tokens before it in its sequence.
        let sentences = sequences.iter().flat_map(|sequence| {
            sequence.iter().scan(0, |read, row| Some((std::mem::replace(read, *read + row.tokens.predicted()), row)))
        });
        for (earlier, sentence) in sentences {
            let is_taught = teacher.teaches(sentence);
            let (tokens, words) = (&sentence.tokens, sentence.tokens.word_count());
            let (counted, weight) = (teacher.planting.rows.counted(words), teacher.row_weight(words, totals));
            let first = *counted.start();
            let position_of: Vec<usize> =
                (0..words + 2).flat_map(|position| tokens.span(position).map(move |_| position)).collect();
            for i in 0..=words {
                let (counts, first_cell) = (is_taught && counted.contains(&i), row_of_cell.len() + 1);
                let cell = |&j: &usize| if counts && (first..=i).contains(&j) { first_cell + j - first } else { 0 };
                // The query that predicts a token is the one before it, and its keys are all tokens before it.
                for predicted in tokens.span(i + 1) {
                    cell_of_pair
                        .extend(std::iter::repeat_n(0, earlier).chain(position_of[..predicted].iter().map(cell)));
                }
                if counts {
                    row_of_cell.extend((first..=i).map(|_| rows));
                    rows += 1;
                }
            }
            if is_taught {
                teacher.for_each_cell(sentence, |probability, log_probability| {
                    let weighted = weight * probability;
                    weighted_teacher.push(weighted as f32);
                    negative_entropy += if weighted > 0.0 { weighted * log_probability } else { 0.0 };
                });
            }
        }
        if layout == Layout::Bucketed {
            // There are no more cells than pairs, and no more rows than cells. So each entry of padding can have the
            // cell or row of its own number, which the teacher gives no weight.
            let room = layout.room_for(cell_of_pair.len());
            cell_of_pair.extend(cell_of_pair.len() + 1..=room);
            row_of_cell.extend(row_of_cell.len()..room);
            weighted_teacher.resize(room, 0.0);
            rows = room;
        }
        Self {
            planting: teacher.planting.clone(),
            heads: indices(teacher.planting.heads.iter().copied(), device),
            cell_of_pair: indices(cell_of_pair, device),
            row_of_cell: indices(row_of_cell, device),
            weighted_teacher: upload(Tensor::from_slice(&weighted_teacher), device),
            negative_entropy: upload(Tensor::from(negative_entropy as f32), device),
            rows: rows as i64,
        }
    }

    /// All that differs between batches of one shape.
    pub fn tensors(&self) -> [&Tensor; 4] {
        [&self.cell_of_pair, &self.row_of_cell, &self.weighted_teacher, &self.negative_entropy]
    }

    /// From each planted layer's [head, pair] to [group, cell]. The reduction decides what a group is.
    pub fn log_student(&self, attention: &[Tensor]) -> Tensor {
        let mut planted = Tensor::stack(attention, 0); // [layer, head, pair]
        if !self.planting.heads.iter().copied().eq(0..planted.size()[1] as usize) {
            planted = planted.index_select(1, &self.heads);
        }
        let groups = match self.planting.reduce {
            Reduce::Pooled => planted.flatten(0, 1).mean_dim(0, true, Kind::Float),
            Reduce::LayerSum => planted.mean_dim(1, false, Kind::Float),
            Reduce::HeadMean => planted.flatten(0, 1),
        };
        let cells = self.row_of_cell.size()[0];
        let pooled = sum_into(&groups, &self.cell_of_pair, cells + 1).narrow(1, 1, cells).clamp_min(LEAST_ATTENTION);
        let sums =
            sum_into(&pooled, &self.row_of_cell, self.rows).gather(1, &self.row_of_cell.expand_as(&pooled), false);
        pooled.log() - sums.log()
    }

    pub fn loss(&self, log_student: &Tensor) -> Tensor {
        self.reduced(&self.negative_entropy - (log_student * &self.weighted_teacher).sum_dim_intlist(1, false, None))
    }

    /// Under a frozen teacher, each group learns from the same group of that model.
    pub fn loss_under(&self, log_teacher: &Tensor, log_student: &Tensor) -> Tensor {
        let cells = log_teacher.exp() * &self.weighted_teacher * (log_teacher - log_student);
        self.reduced(cells.sum_dim_intlist(1, false, None))
    }

    /// From [group].
    fn reduced(&self, divergences: Tensor) -> Tensor {
        if self.planting.reduce == Reduce::LayerSum { divergences.sum(None) } else { divergences.mean(None) }
    }
}

/// Adds each column of `values` to the column of the result that `bins` names.
fn sum_into(values: &Tensor, bins: &Tensor, count: i64) -> Tensor {
    Tensor::zeros([values.size()[0], count], (Kind::Float, values.device())).scatter_add(
        1,
        &bins.expand_as(values),
        values,
    )
}

#[cfg(test)]
mod tests;
