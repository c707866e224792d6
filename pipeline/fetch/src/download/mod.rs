//! Open treebanks and suites, from their repositories' archives.

mod amalgum;
mod catalog;
mod gum;

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use espalier_io::files::{self, StagedFolder};
use flate2::read::MultiGzDecoder;
use log::info;

use crate::http;
use catalog::Kind;
pub use catalog::Resource;

const NOTICE_FILE: &str = "SOURCE.txt";

/// As `provide`, and it tells the terms of use again.
pub fn by_name(name: &str, raw: &Path) -> Result<PathBuf> {
    let resource = Resource::named(name)?;
    let folder = raw.join(&resource.folder_name);
    if !files::is_vacant(&folder) {
        info!("{} is there already. Remove it to download it again.", folder.display());
        info!("{}", fs::read_to_string(folder.join(NOTICE_FILE)).unwrap_or_default().trim_end());
    }
    provide(&resource, raw)
}

/// Gives its folder in `raw`, which is downloaded unless it is there.
pub fn provide(resource: &Resource, raw: &Path) -> Result<PathBuf> {
    let Resource { repository, version, folder_name, .. } = resource;
    let folder = raw.join(folder_name);
    let Some(staged) = StagedFolder::if_vacant(&folder)? else { return Ok(folder) };
    let host = http::variable("ESPALIER_GITHUB").unwrap_or("https://github.com".to_owned());
    let url = format!("{}/{repository}/archive/{version}.tar.gz", host.trim_end_matches('/'));
    info!("Downloading {url}");
    // A file with no name leaves nothing behind, however the process ends.
    let archive = tempfile::tempfile_in(raw);
    let mut archive = archive.with_context(|| format!("cannot write in {}", raw.display()))?;
    let exists = http::download_gzip(&url, &mut archive).with_context(|| {
        format!(
            "cannot download {url}. Check the network and HTTPS_PROXY, or put a copy of the data in {}",
            folder.display()
        )
    })?;
    ensure!(
        exists,
        "GitHub has no {repository} at {version}. Check the name, and give another release as NAME@RELEASE."
    );

    unpack(resource, archive, staged.path()).with_context(|| format!("cannot unpack {url}"))?;
    let [licence, citation] = resource.terms(staged.path());
    let notice = format!("Source: github.com/{repository} at {version}\nLicence: {licence}\nPlease cite: {citation}\n");
    files::write(&staged.path().join(NOTICE_FILE), &notice)?;
    staged.commit()?;
    info!("{}", notice.trim_end());
    Ok(folder)
}

/// Takes only plain files, and puts them only where the catalog says.
fn unpack(resource: &Resource, archive: File, folder: &Path) -> Result<()> {
    let (mut archive, mut has_data) = (tar::Archive::new(MultiGzDecoder::new(archive)), false);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = entry.path()?.to_string_lossy().into_owned();
        let parts: Vec<&str> = path.split('/').skip(1).collect();
        let data = resource.place_of_data(&parts);
        has_data |= data.is_some();
        let is_note = matches!(parts[..], [name] if ["LICENSE", "README", gum::SPLITS_FILE].iter().any(|start| name.starts_with(start)));
        if let Some(place) = data.or(is_note.then(|| parts.concat())).filter(|_| entry.header().entry_type().is_file())
        {
            files::write_with(&folder.join(place), |out, _| Ok(io::copy(&mut entry, out).map(drop)?))?;
        }
    }
    ensure!(has_data, "it holds no data. Choose another release.");
    match resource.kind {
        Kind::Gum => gum::sort_into_splits(folder),
        Kind::Amalgum => amalgum::join_documents(folder),
        _ => Ok(()),
    }
}
