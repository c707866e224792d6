//! What can be downloaded, from where, and on what terms.

use std::{fs, path::Path};

use anyhow::{Result, ensure};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Ud,
    Gum,
    Amalgum,
    SyntaxGym,
    Blimp,
    Clams,
    Jblimp,
}

/// The name, the repository on GitHub and the pinned version. Changing a version changes users' results.
const NAMED: [(Kind, &str, &str, &str); 6] = [
    (Kind::Gum, "gum", "amir-zeldes/gum", "V11.1.0"),
    (Kind::Amalgum, "amalgum", "gucorpling/amalgum", "c62d76a"),
    (Kind::SyntaxGym, "syntaxgym", "cpllab/syntactic-generalization", "43f1f86"),
    (Kind::Blimp, "blimp", "alexwarstadt/blimp", "3e56b06"),
    (Kind::Clams, "clams", "aaronmueller/clams", "36b5c9a"),
    (Kind::Jblimp, "jblimp", "osekilab/JBLiMP", "80dbcd8"),
];
const UD_RELEASE: &str = "r2.17";

pub struct Resource {
    pub kind: Kind,
    /// Has the version too, if one was asked for.
    pub folder_name: String,
    pub repository: String,
    pub version: String,
}

impl Resource {
    /// From `NAME` or `NAME@RELEASE`.
    pub fn named(text: &str) -> Result<Self> {
        let (name, release) = text.split_once('@').map_or((text, None), |(name, release)| (name, Some(release)));
        let is_plain = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let ud_repository = format!("UniversalDependencies/{name}");
        let known = NAMED.into_iter().find(|(_, known, ..)| name.eq_ignore_ascii_case(known));
        ensure!(
            (known.is_some() || name.starts_with("UD_") && is_plain(name)) && release.is_none_or(is_plain),
            "cannot download {text}. Give gum, amalgum, syntaxgym, blimp, clams, jblimp, or a UD treebank such as UD_English-EWT or \
             UD_English-EWT@r2.7. docs/treebanks.md says how to bring a licensed corpus."
        );
        let (kind, name, repository, pinned) = known.unwrap_or((Kind::Ud, name, &ud_repository, UD_RELEASE));
        let version = match (kind, release) {
            (Kind::Ud, Some(release)) if release.contains('.') => {
                format!("r{}", release.trim_start_matches(['r', 'v']))
            }
            (Kind::Gum, Some(release)) if release.contains('.') => {
                format!("V{}", release.trim_start_matches(['V', 'v']))
            }
            _ => release.unwrap_or(pinned).to_owned(),
        };
        let folder_name = if release.is_some() { format!("{name}@{version}") } else { name.to_owned() };
        Ok(Self { kind, folder_name, repository: repository.to_owned(), version })
    }

    pub fn is_treebank(&self) -> bool {
        matches!(self.kind, Kind::Ud | Kind::Gum | Kind::Amalgum)
    }

    /// Where a file of the repository goes, if it is data.
    pub fn place_of_data(&self, path: &[&str]) -> Option<String> {
        match (self.kind, path) {
            (Kind::Ud, [name]) | (Kind::Gum, ["dep", name]) if name.ends_with(".conllu") => Some(name.to_string()),
            (Kind::Amalgum, ["amalgum", genre, "dep", name]) if name.ends_with(".conllu") && *genre != "reddit" => {
                Some(name.to_string())
            }
            (Kind::Gum, ["const", name]) if name.ends_with(".ptb") => Some(name.to_string()),
            (Kind::SyntaxGym, ["test_suites", "json", name]) if name.ends_with(".json") => Some(name.to_string()),
            (Kind::Blimp, ["data", name]) if name.ends_with(".jsonl") => Some(name.to_string()),
            (Kind::Jblimp, ["data", "validated", name]) if name.ends_with(".jsonl") => Some(name.to_string()),
            (Kind::Clams, [set, name]) if set.ends_with("_evalset") && name.ends_with(".txt") => Some(path.join("/")),
            _ => None,
        }
    }

    /// The licence and the citation. `folder` has the download.
    pub fn terms(&self, folder: &Path) -> [String; 2] {
        let terms = match self.kind {
            Kind::Ud => return ud_terms(folder),
            Kind::Gum => [
                "CC BY 4.0 for the annotations. The texts have their own licences, some non-commercial: see the licence file",
                "Zeldes (2017), The GUM Corpus: Creating Multilayer Resources in the Classroom, Language Resources and Evaluation 51(3)",
            ],
            Kind::Amalgum => [
                "CC BY 4.0 for the annotations. The texts have their own licences, some non-commercial: see its README",
                "Gessler, Peng, Liu, Zhu, Behzad and Zeldes (2020), AMALGUM: A Free, Balanced, Multilayer English Web Corpus, LREC",
            ],
            Kind::SyntaxGym => [
                "MIT",
                "Hu, Gauthier, Qian, Wilcox and Levy (2020), A Systematic Assessment of Syntactic Generalization in Neural Language Models, ACL",
            ],
            Kind::Blimp => [
                "CC BY 4.0",
                "Warstadt, Parrish, Liu, Mohananey, Peng, Wang and Bowman (2020), BLiMP: The Benchmark of Linguistic Minimal Pairs for English, TACL 8",
            ],
            Kind::Jblimp => [
                "none is given. The sentences come from journal articles, whose authors and publishers keep their copyright: see its README",
                "Someya and Oseki (2023), JBLiMP: Japanese Benchmark of Linguistic Minimal Pairs, Findings of EACL",
            ],
            Kind::Clams => [
                "Apache-2.0",
                "Mueller, Nicolai, Petrou-Zeniou, Talmina and Linzen (2020), Cross-Linguistic Syntactic Evaluation of Word Prediction Models, ACL",
            ],
        };
        terms.map(str::to_owned)
    }
}

/// Each UD treebank has its own, in its README's metadata.
fn ud_terms(folder: &Path) -> [String; 2] {
    let readme: Vec<u8> =
        ["README.md", "README.txt"].iter().flat_map(|name| fs::read(folder.join(name))).flatten().collect();
    let readme = String::from_utf8_lossy(&readme);
    let field =
        |name| readme.lines().rev().find_map(|line| line.strip_prefix(name)).map_or("see its README", str::trim);
    let citation = format!(
        "the treebank's contributors ({}) and the papers in its README; and de Marneffe, Manning, Nivre and Zeman \
         (2021), Universal Dependencies, Computational Linguistics 47(2)",
        field("Contributors:")
    );
    [field("License:").to_owned(), citation]
}
