//! Sampling a sentence with its tree, one legal action at a time.

use anyhow::Result;
use espalier_formats::{
    run::Search,
    tokenize::{Encoder, Tokenizer},
};
use espalier_syntax::transitions::Action;
use rand::Rng;

use super::{
    Stepper,
    beam::Beam,
    hypothesis::{Hypothesis, catch_up},
    particles::Particles,
    rules::Rules,
    word::WordSearch,
};
use crate::{
    grammar::Vocabulary,
    sampling::{Sample, Sampling},
};

/// Where a token can stand in a word.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// The start and the end stand in none.
    Nowhere,
    /// It starts with a space, or the tokenizer marks none.
    First,
    /// Or first in a sentence's first word, where that has no space before it.
    Later,
}

pub struct Generator<'a, M> {
    model: &'a M,
    rules: Rules,
    tokenizer: &'a Tokenizer,
    sampling: &'a Sampling,
    /// Each row's token and its place.
    rows: Vec<(u32, Place)>,
    /// Each word's rows.
    prompt: Vec<Vec<usize>>,
}

impl<'a, M: Stepper> Generator<'a, M> {
    pub fn new(
        model: &'a M,
        rules: Rules,
        tokenizer: &'a Tokenizer,
        vocabulary: &Vocabulary,
        sampling: &'a Sampling,
    ) -> Result<Self> {
        let is_spaced = tokenizer.starts_with_a_space();
        let place = |id: u32| match () {
            () if [tokenizer.start_id, tokenizer.end_id].contains(&id) => Place::Nowhere,
            () if !tokenizer.marks_spaces() || is_spaced[id as usize] => Place::First,
            () => Place::Later,
        };
        let rows = vocabulary.ids().into_iter().map(|id| (id, place(id))).collect();
        let prompt = vocabulary.words(&Encoder::new(tokenizer).encode(&sampling.prompt)?);
        Ok(Self { model, rules, tokenizer, sampling, rows, prompt })
    }

    /// The hypotheses that a search keeps at the end of these words.
    fn searched<'w, W: WordSearch<'w, M::State>>(
        &self,
        words: &'w [Vec<usize>],
        settings: Search,
    ) -> Vec<Hypothesis<M::State>> {
        words.iter().fold(vec![Hypothesis::new(self.model.begin())], |kept, tokens| {
            let mut search = [W::new(kept, tokens, settings)];
            while !search[0].is_done() {
                W::round(self.model, &self.rules, &mut search);
            }
            let [search] = search;
            search.into_complete()
        })
    }

    /// Each sample goes on from one of the prompt's analyses, drawn by their probabilities. `None` if the prompt outgrows the context.
    pub fn generate(&self, settings: Search) -> Result<Option<Vec<Sample>>> {
        let (_no_gradients, steps) = (tch::no_grad_guard(), self.rules.steps(&self.prompt));
        if steps.iter().map(Vec::len).sum::<usize>() >= self.model.most_tokens() {
            return Ok(None);
        }
        let mut kept = match settings.particles {
            Some(_) => self.searched::<Particles<_>>(&steps, settings),
            None => self.searched::<Beam<_>>(&steps, settings),
        };
        catch_up(self.model, kept.iter_mut());
        if !kept.iter().all(|hypothesis| self.model.fits(&hypothesis.state)) {
            return Ok(None);
        }
        let analyses = Vec::from_iter(kept.iter().map(|hypothesis| (hypothesis, hypothesis.log_p)));
        let sample = |mut random| self.finish(self.sampling.draw(&analyses, &mut random)?.clone(), &mut random);
        self.sampling.streams().map(sample).collect::<Result<_>>().map(Some)
    }

    /// `words` are those so far. Without `may_go_on` only what ends the sentence is left.
    fn choices(&self, at: &Hypothesis<M::State>, words: &[Vec<usize>], may_go_on: bool) -> Vec<(Action, f64)> {
        let (rules, all) = (&self.rules, self.model.actions(&at.state));
        let legal =
            [true, false].into_iter().filter(|&words_remain| if words_remain { may_go_on } else { !words.is_empty() });
        let mut choices = Vec::from_iter(legal.flat_map(|words_remain| rules.choices(at.parser, words_remain, all)));
        choices.sort_by_key(|(action, _)| *action);
        choices.dedup_by_key(|(action, _)| *action);

        // Between two actions of a search a word is whole, unless actions come between any two tokens.
        let (may_start, is_by_token) =
            (choices.iter().any(|(action, _)| action.token().is_some()), rules.system.acts_inside_words());
        let follows_a_token = at.history.iter().next().is_some_and(|last| last.token().is_some());
        let may_extend =
            may_go_on && words.len() > self.prompt.len() && if is_by_token { may_start } else { follows_a_token };
        choices.retain(|(action, _)| action.token().is_none());
        if may_start || may_extend {
            let (of_any, tokens) =
                (all[rules.system.index(Action::GENERATE)], self.model.all_tokens(&at.state, self.rows.len()));
            let is_bare = words.is_empty() && self.tokenizer.marks_spaces() && !self.tokenizer.marks_the_first_word();
            for (token, (&(_, place), log_p)) in self.rows.iter().zip(self.model.downloads().read(&tokens)).enumerate()
            {
                let starts_word = place == if is_bare { Place::Later } else { Place::First };
                if if starts_word { may_start } else { may_extend && place == Place::Later } {
                    choices.push((Action::Generate { token, starts_word }, f64::from(of_any + log_p)));
                }
            }
        }
        choices
    }

    fn finish(&self, mut at: Hypothesis<M::State>, random: &mut impl Rng) -> Result<Sample> {
        let (system, mut words) = (self.rules.system, self.prompt.clone());
        let (mut tokens, mut may_go_on, mut is_cut) = (0, true, false);
        loop {
            let mut action = self.sampling.draw(&self.choices(&at, &words, may_go_on), random)?;
            if system.ends_the_sentence(&at.parser, action) {
                let tree = Some(system.tree_of(&at.history.pushed(action).to_vec(), &words));
                let own = words[self.prompt.len()..].iter().map(|rows| self.spelled(rows));
                return Ok(Sample {
                    words: self.sampling.prompt.iter().cloned().map(Ok).chain(own).collect::<Result<_>>()?,
                    tree,
                    is_cut,
                });
            }
            if let Action::Generate { token, starts_word } = &mut action {
                words.extend(starts_word.then(Vec::new));
                words.last_mut().into_iter().for_each(|word| word.push(*token));
                *starts_word |= system.acts_inside_words();
                tokens += 1;
                let all = words.iter().map(Vec::len).sum::<usize>();
                is_cut = tokens == self.sampling.most_tokens
                    || all >= self.model.most_tokens()
                    || !self.model.fits(&at.state);
            }
            may_go_on &= !is_cut && !matches!(action, Action::Root | Action::Final);
            at = at.extended(action, 0.0);
            catch_up(self.model, [&mut at].into_iter());
        }
    }

    /// A byte-level token can be a bare space, or hold one.
    fn spelled(&self, rows: &[usize]) -> Result<String> {
        let text = self.tokenizer.decode(&Vec::from_iter(rows.iter().map(|&row| self.rows[row].0)))?;
        Ok(Some(text.trim()).filter(|word| !word.is_empty()).unwrap_or("_").replace(char::is_whitespace, "_"))
    }
}
