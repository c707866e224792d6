//! Sums over GPUs, by the NCCL that comes with libtorch.

use std::ffi::{CStr, c_char, c_int, c_void};

use anyhow::{Context, Result, bail};
use libloading::Library;
use tch::{Kind, Tensor};

#[repr(C)]
struct UniqueId([u8; 128]);

pub struct Nccl {
    library: Library,
    communicator: usize,
}

// SAFETY, for all below: the signatures are those of nccl.h, and a tensor's memory is used in the order of its stream.
impl Nccl {
    /// On the thread's current GPU. `leaders` turns each process's bytes into those of the first.
    pub fn start(rank: usize, size: usize, leaders: impl FnOnce(Vec<u8>) -> Result<Vec<u8>>) -> Result<Self> {
        let library =
            unsafe { Library::new("libnccl.so.2") }.context("NCCL does not load. Run `make setup TORCH=cuda`")?;
        let (mut nccl, mut id, mut communicator) = (Self { library, communicator: 0 }, UniqueId([0; 128]), 0);
        unsafe {
            if rank == 0 {
                nccl.check(nccl.library.get::<extern "C" fn(&mut UniqueId) -> c_int>(b"ncclGetUniqueId")?(&mut id))?;
            }
            let id = UniqueId(leaders(id.0.to_vec())?[..].try_into()?);
            let join =
                nccl.library.get::<extern "C" fn(&mut usize, c_int, UniqueId, c_int) -> c_int>(b"ncclCommInitRank")?;
            nccl.check(join(&mut communicator, size as c_int, id, rank as c_int))?;
        }
        nccl.communicator = communicator;
        Ok(nccl)
    }

    /// In place, on the default stream, where all the computing is. The host does not wait.
    pub fn sum(&self, values: &Tensor) -> Result<()> {
        type AllReduce = unsafe extern "C" fn(*mut c_void, *mut c_void, usize, c_int, c_int, usize, usize) -> c_int;
        const FLOAT: c_int = 7;
        const SUM: c_int = 0;
        assert!(values.device().is_cuda() && values.kind() == Kind::Float && values.is_contiguous());
        let data = values.data_ptr();
        self.check(unsafe {
            self.library.get::<AllReduce>(b"ncclAllReduce")?(
                data,
                data,
                values.numel(),
                FLOAT,
                SUM,
                self.communicator,
                0,
            )
        })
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
