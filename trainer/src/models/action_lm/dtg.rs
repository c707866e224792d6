//! Dependency Transformer Grammars (Zhao, Lou and Tu 2024): TG's network, on arc-standard actions. An arc composes the two
//! items on top of the stack, and positions are relative places on it.

use espalier_syntax::transitions::Order;

use super::{
    AttentionBias, Family, Place, Role, View,
    tg::{Tg, at_offset},
};
use crate::models::transformer::Transformer;

pub struct Dtg;

impl Family for Dtg {
    fn order(&self) -> Order {
        Order::ArcStandard
    }

    fn closing(&self) -> &'static [Role] {
        Tg.closing()
    }

    fn embeds_positions(&self) -> bool {
        false
    }

    fn relations(&self) -> usize {
        Tg.relations()
    }

    fn relation(&self, query: &View, key: Place) -> usize {
        match query.dependent {
            Some(depth) => at_offset(-i64::from(key.depth == depth && key.position != query.place.position)),
            None => Tg.relation(query, key),
        }
    }

    fn attention_bias(&self, transformer: &mut Transformer) -> Option<AttentionBias> {
        Tg.attention_bias(transformer)
    }
}
