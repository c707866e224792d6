//! The processes that carry out one command together: usually just this one. The first, the leader, alone writes.
//!
//! All of them must call `gather`, `leaders` and `sum` in the same order, from the main thread.

mod gradients;
pub mod launch;
mod mpi;
mod nccl;
pub mod shares;

use std::{env, fmt::Display, fs, sync::OnceLock};

use anyhow::{Result, ensure};
use espalier_corpus::files;
use serde::{Serialize, de::DeserializeOwned};
use tch::{Device, Kind, Tensor};

use crate::torch;
pub use gradients::GradientSum;
pub use mpi::Mpi;
pub use nccl::Nccl;

/// A CPU copies a bucket within its cache, and a GPU needs large ones to fill its links.
const FLOATS_IN_A_BUCKET: usize = 1 << 19;
const FLOATS_IN_A_GPU_BUCKET: usize = 1 << 23;

struct Team {
    mpi: Mpi,
    rank: usize,
    size: usize,
    nccl: OnceLock<Nccl>,
}

static TEAM: OnceLock<Team> = OnceLock::new();

/// How many processes mpirun or srun has started, if this is one of them.
pub fn launched() -> Option<usize> {
    // Slurm's own count is set in an interactive shell too, where no other process will come.
    let slurms = env::var_os("PMIX_RANK").map(|_| "SLURM_STEP_NUM_TASKS");
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"].into_iter().chain(slurms).find_map(|name| env::var(name).ok()?.parse().ok())
}

/// Processes whose commands differ in more than the device are a sweep, and each works alone.
pub fn join() -> Result<()> {
    let mpi = Mpi::load()?;
    let (rank, size) = mpi.start();
    let team = Team { mpi, rank, size, nccl: OnceLock::new() };
    let words = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let commands = team.gather(Vec::from_iter(words.map(|word| word.split("cuda:").next().map(str::to_owned))))?;
    if size > 1 && commands.iter().all(|command| *command == commands[0]) {
        TEAM.get_or_init(|| team);
        return Ok(());
    }
    team.mpi.finish();
    // Unloading it would crash at exit.
    std::mem::forget(team);
    ensure!(size > 1, "the MPI library is not the one of this mpirun or srun. Name the right one with ESPALIER_MPI.");
    files::note("The processes have different commands, so this one works alone.");
    Ok(())
}

/// `together` says that every process is leaving. Otherwise the rest are stopped.
pub fn leave(together: bool) {
    TEAM.get().into_iter().for_each(|team| if together { team.mpi.finish() } else { team.mpi.abort() });
}

pub fn rank() -> usize {
    TEAM.get().map_or(0, |team| team.rank)
}

pub fn size() -> usize {
    TEAM.get().map_or(1, |team| team.size)
}

pub fn is_leader() -> bool {
    rank() == 0
}

/// On standard error, once for all processes.
pub fn say(text: impl Display) {
    if is_leader() {
        files::note(text);
    }
}

/// On standard output, likewise.
pub fn print(text: impl Display) -> Result<()> {
    if is_leader() { files::print(text) } else { Ok(()) }
}

/// Every process's value, by rank.
pub fn gather<T: Serialize + DeserializeOwned>(own: T) -> Result<Vec<T>> {
    match TEAM.get() {
        Some(team) => team.gather(own),
        None => Ok(vec![own]),
    }
}

/// What the leader alone finds out.
pub fn leaders<T: Serialize + DeserializeOwned>(find: impl FnOnce() -> Result<T>) -> Result<T> {
    let found = if is_leader() { vec![find()?] } else { Vec::new() };
    Ok(gather(found)?.swap_remove(0).swap_remove(0))
}

/// Refuses processes that are set to do different things.
pub fn agree_on(what: &str, own: String) -> Result<()> {
    let all = gather(own)?;
    let Some(odd) = all.iter().position(|other| *other != all[0]) else { return Ok(()) };
    anyhow::bail!(
        "processes 0 and {odd} differ in {what}: {} and {}. Give all the same files and kind of device.",
        all[0],
        all[odd]
    )
}

pub struct Neighbours {
    /// This process's place among those of its machine.
    pub local_rank: usize,
    pub on_this_machine: usize,
    /// Those that may use the same cores, this one included.
    pub on_these_cores: usize,
}

