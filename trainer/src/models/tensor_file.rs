//! Named tensors in safetensors files. They are saved in f32, and read from any type.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use espalier_io::files;
use safetensors::{Dtype, SafeTensorError, View};
use tch::{Device, Tensor};

/// Fills the tensors. `own_name` maps each of the file's names to one of theirs, or to nothing if it is of no use.
pub fn load(paths: &[PathBuf], named: &[(String, Tensor)], own_name: impl Fn(&str) -> Option<String>) -> Result<()> {
    let mut unfilled = BTreeMap::from_iter(named.iter().map(|(name, tensor)| (name.as_str(), tensor)));
    for path in paths {
        let stored =
            Tensor::read_safetensors(path).with_context(|| format!("cannot read the weights in {}", path.display()))?;
        for (name, values) in
            BTreeMap::from_iter(stored.into_iter().filter_map(|(name, values)| Some((own_name(&name)?, values))))
        {
            let Some(tensor) = unfilled.remove(name.as_str()) else {
                bail!("{} has {name}, which its configuration has no place for", path.display())
            };
            let (found, expected) = (values.size(), tensor.size());
            ensure!(
                found == expected,
                "{} has {name} as {found:?}, and its configuration needs {expected:?}",
                path.display()
            );
            tch::no_grad(|| tensor.shallow_clone().copy_(&values));
        }
    }
    unfilled.keys().next().map_or(Ok(()), |name| bail!("{} lacks {name}", paths[paths.len() - 1].display()))
}

/// Its bytes are copied only when their turn comes.
struct Stored<'a>(&'a Tensor, Vec<usize>);

impl View for Stored<'_> {
    fn dtype(&self) -> Dtype {
        Dtype::F32
    }

    fn shape(&self) -> &[usize] {
        &self.1
    }

    fn data(&self) -> Cow<'_, [u8]> {
        let mut bytes = vec![0; self.data_len()];
        self.0.detach().to_device(Device::Cpu).copy_data_u8(&mut bytes, self.0.numel());
        bytes.into()
    }

    fn data_len(&self) -> usize {
        self.0.numel() * size_of::<f32>()
    }
}

/// tch's own writer leaves out the `format` entry, without which older Transformers refuse the file.
pub fn save(path: &Path, named: &[(String, Tensor)]) -> Result<()> {
    let views = named
        .iter()
        .map(|(name, tensor)| (name, Stored(tensor, tensor.size().iter().map(|&size| size as usize).collect())));
    let metadata = Some(HashMap::from([("format".to_owned(), "pt".to_owned())]));
    files::write_with(path, |_, partial| match safetensors::serialize_to_file(views, &metadata, partial) {
        Err(SafeTensorError::IoError(cause)) => Err(cause.into()),
        outcome => Ok(outcome?),
    })
}
