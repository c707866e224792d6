//! Files of Hugging Face models, kept in the cache that Transformers uses too.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use espalier_formats::tokenize::{self, Tokenizer};
use espalier_io::files;
use log::info;
use ureq::{RequestBuilder, http::Uri};

use crate::http::{self, variable};

/// Where a model's or a tokenizer's files are.
pub enum Location {
    Folder(PathBuf),
    Hub(Repository),
}

impl Location {
    /// A folder if there is one of that name, else a hub name, which may end in `@REVISION`.
    pub fn find(name: &str) -> Result<Self> {
        if Path::new(name).is_dir() {
            return Ok(Self::Folder(name.into()));
        }
        let (name, revision) = name.split_once('@').unwrap_or((name, "main"));
        ensure!(
            !Path::new(name).is_dir(),
            "{name} is a folder, and only a hub model has revisions. Leave out --revision."
        );
        let is_name = |part: &str| {
            part.starts_with(char::is_alphanumeric)
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        ensure!(
            name.split('/').count() <= 2 && name.split('/').all(is_name),
            "there is no folder {name}, and that is not a hub name such as gpt2 or OWNER/MODEL"
        );
        ensure!(
            revision.split('/').all(is_name),
            "{revision:?} is no branch, tag or commit. Give one such as main or step1000."
        );
        let typed = Repository::new(name.to_owned(), revision)?;
        // Transformers caches a model under the name that it was asked for.
        if typed.cache.join("snapshots").is_dir() {
            return Ok(Self::Hub(typed));
        }
        let name = match name {
            "gpt2" | "gpt2-medium" | "gpt2-large" | "gpt2-xl" => format!("openai-community/{name}"),
            "distilgpt2" => format!("distilbert/{name}"),
            _ => name.to_owned(),
        };
        Ok(Self::Hub(Repository::new(name, revision)?))
    }

    /// Of a hub model, once one of its files has been asked for.
    pub fn commit(&self) -> Option<String> {
        if let Self::Hub(repository) = self { repository.commit() } else { None }
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let (path, _beside_it) = (self.file(tokenize::FILE)?, self.optional_file(tokenize::CONFIG_FILE)?);
        let mut tokenizer = Tokenizer::read(&path)?;
        tokenizer.commit = self.commit();
        Ok(tokenizer)
    }

    pub fn optional_file(&self, file: &str) -> Result<Option<PathBuf>> {
        match self {
            Self::Folder(folder) => Ok(Some(folder.join(file)).filter(|path| path.is_file())),
            Self::Hub(repository) => repository.file(file),
        }
    }

    pub fn file(&self, file: &str) -> Result<PathBuf> {
        self.optional_file(file)?.with_context(|| match self {
            Self::Folder(folder) => format!("the folder {} has no {file}", folder.display()),
            Self::Hub(Repository { name, revision, .. }) => {
                format!("{name} is not a folder here, and has no {file} on the hub at {revision}")
            }
        })
    }
}

/// `name` is a `tokenizer.json`, a folder that has one, or a hub name.
pub fn tokenizer(name: &str) -> Result<Tokenizer> {
    if Path::new(name).is_file() { Tokenizer::read(name.as_ref()) } else { Location::find(name)?.tokenizer() }
}

const MOST_REDIRECTS: usize = 10;

fn home() -> Option<PathBuf> {
    let user_cache =
        || variable("XDG_CACHE_HOME").map(PathBuf::from).or(env::home_dir().map(|home| home.join(".cache")));
    variable("HF_HOME").map(PathBuf::from).or_else(|| Some(user_cache()?.join("huggingface")))
}

fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()))
}

fn as_commit(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|commit| !commit.is_empty() && commit.chars().all(|c| c.is_ascii_hexdigit()))
}

pub struct Repository {
    name: String,
    /// It also names the snapshot of files from a mirror that names no commit.
    revision: String,
    cache: PathBuf,
}

impl Repository {
    fn new(name: String, revision: &str) -> Result<Self> {
        let cache = variable("HF_HUB_CACHE").map(PathBuf::from).or_else(|| Some(home()?.join("hub")));
        let cache = cache.context("there is no home folder for the hub's cache. Set HF_HOME.")?;
        Ok(Self {
            cache: cache.join(format!("models--{}", name.replace('/', "--"))),
            name,
            revision: revision.to_owned(),
        })
    }

    /// Espalier never moves it, so a cached file needs no network. Transformers does, when the model has changed.
    fn commit(&self) -> Option<String> {
        const DIGITS_OF_A_COMMIT: usize = 40;
        let named = as_commit(&self.revision).filter(|commit| commit.len() == DIGITS_OF_A_COMMIT);
        named.or_else(|| as_commit(&fs::read_to_string(self.cache.join("refs").join(&self.revision)).ok()?))
    }

