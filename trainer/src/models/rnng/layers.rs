//! Linear layers and LSTMs with PyTorch's parameters. A CPU and CUDA run them in fused C++, and other devices in plain tch.

use tch::{Device, Kind, Tensor};

use crate::{
    models::{Mode, ParameterRole, Parameters, Start},
    search::LOGITS_AT_A_TIME,
    torch::{
        self, Kernels, PackedWeights,
        cuda::{self, Level},
        indices, upload,
    },
};

pub struct Affine {
    pub weight: Tensor,
    pub bias: Tensor,
}

impl Affine {
    /// `name` has a `*` where `weight` or `bias` goes.
    pub fn new(parameters: &mut Parameters, name: &str, role: ParameterRole, [outputs, inputs]: [i64; 2]) -> Self {
        let mut add = |part, role, shape: &[i64]| {
            parameters.add(name.replace('*', part), role, shape, Start::Uniform { bound: (inputs as f64).powf(-0.5) })
        };
        Self { weight: add("weight", role, &[outputs, inputs]), bias: add("bias", ParameterRole::Scalar, &[outputs]) }
    }

    /// For the parameters as they are now.
    pub fn ready(&self, kernels: Kernels) -> Linear {
        let packed = kernels.packed(&self.weight);
        Linear { weight: self.weight.shallow_clone(), bias: self.bias.shallow_clone(), packed, kernels }
    }
}

pub struct Linear {
    pub weight: Tensor,
    pub bias: Tensor,
    packed: Option<PackedWeights>,
    kernels: Kernels,
}

impl Linear {
    pub fn forward(&self, x: &Tensor) -> Tensor {
        match &self.packed {
            Some(packed) => packed.linear(x, &self.bias),
            None => self.kernels.conv1d(x, &self.weight.tr(), &self.bias).to_kind(Kind::Float),
        }
    }

    /// The targets' summed cross-entropy, with the outputs as logits. These are never held whole.
    pub fn nats(&self, x: &Tensor, targets: &Tensor) -> Tensor {
        // The bias is the weight of a further input that is 1. More such inputs, with no weight, keep rows aligned.
        const FURTHER: i64 = 8;
        let biases = self.bias.unsqueeze(1).constant_pad_nd([0, FURTHER - 1]);
        let (x, weight) = (x.pad([0, FURTHER], "constant", 1.0), Tensor::cat(&[&self.weight, &biases], 1));
        let [sum, _] = self.kernels.losses(&x, &weight, targets);
        sum
    }

    /// [row, 1]: the logarithm of the sum of each row's exponentiated outputs.
    pub fn log_normalizers(&self, x: &Tensor) -> Tensor {
        if let Some(packed) = &self.packed {
            return packed.log_normalizers(x, &self.bias);
        }
        let portions = x.split(LOGITS_AT_A_TIME.div_ceil(self.bias.numel()) as i64, 0);
        Tensor::cat(&Vec::from_iter(portions.iter().map(|x| self.forward(x).logsumexp(1, true))), 0)
    }
}

/// Nodes in breadth-first order, each of which continues its parent's state.
pub struct Forest {
    /// -1 for a root. CUDA's kernel counts them from the first node of their level, and the others from the first root.
    parents: Tensor,
    levels: Vec<Level>,
}

impl Forest {
    /// Also gives the place that each node gets. Parents come before their children.
    pub fn new(parents: &[Option<usize>], device: Device) -> (Self, Vec<usize>) {
        let mut by_depth = Vec::<Vec<usize>>::new();
        let mut depths = Vec::with_capacity(parents.len());
        for (node, parent) in parents.iter().enumerate() {
            depths.push(parent.map_or(0, |parent| depths[parent] + 1));
            by_depth.resize_with(by_depth.len().max(depths[node] + 1), Vec::new);
            by_depth[depths[node]].push(node);
        }
        let (mut places, mut placed_parents, mut levels) = (vec![0; parents.len()], Vec::new(), Vec::new());
        let mut first_above = 0;
        for mut level in by_depth {
            let parent_place = |places: &[usize], node: usize| parents[node].map(|parent| places[parent]);
            level.sort_by_key(|&node| parent_place(&places, node));
            let is_aligned = (first_above..).zip(&level).all(|(at, &node)| parent_place(&places, node) == Some(at));
            levels.push(Level { nodes: level.len() as i64, is_aligned });
            let origin = if device.is_cuda() { first_above } else { 0 };
            first_above = placed_parents.len();
            for node in level {
                places[node] = placed_parents.len();
                placed_parents.push(parent_place(&places, node).map_or(-1, |place| (place - origin) as i64));
            }
        }
        (Self { parents: upload(Tensor::from_slice(&placed_parents), device), levels }, places)
    }
}

/// The nodes' values, in the order of their places in a forest.
pub fn placed(values: impl IntoIterator<Item = usize>, places: &[usize], device: Device) -> Tensor {
    let mut placed = vec![0; places.len()];
    values.into_iter().zip(places).for_each(|(value, &place)| placed[place] = value);
    indices(placed, device)
}

