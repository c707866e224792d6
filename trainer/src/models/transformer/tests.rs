//! For the tests of its relatives: a tiny GPT-2, and a slow, obvious version of it in f64.

use tch::{Device, Kind, Tensor};

use super::{Config, gpt2};
use crate::{models::Parameters, torch::indices};

/// Two layers of width 12, with three heads.
pub fn tiny_config(tokens: usize) -> Config {
    let mut config = gpt2::Config::default();
    (config.vocab_size, config.n_embd, config.n_head, config.n_layer, config.n_positions) =
        (tokens as i64, 12, 3, 2, 256);
    Config::Gpt2(config)
}

/// [offset, 12]
pub fn slow_sinusoids(offsets: impl Iterator<Item = i64>) -> Tensor {
    let sinusoid = |offset: i64| {
        let angle = |at: i32| offset as f64 / 10_000f64.powf(f64::from(2 * at) / 12.0);
        Vec::from_iter((0..6).map(|at| angle(at).sin()).chain((0..6).map(|at| angle(at).cos())))
    };
    Tensor::from_slice2(&Vec::from_iter(offsets.map(sinusoid)))
}

/// One head of one position.
pub struct Query {
    pub layer: usize,
    pub at: usize,
    pub head: i64,
    pub vector: Tensor,
}

pub struct Slow<'a>(pub &'a Parameters);

impl Slow<'_> {
    pub fn get(&self, name: &str) -> Tensor {
        let is_it = |own: &str| own.strip_prefix("transformer.").unwrap_or(own) == name;
        self.0.named().iter().find(|(own, _)| is_it(own)).unwrap().1.to_kind(Kind::Double)
    }

    pub fn rows(&self, name: &str, rows: impl IntoIterator<Item = usize>) -> Tensor {
        self.get(name).index_select(0, &indices(rows, Device::Cpu))
    }

    /// One query and one head at a time. `attending` gives the positions that it sees, and what is added to each q . k.
    pub fn hidden(
        &self,
        mut x: Tensor,
        attending: impl Fn(&Query) -> (Vec<usize>, Box<dyn Fn(&Tensor) -> Tensor>),
    ) -> Tensor {
        let parts = |name: String| ["weight", "bias"].map(|part| self.get(&format!("{name}.{part}")));
        let affine = |x: &Tensor, name: String| {
            let [weight, bias] = parts(name);
            x.mm(&weight) + bias
        };
        let norm = |x: &Tensor, name: String| {
            let [weight, bias] = parts(name);
            x.layer_norm([12], Some(weight), Some(bias), 1e-5, false)
        };
        for layer in 0..2 {
            let qkv =
                affine(&norm(&x, format!("h.{layer}.ln_1")), format!("h.{layer}.attn.c_attn")).view([-1, 3, 3, 4]);
            let mut mixed = Vec::new();
            for (at, head) in (0..x.size()[0]).flat_map(|at| (0..3).map(move |head| (at, head))) {
                let query = Query { layer, at: at as usize, head, vector: qkv.get(at).get(0).get(head) };
                let (sees, added) = attending(&query);
                let seen = qkv.index_select(0, &indices(sees, Device::Cpu)).select(2, head);
                let (keys, values) = (seen.select(1, 1), seen.select(1, 2));
                mixed.push(values.tr().mv(&((keys.mv(&query.vector) + added(&keys)) / 2.0).softmax(0, None)));
            }
            x = &x + affine(&Tensor::cat(&mixed, 0).view([-1, 12]), format!("h.{layer}.attn.c_proj"));
            let inner = affine(&norm(&x, format!("h.{layer}.ln_2")), format!("h.{layer}.mlp.c_fc")).gelu("tanh");
            x = &x + affine(&inner, format!("h.{layer}.mlp.c_proj"));
        }
        norm(&x, "ln_f".into())
    }

    /// [position, row]
    pub fn logs(&self, hidden: &Tensor) -> Tensor {
        hidden.mm(&self.get("wte.weight").tr()).log_softmax(1, None)
    }
}

/// The losses in f32, and the first one's gradients.
pub fn with_gradients<const N: usize>(losses: [Tensor; N], parameters: &[Tensor]) -> Vec<Tensor> {
    let gradients = Tensor::run_backward(&losses[..1], parameters, false, false);
    losses.into_iter().map(|loss| loss.to_kind(Kind::Float)).chain(gradients).collect()
}

#[track_caller]
pub fn assert_close(found: &[Tensor], expected: &[Tensor], what: &str) {
    assert_eq!(found.len(), expected.len());
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(found.allclose(expected, 1e-4, 1e-4, false), "{what}, result {at}: {found} for {expected}");
    }
}
