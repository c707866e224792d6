//! Word surprisals from a Transformer of words alone.

use std::{f64::consts::LN_2, ops::Range};

use anyhow::Result;
use espalier_formats::tokenize::{Encoder, Tokenizer, Tokens};
use tch::{Kind, Tensor};

use super::{
    Packed, Transformer, generation, logits,
    prefixes::{self, Prefixes},
};
use crate::{
    models::Mode,
    sampling::{Sample, Sampling},
    scorer::{SENTENCE_BREAK, Scored, ScoredWord, Scorer},
    torch::{indices, upload},
};

/// Bounds the memory of the softmax over the vocabulary.
const LOGITS_AT_A_TIME: usize = 1 << 25;

pub struct WordScorer<'a> {
    pub model: &'a Transformer,
    pub tokenizer: &'a Tokenizer,
    /// Without it, a text's first token is only read, and counts as 0 bits.
    pub start_token: bool,
    /// Whether the word-boundary correction is applied. It needs a tokenizer that marks spaces.
    pub corrected: bool,
    /// Whether a text that outgrows the context is scored in windows, and not left out.
    pub slides: bool,
    pub micro_batch_tokens: usize,
    pub mode: Mode,
}

/// Log probabilities at one position.
#[derive(Clone, Copy, Default)]
struct Prediction {
    of_token: f32,
    /// That the sentence ends or a first word begins, and that it ends or a later word begins. 0 unless `corrected`.
    of_boundary: [f32; 2],
}

/// Windows over `count` predictions, each with how many of them the one before has made. They overlap by half, so that
/// every token has half a context or more before it.
fn windows(count: usize, context: usize) -> Vec<(Range<usize>, usize)> {
    let mut windows = vec![(0..count.min(context), 0)];
    while let Some(done) = windows.last().map(|(window, _)| window.end).filter(|&done| done < count) {
        let end = count.min(done + context.div_ceil(2));
        windows.push((end - context..end, done - (end - context)));
    }
    windows
}

impl WordScorer<'_> {
    /// [vocabulary, 2], as in `Prediction`.
    fn boundaries(&self) -> Tensor {
        let mut weights = vec![[0f32; 2]; self.model.spec.vocabulary];
        for (weights, is_spaced) in weights.iter_mut().zip(self.tokenizer.starts_with_a_space()) {
            weights[usize::from(is_spaced)] = 1.0;
        }
        weights[self.tokenizer.end_id as usize] = [1.0; 2];
        upload(Tensor::from_slice(weights.as_flattened()).view([-1, 2]), self.model.parameters.device())
    }

    /// One for each of the pass's queries.
    fn answer(&self, pass: &Prefixes, boundaries: Option<&Tensor>) -> Result<Vec<Prediction>> {
        let (device, vocabulary) = (self.model.parameters.device(), self.model.spec.vocabulary);
        let hidden = self.model.forward(&Packed::of_prefixes(pass, device), &[], &[], self.mode).hidden;
        let mut by_slot: Vec<usize> = (0..pass.queries.len()).collect();
        by_slot.sort_by_key(|&query| pass.queries[query].slot);
        let rows: Vec<&[usize]> = by_slot.chunk_by(|&a, &b| pass.queries[a].slot == pass.queries[b].slot).collect();
        let mut answers = vec![Prediction::default(); by_slot.len()];
        for rows in rows.chunks((LOGITS_AT_A_TIME / vocabulary).max(1)) {
            let slots = indices(rows.iter().map(|queries| pass.queries[queries[0]].slot), device);
            let logs = logits(&hidden.index_select(0, &slots), self.model.backbone.head()).log_softmax(1, None);
            let queries =
                || rows.iter().enumerate().flat_map(|(row, queries)| queries.iter().map(move |&query| (row, query)));
            let places =
                indices(queries().map(|(row, query)| row * vocabulary + pass.queries[query].target as usize), device);
            let of_tokens = Vec::<f32>::try_from(logs.take(&places))?;
            let of_boundaries = match boundaries {
                // In f64, since a sum of 50,000 terms must keep its last bits, and a tiny one its logarithm.
                Some(weights) => Vec::<f32>::try_from(
                    logs.to_kind(Kind::Double).exp_().mm(weights).log().to_kind(Kind::Float).view(-1),
                )?,
                None => vec![0.0; 2 * rows.len()],
            };
            for ((row, query), of_token) in queries().zip(of_tokens) {
                answers[query] = Prediction { of_token, of_boundary: of_boundaries.as_chunks().0[row] };
            }
        }
        Ok(answers)
    }

    /// For each sequence, the predictions of its tokens after the first.
    fn predict(&self, sequences: &[&[u32]], advance: &mut dyn FnMut(usize)) -> Result<Vec<Vec<Prediction>>> {
        let _no_gradients = tch::no_grad_guard();
        let boundaries = self.corrected.then(|| self.boundaries().to_kind(Kind::Double));
        let mut order: Vec<usize> = (0..sequences.len()).collect();
        order.sort_by_key(|&sequence| sequences[sequence]);
        let sorted: Vec<&[u32]> = order.iter().map(|&sequence| sequences[sequence]).collect();
        let (mut predictions, mut running, mut order) =
            (vec![Vec::new(); sequences.len()], Vec::new(), order.into_iter());
        for pass in prefixes::passes(&sorted, self.micro_batch_tokens) {
            let mut answers = self.answer(&pass, boundaries.as_ref())?.into_iter();
            for (&known, sequence) in pass.known.iter().zip(&mut order) {
                running.truncate(known);
                running.extend(answers.by_ref().take(sequences[sequence].len() - 1 - known));
                predictions[sequence].clone_from(&running);
            }
            advance(pass.known.len());
        }
        Ok(predictions)
    }

    /// `predictions[i]` is of the token after token i, where one start token stands between two sentences.
    fn words(&self, sentences: &[Tokens], mut predictions: &[Prediction]) -> Vec<ScoredWord> {
        let mut words = Vec::new();
        for tokens in sentences {
            for position in 1..=tokens.word_count() {
                let Range { start, end } = tokens.span(position);
                let mut log_p: f64 =
                    predictions[start - 1..end - 1].iter().map(|token| f64::from(token.of_token)).sum();
                if self.corrected {
                    log_p += f64::from(
                        predictions[end - 1].of_boundary[1]
                            - predictions[start - 1].of_boundary
                                [usize::from(position > 1 || self.tokenizer.marks_the_first_word())],
                    );
                }
                words.push(ScoredWord::new(0.0 - log_p / LN_2, self.tokenizer, tokens, position));
            }
            predictions = predictions.get(tokens.predicted()..).unwrap_or_default();
        }
        words
    }
}