pub struct LstmParameters([Affine; 2]);

impl LstmParameters {
    pub fn new(parameters: &mut Parameters, name: &str, layer: usize, width: i64) -> Self {
        Self(["ih", "hh"].map(|side| {
            Affine::new(parameters, &format!("{name}.*_{side}_l{layer}"), ParameterRole::Matrix, [4 * width, width])
        }))
    }

    /// In training the recurrence stays in f32, since its errors would add up. So does it where only that is fused.
    pub fn ready(&self, mode: Mode) -> Lstm {
        let device = self.0[0].weight.device();
        let kernels = mode.kernels(device);
        let of_recurrence =
            if matches!(mode, Mode::Score(_)) && kernels.can_pack(device) { kernels } else { Kernels::Default };
        let (input, recurrent) = (self.0[0].ready(kernels), self.0[1].ready(of_recurrence));
        // A root has no product with an earlier state, so both biases go with the input.
        let bias = &input.bias + &recurrent.bias;
        Lstm { input: Linear { bias, ..input }, recurrent: Linear { bias: recurrent.bias.zeros_like(), ..recurrent } }
    }
}

/// One layer. A state comes with its memory, and both are [node, width].
pub struct Lstm {
    /// Gives an input's share of the gates: [node, 4 * width].
    pub input: Linear,
    recurrent: Linear,
}

fn cells(gates: &Tensor, memories: Option<Tensor>) -> [Tensor; 2] {
    let gates = gates.chunk(4, 1);
    let written = gates[0].sigmoid() * gates[2].tanh();
    let memories = memories.into_iter().fold(written, |written, earlier| written + gates[1].sigmoid() * earlier);
    [gates[3].sigmoid() * memories.tanh(), memories]
}

impl Lstm {
    /// Every node's state, with all nodes of one depth computed together.
    pub fn over(&self, forest: &Forest, x: &Tensor) -> Tensor {
        let inputs = self.input.forward(x);
        if let Some(packed) = &self.recurrent.packed {
            return packed.forest_lstm(&inputs, &forest.parents);
        }
        if x.device().is_cuda() {
            let weights = self.recurrent.weight.unsqueeze(0);
            return cuda::forest_lstm(&inputs.unsqueeze(1), &weights, &forest.parents, &forest.levels).squeeze_dim(1);
        }
        let sizes: Vec<i64> = forest.levels.iter().map(|level| level.nodes).collect();
        let (mut states, mut above, mut start) = (Vec::new(), None::<(i64, [Tensor; 2])>, 0);
        for (level, inputs) in forest.levels.iter().zip(inputs.split_with_sizes(sizes, 0)) {
            let cells = match above {
                None => cells(&inputs, None),
                Some((first, parents)) => {
                    let rows = forest.parents.narrow(0, start, level.nodes) - first;
                    let [states, memories] = parents.map(|part| part.index_select(0, &rows));
                    cells(&(inputs + self.recurrent.forward(&states)), Some(memories))
                }
            };
            states.push(cells[0].shallow_clone());
            above = Some((start, cells));
            start += level.nodes;
        }
        Tensor::cat(&states, 0)
    }

    /// One step of each row.
    pub fn after(&self, states: &Tensor, memories: &Tensor, x: &Tensor) -> [Tensor; 2] {
        cells(&(self.input.forward(x) + self.recurrent.forward(states)), Some(memories.shallow_clone()))
    }

    /// One step with no gradient. Node i reads row `input_rows[i]` of `inputs`, which are shares of the gates, and
    /// continues row `parent_rows[i]` of `parents`. So neither product is computed twice.
    pub fn step(
        &self,
        inputs: &Tensor,
        input_rows: &Tensor,
        parents: &[Tensor; 2],
        parent_rows: &Tensor,
    ) -> [Tensor; 2] {
        let (recurrent, memories) = (self.recurrent.forward(&parents[0]), &parents[1]);
        if self.recurrent.packed.is_some() {
            return torch::cpu_lstm_cells(inputs, input_rows, &recurrent, memories, parent_rows);
        }
        let (inputs, recurrent) = (inputs.index_select(0, input_rows), recurrent.index_select(0, parent_rows));
        let memories = memories.index_select(0, parent_rows);
        if inputs.device().is_cuda() {
            return cuda::lstm_cells(&inputs, &recurrent, &memories);
        }
        cells(&(inputs + recurrent), Some(memories))
    }
}

/// Two layers that pass over the same forests. On CUDA they share their launches.
pub struct LstmPair {
    lstms: [Lstm; 2],
    /// On CUDA, the recurrent weights as [LSTM, 4 * width, width].
    stacked: Option<Tensor>,
}

