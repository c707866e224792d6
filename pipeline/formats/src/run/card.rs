//! A run's `README.md`, which the hub shows as its model card.

use std::{fs, path::Path};

use anyhow::Result;
use espalier_io::files;
use espalier_syntax::splitting::Splitting;

use super::{Headline, ModelClass, Run, Versions};
use crate::tokenize;

const FILE: &str = "README.md";
const OURS: &str =
    "<!-- Espalier rewrites this card when the run is evaluated. Remove this line to keep your own edits. -->";
const SENTENCE: &str = "I don't like the food.";

/// As code, so that no mark in it means anything to Markdown.
fn verbatim(text: &str) -> String {
    format!("`{}`", text.replace('`', "'").replace('|', "\\|").replace(char::is_control, " "))
}

fn table(header: &str, rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows = String::from_iter(rows.map(|cells| format!("| {} |\n", cells.join(" | "))));
    format!("| {header} |\n|{}\n{rows}", "---|".repeat(header.split('|').count()))
}

fn in_transformers(folder: &Path, splitting: Option<&Splitting>) -> String {
    let (ids, reading) = if tokenize::reads_typed_text(folder) {
        (
            format!("tokenizer({SENTENCE:?}, return_tensors=\"pt\").input_ids"),
            "The tokenizer adds the start token, and splits off punctuation and clitics as the training text did. **It follows the common \
             rules only.** Rare abbreviations, addresses, rewritten quotation marks and text without spaces can be read otherwise than by Espalier, and then cost other bits.",
        )
    } else {
        let words = Vec::from_iter(SENTENCE.split(' '));
        let split = splitting.map_or(SENTENCE.to_owned(), |own| own.split(&words).concat().join(" "));
        (
            format!("torch.tensor([[tokenizer.bos_token_id, *tokenizer.encode({split:?}, add_special_tokens=False)]])"),
            "**This run's tokenizer neither splits words as the training text did, nor adds the start token.** Do both, as here.",
        )
    };
    format!(
        r#"
Transformers gives the sum of those surprisals, in bits, so:

```python
import math, torch
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

name = "."  # This folder, or its name on the hub.
model = AutoModelForCausalLM.from_pretrained(name)
tokenizer = PreTrainedTokenizerFast.from_pretrained(name)  # For Qwen2, AutoTokenizer would apply its own rules.
ids = {ids}
nats = torch.nn.functional.cross_entropy(model(ids).logits[0, :-1], ids[0, 1:], reduction="sum")
print(nats.item() / math.log(2))
```

{reading}
"#
    )
}

fn card(folder: &Path, run: &Run, model_hash: &str) -> Result<String> {
    let (Run { settings, dataset, .. }, splitting) = (run, Splitting::read(folder)?);
    let is_of_words = settings.model.class() == ModelClass::Words;
    let mut text = "---\ntags: [espalier, syntax]\n".to_owned();
    if let Some(language) = splitting.as_ref().and_then(|own| own.language.as_ref()) {
        text += &format!("language: {}\n", serde_json::to_string(language)?);
    }
    text.extend(is_of_words.then_some("library_name: transformers\npipeline_tag: text-generation\n"));
    let title = run.name.clone().unwrap_or(format!("{}, {}", dataset.trees_title(), settings.model_title()));
    text += &format!("---\n{OURS}\n\n# {}\n\n## Data\n\nEspalier trained it on ", verbatim(&title));
    text.extend(dataset.train_size().map(|size| format!("{} words, in {} sentences, of ", size.words, size.sentences)));
    text += &format!("{}.", verbatim(&dataset.corpus));
    text.extend(dataset.synthetic.then_some(" That text is synthetic, so the model knows nothing of a language."));
    text.extend(run.trees().parsed_by.iter().map(|parser| format!(" The trees are a parser's: {}.", verbatim(parser))));

    // A path on the author's machine means nothing to others.
    let public = |value: String| {
        if Path::new(&value).is_absolute() || Path::new(&value).exists() {
            files::name_of(value.as_ref())
        } else {
            value
        }
    };
    let facts = run.facts().into_iter().map(|(name, value)| vec![name.to_owned(), verbatim(&public(value))]);
    text += &format!("\n\n## Settings\n\n{}", table("setting | value", facts));
    let scores = Headline::all(folder, model_hash, Some(run), &Versions::around(folder));
    if !scores.is_empty() {
        let row = |score: &Headline| vec![verbatim(&score.measure), score.rounded(), score.scoring.remarks()];
        text += &format!("\n## Scores\n\n{}", table("measure | score | scored with", scores.iter().map(row)));
        text += "\nAccuracies are in percent. A perplexity is per word, and after a search it is an upper bound.\n";
    }
    let command = if settings.model.class() == ModelClass::Parser { "annotate" } else { "surprisal" };
    text += &format!("\n## Use\n\n```sh\necho \"{SENTENCE}\" | espalier {command} .\n```\n");
    Ok(text
        + &if is_of_words {
            in_transformers(folder, splitting.as_ref())
        } else {
            "\nTransformers cannot load it.\n".to_owned()
        })
}

/// Of a finished run. One that the user has taken over stays as it is.
pub fn write_card(folder: &Path) -> Result<()> {
    let (run, path) = (Run::read(folder)?, folder.join(FILE));
    let earlier = fs::read_to_string(&path).unwrap_or_default();
    let Some(finished) = run.finished.as_ref().filter(|_| !path.exists() || earlier.contains(OURS)) else {
        return Ok(());
    };
    let card = card(folder, &run, &finished.model_hash)?;
    if card == earlier { Ok(()) } else { files::write(&path, card) }
}