impl Scorer for WordScorer<'_> {
    fn score(&self, texts: &[&[String]], advance: &mut dyn FnMut(usize)) -> Result<Vec<Option<Scored>>> {
        let (mut encoder, context, unread) =
            (Encoder::new(self.tokenizer), self.model.spec.context, usize::from(!self.start_token));
        let mut fitting = Vec::new();
        for (index, words) in texts.iter().enumerate() {
            let sentences = words
                .split(|word| word == SENTENCE_BREAK)
                .map(|words| encoder.encode(words))
                .collect::<Result<Vec<_>>>()?;
            let mut ids: Vec<u32> =
                sentences.iter().flat_map(|tokens| &tokens.ids[..tokens.predicted()]).copied().collect();
            if self.slides || ids.len() <= context {
                // Only the correction needs the last token to be read.
                ids.extend(self.corrected.then_some(self.tokenizer.end_id));
                let ids = ids.split_off(unread);
                fitting.push((index, sentences, windows(ids.len() - 1, context), ids));
            }
        }
        let sequences = fitting
            .iter()
            .flat_map(|(_, _, windows, ids)| windows.iter().map(|(window, _)| &ids[window.start..=window.end]));
        let (sequences, mut done) = (Vec::from_iter(sequences), 0);
        // A text may have many windows, so progress is their share of the texts.
        let share = |windows: usize| windows * texts.len() / sequences.len().max(1);
        let mut advance = |windows| {
            advance(share(done + windows) - share(done));
            done += windows;
        };
        let mut predicted = self.predict(&sequences, &mut advance)?.into_iter();
        let mut scored = vec![None; texts.len()];
        for (index, sentences, windows, _) in &fitting {
            let mut predictions = vec![Prediction::default(); unread];
            windows.iter().zip(&mut predicted).for_each(|((_, made), window)| predictions.extend(&window[*made..]));
            scored[*index] = Some(Scored { words: self.words(sentences, &predictions), parse: None });
        }
        Ok(scored)
    }

    fn generate(&self, sampling: &Sampling) -> Result<Option<Vec<Sample>>> {
        generation::generate(self.model, self.tokenizer, sampling)
    }

    fn tokenizer(&self) -> &Tokenizer {
        self.tokenizer
    }
}

