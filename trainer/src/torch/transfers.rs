//! Copies between the host and the device, with as few waits as can be.

use std::{
    cell::{OnceCell, RefCell},
    rc::Rc,
};

use tch::{Device, Tensor};

use super::{
    optional::{PINNED_MEMORY, SIDE_STREAMS},
    shim::cuda,
};

/// On CUDA it is queued on the thread's stream, and the host does not wait.
pub fn upload(tensor: Tensor, device: Device) -> Tensor {
    let Device::Cuda(gpu) = device else { return tensor.to_device(device) };
    cuda::upload(&PINNED_MEMORY.attempt(|| cuda::pinned(&tensor, gpu)).unwrap_or(tensor), gpu)
}

pub fn indices(values: impl IntoIterator<Item = usize>, device: Device) -> Tensor {
    upload(Tensor::from_slice(&values.into_iter().map(|value| value as i64).collect::<Vec<_>>()), device)
}

/// For the loader's thread. The uploads of `work` go beside the computing, and this thread waits for them once.
pub fn uploading_aside<T>(device: Device, work: impl FnOnce() -> T) -> T {
    let Device::Cuda(gpu) = device else { return work() };
    let is_aside = SIDE_STREAMS.attempt(|| cuda::enter_upload_stream(gpu)).is_some();
    let result = work();
    if is_aside {
        cuda::leave_upload_stream(gpu);
    }
    result
}

/// It waits for the device.
pub fn numbers(tensor: &Tensor) -> Vec<f32> {
    let mut numbers = vec![0.0; tensor.numel()];
    tensor.copy_data(&mut numbers, tensor.numel());
    numbers
}

/// Numbers that may still be on the device. `Downloads::read` gives them.
#[derive(Clone, Default)]
pub struct Download(Rc<OnceCell<Box<[f32]>>>);

/// Results that the host will need. The first that it reads brings all the others along, in the same wait.
#[derive(Default)]
pub struct Downloads {
    /// Flat tensors, each with the downloads that share it equally.
    queued: RefCell<Vec<(Tensor, Vec<Download>)>>,
}

impl Downloads {
    /// One for each row.
    pub fn of_rows(&self, matrix: &Tensor) -> Vec<Download> {
        let rows = Vec::from_iter((0..matrix.size()[0]).map(|_| Download::default()));
        self.queued.borrow_mut().extend((!rows.is_empty()).then(|| (matrix.reshape(-1), rows.clone())));
        rows
    }

    pub fn of_all(&self, values: &Tensor) -> Download {
        // Reading none needs no wait.
        if values.numel() == 0 {
            return Download(Rc::new(OnceCell::from(Box::default())));
        }
        self.of_rows(&values.unsqueeze(0)).remove(0)
    }

    pub fn read<'a>(&self, download: &'a Download) -> &'a [f32] {
        if download.0.get().is_none() {
            let (tensors, owners): (Vec<_>, Vec<_>) = self.queued.take().into_iter().unzip();
            let mut all = numbers(&Tensor::cat(&tensors, 0)).into_iter();
            for (tensor, rows) in tensors.iter().zip(owners) {
                let width = tensor.numel() / rows.len();
                rows.iter().for_each(|row| _ = row.0.set(all.by_ref().take(width).collect()));
            }
        }
        download.0.get().expect("a download is read where it was queued")
    }
}