pub fn neighbours() -> Result<Neighbours> {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let cores = read("/proc/self/status").lines().find(|line| line.starts_with("Cpus_allowed:")).map(str::to_owned);
    let all = gather((read("/proc/sys/kernel/hostname"), cores))?;
    Ok(Neighbours {
        local_rank: all[..rank()].iter().filter(|(machine, _)| *machine == all[rank()].0).count(),
        on_this_machine: all.iter().filter(|(machine, _)| *machine == all[rank()].0).count(),
        on_these_cores: all.iter().filter(|place| **place == all[rank()]).count(),
    })
}

/// Each thing's process.
pub fn owners<T>(things: &[T], weight: impl Fn(&T) -> usize) -> Vec<usize> {
    shares::owners(&things.iter().map(weight).collect::<Vec<_>>(), size())
}

/// This process's things, in their order.
pub fn share<T>(things: Vec<T>, weight: impl Fn(&T) -> usize) -> Vec<T> {
    owners(&things, weight)
        .into_iter()
        .zip(things)
        .filter_map(|(owner, thing)| (owner == rank()).then_some(thing))
        .collect()
}

/// Replaces each tensor, in f32, by its sum over the processes.
pub fn sum(tensors: &[Tensor]) -> Result<()> {
    let full = if tensors[0].device().is_cuda() { FLOATS_IN_A_GPU_BUCKET } else { FLOATS_IN_A_BUCKET };
    for bucket in shares::buckets(&tensors.iter().map(Tensor::numel).collect::<Vec<_>>(), full) {
        let parts = Vec::from_iter(bucket.into_iter().map(|tensor| tensors[tensor].shallow_clone()));
        let sum = Sum::start(&parts)?;
        wait_for_sums();
        if parts.len() > 1 {
            torch::copy_each(&parts, &sum.cut_like(&parts));
        }
    }
    Ok(())
}

/// On a GPU, later kernels wait for the sums that have started. On a CPU those are done already.
fn wait_for_sums() {
    TEAM.get().and_then(|team| team.nccl.get()).into_iter().for_each(Nccl::wait);
}

/// Tensors end to end, on their way to being summed. After a process's first, any one thread may start one on a GPU.
struct Sum(Tensor);

impl Sum {
    /// A tensor that is alone is summed where it lies.
    fn start(parts: &[Tensor]) -> Result<Self> {
        let flat = Vec::from_iter(parts.iter().map(|part| part.view(-1)));
        let joined = if let [alone] = &flat[..] { alone.shallow_clone() } else { Tensor::cat(&flat, 0) };
        TEAM.get().into_iter().try_for_each(|team| team.start_sum(&joined))?;
        Ok(Self(joined))
    }

    fn cut_like(&self, parts: &[Tensor]) -> Vec<Tensor> {
        let sizes = Vec::from_iter(parts.iter().map(|part| part.numel() as i64));
        self.0.split_with_sizes(sizes, 0).iter().zip(parts).map(|(values, part)| values.view_as(part)).collect()
    }
}

impl Team {
    fn gather<T: Serialize + DeserializeOwned>(&self, own: T) -> Result<Vec<T>> {
        let Self { mpi, size, .. } = self;
        let mut text = serde_json::to_vec(&own)?;
        let lengths = mpi.gather(&(text.len() as u64).to_le_bytes(), *size)?;
        text.resize(
            lengths.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).max().unwrap_or(0) as usize,
            b' ',
        );
        mpi.gather(&text, *size)?.chunks(text.len()).map(|text| Ok(serde_json::from_slice(text)?)).collect()
    }

    fn start_sum(&self, values: &Tensor) -> Result<()> {
        if let Device::Cuda(gpu) = values.device() {
            if self.nccl.get().is_none() {
                self.nccl.set(Nccl::start(gpu, self.rank, self.size, |id| leaders(|| Ok(id)))?).ok();
            }
            return self.nccl.get().into_iter().try_for_each(|nccl| nccl.start_sum(values));
        }
        let on_host = values.to_device_(Device::Cpu, Kind::Float, false, false).contiguous();
        // SAFETY: these are the tensor's own contiguous values, which nothing else uses meanwhile.
        self.mpi.sum(unsafe { std::slice::from_raw_parts_mut(on_host.data_ptr().cast(), on_host.numel()) });
        // On a CPU the two are one tensor, and nothing is copied.
        values.shallow_clone().copy_(&on_host);
        Ok(())
    }
}
