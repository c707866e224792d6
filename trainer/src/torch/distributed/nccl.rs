//! Sums over GPUs, by the NCCL that comes with libtorch.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::{Context, Result, bail, ensure};
use libloading::Library;
use tch::{Device, Kind, Tensor};

use crate::torch::{SIDE_STREAMS, cuda, numbers};

#[repr(C)]
struct UniqueId([u8; 128]);

pub struct Nccl {
    library: Library,
    communicator: usize,
    gpu: usize,
    /// Whether a sum has started on the side stream since the computing last waited for that.
    has_forked: AtomicBool,
}

// SAFETY, for all below: the signatures are those of nccl.h, and a tensor's memory is used in the order of its stream.
impl Nccl {
    /// `gpu` is the thread's current one. `broadcast` turns each process's bytes into those of rank 0.
    pub fn start(
        gpu: usize,
        rank: usize,
        size: usize,
        broadcast: impl FnOnce(Vec<u8>) -> Result<Vec<u8>>,
    ) -> Result<Self> {
        let library =
            unsafe { Library::new("libnccl.so.2") }.context("NCCL does not load. Run `make setup TORCH=cuda`")?;
        let (mut nccl, mut id, mut communicator) =
            (Self { library, communicator: 0, gpu, has_forked: false.into() }, UniqueId([0; 128]), 0);
        unsafe {
            if rank == 0 {
                nccl.check(nccl.library.get::<extern "C" fn(&mut UniqueId) -> c_int>(b"ncclGetUniqueId")?(&mut id))?;
            }
            let id = UniqueId(broadcast(id.0.to_vec())?[..].try_into()?);
            let join =
                nccl.library.get::<extern "C" fn(&mut usize, c_int, UniqueId, c_int) -> c_int>(b"ncclCommInitRank")?;
            nccl.check(join(&mut communicator, size as c_int, id, rank as c_int))?;
        }
        nccl.communicator = communicator;
        Ok(nccl)
    }

    /// In place, once the kernels that have been launched are done, and beside later ones. The host does not wait.
    /// The values must be kept, and left alone, until `wait`.
    pub fn start_sum(&self, values: &Tensor) -> Result<()> {
        type AllReduce = unsafe extern "C" fn(*mut c_void, *mut c_void, usize, c_int, c_int, usize, usize) -> c_int;
        const FLOAT: c_int = 7;
        const SUM: c_int = 0;
        assert!(values.device().is_cuda() && values.kind() == Kind::Float && values.is_contiguous());
        const DEFAULT_STREAM: usize = 0;
        let (data, stream) = (values.data_ptr(), SIDE_STREAMS.attempt(|| cuda::fork_sum_stream(self.gpu)));
        self.has_forked.fetch_or(stream.is_some(), Relaxed);
        self.check(unsafe {
            self.library.get::<AllReduce>(b"ncclAllReduce")?(
                data,
                data,
                values.numel(),
                FLOAT,
                SUM,
                self.communicator,
                stream.unwrap_or(DEFAULT_STREAM),
            )
        })
    }

    /// Later kernels wait for every sum that has started.
    pub fn wait(&self) {
        if self.has_forked.swap(false, Relaxed) {
            cuda::join_sum_stream(self.gpu);
        }
    }

    /// A sum over this process alone.
    pub fn try_out(gpu: usize) -> Result<()> {
        let (nccl, ones) = (Self::start(gpu, 0, 1, Ok)?, Tensor::ones([8], (Kind::Float, Device::Cuda(gpu))));
        nccl.start_sum(&ones)?;
        nccl.wait();
        // Unloading it would crash at exit.
        std::mem::forget(nccl);
        ensure!(numbers(&ones) == [1.0; 8], "NCCL's sum is wrong");
        Ok(())
    }

    fn check(&self, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let cause = unsafe {
            CStr::from_ptr(self.library.get::<extern "C" fn(c_int) -> *const c_char>(b"ncclGetErrorString")?(status))
        };
        bail!(
            "NCCL failed: {}. Each process needs a GPU of its own, and NCCL_DEBUG=WARN tells more.",
            cause.to_string_lossy()
        )
    }
}
