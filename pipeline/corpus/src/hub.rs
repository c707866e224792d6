//! Files of Hugging Face models, kept in the cache that Transformers uses too.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use ureq::RequestBuilder;

use crate::{
    files,
    http::{self, variable},
};

/// Where a model's or a tokenizer's files are.
pub enum Location {
    Folder(PathBuf),
    Hub(Repository),
}

impl Location {
    /// A folder if there is one of that name, else a hub name.
    pub fn find(name: &str) -> Result<Self> {
        if Path::new(name).is_dir() {
            return Ok(Self::Folder(name.into()));
        }
        let is_name = |part: &str| {
            part.starts_with(char::is_alphanumeric)
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        ensure!(
            name.split('/').count() <= 2 && name.split('/').all(is_name),
            "there is no folder {name}, and that is not a hub name such as gpt2 or OWNER/MODEL"
        );
        let typed = Repository::new(name.to_owned())?;
        // Transformers caches a model under the name that it was asked for.
        if typed.revision().is_some() {
            return Ok(Self::Hub(typed));
        }
        let name = match name {
            "gpt2" | "gpt2-medium" | "gpt2-large" | "gpt2-xl" => format!("openai-community/{name}"),
            "distilgpt2" => format!("distilbert/{name}"),
            _ => name.to_owned(),
        };
        Ok(Self::Hub(Repository::new(name)?))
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
            Self::Hub(Repository { name, .. }) => format!("{name} is not a folder here, and has no {file} on the hub"),
        })
    }
}

pub struct Repository {
    name: String,
    cache: PathBuf,
}

impl Repository {
    fn new(name: String) -> Result<Self> {
        let user_cache =
            || variable("XDG_CACHE_HOME").map(PathBuf::from).or(env::home_dir().map(|home| home.join(".cache")));
        let home = variable("HF_HOME").map(PathBuf::from).or_else(|| Some(user_cache()?.join("huggingface")));
        let cache = variable("HF_HUB_CACHE").map(PathBuf::from).or_else(|| Some(home?.join("hub")));
        let cache = cache.context("there is no home folder for the hub's cache. Set HF_HOME.")?;
        Ok(Self { cache: cache.join(format!("models--{}", name.replace('/', "--"))), name })
    }

    /// The cached revision is never updated, so a cached file needs no network and results do not drift.
    fn revision(&self) -> Option<String> {
        fs::read_to_string(self.cache.join("refs/main")).ok().map(|commit| commit.trim().to_owned())
    }

    fn file(&self, file: &str) -> Result<Option<PathBuf>> {
        let revision = self.revision();
        if let Some(commit) = &revision {
            if self.snapshot(commit, file).is_file() {
                return Ok(Some(self.snapshot(commit, file)));
            } else if self.absence(commit, file).exists() {
                return Ok(None);
            }
        }
        let name = &self.name;
        if variable("HF_HUB_OFFLINE").is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()))
        {
            bail!(
                "{name} is not a folder here, and its {file} is not in the cache. Check the name, or unset HF_HUB_OFFLINE."
            );
        }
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
        let url = format!("{}/{}/resolve/main/{file}", endpoint.trim_end_matches('/'), self.name);
        let agent = http::agent();

        // Only the hub's own answer names the commit: a large file is then redirected to a storage host.
        let head = authorized(agent.head(&url)).config().max_redirects(0).build().call()?;
        let named = head.headers().get("x-repo-commit").and_then(|commit| commit.to_str().ok());
        let named = named.filter(|commit| commit.chars().all(|c| c.is_ascii_hexdigit()));
        let url = revision
            .as_ref()
            .filter(|cached| named.is_some_and(|named| named != *cached))
            .map_or_else(|| url.clone(), |cached| url.replacen("/resolve/main/", &format!("/resolve/{cached}/"), 1));
        let commit = revision.as_deref().or(named).unwrap_or("main");

        let response = authorized(agent.get(&url)).call()?;
        match response.status().as_u16() {
            200 => {}
            404 if revision.is_some() => return files::write(&self.absence(commit, file), "").map(|()| None),
            404 => return Ok(None),
            status @ (401 | 403) => bail!("the hub answered {status}; a private model needs HF_TOKEN"),
            status => bail!("the hub answered {status}"),
        }
        eprintln!("Downloading {file} of {}", self.name);
        let path = self.snapshot(commit, file);
        files::write_with(&path, |out, _| http::copy_with_progress(response.into_body(), out))?;
        files::write(&self.cache.join("refs/main"), commit)?;
        Ok(Some(path))
    }
}

fn authorized<B>(request: RequestBuilder<B>) -> RequestBuilder<B> {
    match variable("HF_TOKEN") {
        Some(token) => request.header("Authorization", format!("Bearer {token}")),
        None => request,
    }
}