impl LstmPair {
    pub fn new(lstms: [Lstm; 2]) -> Self {
        let weights = lstms.each_ref().map(|lstm| &lstm.recurrent.weight);
        Self { stacked: weights[0].device().is_cuda().then(|| Tensor::stack(&weights, 0)), lstms }
    }

    /// The states of the `chosen` nodes side by side, as [chosen, 2 * width]. `x` gives each layer's input.
    pub fn states_of(&self, chosen: &Tensor, forest: &Forest, x: impl Fn(usize) -> Tensor) -> Tensor {
        let Some(weights) = &self.stacked else {
            return Tensor::cat(&[0, 1].map(|at| self.lstms[at].over(forest, &x(at)).index_select(0, chosen)), 1);
        };
        let inputs = Tensor::stack(&[0, 1].map(|at| self.lstms[at].input.forward(&x(at))), 1);
        cuda::forest_lstm(&inputs, weights, &forest.parents, &forest.levels).flatten(1, 2).index_select(0, chosen)
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;
    use crate::data::{Purpose, random_stream};

    #[test]
    #[cfg(target_os = "linux")]
    fn cudas_layers_equal_the_cpus_in_values_and_gradients() {
        torch::standin::on_the_stand_in(|gpu| {
            let mut random = random_stream(1, Purpose::RowOrder, [0; 2]);
            let mut earlier = |node| (node > 0 && random.random_bool(0.9)).then(|| random.random_range(0..node));
            let chains = vec![None, Some(0), Some(1), None, Some(3), None];
            for parents in [vec![None], vec![None; 3], chains, (0..130).map(&mut earlier).collect()] {
                let [found, expected] = [gpu, Device::Cpu].map(|device| {
                    let mut parameters = Parameters::new(device);
                    let layers = ["a", "b"].map(|name| LstmParameters::new(&mut parameters, name, 0, 5));
                    let x = parameters.add(
                        "x".to_owned(),
                        ParameterRole::Matrix,
                        &[2, parents.len() as i64, 5],
                        Start::Constant(0.0),
                    );
                    parameters.scramble();
                    let (forest, all) = (Forest::new(&parents, device).0, indices(0..parents.len(), device));
                    let pair = LstmPair::new(layers.each_ref().map(|layer| layer.ready(Mode::Score(Kernels::Default))));
                    let both = pair.states_of(&all, &forest, |at| x.get(at as i64));
                    let states = Tensor::cat(&[both, pair.lstms[0].over(&forest, &x.get(1))], 1);
                    let loss = states.cumsum(1, None).sin().sum(None);
                    Tensor::run_backward(&[loss], &parameters.tensors(), false, false).into_iter().chain([states])
                });
                let is_close =
                    |(found, cpus): (Tensor, Tensor)| found.to_device(Device::Cpu).allclose(&cpus, 1e-4, 1e-4, false);
                assert!(found.zip(expected).all(is_close), "{parents:?}");
            }
        });
    }

    #[test]
    fn fused_layers_equal_plain_ones_in_values_and_gradients() {
        let mut random = random_stream(1, Purpose::RowOrder, [0; 2]);
        for (width, nodes) in [(1, 1), (5, 3), (70, 130), (270, 300)] {
            let mut parameters = Parameters::new(Device::Cpu);
            let layer = LstmParameters::new(&mut parameters, "lstm", 0, width);
            let x = parameters.add(
                "x".to_owned(),
                ParameterRole::Matrix,
                &[nodes, width],
                Start::Normal { deviation: 3.0 },
            );
            let mut earlier = |node| (node > 0 && random.random_bool(0.9)).then(|| random.random_range(0..node));
            let (forest, _) = Forest::new(&(0..nodes as usize).map(&mut earlier).collect::<Vec<_>>(), Device::Cpu);
            let weights = Tensor::randn([nodes, width], (Kind::Float, Device::Cpu));
            let rows = [0, 1].map(|_| Tensor::randint(nodes, [9], (Kind::Int64, Device::Cpu)));
            let [fused, plain] = [true, false].map(|fused| {
                let mut lstm = layer.ready(Mode::Score(Kernels::Default));
                if !fused {
                    (lstm.input.packed, lstm.recurrent.packed) = (None, None);
                }
                let states = lstm.over(&forest, &x);
                // A forest of roots alone has no use for the recurrent weight.
                let every_parameter =
                    parameters.tensors().iter().map(|parameter| parameter.sum(None) * 0.0).sum::<Tensor>();
                let loss = (&states * &weights).sum(None) + every_parameter;
                let mut results = Tensor::run_backward(&[loss], &parameters.tensors(), false, false);
                let parents = [states.shallow_clone(), weights.shallow_clone()];
                results.extend(tch::no_grad(|| lstm.step(&lstm.input.forward(&x), &rows[0], &parents, &rows[1])));
                results.push(states);
                results
            });
            for (fused, plain) in fused.iter().zip(&plain) {
                assert!(fused.size() == plain.size() && fused.allclose(plain, 1e-4, 1e-4, false), "width {width}");
            }
        }
    }
}
