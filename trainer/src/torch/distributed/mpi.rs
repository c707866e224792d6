//! The few calls that are needed of MPI. It is loaded at run time, so one build serves machines with and without it.

use std::{
    env,
    ffi::{OsString, c_int, c_void},
    ptr,
};

use anyhow::{Result, anyhow};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

/// A pointer in Open MPI, and an int in MPICH and its kin. Both are passed in one register.
type Handle = usize;

const OPEN_MPI: &[&str] = &["libmpi.so.40", "libmpi.40.dylib"];
const MPICH: &[&str] = &["libmpich.so.12", "libmpi.so.12", "libmpi_cray.so.12"];
/// Larger sums are slower, since they leave the cache.
const FLOATS_IN_A_CALL: usize = 1 << 18;

/// A failing call ends every process, as is MPI's default.
pub struct Mpi {
    library: Library,
    world: Handle,
    float: Handle,
    byte: Handle,
    sum: Handle,
    in_place: usize,
}

/// Calls a function whose C signature is given by the arguments' types.
macro_rules! call {
    ($mpi:expr, $name:literal $(, $argument:expr => $type:ty)*) => {
        $mpi.library.get::<unsafe extern "C" fn($($type),*) -> c_int>($name).expect("every MPI has it")($($argument),*)
    };
}

// SAFETY, for all below: the signatures are the standard's, and buffers have the lengths that are given with them.
impl Mpi {
    pub fn load() -> Result<Self> {
        let started_by_mpich = env::var_os("PMI_SIZE").is_some();
        let usual = if started_by_mpich { [MPICH, OPEN_MPI] } else { [OPEN_MPI, MPICH] }.concat();
        let names: Vec<OsString> =
            env::var_os("ESPALIER_MPI").map_or(usual.into_iter().map(OsString::from).collect(), |name| vec![name]);
        // Open MPI's plugins look for its symbols globally.
        let open = |name| unsafe {
            let library = Library::open(Some(name), RTLD_NOW | RTLD_GLOBAL)?;
            library.get::<usize>(b"MPI_Init").map(|_| library)
        };
        let library =
            names[1..].iter().fold(open(&names[0]), |found, name| found.or_else(|first| open(name).map_err(|_| first)));
        let library = library.map_err(|cause| {
            anyhow!("no MPI library loads ({cause}). Install Open MPI (on Debian, openmpi-bin), load your cluster's module, or name the library with ESPALIER_MPI.")
        })?;
        let address = |name: &[u8]| unsafe { library.get::<usize>(name) }.map(|symbol| *symbol);
        let [world, float, byte, sum, in_place] = match address(b"ompi_mpi_comm_world") {
            Ok(world) => {
                [world, address(b"ompi_mpi_float")?, address(b"ompi_mpi_byte")?, address(b"ompi_mpi_op_sum")?, 1]
            }
            // The values of the MPICH ABI.
            Err(_) => [0x4400_0000, 0x4c00_040a, 0x4c00_010d, 0x5800_0003, usize::MAX],
        };
        Ok(Self { library, world, float, byte, sum, in_place })
    }

    /// Gives this process's rank, and how many there are. Only this thread may make the later calls.
    pub fn start(&self) -> (usize, usize) {
        const FUNNELED: c_int = 1;
        let (mut provided, mut rank, mut size) = (0, 0, 0);
        unsafe {
            let none = ptr::null_mut();
            call!(self, b"MPI_Init_thread", none => *mut c_void, none => *mut c_void, FUNNELED => c_int, &mut provided => &mut c_int);
            call!(self, b"MPI_Comm_rank", self.world => Handle, &mut rank => &mut c_int);
            call!(self, b"MPI_Comm_size", self.world => Handle, &mut size => &mut c_int);
        }
        (rank as usize, size as usize)
    }

    /// The bytes of each of the `size` processes, end to end. All must give as many.
    pub fn gather(&self, own: &[u8], size: usize) -> Result<Vec<u8>> {
        let (count, mut all) = (c_int::try_from(own.len())?, vec![0; own.len() * size]);
        unsafe {
            call!(self, b"MPI_Allgather", own.as_ptr() => *const u8, count => c_int, self.byte => Handle,
                all.as_mut_ptr() => *mut u8, count => c_int, self.byte => Handle, self.world => Handle);
        }
        Ok(all)
    }

    pub fn sum(&self, values: &mut [f32]) {
        for part in values.chunks_mut(FLOATS_IN_A_CALL) {
            unsafe {
                call!(self, b"MPI_Allreduce", self.in_place => usize, part.as_mut_ptr() => *mut f32, part.len() as c_int => c_int,
                    self.float => Handle, self.sum => Handle, self.world => Handle);
            }
        }
    }

    /// Waits for the others, since the launcher may kill them once one has left.
    pub fn finish(&self) {
        unsafe {
            call!(self, b"MPI_Barrier", self.world => Handle);
            call!(self, b"MPI_Finalize");
        }
    }

    pub fn abort(&self) {
        unsafe { call!(self, b"MPI_Abort", self.world => Handle, 1 => c_int) };
    }
}
