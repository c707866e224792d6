//! The command that installs the trainer from where `cargo install` took the pipeline.

use std::{collections::BTreeMap, env, path::Path};

use espalier_io::files;
use serde::{Deserialize, de::IgnoredAny};

/// Cargo's `.crates2.json`, whose keys are `NAME VERSION (SOURCE)`.
#[derive(Deserialize)]
struct Installed {
    installs: BTreeMap<String, IgnoredAny>,
}

impl Installed {
    fn source_of(&self, package: &str) -> Option<&str> {
        let key = self.installs.keys().find(|key| key.split(' ').next() == Some(package))?;
        key.split_once(" (")?.1.strip_suffix(')')
    }

    /// Cargo's arguments, unless the trainer is of the pipeline's commit already.
    fn trainer_source(&self) -> Option<[&str; 4]> {
        let commit_of = |package| self.source_of(package)?.strip_prefix("git+")?.rsplit_once('#');
        let (url, commit) = commit_of("espalier-pipeline")?;
        let is_needed = commit_of("espalier-trainer").is_none_or(|(_, own)| own != commit);
        is_needed.then_some(["--git", url.split('?').next()?, "--rev", commit])
    }
}

pub fn trainer_command(libtorch: &Path) -> Option<String> {
    let own = env::current_exe().ok()?.canonicalize().ok()?;
    let root = own.parent()?.parent()?;
    let installed: Installed = files::read_json(&root.join(".crates2.json")).ok()?;
    let source = shlex::try_join(installed.trainer_source()?.into_iter().chain(["--root", root.to_str()?])).ok()?;
    Some(format!(
        "LIBTORCH={} cargo install --locked {source} espalier-trainer",
        shlex::try_quote(libtorch.to_str()?).ok()?
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_trainer_is_needed_until_it_has_the_pipelines_commit() {
        let key =
            |program, commit| (format!("espalier-{program} 0.1.0 (git+file:///a?branch=main#{commit})"), IgnoredAny);
        let expected = Some(["--git", "file:///a", "--rev", "new"]);
        for (trainer, expected) in [(None, expected), (Some("old"), expected), (Some("new"), None)] {
            let installs =
                trainer.map(|commit| key("trainer", commit)).into_iter().chain([key("pipeline", "new")]).collect();
            assert_eq!(Installed { installs }.trainer_source(), expected);
        }
    }
}
