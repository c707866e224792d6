//! Words to token ids and spans.

mod bpe;
mod encoder;
mod saving;
mod spec;
mod words;

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, anyhow, bail, ensure};
use espalier_io::{files, hash};
use serde_json::Value;

pub use encoder::{Encoder, Tokens};
pub use saving::reads_typed_text;
pub use spec::TokenizerSpec;

pub const FILE: &str = "tokenizer.json";
pub const CONFIG_FILE: &str = "tokenizer_config.json";
const END_OF_TEXT: &str = "<|endoftext|>";
/// Where the configuration names no start and end, the first of these pairs that the vocabulary has.
const USUAL_BOUNDARIES: [[&str; 2]; 4] = [[END_OF_TEXT; 2], ["<s>", "</s>"], ["[CLS]", "[SEP]"], ["</s>"; 2]];

/// How a word's first token shows the space before it.
#[derive(Clone, Copy, PartialEq)]
enum Spaces {
    Unmarked,
    /// As the byte `Ġ`.
    ByteLevel,
    /// As SentencePiece's `▁`, which the tokenizer puts before a text's first word too.
    MarkedAlways,
    MarkedBetweenWords,
}

pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    pub start_id: u32,
    pub end_id: u32,
    pub unknown_id: Option<u32>,
    spaces: Spaces,
    /// Given where it was loaded from the hub.
    pub commit: Option<String>,
}

impl Tokenizer {
    pub fn in_folder(folder: &Path) -> Result<Self> {
        ensure!(folder.join(FILE).is_file(), "the folder {} has no {FILE}", folder.display());
        Self::read(&folder.join(FILE))
    }

    /// Its configuration, if it has one, lies beside it.
    pub fn read(path: &Path) -> Result<Self> {
        let config = Some(path.with_file_name(CONFIG_FILE)).filter(|config| config.is_file());
        let config = config.map_or(Ok(Value::Null), |path| files::read_json(&path))?;
        let description = saving::for_single_words(files::read_json(path)?, &config);
        let inner = description.to_string().parse().map_err(|error| anyhow!("{error}"));
        inner
            .and_then(|inner| Self::new(inner, &config))
            .with_context(|| format!("cannot use the tokenizer {}", path.display()))
    }

    fn new(mut inner: tokenizers::Tokenizer, config: &Value) -> Result<Self> {
        inner.with_padding(None).with_truncation(None).map_err(|error| anyhow!(error))?;
        inner.set_encode_special_tokens(true);
        let configured = |key: &str| config[key].as_str().or(config[key]["content"].as_str());
        let id = |token: &str| inner.token_to_id(token).with_context(|| format!("its vocabulary lacks {token}"));
        let usual = USUAL_BOUNDARIES.into_iter().find(|pair| pair.iter().all(|token| id(token).is_ok()));
        let [start, end] = match (configured("bos_token"), configured("eos_token"), usual) {
            (Some(start), Some(end), _) => [start, end],
            // Qwen names no start. Its documents follow this token, whatever ends a turn of a chat.
            (None, Some(end), Some([END_OF_TEXT, _])) => [END_OF_TEXT, end],
            (Some(only), None, _) | (None, Some(only), _) => [only; 2],
            (None, None, Some(pair)) => pair,
            _ => bail!("it has no start and end tokens. Name them as bos_token and eos_token in {CONFIG_FILE}."),
        };
        let model = serde_json::to_value(inner.get_model())?;
        let named_unknown = model["unk_token"].as_str().and_then(|token| inner.token_to_id(token));
        let unknown_id = named_unknown.or(model["unk_id"].as_u64().map(|id| id as u32));
        let byte_level = serde_json::to_string(&inner.get_pre_tokenizer())?.contains("\"ByteLevel\"");
        let is_marked =
            |text| inner.encode(text, false).is_ok_and(|tokens| tokens.get_tokens().concat().starts_with('▁'));
        let spaces = match () {
            () if byte_level => Spaces::ByteLevel,
            () if is_marked("a") => Spaces::MarkedAlways,
            () if is_marked(" a") => Spaces::MarkedBetweenWords,
            () => Spaces::Unmarked,
        };
        Ok(Self { start_id: id(start)?, end_id: id(end)?, unknown_id, spaces, inner, commit: None })
    }

    /// Covers what decides a word's ids, and not how the file was written.
    pub fn hash(&self) -> Result<String> {
        let inner = &self.inner;
        let own = (inner.get_model(), inner.get_normalizer(), inner.get_pre_tokenizer(), self.start_id, self.end_id);
        // A special token of the model's own vocabulary changes nothing, since no word is read as one.
        let added = inner.get_added_tokens_decoder().into_iter();
        let added: BTreeMap<_, _> =
            added.filter(|(id, token)| !token.special || *id as usize >= inner.get_vocab_size(false)).collect();
        let hash = if added.is_empty() { hash::of_value(&own) } else { hash::of_value(&(own, added)) }?;
        // The first release gave such a tokenizer's words no spaces, so its datasets are built again.
        if self.spaces == Spaces::MarkedBetweenWords { hash::of_value(&(hash, "spaces")) } else { Ok(hash) }
    }

    pub fn vocabulary_hash(&self) -> Result<String> {
        hash::of_value(&self.inner.get_vocab(true))
    }

    /// One more than the highest id.
    pub fn vocabulary_size(&self) -> usize {
        self.inner.get_vocab(true).into_values().max().map_or(0, |id| id as usize + 1)
    }

    pub fn marks_spaces(&self) -> bool {
        self.spaces != Spaces::Unmarked
    }

    pub fn marks_the_first_word(&self) -> bool {
        self.spaces == Spaces::MarkedAlways
    }

    /// For each id of a tokenizer that marks spaces, whether its text starts with a space.
    pub fn starts_with_a_space(&self) -> Vec<bool> {
        (0..self.vocabulary_size() as u32)
            .map(|id| self.spelling(id).starts_with(if self.spaces == Spaces::ByteLevel { 'Ġ' } else { '▁' }))
            .collect()
    }

    /// The text of its first tokens, which in most vocabularies are the commonest.
    pub fn first_words(&self, count: usize) -> Vec<String> {
        let ids = 0..self.vocabulary_size().min(count) as u32;
        ids.filter_map(|id| Some(self.inner.decode(&[id], true).ok()?.trim().to_owned())).collect()
    }

    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        self.inner.decode(ids, false).map_err(|error| anyhow!(error))
    }

    /// A token as the vocabulary spells it.
    pub fn spelling(&self, id: u32) -> String {
        self.inner.id_to_token(id).unwrap_or_else(|| format!("<{id}>"))
    }
}
