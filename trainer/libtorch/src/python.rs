//! The Python that the wheel was installed for. Programs that came in another way have none, and need none.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

/// The package names it. Else the programs are in `PREFIX/bin`, and the package in `PREFIX/lib/python3.N`.
pub fn of_the_wheel() -> Option<PathBuf> {
    super::variable("ESPALIER_PYTHON").or_else(|| {
        let own = env::current_exe().ok()?.canonicalize().ok()?;
        let has_the_package = |version: &fs::DirEntry| {
            ["site-packages", "dist-packages"].iter().any(|kind| version.path().join(kind).join("espalier").is_dir())
        };
        let name = fs::read_dir(own.parent()?.with_file_name("lib")).ok()?.flatten().find(has_the_package)?.file_name();
        // After `pip install --user` the interpreter is elsewhere on the PATH.
        Some(Some(own.with_file_name(&name)).filter(|beside| beside.is_file()).unwrap_or(name.into()))
    })
}

/// It imports nothing of PyTorch, and takes no folder of the working directory for it.
pub(crate) fn torch_folder(python: &Path) -> Option<PathBuf> {
    let locate = "import sys; sys.path = [path for path in sys.path if path]; import importlib.util as u; \
                  print(u.find_spec('torch').submodule_search_locations[0])";
    let output = Command::new(python).args(["-c", locate]).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim_end().into())
}
