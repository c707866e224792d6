//! CUDA graphs. libtorch's class for them is declared with CUDA's headers and lives in a library that is loaded at run
//! time, so its members are found by their symbols. The stand-in takes its own from the wheel's header, which pins these.

use std::{mem, sync::OnceLock};

use anyhow::Result;
use tch::{Device, Kind, Tensor};

use super::{
    device::cuda_library,
    failures::trying,
    optional::SIDE_STREAMS,
    shim::{self, cuda},
};

const SYMBOLS: [&str; 6] = [
    "_ZN2at4cuda17graph_pool_handleEv",
    "_ZN2at4cuda9CUDAGraphC1Eb",
    "_ZN2at4cuda9CUDAGraph13capture_beginESt4pairIyyE21cudaStreamCaptureMode",
    "_ZN2at4cuda9CUDAGraph11capture_endEv",
    "_ZN2at4cuda9CUDAGraph6replayEv",
    "_ZN2at4cuda9CUDAGraphD1Ev",
];

pub fn graph_members() -> Result<&'static [usize; 6]> {
    static MEMBERS: OnceLock<[usize; 6]> = OnceLock::new();
    if let Some(members) = MEMBERS.get() {
        return Ok(members);
    }
    let mut members = [0; 6];
    // SAFETY: only addresses are taken, from a library that is never unloaded.
    unsafe {
        let library = cuda_library()?;
        for (member, symbol) in members.iter_mut().zip(SYMBOLS) {
            *member = *library.get::<usize>(symbol.as_bytes())?;
        }
    }
    Ok(MEMBERS.get_or_init(|| members))
}

pub struct Graph(*mut cuda::CapturedGraph);

// SAFETY, for all below: the members come in the order that the shim expects, and a graph is freed once.
impl Graph {
    /// Records the kernels that `work` launches, and runs none of them. The graph shares its memory with `beside`, so
    /// each one's results must be copied before the other is replayed. After an error, kernels can be launched as before.
    pub fn capture<T>(gpu: usize, beside: Option<&Self>, work: impl FnOnce() -> T) -> Result<(Self, T)> {
        let graph = Self::begin(gpu, beside)?;
        let result = trying(work);
        if let Err(cause) = graph.end() {
            graph.abandon(gpu);
            return Err(result.err().unwrap_or(cause));
        }
        Ok((graph, result?))
    }

    fn begin(gpu: usize, beside: Option<&Self>) -> Result<Self> {
        let (mut graph, beside) = (Self(std::ptr::null_mut()), beside.map_or(std::ptr::null(), |other| other.0));
        match shim::outcome(unsafe { cuda::espalier_begin_capture(graph_members()?, gpu as i32, beside, &mut graph.0) })
        {
            Ok(()) => Ok(graph),
            Err(cause) => {
                mem::forget(graph);
                Err(cause)
            }
        }
    }

    fn end(&self) -> Result<()> {
        shim::outcome(unsafe { cuda::espalier_end_capture(self.0) })
    }

    /// When CUDA refuses to end a capture, libtorch 2.11 leaves its generator and its allocators in the middle of it.
    fn abandon(self, gpu: usize) {
        // The allocators still point to the graph, and no longer reuse memory that two streams have had.
        mem::forget(self);
        SIDE_STREAMS.give_up();
        // Only the end of another capture frees the generator. If that fails too, the next dropout says so.
        if let Ok(graph) = Self::begin(gpu, None) {
            trying(|| Tensor::ones([1], (Kind::Float, Device::Cuda(gpu)))).ok();
            graph.end().ok();
            mem::forget(graph);
        }
    }

    pub fn replay(&self) -> Result<()> {
        shim::outcome(unsafe { cuda::espalier_replay(self.0) })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        unsafe { cuda::espalier_free_graph(self.0) }
    }
}
