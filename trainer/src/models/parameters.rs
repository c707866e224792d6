//! A model's parameters by name, in a fixed order.

use tch::{Device, Kind, Tensor};

pub enum Start {
    Normal { deviation: f64 },
    Uniform { bound: f64 },
    Constant(f64),
}

/// What a parameter is for, by which an optimizer treats it.
#[derive(Clone, Copy, PartialEq)]
pub enum ParameterRole {
    /// Also where the output shares it.
    Embedding,
    /// [out, in]
    Matrix,
    /// [in, out], with so many matrices side by side.
    Conv1d { parts: i64 },
    /// The weight that gives logits, or any layer that a parser adds to its encoder.
    Head,
    /// A bias, a norm's gain or another vector.
    Scalar,
}

pub struct Parameters {
    device: Device,
    is_drawn: bool,
    named: Vec<(String, Tensor)>,
    roles: Vec<ParameterRole>,
}

impl Parameters {
    pub fn new(device: Device) -> Self {
        Self { device, is_drawn: true, named: Vec::new(), roles: Vec::new() }
    }

    /// Their values are left unset, which saves a second at `base`.
    pub fn to_be_loaded(device: Device) -> Self {
        Self { is_drawn: false, ..Self::new(device) }
    }

    /// Drawn on the CPU, so that a seed gives the same start on every device.
    pub fn add(&mut self, name: String, role: ParameterRole, shape: &[i64], start: Start) -> Tensor {
        let mut values = Tensor::empty(shape, (Kind::Float, Device::Cpu));
        let values = match start {
            _ if !self.is_drawn => values,
            Start::Normal { deviation: 0.0 } => values.zero_(),
            Start::Normal { deviation } => values.normal_(0.0, deviation),
            Start::Uniform { bound } => values.uniform_(-bound, bound),
            Start::Constant(value) => values.fill_(value),
        };
        let parameter = values.to_device(self.device).set_requires_grad(true);
        self.named.push((name, parameter.shallow_clone()));
        self.roles.push(role);
        parameter
    }

    pub fn device(&self) -> Device {
        self.device
    }

    pub fn named(&self) -> &[(String, Tensor)] {
        &self.named
    }

    /// In the order of `named`, as is the next.
    pub fn roles(&self) -> &[ParameterRole] {
        &self.roles
    }

    pub fn tensors(&self) -> Vec<Tensor> {
        self.named.iter().map(|(_, tensor)| tensor.shallow_clone()).collect()
    }

    /// Names one tensor for each parameter, as `part/NAME`.
    pub fn alike(&self, part: &str, tensors: &[Tensor]) -> impl Iterator<Item = (String, Tensor)> {
        self.named
            .iter()
            .zip(tensors)
            .map(move |((name, _), tensor)| (format!("{part}/{name}"), tensor.shallow_clone()))
    }

    pub fn snapshot(&self) -> Vec<Tensor> {
        self.named.iter().map(|(_, tensor)| tensor.detach().copy()).collect()
    }

    /// Large values from a stream of their own, since libtorch's generator is shared with the tests that run beside one.
    #[cfg(test)]
    pub fn scramble(&self) {
        use rand::Rng;
        let mut random = crate::data::random_stream(3, crate::data::Purpose::Sample, [0; 2]);
        let values = |parameter: &Tensor| {
            Tensor::from_slice(&Vec::from_iter((0..parameter.numel()).map(|_| random.random_range(-1.0..1.0f32))))
                .view_as(parameter)
        };
        self.restore(&self.tensors().iter().map(values).collect::<Vec<_>>());
    }

    pub fn restore(&self, snapshot: &[Tensor]) {
        tch::no_grad(|| {
            self.tensors().iter_mut().zip(snapshot).for_each(|(parameter, values)| parameter.copy_(values))
        });
    }
}
