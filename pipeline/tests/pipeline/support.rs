//! Running the real programs in a scratch folder. The trainer's tests use this too.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

pub struct Scratch(tempfile::TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}. Run `make test`."));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end().to_owned();
        Self { code: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{}", self.err);
        self
    }

    #[track_caller]
    pub fn fails_with(self, message: &str) -> Self {
        assert!(
            matches!(self.code, Some(1 | 2)) && self.err.contains(message) && !self.err.contains("panicked"),
            "{self:?}"
        );
        self
    }
}

/// Where cargo puts both programs.
pub fn programs() -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned()
}

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Has the reference folder's `data` and `expected`.
    pub fn with_reference() -> Self {
        let reference = std::env::var_os("ESPALIER_REFERENCE").expect("run `make test-reference REFERENCE=FOLDER`");
        let scratch = Self::new();
        for name in ["data", "expected"] {
            std::os::unix::fs::symlink(Path::new(&reference).join(name), scratch.path(name)).unwrap();
        }
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// `line` starts with `pipeline` or `trainer`.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(programs().join(format!("espalier-{}", words.next().unwrap())));
        // Tests run side by side, and OpenMP's threads spin while they wait for a core.
        command.args(words).current_dir(&self.0).env("OMP_NUM_THREADS", "1");
        // Some processors train in bf16 unless they are told otherwise, and tests compare losses to 1e-4.
        if line.starts_with("trainer train ") && !line.contains("--precision") {
            command.args(["--precision", "f32"]);
        }
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line))
    }

    /// In a shell that first runs `setting`, such as a `ulimit`.
    pub fn run_after(&self, setting: &str, line: &str) -> Outcome {
        let (program, mut shell) = (self.command(line), Command::new("sh"));
        shell
            .arg("-c")
            .arg(format!(r#"{setting}; exec "$0" "$@""#))
            .arg(program.get_program())
            .args(program.get_args());
        Outcome::of(shell.current_dir(&self.0).env("OMP_NUM_THREADS", "1"))
    }

    /// The content of every file in a folder, by its path there.
    pub fn contents(&self, folder: &str) -> Vec<(String, Vec<u8>)> {
        let mut names: Vec<_> =
            fs::read_dir(self.path(folder)).unwrap().map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        let read = |name: String| match format!("{folder}/{name}") {
            inner if self.path(&inner).is_dir() => {
                self.contents(&inner).into_iter().map(|(n, bytes)| (format!("{name}/{n}"), bytes)).collect()
            }
            file => vec![(name, fs::read(self.path(&file)).unwrap())],
        };
        names.into_iter().flat_map(read).collect()
    }
}

/// One sentence whose words all hang off the first.
pub fn conllu(words: &[&str]) -> String {
    let line = |(id, word): (usize, &&str)| format!("{id}\t{word}\t_\tX\t_\t_\t{}\tdep\t_\t_\n", usize::from(id > 1));
    (1..).zip(words).map(line).collect::<String>() + "\n"
}
