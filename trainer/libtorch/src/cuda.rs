//! PyTorch's builds for CUDA, and which of them suits this machine's driver and cards.

use std::{
    ffi::{CStr, c_int},
    fmt,
    ops::RangeInclusive,
    path::Path,
    sync::OnceLock,
};

use libloading::Library;

/// Of CUDA, or of a card's compute capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub i32, pub i32);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CudaBuild {
    Cu126,
    Cu128,
    Cu130,
}

impl CudaBuild {
    /// Newest first.
    pub const ALL: [Self; 3] = [Self::Cu130, Self::Cu128, Self::Cu126];
    pub const ON_PYPI: Self = Self::Cu130;

    pub fn cuda(self) -> Version {
        match self {
            Self::Cu126 => Version(12, 6),
            Self::Cu128 => Version(12, 8),
            Self::Cu130 => Version(13, 0),
        }
    }

    /// Those that it has code for, by the support matrix of PyTorch 2.11.
    fn capabilities(self) -> RangeInclusive<Version> {
        match self {
            Self::Cu126 => Version(5, 0)..=Version(9, 0),
            Self::Cu128 | Self::Cu130 => Version(7, 5)..=Version(12, 9),
        }
    }
}

/// As PyTorch names it.
impl fmt::Display for CudaBuild {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cu{}{}", self.cuda().0, self.cuda().1)
    }
}

pub struct Card {
    pub name: String,
    pub capability: Version,
}

pub struct Driver {
    /// The newest that it knows.
    pub cuda: Version,
    /// Those that `CUDA_VISIBLE_DEVICES` leaves, in libtorch's order. There is at least one.
    pub cards: Vec<Card>,
}

