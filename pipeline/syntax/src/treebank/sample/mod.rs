//! The built-in sample: a synthetic treebank in both formats, with suites in SyntaxGym's format.

mod grammar;
mod suites;

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use espalier_io::files;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::Split;

/// The first line of every sample file. Results on such a file are called synthetic.
pub(super) const HEADER: &str = "# synthetic = written by Espalier's sample grammar";

const SENTENCES: [(Split, usize); 3] = [(Split::Train, 3000), (Split::Dev, 200), (Split::Test, 200)];

fn contents() -> Result<Vec<(String, String)>> {
    let (mut random, mut contents) = (ChaCha8Rng::seed_from_u64(0), Vec::new());
    // No sentence is written twice, so dev and test hold nothing that training has seen.
    let mut seen = std::collections::HashSet::new();
    for (split, count) in SENTENCES {
        let (mut conllu, mut brackets) = (format!("{HEADER}\n"), format!("{HEADER}\n"));
        let sentences = std::iter::repeat_with(|| grammar::sentence(&mut random));
        for (index, sentence) in sentences.filter(|sentence| seen.insert(sentence.text())).take(count).enumerate() {
            conllu +=
                &format!("# sent_id = {split}-{}\n# text = {}\n{}\n", index + 1, sentence.text(), sentence.conllu());
            brackets += &format!("(ROOT {})\n", sentence.brackets());
        }
        contents.extend([(format!("sample-{split}.conllu"), conllu), (format!("sample-{split}.ptb"), brackets)]);
    }
    for (name, suite) in suites::all(&mut random) {
        contents.push((format!("syntaxgym/{name}.json"), serde_json::to_string_pretty(&suite)? + "\n"));
    }
    Ok(contents)
}

/// Writes the sample's files into `folder`, and replaces no file.
pub fn write(folder: &Path) -> Result<()> {
    let (present, absent): (Vec<_>, Vec<_>) = contents()?.into_iter().partition(|(name, _)| folder.join(name).exists());
    for (name, text) in present {
        let path = folder.join(name);
        ensure!(
            fs::read(&path)? == text.as_bytes(),
            "{} is not the sample's file. Choose another folder.",
            path.display()
        );
    }
    absent.into_iter().try_for_each(|(name, text)| files::write(&folder.join(name), text))
}
