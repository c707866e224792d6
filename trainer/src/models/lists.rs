//! Softmaxes over lists of different lengths, whose logits are sums of terms that come in one flat tensor.

use tch::{Device, Kind, Reduction, Tensor};

use super::transformer::Layout;
use crate::torch::indices;

/// So that batches fall into few shapes.
const FEWEST_BUCKETED_COLUMNS: usize = 128;

pub struct Lists {
    /// [list, 1]
    lengths: Tensor,
    /// [column], counting from 0. The last is in no list.
    columns: Tensor,
    /// [term]: places in [list * column]. Padding has the last column.
    places: Tensor,
}

impl Lists {
    /// Each term has its list and its column. No list is empty. There are `layout.room_for` as many terms as these.
    pub fn new(lengths: Vec<usize>, terms: &[(usize, usize)], layout: Layout, device: Device) -> Self {
        let needed = lengths.iter().max().map_or(1, |longest| longest + 1);
        let width = if layout == Layout::Bucketed { Self::most_columns(needed) } else { needed };
        let padding = (0..lengths.len()).cycle().map(|list| (list, width - 1));
        let places = terms.iter().copied().chain(padding).take(layout.room_for(terms.len()));
        Self {
            places: indices(places.map(|(list, column)| list * width + column), device),
            columns: indices(0..width, device),
            lengths: indices(lengths, device).unsqueeze(1),
        }
    }

    /// In any layout, where so many are needed.
    pub fn most_columns(needed: usize) -> usize {
        needed.next_power_of_two().max(FEWEST_BUCKETED_COLUMNS)
    }

    pub fn tensors(&self) -> [&Tensor; 3] {
        [&self.lengths, &self.columns, &self.places]
    }

    /// [list, column], and -inf beyond each list's end.
    pub fn logits(&self, terms: &Tensor) -> Tensor {
        let (lists, width) = (self.lengths.size()[0], self.columns.size()[0]);
        let sums = Tensor::zeros([lists * width], (Kind::Float, terms.device())).scatter_add(0, &self.places, terms);
        sums.view([lists, width]).masked_fill(&self.columns.ge_tensor(&self.lengths), f64::NEG_INFINITY)
    }
}

/// The summed cross-entropy of each list's target column. A target of -1 counts for nothing.
pub fn nats(logits: &Tensor, targets: &Tensor) -> Tensor {
    logits.cross_entropy_loss::<Tensor>(targets, None, Reduction::Sum, -1, 0.0)
}

/// Rows for the terms of a `Lists` to read. Those of its padding go round all `rows`, since a GPU would add to one of them
/// one value at a time.
pub fn padded(chosen: Vec<usize>, room: usize, rows: usize, device: Device) -> Tensor {
    indices(chosen.into_iter().chain((0..rows).cycle()).take(room), device)
}
