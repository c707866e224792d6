//! Transformer Grammars (Sartran et al. 2022): a closed phrase is composed into one position, and positions are
//! relative depths in the tree, scored as in Transformer-XL.

use std::ops::RangeInclusive;

use tch::Tensor;

use super::{AttentionBias, Family, HIDDEN, Place, Role, View};
use crate::models::{
    ParameterRole, Start,
    transformer::{Transformer, layers::sinusoids},
};

/// Of a query's depth less its key's.
const OFFSETS: RangeInclusive<i64> = -1..=62;
const FIRST_OFFSET: usize = HIDDEN + 1;

pub struct Tg;

/// The relation of a key that lies so much less deep than its query.
pub fn at_offset(offset: i64) -> usize {
    FIRST_OFFSET + (offset.clamp(*OFFSETS.start(), *OFFSETS.end()) - OFFSETS.start()) as usize
}

impl Family for Tg {
    fn has_typed_closes(&self) -> bool {
        true
    }

    fn closing(&self) -> &'static [Role] {
        &[Role::Composes, Role::Passes]
    }

    fn embeds_positions(&self) -> bool {
        false
    }

    fn relations(&self) -> usize {
        FIRST_OFFSET + OFFSETS.count()
    }

    fn relation(&self, query: &View, key: Place) -> usize {
        at_offset(query.place.depth as i64 - key.depth as i64)
    }

    fn attention_bias(&self, Transformer { spec, parameters, .. }: &mut Transformer) -> Option<AttentionBias> {
        let (width, heads, device) = (spec.width, spec.heads, parameters.device());
        let of_layer = |layer| {
            let mut add = |name, role, shape: &[i64], start| {
                parameters.add(format!("transformer.h.{layer}.attn.{name}"), role, shape, start)
            };
            [
                add("content_bias", ParameterRole::Scalar, &[width], Start::Constant(0.0)),
                add("offset_bias", ParameterRole::Scalar, &[width], Start::Constant(0.0)),
                add(
                    "offset_weight",
                    ParameterRole::Matrix,
                    &[width, width],
                    Start::Normal { deviation: spec.initial_deviation },
                ),
            ]
        };
        let layers: Vec<[Tensor; 3]> = (0..spec.layers).map(of_layer).collect();
        let sinusoids = (sinusoids(OFFSETS, width) / ((width / heads) as f64).sqrt()).to_device(device);
        let plain_and_hidden = Tensor::from_slice(&[0.0, f32::NEG_INFINITY]).to_device(device);
        Some(Box::new(move |layer| {
            let ([u, v, weight], plain_and_hidden) = (&layers[layer], plain_and_hidden.shallow_clone());
            let offsets = sinusoids.mm(weight).tr().view([heads, width / heads, -1]); // [head, head width, offset]
            let (u, v) = (u.constant_pad_nd([0, 2 * width]), v.shallow_clone());
            Box::new(move |qkv| {
                let slots = qkv.size()[0];
                let queries = (qkv.narrow(1, 0, width) + &v).view([slots, heads, -1]).transpose(0, 1);
                let table =
                    Tensor::cat(&[plain_and_hidden.expand([heads, slots, -1], false), queries.bmm(&offsets)], 2);
                (&qkv + u.to_kind(qkv.kind()), table)
            })
        }))
    }
}
