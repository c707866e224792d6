//! PLM-mask (Qian et al. 2021): in every layer one head sees only what precedes the innermost open phrase, and another
//! only that phrase.

use tch::{Kind, Tensor};

use super::{AttentionBias, Family, HIDDEN, PLAIN, Place, View};
use crate::models::transformer::Transformer;

const OUTSIDE: usize = 2;
pub const INSIDE: usize = 3;

pub struct PlmMask;

impl Family for PlmMask {
    fn relations(&self) -> usize {
        4
    }

    fn relation(&self, query: &View, key: Place) -> usize {
        query.innermost_open.map_or(PLAIN, |open| if key.position < open { OUTSIDE } else { INSIDE })
    }

    fn attention_bias(&self, transformer: &mut Transformer) -> Option<AttentionBias> {
        let hides = |head, relation| matches!((head, relation), (_, HIDDEN) | (0, INSIDE) | (1, OUTSIDE));
        let (heads, relations) = (transformer.spec.heads, self.relations());
        let sees = (0..heads).flat_map(|head| (0..relations).map(move |relation| !hides(head, relation)));
        let table = Tensor::from_slice(&sees.collect::<Vec<_>>()).to_kind(Kind::Float).log();
        let table = table.view([heads, 1, -1]).to_device(transformer.device());
        Some(Box::new(move |_| {
            let table = table.shallow_clone();
            Box::new(move |qkv| {
                let table = table.expand([-1, qkv.size()[0], -1], false);
                (qkv, table)
            })
        }))
    }
}
