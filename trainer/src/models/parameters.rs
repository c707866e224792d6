//! A model's parameters by name, in a fixed order, and their file.

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result, bail, ensure};
use espalier_corpus::files;
use safetensors::{Dtype, tensor::TensorView};
use tch::{Device, Kind, Tensor};

pub enum Start {
    Normal { deviation: f64 },
    Uniform { bound: f64 },
    Constant(f64),
}

pub struct Parameters {
    device: Device,
    named: Vec<(String, Tensor)>,
}

impl Parameters {
    pub fn new(device: Device) -> Self {
        Self { device, named: Vec::new() }
    }

    /// Drawn on the CPU, so that a seed gives the same start on every device.
    pub fn add(&mut self, name: String, shape: &[i64], start: Start) -> Tensor {
        let mut values = Tensor::empty(shape, (Kind::Float, Device::Cpu));
        let values = match start {
            Start::Normal { deviation } => values.normal_(0.0, deviation),
            Start::Uniform { bound } => values.uniform_(-bound, bound),
            Start::Constant(value) => values.fill_(value),
        };
        let parameter = values.to_device(self.device).set_requires_grad(true);
        self.named.push((name, parameter.shallow_clone()));
        parameter
    }

    pub fn device(&self) -> Device {
        self.device
    }

    pub fn tensors(&self) -> Vec<Tensor> {
        self.named.iter().map(|(_, tensor)| tensor.shallow_clone()).collect()
    }

    pub fn snapshot(&self) -> Vec<Tensor> {
        self.named.iter().map(|(_, tensor)| tensor.detach().copy()).collect()
    }

    pub fn restore(&self, snapshot: &[Tensor]) {
        tch::no_grad(|| {
            self.tensors().iter_mut().zip(snapshot).for_each(|(parameter, values)| parameter.copy_(values))
        });
    }

    /// `own_name` maps each of the file's names to a parameter's, or to nothing if that tensor is of no use.
    pub fn load(&mut self, path: &Path, own_name: impl Fn(&str) -> Option<String>) -> Result<()> {
        let stored =
            Tensor::read_safetensors(path).with_context(|| format!("cannot read the weights in {}", path.display()))?;
        let mut stored: HashMap<_, _> =
            stored.into_iter().filter_map(|(name, values)| Some((own_name(&name)?, values))).collect();
        for (name, parameter) in &mut self.named {
            let values = stored.remove(name).with_context(|| format!("{} lacks {name}", path.display()))?;
            let (found, due) = (values.size(), parameter.size());
            ensure!(found == due, "{} has {name} as {found:?}, and its configuration needs {due:?}", path.display());
            tch::no_grad(|| parameter.copy_(&values));
        }
        if let Some(name) = stored.keys().min() {
            bail!("{} has {name}, which its configuration has no place for", path.display());
        }
        Ok(())
    }

    /// tch's own writer leaves out the `format` entry, without which older Transformers refuse the file.
    pub fn save(&self, path: &Path) -> Result<()> {
        let bytes = |tensor: &Tensor| {
            let mut bytes = vec![0; tensor.numel() * size_of::<f32>()];
            tensor.detach().to_device(Device::Cpu).copy_data_u8(&mut bytes, tensor.numel());
            bytes
        };
        let contents: Vec<Vec<u8>> = self.named.iter().map(|(_, tensor)| bytes(tensor)).collect();
        let mut views = Vec::new();
        for ((name, tensor), bytes) in self.named.iter().zip(&contents) {
            views.push((
                name,
                TensorView::new(Dtype::F32, tensor.size().iter().map(|&size| size as usize).collect(), bytes)?,
            ));
        }
        let metadata = Some(HashMap::from([("format".to_owned(), "pt".to_owned())]));
        files::write_with(path, |_, partial| {
            Ok(safetensors::serialize_to_file(views.iter().map(|(n, v)| (n, v)), &metadata, partial)?)
        })
    }
}