#[cfg(test)]
mod tests {
    use espalier_formats::run::{Design, Size};
    use rand::{Rng, seq::IndexedRandom};
    use tch::Device;

    use super::*;
    use crate::{
        data::{Purpose, random_stream},
        models::transformer::{Config, Layout, gpt2},
    };

    /// The method's formulas, with one pass of the training layout for each token.
    fn slow_bits(scorer: &WordScorer, text: &[String]) -> Vec<f64> {
        let (model, tokenizer) = (scorer.model, scorer.tokenizer);
        let sentences: Vec<_> =
            text.split(String::is_empty).map(|words| Encoder::new(tokenizer).encode(words).unwrap()).collect();
        let ids: Vec<u32> =
            sentences.iter().flat_map(|tokens| tokens.ids[..tokens.predicted()].to_vec()).chain([0]).collect();
        let count = ids.len() - if scorer.corrected { 1 } else { 2 };
        let after = |at: usize| -> Vec<f64> {
            let (window, _) =
                windows(count, model.spec.context).into_iter().find(|(window, _)| window.contains(&at)).unwrap();
            assert!(at - window.start >= at.min(model.spec.context / 2) && window.len() <= model.spec.context);
            let packed = Packed::new(&[&ids[window.start..at + 2]], Layout::Ragged, Device::Cpu);
            model
                .backbone
                .head()
                .mv(&model.forward(&packed, &[], &[], Mode::Measure).hidden.get(-1))
                .softmax(0, Kind::Double)
                .try_into()
                .unwrap()
        };
        let boundary = |at, spaced: bool| -> f64 {
            let counts = |id: u32| id == tokenizer.end_id || tokenizer.spelling(id).starts_with('Ġ') == spaced;
            (0..).zip(after(at)).filter(|(id, _)| counts(*id)).map(|(_, p)| p).sum()
        };
        let (mut bits, mut first) = (Vec::new(), 0);
        for tokens in &sentences {
            for position in 1..=tokens.word_count() {
                let span = first + tokens.span(position).start..first + tokens.span(position).end;
                let plain: f64 = span.clone().map(|at| -after(at - 1)[ids[at] as usize].log2()).sum();
                let correction = || boundary(span.start - 1, position > 1).log2() - boundary(span.end - 1, true).log2();
                bits.push(plain + if scorer.corrected { correction() } else { 0.0 });
            }
            first += tokens.predicted();
        }
        bits
    }

    #[test]
    fn shared_beginnings_windows_documents_and_the_correction_equal_the_slow_way() {
        let tokenizer = Tokenizer::train_bpe(&[(" ab".to_owned(), 9), ("ab".to_owned(), 5)].into(), 259).unwrap();
        let mut config = gpt2::Config::new(&Design::gpt2(Size::Small), &tokenizer);
        (config.n_embd, config.n_layer, config.n_positions, config.initializer_range) = (16, 2, 21, 0.4);
        let (model, mut random) = (
            Transformer::new(Config::Gpt2(config), crate::models::Parameters::new(Device::Cpu), true),
            random_stream(0, Purpose::Sample, [0; 2]),
        );
        let mut text = |_| {
            (0..random.random_range(1..20))
                .map(|_| ["ab", "ab", "c", "dé"].choose(&mut random).unwrap().to_string())
                .collect()
        };
        let mut texts: Vec<Vec<String>> = (0..30).map(&mut text).collect();
        texts.extend([texts[0].clone(), texts[..3].join(&SENTENCE_BREAK.to_owned())]);
        for (corrected, micro_batch_tokens) in [(false, 2048), (true, 2048), (true, 40), (false, 1)] {
            let scorer = WordScorer {
                model: &model,
                tokenizer: &tokenizer,
                start_token: true,
                corrected,
                slides: true,
                micro_batch_tokens,
                mode: Mode::Measure,
            };
            let scored = scorer.score(&texts.iter().map(Vec::as_slice).collect::<Vec<_>>(), &mut |_| ()).unwrap();
            for (text, scored) in texts.iter().zip(scored) {
                let (found, expected) = (scored.unwrap().words, slow_bits(&scorer, text));
                assert!(
                    found.len() == expected.len()
                        && found.iter().zip(expected).all(|(word, expected)| (word.bits - expected).abs() < 1e-3),
                    "{text:?}"
                );
            }
        }
    }
}
