//! Showing a table or a figure on the page, which also keeps it as files in `exports/`.

use std::{cell::RefCell, collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result};
use askama::Template;
use espalier_io::{files::StagedFolder, hash};

use crate::{
    figures::Figure,
    tables::Table,
    tidy::{self, Record},
};

const FOLDER: &str = "exports";

#[derive(Template)]
#[template(path = "table.html")]
struct ShownTable<'a> {
    table: &'a Table,
    link: String,
}

#[derive(Template)]
#[template(path = "figure.html")]
struct ShownFigure<'a> {
    figure: &'a Figure,
    link: Option<String>,
}

#[derive(Default)]
pub struct Exports {
    /// Each one's content by its name.
    files: RefCell<BTreeMap<String, String>>,
    pub has_all_figures: bool,
}

impl Exports {
    pub fn new(has_all_figures: bool) -> Self {
        Self { has_all_figures, ..Self::default() }
    }

    /// Names go by titles and never by scores, so that a paper's `\input` outlasts further seeds.
    fn keep(&self, titles: &[&str], contents: impl IntoIterator<Item = (&'static str, String)>) -> String {
        let mut files = self.files.borrow_mut();
        let headings: Vec<&str> = titles.iter().flat_map(|title| title.split(": ")).take(4).collect();
        // A file's name has room for 255 bytes, and TeX prefers ASCII.
        let headings =
            Vec::from_iter(headings.iter().map(|heading| heading.replace(|c: char| !c.is_ascii_alphanumeric(), " ")));
        let name = |twin: usize| {
            hash::folder_name(
                &Vec::from_iter(headings.iter().map(String::as_str)),
                &hash::of_bytes(format!("{titles:?}{twin}").as_bytes()),
            )
        };
        let is_free = |name: &String| ["csv", "svg"].iter().all(|kind| !files.contains_key(&format!("{name}.{kind}")));
        let name = (0..).map(name).find(is_free).unwrap_or_default();
        files.extend(contents.into_iter().map(|(kind, content)| (format!("{name}.{kind}"), content)));
        format!("{FOLDER}/{name}")
    }

    pub fn table(&self, table: &Table) -> askama::Result<String> {
        let csv = table.csv().map_err(askama::Error::custom)?;
        ShownTable { table, link: self.keep(&[&table.title], [("csv", csv), ("tex", table.latex())]) }.render()
    }

    /// Gives the link to a CSV of what figures show.
    pub fn data(&self, title: &str, records: &[Record]) -> askama::Result<String> {
        let csv = tidy::csv(records).map_err(askama::Error::custom)?;
        Ok(self.keep(&[title, "Regions"], [("csv", csv)]) + ".csv")
    }

    /// `place` says where on the page it stands.
    pub fn figure(&self, place: &str, figure: &Figure) -> askama::Result<String> {
        let link = self.keep(&[place, &figure.caption, &figure.detail], [("svg", figure.picture.file(&figure.legend))]);
        ShownFigure { figure, link: Some(link) }.render()
    }

    /// One of the hundreds that models times suites or sentences come to. It gets a file only on request.
    pub fn minor_figure(&self, place: &str, figure: &Figure) -> askama::Result<String> {
        if self.has_all_figures { self.figure(place, figure) } else { ShownFigure { figure, link: None }.render() }
    }

    /// The folder is replaced whole, so that no file of a run that has gone is left.
    pub fn write(&self, report_folder: &Path) -> Result<()> {
        let folder = report_folder.join(FOLDER);
        let staged = StagedFolder::new(&folder)?;
        let written =
            self.files.borrow().iter().try_for_each(|(name, content)| fs::write(staged.path().join(name), content));
        let cleared = written.and_then(|()| if folder.exists() { fs::remove_dir_all(&folder) } else { Ok(()) });
        cleared.with_context(|| format!("cannot write {}", folder.display()))?;
        staged.commit()
    }
}
