//! The defaults: the papers', and those that learn fastest. `docs/defaults.md` has the experiments behind them.

use espalier_formats::{
    dataset::SplitSummary,
    run::{BackboneKind, Design, Length, ModelKind, Muon, Preset, Schedule, Settings, Size},
};
use espalier_syntax::tree::Structure;
use espalier_trainer::models::files::Architecture;

/// `base` is the paper's setting.
pub fn paper(size: Size, structure: Structure, architecture: &Architecture) -> Settings {
    let paper = Settings {
        model: architecture.kind(),
        size,
        init: None,
        length: Length::Epochs(10),
        batch_size: 256,
        lr: 5e-5,
        schedule: Schedule::Linear,
        warmup: 0,
        clip: None,
        weight_decay: 0.0,
        dropout: 0.1,
        seed: 0,
        planting: if let Architecture::Words(config) = architecture { config.spec().recipe(structure) } else { None },
        order: architecture.grammar().map(|grammar| grammar.order),
        scaffolding: None,
        context_tokens: None,
        preset: Preset::Paper,
        design: None,
        rnng_width: None,
        composition: if let Architecture::Rnng(config) = architecture {
            config.composition
        } else {
            Default::default()
        },
        muon: None,
        keep_best: false,
        budget: None,
        treereg: None,
    };
    match architecture {
        Architecture::Parser(_) => Settings {
            batch_size: 32,
            lr: if size >= Size::Base { 1e-4 } else { 3e-4 },
            warmup: 200,
            clip: Some(5.0),
            weight_decay: 0.01,
            ..paper
        },
        Architecture::Rnng(_) => Settings {
            length: Length::Epochs(18),
            batch_size: 64,
            lr: 1e-3,
            schedule: Schedule::Constant,
            clip: Some(5.0),
            dropout: 0.3,
            ..paper
        },
        _ if size >= Size::Base => paper,
        Architecture::Words(_) | Architecture::Actions(_) | Architecture::Pushdown(_) => Settings {
            length: Length::Epochs(8),
            batch_size: 32,
            lr: 1e-3,
            warmup: 100,
            clip: Some(1.0),
            weight_decay: 0.1,
            dropout: 0.25,
            ..paper
        },
    }
}

/// `design` is that of a new Transformer. `start` is given under `--init`, with that model's settings if it is a run's.
pub fn modern(
    paper: Settings,
    design: Option<Design>,
    start: Option<Option<&Settings>>,
    train: &SplitSummary,
) -> Settings {
    let paper = Settings { preset: Preset::Modern, schedule: Schedule::Plateau, keep_best: true, ..paper };
    let (lr, muon) = match start {
        None => (0.006, muon(design, 0.015)),
        Some(Some(Settings { lr, muon: Some(muon), .. })) => (*lr, *muon),
        // A model that AdamW has trained, as pretrained ones are, keeps it and its gentle rate.
        Some(_) => return paper,
    };
    let batch_size = if paper.model == ModelKind::Rnng { paper.batch_size } else { sentences_with(2000, train) };
    // The weights forget in half an epoch, which holds a small treebank back from being learnt by heart.
    let weight_decay = 2.0 / (muon.lr * train.sentences.div_ceil(batch_size) as f64);
    Settings {
        length: Length::Epochs(5),
        batch_size,
        lr,
        muon: Some(muon),
        warmup: 0,
        clip: None,
        weight_decay: (1000.0 * weight_decay.min(1.0)).round() / 1000.0,
        ..paper
    }
}

pub fn design(preset: Preset, size: Size, backbone: Option<BackboneKind>) -> Design {
    let llama = Design { backbone: BackboneKind::Llama, ..Design::gpt2(size) };
    match (preset, backbone) {
        (Preset::Paper, None) | (_, Some(BackboneKind::Gpt2)) => Design::gpt2(size),
        (Preset::Paper, Some(BackboneKind::Llama)) => llama,
        (Preset::Modern, None | Some(BackboneKind::Llama)) => {
            // On the text that suits `small`, half its width learns sooner.
            let [width, attention_heads] =
                [llama.width, llama.attention_heads].map(|full| if size == Size::Small { full / 2 } else { full });
            Design { width, attention_heads, qk_norm: true, tied_head: false, zero_init: true, ..llama }
        }
    }
}

/// An embedding that is no head starts fifty times as large as a tied one, and so needs a higher rate.
pub fn muon(design: Option<Design>, tied_lr: f64) -> Muon {
    Muon { lr: 0.02, embedding_lr: if design.is_some_and(|design| !design.tied_head) { 0.15 } else { tied_lr } }
}

pub fn sentences_with(tokens: usize, train: &SplitSummary) -> usize {
    ((tokens as f64 * train.sentences as f64 / train.tokens as f64).round() as usize).max(1)
}

/// Text that is read once cannot be learnt by heart, and dropout would only slow it down.
pub fn dropout(length: Length, batch_size: usize, train: &SplitSummary) -> f64 {
    let epochs = match length {
        Length::Epochs(epochs) => epochs as f64,
        Length::Steps(steps) => steps as f64 / train.sentences.div_ceil(batch_size) as f64,
    };
    ((epochs - 2.0) * 10.0 / 3.0).round().clamp(0.0, 20.0) / 100.0
}
