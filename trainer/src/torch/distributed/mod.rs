//! The processes that carry out one command together: usually just this one. Rank 0 alone writes.

mod gradients;
mod mpi;
mod nccl;
pub mod shares;

use std::{fs, sync::OnceLock};

use anyhow::{Result, bail};
use serde::{Serialize, de::DeserializeOwned};
use tch::{Device, Kind, Tensor};

use crate::torch;
pub use gradients::GradientSum;
pub use mpi::Mpi;
pub use nccl::Nccl;

/// A CPU copies a bucket within its cache, and a GPU needs large ones to fill its links.
const FLOATS_IN_A_BUCKET: usize = 1 << 19;
const FLOATS_IN_A_GPU_BUCKET: usize = 1 << 23;

struct Members {
    mpi: Mpi,
    rank: usize,
    size: usize,
    nccl: OnceLock<Nccl>,
}

/// By default this process alone. All its processes must gather and sum in the same order, from the main thread.
#[derive(Clone, Copy, Default)]
pub struct ProcessGroup(Option<&'static Members>);

pub struct Neighbours {
    /// This process's place among those of its machine.
    pub local_rank: usize,
    pub on_this_machine: usize,
    /// Those that may use the same cores, this one included.
    pub on_these_cores: usize,
}

impl ProcessGroup {
    /// Of all the processes that mpirun or srun has started. A process can join only once.
    pub fn join() -> Result<Self> {
        let mpi = Mpi::load()?;
        let (rank, size) = mpi.start();
        // Unloading MPI would crash at exit.
        Ok(Self(Some(Box::leak(Box::new(Members { mpi, rank, size, nccl: OnceLock::new() })))))
    }

    /// `together` says that every process is leaving. Otherwise the rest are stopped.
    pub fn leave(self, together: bool) {
        self.0.into_iter().for_each(|Members { mpi, .. }| if together { mpi.finish() } else { mpi.abort() });
    }

    pub fn rank(self) -> usize {
        self.0.map_or(0, |members| members.rank)
    }

    pub fn size(self) -> usize {
        self.0.map_or(1, |members| members.size)
    }

    /// Every process's value, by rank.
    pub fn gather<T: Serialize + DeserializeOwned>(self, own: T) -> Result<Vec<T>> {
        let Some(Members { mpi, size, .. }) = self.0 else { return Ok(vec![own]) };
        let mut text = serde_json::to_vec(&own)?;
        let lengths = mpi.gather(&(text.len() as u64).to_le_bytes(), *size)?;
        let longest = lengths.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).max();
        text.resize(longest.unwrap_or(0) as usize, b' ');
        mpi.gather(&text, *size)?.chunks(text.len()).map(|text| Ok(serde_json::from_slice(text)?)).collect()
    }

    /// Only rank 0 calls `find`, and all get its result.
    pub fn broadcast<T: Serialize + DeserializeOwned>(self, find: impl FnOnce() -> Result<T>) -> Result<T> {
        let found = if self.rank() == 0 { vec![find()?] } else { Vec::new() };
        Ok(self.gather(found)?.swap_remove(0).swap_remove(0))
    }

    /// Refuses processes that are set to do different things.
    pub fn agree_on(self, what: &str, own: String) -> Result<()> {
        let all = self.gather(own)?;
        let Some(odd) = all.iter().position(|other| *other != all[0]) else { return Ok(()) };
        let (first, other) = (&all[0], &all[odd]);
        bail!(
            "processes 0 and {odd} differ in {what}: {first} and {other}. Give all the same files and kind of device."
        )
    }

    pub fn neighbours(self) -> Result<Neighbours> {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let cores = read("/proc/self/status").lines().find(|line| line.starts_with("Cpus_allowed:")).map(str::to_owned);
        let (all, rank) = (self.gather((read("/proc/sys/kernel/hostname"), cores))?, self.rank());
        Ok(Neighbours {
            local_rank: all[..rank].iter().filter(|(machine, _)| *machine == all[rank].0).count(),
            on_this_machine: all.iter().filter(|(machine, _)| *machine == all[rank].0).count(),
            on_these_cores: all.iter().filter(|place| **place == all[rank]).count(),
        })
    }

    /// The rank that takes each item, so that all ranks get about the same weight.
    pub fn owners<T>(self, things: &[T], weight: impl Fn(&T) -> usize) -> Vec<usize> {
        shares::owners(&things.iter().map(weight).collect::<Vec<_>>(), self.size())
    }

    /// This process's items, in their order.
    pub fn share<T>(self, things: Vec<T>, weight: impl Fn(&T) -> usize) -> Vec<T> {
        let owned = self.owners(&things, weight).into_iter().zip(things);
        owned.filter_map(|(owner, thing)| (owner == self.rank()).then_some(thing)).collect()
    }

    /// Replaces each tensor, in f32, by its sum over the processes.
    pub fn sum(self, tensors: &[Tensor]) -> Result<()> {
        let full = if tensors[0].device().is_cuda() { FLOATS_IN_A_GPU_BUCKET } else { FLOATS_IN_A_BUCKET };
        for bucket in shares::buckets(&tensors.iter().map(Tensor::numel).collect::<Vec<_>>(), full) {
            let parts = Vec::from_iter(bucket.into_iter().map(|tensor| tensors[tensor].shallow_clone()));
            let joined = self.start_sum(&parts)?;
            self.wait_for_sums();
            if parts.len() > 1 {
                torch::copy_each(&parts, &cut_like(&joined, &parts));
            }
        }
        Ok(())
    }

    /// Gives the parts end to end, on their way to being summed. A tensor that is alone is summed where it lies.
    /// After a process's first sum, any one thread may start one on a GPU.
    fn start_sum(self, parts: &[Tensor]) -> Result<Tensor> {
        let flat = Vec::from_iter(parts.iter().map(|part| part.view(-1)));
        let mut joined = if let [alone] = &flat[..] { alone.shallow_clone() } else { Tensor::cat(&flat, 0) };
        let Some(Members { mpi, nccl, rank, size }) = self.0 else { return Ok(joined) };
        if let Device::Cuda(gpu) = joined.device() {
            if nccl.get().is_none() {
                nccl.set(Nccl::start(gpu, *rank, *size, |id| self.broadcast(|| Ok(id)))?).ok();
            }
            return nccl.get().into_iter().try_for_each(|nccl| nccl.start_sum(&joined)).map(|()| joined);
        }
        let on_host = joined.to_device_(Device::Cpu, Kind::Float, false, false).contiguous();
        // SAFETY: these are the tensor's own contiguous values, which nothing else uses meanwhile.
        mpi.sum(unsafe { std::slice::from_raw_parts_mut(on_host.data_ptr().cast(), on_host.numel()) });
        // On a CPU the two are one tensor, and nothing is copied.
        joined.copy_(&on_host);
        Ok(joined)
    }

    /// On a GPU, later kernels wait for the sums that have started. On a CPU those are done already.
    fn wait_for_sums(self) {
        self.0.and_then(|members| members.nccl.get()).into_iter().for_each(Nccl::wait);
    }
}

fn cut_like(joined: &Tensor, parts: &[Tensor]) -> Vec<Tensor> {
    let sizes = Vec::from_iter(parts.iter().map(|part| part.numel() as i64));
    joined.split_with_sizes(sizes, 0).iter().zip(parts).map(|(values, part)| values.view_as(part)).collect()
}
