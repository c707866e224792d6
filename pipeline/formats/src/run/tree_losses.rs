//! The settings of the losses that pull a Transformer of words toward trees.

use espalier_syntax::tree::Structure;
use serde::{Deserialize, Serialize};

use super::{Distances, Reduce, Rows};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Planting {
    pub lambda: f64,
    pub layers: Vec<usize>,
    pub heads: Vec<usize>,
    pub reduce: Reduce,
    pub distances: Distances,
    pub temperature: f64,
    pub rows: Rows,
}

impl Planting {
    /// The paper's, for a model with so many layers and heads. `None` without trees.
    pub fn recipe(structure: Structure, layers: usize, heads: usize) -> Option<Self> {
        let (reduce, lambda) = match structure {
            Structure::None => return None,
            Structure::Dependency => (Reduce::LayerSum, 0.05),
            Structure::Constituency | Structure::Binary | Structure::Converted(..) => (Reduce::Pooled, 0.1),
        };
        let (layers, heads) = ((layers.saturating_sub(3)..layers).collect(), (0..heads).collect());
        Some(Self { lambda, layers, heads, reduce, distances: Distances::Tree, temperature: 1.0, rows: Rows::All })
    }

    /// That of the paper's ACL 2024 version, for a model with so many layers.
    pub fn of_acl_2024(layers: usize) -> Self {
        let (layers, heads) = (vec![layers - 1], vec![0]);
        Self {
            lambda: 0.5,
            layers,
            heads,
            reduce: Reduce::HeadMean,
            distances: Distances::Tree,
            temperature: 1.0,
            rows: Rows::All,
        }
    }

    /// Such as `layers 1–3, heads 0,2`.
    pub fn place(&self) -> String {
        let list = |items: &[usize]| match items {
            [first, _, .., last] if last - first + 1 == items.len() => format!("{first}–{last}"),
            _ => items.iter().map(usize::to_string).collect::<Vec<_>>().join(","),
        };
        format!("layers {}, heads {}", list(&self.layers), list(&self.heads))
    }

    /// Each setting by its flag's name, with its value as it would be typed.
    pub fn flags(&self) -> [(&'static str, String); 7] {
        let list = |items: &[usize]| items.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
        [
            ("lambda", self.lambda.to_string()),
            ("layers", list(&self.layers)),
            ("heads", list(&self.heads)),
            ("reduce", self.reduce.to_string()),
            ("distances", self.distances.to_string()),
            ("temperature", self.temperature.to_string()),
            ("rows", self.rows.to_string()),
        ]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TreeReg {
    pub weight: f64,
    /// It counts on the first step, and then on one of so many.
    pub every: usize,
    /// The layer, from 0, whose output it reads.
    pub layer: usize,
}

impl TreeReg {
    /// The paper's, for a model with so many layers: three quarters of the way up.
    pub fn recipe(layers: usize) -> Self {
        Self { weight: 1.0, every: 10, layer: (3 * layers).div_ceil(4) - 1 }
    }

    /// Each setting by its flag's name, with its value as it would be typed.
    pub fn flags(&self) -> [(&'static str, String); 3] {
        [
            ("treereg", self.weight.to_string()),
            ("treereg-every", self.every.to_string()),
            ("treereg-layer", self.layer.to_string()),
        ]
    }

    pub fn title(&self) -> String {
        if self.weight == 1.0 { "TreeReg".to_owned() } else { format!("TreeReg × {}", self.weight) }
    }
}