impl Driver {
    /// `None` where there is no driver, or it offers no card. The first call can take a second.
    pub fn find() -> Option<&'static Self> {
        static FOUND: OnceLock<Option<Driver>> = OnceLock::new();
        FOUND.get_or_init(Self::ask).as_ref()
    }

    fn ask() -> Option<Self> {
        const CAPABILITY_MAJOR: c_int = 75;
        const CAPABILITY_MINOR: c_int = 76;
        let succeeded = |status: c_int| (status == 0).then_some(());
        let number = |call: &dyn Fn(&mut c_int) -> c_int| {
            let mut number = 0;
            succeeded(call(&mut number)).map(|()| number)
        };
        // SAFETY: these are the driver's documented signatures. It starts threads, so it is never unloaded.
        unsafe {
            let driver = Box::leak(Box::new(Library::new("libcuda.so.1").ok()?));
            succeeded(driver.get::<extern "C" fn(u32) -> c_int>(b"cuInit").ok()?(0))?;
            let of_driver = |name: &[u8]| {
                let call = driver.get::<extern "C" fn(&mut c_int) -> c_int>(name).ok()?;
                number(&|out| call(out))
            };
            let get = driver.get::<extern "C" fn(&mut c_int, c_int) -> c_int>(b"cuDeviceGet").ok()?;
            let get_name = driver.get::<extern "C" fn(*mut u8, c_int, c_int) -> c_int>(b"cuDeviceGetName").ok()?;
            let get_attribute =
                driver.get::<extern "C" fn(&mut c_int, c_int, c_int) -> c_int>(b"cuDeviceGetAttribute").ok()?;
            let card = |index| {
                let (device, mut name) = (number(&|out| get(out, index))?, [0; 256]);
                succeeded(get_name(name.as_mut_ptr(), name.len() as c_int, device))?;
                let attribute = |which| number(&|out| get_attribute(out, which, device));
                Some(Card {
                    name: CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into_owned(),
                    capability: Version(attribute(CAPABILITY_MAJOR)?, attribute(CAPABILITY_MINOR)?),
                })
            };
            let (version, count) = (of_driver(b"cuDriverGetVersion")?, of_driver(b"cuDeviceGetCount")?);
            let cards = (0..count).map(card).collect::<Option<Vec<_>>>().filter(|cards| !cards.is_empty())?;
            Some(Self { cuda: Version(version / 1000, version % 1000 / 10), cards })
        }
    }

    /// Why the build cannot use the card. A driver runs every CUDA of its own major version.
    fn obstacle(&self, build: CudaBuild, Card { name, capability }: &Card) -> Option<String> {
        if self.cuda.0 < build.cuda().0 {
            return Some(format!(
                "the driver is for CUDA {}, and libtorch's {build} build needs one for CUDA {}",
                self.cuda,
                build.cuda().0
            ));
        }
        (!build.capabilities().contains(capability))
            .then(|| format!("libtorch's {build} build has no code for the {name}, of compute capability {capability}"))
    }

    /// Larger is better, and `None` is of no use: how many cards the build serves, and whether the driver is as new as
    /// its CUDA, without which the kernels that libtorch compiles as it runs may not load.
    pub fn fit(&self, build: CudaBuild) -> Option<(usize, bool)> {
        let served = self.cards.iter().filter(|card| self.obstacle(build, card).is_none()).count();
        (served > 0).then_some((served, build.cuda() <= self.cuda))
    }

    /// The newest that the driver is as new as, or else the one that is least ahead of it.
    pub fn best_build(&self) -> Option<CudaBuild> {
        let ranked = CudaBuild::ALL.into_iter().filter_map(|build| Some((self.fit(build)?, build)));
        let rank = |&(fit, build): &((usize, bool), CudaBuild)| (fit, Some(build.cuda()).filter(|_| fit.1));
        ranked.max_by_key(rank).map(|(_, build)| build)
    }

    /// Why the build cannot use the card of this index, and what to do.
    pub fn mismatch(&self, build: CudaBuild, index: usize) -> Option<String> {
        let card = self.cards.get(index)?;
        let mut others = self.best_build().into_iter().chain(CudaBuild::ALL);
        let remedy = match others.find(|&other| self.obstacle(other, card).is_none()) {
            Some(other) => format!("Run `make setup TORCH={other}`"),
            None => {
                "No build of this PyTorch suits them: it needs a driver for CUDA 12 or later, which is 525 or later, \
                     and a card of compute capability 5.0 to 12"
                    .to_owned()
            }
        };
        Some(format!("{}. {remedy}", self.obstacle(build, card)?))
    }
}

/// Whether the machine has an NVIDIA GPU, natively or under WSL, even one that this process cannot use.
pub fn nvidia_gpu_present() -> bool {
    ["/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1"].iter().any(|path| Path::new(path).exists())
        || Driver::find().is_some()
}

#[cfg(test)]
mod tests {
    use super::{CudaBuild::*, *};

    #[test]
    fn the_driver_and_the_cards_choose_the_build() {
        let [kepler, pascal, v100, t4, h100, b200] = [(3, 7), (6, 1), (7, 0), (7, 5), (9, 0), (10, 0)];
        for (cuda, cards, expected) in [
            ((13, 2), vec![h100], Some(Cu130)),
            ((13, 0), vec![t4], Some(Cu130)),
            ((13, 0), vec![v100], Some(Cu126)),
            ((13, 0), vec![pascal, h100], Some(Cu126)),
            ((13, 0), vec![pascal, b200, b200], Some(Cu130)),
            ((12, 9), vec![h100], Some(Cu128)),
            ((12, 8), vec![v100], Some(Cu126)),
            ((12, 8), vec![b200], Some(Cu128)),
            ((12, 6), vec![h100], Some(Cu126)),
            ((12, 2), vec![h100], Some(Cu126)),
            ((11, 8), vec![h100], None),
            ((12, 4), vec![kepler], None),
        ] {
            let card = |&(major, minor): &_| Card { name: String::new(), capability: Version(major, minor) };
            let driver = Driver { cuda: Version(cuda.0, cuda.1), cards: cards.iter().map(card).collect() };
            assert_eq!(driver.best_build(), expected, "{cuda:?} with {cards:?}");
        }
    }
}
