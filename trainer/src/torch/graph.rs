//! CUDA graphs. libtorch's class for them is declared with CUDA's headers and lives in a library that is loaded at run
//! time, so its members are found by their symbols, which are those of the pinned version.

use std::sync::OnceLock;

use anyhow::{Context, Result};

use super::{device::cuda_library, shim};

const SYMBOLS: [&str; 6] = [
    "_ZN2at4cuda17graph_pool_handleEv",
    "_ZN2at4cuda9CUDAGraphC1Eb",
    "_ZN2at4cuda9CUDAGraph13capture_beginESt4pairIyyE21cudaStreamCaptureMode",
    "_ZN2at4cuda9CUDAGraph11capture_endEv",
    "_ZN2at4cuda9CUDAGraph6replayEv",
    "_ZN2at4cuda9CUDAGraphD1Ev",
];

pub fn members() -> Result<&'static [usize; 6]> {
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

pub struct Graph(*mut shim::CapturedGraph);

impl Graph {
    /// Records the kernels that `work` launches, and runs none of them. The graph shares its memory with `beside`, so
    /// each one's results must be copied before the other is replayed.
    pub fn capture<T>(gpu: usize, beside: Option<&Self>, work: impl FnOnce() -> T) -> Result<(Self, T)> {
        let members = members().context("this libtorch cannot capture CUDA graphs. Leave out --cuda-graphs")?;
        let (mut graph, beside) = (Self(std::ptr::null_mut()), beside.map_or(std::ptr::null(), |other| other.0));
        // SAFETY, here and below: the members come in the order that the shim expects, and a graph is freed once.
        shim::check(unsafe { shim::espalier_begin_capture(members, gpu as i32, beside, &mut graph.0) });
        let result = work();
        shim::check(unsafe { shim::espalier_end_capture(graph.0) });
        Ok((graph, result))
    }

    pub fn replay(&self) {
        shim::check(unsafe { shim::espalier_replay(self.0) });
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        unsafe { shim::espalier_free_graph(self.0) }
    }
}
