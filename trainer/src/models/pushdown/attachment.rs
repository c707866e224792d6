//! The attachment head, which scores the earlier positions that a new token could attach to, and the token itself.

use tch::{Device, Kind, Tensor};

use super::{depth_table, tape::DEPTHS};
use crate::{
    models::{
        Mode, Parameters,
        lists::{Lists, padded},
        transformer::{
            Layout, Spec,
            layers::{Projection, sinusoids},
        },
    },
    torch::{Kernels, paired_dots, rms_norm},
};

/// A new token, and one position before it.
pub struct Candidate {
    pub token: usize,
    /// From 1, for the position just before it.
    pub offset: usize,
    /// The position's row among the states, and its depth before the token attaches.
    pub state: usize,
    pub depth: usize,
}

/// A key is a state at a depth. Many tokens share each, since a depth changes only when its span is joined.
pub struct Candidates {
    /// Both are [key].
    states: Tensor,
    depths: Tensor,
    /// Both are [candidate].
    tokens: Tensor,
    keys: Tensor,
    /// One for each token, by offset.
    lists: Lists,
}

impl Candidates {
    pub fn new(all: &[Candidate], [tokens, states]: [usize; 2], layout: Layout, device: Device) -> Self {
        let (mut known, mut keys, mut lengths) =
            (vec![None; states * DEPTHS], (Vec::new(), Vec::new()), vec![1; tokens]);
        let mut key_of = |&Candidate { token, offset, state, depth }: &Candidate| {
            lengths[token] = lengths[token].max(offset + 1);
            *known[state * DEPTHS + depth].get_or_insert_with(|| {
                keys.extend([(state, depth)]);
                keys.0.len() as u32 - 1
            }) as usize
        };
        let (chosen, room) = (Vec::from_iter(all.iter().map(&mut key_of)), layout.room_for(all.len()));
        // There are no more keys than candidates, so in a bucket one size serves both.
        let key_count = if layout == Layout::Bucketed { room } else { keys.0.len() };
        Self {
            states: padded(keys.0, key_count, states, device),
            depths: padded(keys.1, key_count, DEPTHS, device),
            tokens: padded(all.iter().map(|one| one.token).collect(), room, tokens, device),
            keys: padded(chosen, room, key_count, device),
            lists: Lists::new(lengths, &Vec::from_iter(all.iter().map(|one| (one.token, one.offset))), layout, device),
        }
    }

    pub fn tensors(&self) -> Vec<&Tensor> {
        [&self.states, &self.depths, &self.tokens, &self.keys].into_iter().chain(self.lists.tensors()).collect()
    }
}

pub struct AttachmentHead {
    /// The first of each reads a state, and the others are an MLP's.
    query: [Projection; 3],
    key: [Projection; 2],
    /// What the first layer of the keys' MLP makes of a depth.
    depths: Tensor,
    key_depth: Projection,
    /// That MLP's last layer, transposed. It meets each query once, in place of each key. Its bias would change no softmax
    /// that the bias of `own` cannot.
    key_output: Projection,
    own: [Projection; 2],
    position: Projection,
    /// [offset, width]
    sinusoids: Tensor,
    dropout: f64,
}

impl AttachmentHead {
    pub fn new(parameters: &mut Parameters, spec: &Spec, inner: i64) -> Self {
        let (width, head_width) = (spec.width, spec.width / spec.heads);
        let (depths, of_keys) = (depth_table(parameters, "attachment.depths", head_width), inner + head_width);
        let mut layer = |name: &str, [outputs, inputs]: [i64; 2], has_bias| {
            let deviation = (3.0 * inputs as f64).powf(-0.5);
            Projection::new(parameters, &[(format!("attachment.{name}"), outputs)], inputs, has_bias, deviation)
        };
        let offsets = (0..Lists::most_columns(spec.context + 2) as i64).map(|offset| -offset);
        Self {
            query: [
                layer("query.state", [inner, width], false),
                layer("query.input", [inner, inner + width], true),
                layer("query.output", [inner, inner], true),
            ],
            key: [layer("key.state", [inner, width], false), layer("key.input", [of_keys, inner], true)],
            key_depth: layer("key.depth", [of_keys, head_width], false),
            key_output: layer("key.output", [of_keys, inner], false),
            own: [layer("own.input", [inner, inner + width], true), layer("own.output", [inner, inner], true)],
            position: layer("position", [inner, width], false),
            sinusoids: sinusoids(offsets, width).to_device(parameters.device()),
            dropout: spec.dropout,
            depths,
        }
    }

    pub fn pack_weights(&mut self, kernels: Kernels) {
        let single = [&mut self.key_depth, &mut self.key_output, &mut self.position];
        let layers = self.query.iter_mut().chain(&mut self.key).chain(&mut self.own).chain(single);
        layers.for_each(|layer| layer.pack_weights(kernels));
    }

    /// [token, offset], where offset 0 is the token itself. `before` has the state before each token, and `embedded` its
    /// embedding. `states` are those that the candidates name.
    pub fn logits(&self, [before, embedded, states]: [&Tensor; 3], candidates: &Candidates, mode: Mode) -> Tensor {
        let through = |layer: &Projection, x: &Tensor| layer.forward(x, mode.kernels(x.device())).to_kind(Kind::Float);
        let activated = |x: Tensor| x.relu().dropout(mode.dropout(self.dropout), true);
        // A tied embedding starts at a fiftieth of the states' scale.
        let embedded = rms_norm(embedded, None, 1e-6, Kind::Float);
        let mlp = |layers: &[Projection], x: &Tensor| {
            through(&layers[1], &activated(through(&layers[0], &Tensor::cat(&[x, &embedded], 1))))
        };
        let query = mlp(&self.query[1..], &through(&self.query[0], before));
        let own = (&query * mlp(&self.own, &query)).sum_dim_intlist(1, true, None);

        let of_states = through(&self.key[1], &through(&self.key[0], states)).index_select(0, &candidates.states);
        let keys = activated(of_states + through(&self.key_depth, &self.depths).index_select(0, &candidates.depths));
        let dots = paired_dots([&through(&self.key_output, &query), &keys], [&candidates.tokens, &candidates.keys]);
        let logits = candidates.lists.logits(&dots);
        let offsets = logits.size()[1];
        let positions = through(&self.position, &self.sinusoids.narrow(0, 0, offsets));
        logits + query.mm(&positions.tr()) + own.constant_pad_nd([0, offsets - 1])
    }
}
