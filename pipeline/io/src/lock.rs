//! One writer at a time. The kernel holds the lock and not the file, so it ends with its process, however that ends.

use std::{
    fs::{self, File, TryLockError},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use log::warn;

pub struct Lock {
    path: PathBuf,
    _held: File,
}

impl Lock {
    /// If another process holds it, `before_waiting` can say so, or refuse.
    pub fn take(path: &Path, before_waiting: impl Fn() -> Result<()>) -> Result<Self> {
        let failure = || format!("cannot write {}", path.display());
        loop {
            let file = File::options().append(true).create(true).open(path).with_context(failure)?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => {
                    before_waiting()?;
                    file.lock().with_context(failure)?;
                }
                // Some clusters mount their scratch space without locks.
                Err(TryLockError::Error(error)) => {
                    warn!("cannot lock {} ({error}). Let no other process write there.", path.display());
                }
            }
            // The last holder removes the file, and a lock on a removed one keeps no one out.
            let opened = file.metadata().with_context(failure)?.ino();
            if fs::metadata(path).is_ok_and(|named| named.ino() == opened) {
                return Ok(Self { path: path.to_owned(), _held: file });
            }
        }
    }
}

pub fn is_held(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

impl Drop for Lock {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holders_never_overlap_and_leave_no_file() {
        let folder = tempfile::tempdir().unwrap();
        let (lock, inside) = (folder.path().join("lock"), folder.path().join("inside"));
        let enter = || {
            let _lock = Lock::take(&lock, || Ok(())).unwrap();
            fs::create_dir(&inside).unwrap();
            std::thread::yield_now();
            fs::remove_dir(&inside).unwrap();
        };
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| (0..200).for_each(|_| enter())))));
        assert!(!lock.exists());
    }
}