    fn file(&self, file: &str) -> Result<Option<PathBuf>> {
        let revision = self.commit();
        let snapshot = revision.as_deref().unwrap_or(&self.revision);
        if self.snapshot(snapshot, file).is_file() {
            return Ok(Some(self.snapshot(snapshot, file)));
        } else if self.absence(snapshot, file).exists() {
            return Ok(None);
        }
        let name = &self.name;
        ensure!(
            !is_on("HF_HUB_OFFLINE"),
            "{name} is not a folder here, and its {file} is not in the cache. Check the name, or unset HF_HUB_OFFLINE."
        );
        self.download(file, revision).with_context(|| {
            format!(
                "{name} is not a folder here, and its {file} could not be fetched from the hub. \
                 Check the name, or fetch it where there is a network (`make setup` gets GPT-2's tokenizer)"
            )
        })
    }

    fn snapshot(&self, commit: &str, file: &str) -> PathBuf {
        self.cache.join("snapshots").join(commit).join(file)
    }

    fn absence(&self, commit: &str, file: &str) -> PathBuf {
        self.cache.join(".no_exist").join(commit).join(file)
    }

    fn download(&self, file: &str, revision: Option<String>) -> Result<Option<PathBuf>> {
        let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".to_owned());
        let located = |revision: &str| {
            locate(format!("{}/{}/resolve/{revision}/{file}", endpoint.trim_end_matches('/'), self.name))
        };
        let (mut url, named) = located(&self.revision.replace('/', "%2F"))?;
        if let Some(cached) = revision.as_ref().filter(|&cached| named.as_ref().is_some_and(|named| named != cached)) {
            url = located(cached)?.0;
        }
        let commit = revision.or(named);
        let snapshot = commit.as_deref().unwrap_or(&self.revision);

        let response = authorized(http::agent().get(&url)).call()?;
        match response.status().as_u16() {
            200 => {}
            404 if self.snapshot(snapshot, "").is_dir() => {
                return files::write(&self.absence(snapshot, file), "").map(|()| None);
            }
            404 => return Ok(None),
            status @ (401 | 403) => {
                bail!("the hub answered {status}; a private or gated model needs HF_TOKEN, or `hf auth login`")
            }
            status => bail!("the hub answered {status}"),
        }
        info!("Downloading {file} of {}", self.name);
        let path = self.snapshot(snapshot, file);
        files::write_with(&path, |out, _| http::copy_with_progress(response.into_body(), out))?;
        commit.iter().try_for_each(|commit| files::write(&self.cache.join("refs").join(&self.revision), commit))?;
        Ok(Some(path))
    }
}

/// Follows the hub's redirects to itself, as for a renamed repository, and gives the last address and the commit that
/// it names. A large file is then redirected to a storage host, which names none and must not get the token.
fn locate(mut url: String) -> Result<(String, Option<String>)> {
    let uri: Uri = url.parse()?;
    let origin =
        format!("{}://{}/", uri.scheme_str().unwrap_or_default(), uri.authority().map_or("", |host| host.as_str()));
    let (agent, mut commit) = (http::agent(), None);
    for _ in 0..MOST_REDIRECTS {
        let answer = authorized(agent.head(&url)).config().max_redirects(0).build().call()?;
        let header = |name| answer.headers().get(name).and_then(|value| value.to_str().ok());
        commit = header("x-repo-commit").and_then(as_commit).or(commit);
        let next = header("location").filter(|next| answer.status().is_redirection() && !next.starts_with("//"));
        match next.and_then(|next| next.strip_prefix('/').or(next.strip_prefix(&origin))) {
            Some(path) => url = format!("{origin}{path}"),
            None => return Ok((url, commit)),
        }
    }
    bail!("the hub redirects without end")
}

/// As huggingface_hub finds it: in the environment, or else where `hf auth login` saves it.
fn token() -> Option<String> {
    let saved = || {
        fs::read_to_string(variable("HF_TOKEN_PATH").map(PathBuf::from).or_else(|| Some(home()?.join("token")))?).ok()
    };
    let implicit =
        || variable("HUGGING_FACE_HUB_TOKEN").or_else(saved).filter(|_| !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"));
    variable("HF_TOKEN").or_else(implicit).map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())
}

fn authorized<B>(request: RequestBuilder<B>) -> RequestBuilder<B> {
    match token() {
        Some(token) => request.header("Authorization", format!("Bearer {token}")),
        None => request,
    }
}
