//! The suites that a file or a folder holds, and what they go by.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use espalier_io::{encoding::Encoding, files};
use espalier_syntax::treebank::text;

use super::{
    delimited::Delimited,
    pairs::stem,
    sets::folder_name,
    suite::{Suite, repeated},
    suite_table,
};
use crate::run::SyntaxGym;

/// The names of Hu et al.'s suites.
const PUBLISHED: &str = "center_embed center_embed_mod cleft cleft_modifier fgd-embed3 fgd-embed4 fgd_hierarchy fgd_object \
    fgd_pp fgd_subject mvrr mvrr_mod nn-nv-rpl npi_orc_any npi_orc_ever npi_src_any npi_src_ever \
    npz_ambig npz_ambig_mod npz_obj npz_obj_mod number_orc number_prep number_src reflexive_orc_fem \
    reflexive_orc_masc reflexive_prep_fem reflexive_prep_masc reflexive_src_fem reflexive_src_masc \
    subordination subordination_orc-orc subordination_pp-pp subordination_src-src";

/// What a user has said of the files.
#[derive(Default)]
pub struct SuiteFormat {
    pub predictions: Vec<String>,
    /// Given where a table has a column for each.
    pub regions: Vec<String>,
    pub quoted: Option<bool>,
    pub encoding: Encoding,
}

fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

fn read(path: &Path, format: &SuiteFormat) -> Result<Suite> {
    let extension = text::extension(path);
    ensure!(
        !["xlsx", "xls", "ods", "numbers"].contains(&extension.as_str()),
        "{} is a workbook. Save its sheet as CSV, in UTF-8.",
        path.display()
    );
    let mut suite = if is_json(path) {
        files::read_json(path)?
    } else {
        let table = Delimited::parse(&text::read(Some(path), format.encoding)?, format.quoted)?;
        suite_table::read(stem(path), table, &format.regions)?
    };
    suite.check(&format.predictions).with_context(|| format!("the suite {} in {}", suite.meta.name, path.display()))?;
    Ok(suite)
}

/// A folder's tables count only where predictions are given, since one of JSON may have others beside its suites.
pub fn read_suites(place: &Path, format: &SuiteFormat) -> Result<Vec<Suite>> {
    let is_table = |path: &Path| !format.predictions.is_empty() && ["csv", "tsv"].contains(&&*text::extension(path));
    ensure!(place.exists(), "there is no {}. Give --syntaxgym a suite, or a folder of them.", place.display());
    let mut paths = if place.is_file() { vec![place.to_owned()] } else { files::list(place)? };
    paths.retain(|path| path == place || is_json(path) || is_table(path));
    ensure!(
        !paths.is_empty(),
        "{} holds no suite. Give the folder that has the suites' .json files, or with --predict their tables.",
        place.display()
    );
    let mut suites = paths.iter().map(|path| read(path, format)).collect::<Result<Vec<_>>>()?;
    ensure!(
        format.regions.is_empty() || suites.iter().any(|suite| suite.is_table),
        "--regions names the columns of a table, and {} has none. Leave it out.",
        place.display()
    );
    suites.sort_by(|a, b| a.meta.name.cmp(&b.meta.name));
    let twice = repeated(suites.iter().map(|suite| suite.meta.name.as_str()));
    ensure!(
        twice.is_none(),
        "two suites in {} are named {}. Change one's meta.name, or a table's file name.",
        place.display(),
        twice.unwrap_or_default()
    );
    Ok(suites)
}

/// That of the suites at `place`, unless they are SyntaxGym's or the sample's.
pub fn own_title(place: &Path, suites: &[Suite]) -> Result<Option<String>> {
    let is_published = |suite: &&Suite| {
        suite.meta.synthetic || !suite.is_table && PUBLISHED.split(' ').any(|name| name == suite.meta.name)
    };
    Ok(match suites {
        [only] => Some(SyntaxGym::title_of_one(&only.meta.name, only.meta.synthetic)),
        _ if 2 * suites.iter().filter(is_published).count() > suites.len() => None,
        _ => Some(format!("Suites, {}", folder_name(place)?)),
    })
}

impl Suite {
    /// A table's name says nothing of that.
    pub fn circuit(&self) -> Option<&'static str> {
        SyntaxGym::circuit_of(&self.meta.name).filter(|_| !self.is_table)
    }
}
