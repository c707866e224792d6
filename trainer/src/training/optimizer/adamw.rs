//! AdamW, with one fused update for each group of parameters.

use tch::{Kind, Tensor};

use super::Optimizer;
use crate::{
    models::{ParameterRole, Parameters},
    torch::{self, AdamwStep},
};

#[derive(Clone, Copy, PartialEq)]
pub struct Group {
    pub lr: f64,
    pub weight_decay: f64,
}

/// A parameter, with the means of its gradients and of their squares.
struct Moments<'a> {
    name: &'a str,
    group: Group,
    tensors: [Tensor; 3],
}

pub struct Adamw<'a> {
    /// Those of a group are neighbours.
    moments: Vec<Moments<'a>>,
    beta2: f64,
    updates: Tensor,
}

impl<'a> Adamw<'a> {
    /// It leaves alone a parameter whose role has no group.
    pub fn new(parameters: &'a Parameters, beta2: f64, group_of: impl Fn(ParameterRole) -> Option<Group>) -> Self {
        let moments = parameters.named().iter().zip(parameters.roles()).filter_map(|((name, values), &role)| {
            Some(Moments {
                name,
                group: group_of(role)?,
                tensors: [values.shallow_clone(), values.zeros_like(), values.zeros_like()],
            })
        });
        let mut moments = Vec::from_iter(moments);
        moments.sort_by_key(|Moments { group, .. }| [group.lr, group.weight_decay].map(f64::to_bits));
        Self { moments, beta2, updates: Tensor::zeros([], (Kind::Float, parameters.device())) }
    }
}

impl Optimizer for Adamw<'_> {
    fn update(&mut self, share: f64, divisor: Option<&Tensor>) {
        self.updates += 1.0;
        for alike in self.moments.chunk_by(|a, b| a.group == b.group) {
            let Group { lr, weight_decay } = alike[0].group;
            let settings = AdamwStep { lr: lr * share, beta1: 0.9, beta2: self.beta2, epsilon: 1e-8, weight_decay };
            let triples = Vec::from_iter(alike.iter().map(|moments| moments.tensors.each_ref()));
            torch::adamw_step(&triples, &self.updates, divisor, &settings);
        }
    }

    fn state(&self) -> Vec<(String, Tensor)> {
        let named = |Moments { name, tensors: [_, means, squares], .. }: &Moments| {
            [(format!("means/{name}"), means.shallow_clone()), (format!("squares/{name}"), squares.shallow_clone())]
        };
        self.moments.iter().flat_map(named).chain([("updates".to_owned(), self.updates.shallow_clone())]).collect()
    }
}
