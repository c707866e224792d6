use std::path::Path;

use espalier_fetch::hub::Location;
use espalier_formats::tokenize::Tokens;
use espalier_io::files;
use serde::Deserialize;

use super::*;
use crate::models::{
    files::{Architecture, ModelFiles},
    transformer::{Layout, Packed},
};

/// `bench/encoders.py` writes it.
#[derive(Deserialize)]
struct Expected {
    ids: Vec<Vec<u32>>,
    /// [token, width], for one sentence after another.
    states: Vec<Vec<f32>>,
}

fn untrained(model: &str) -> Parser {
    let files = ModelFiles::of_an_encoder(&Location::find(model).unwrap(), &[], &[]).unwrap();
    let Architecture::Parser(config) = &files.architecture else { unreachable!() };
    Parser::untrained(config, &files.weights, Device::Cpu).unwrap()
}

fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/encoders/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn assert_transformers_states(model: &str, expected: &Path) {
    let (parser, Expected { ids, states }) = (untrained(model), files::read_json(expected).unwrap());
    for layout in [Layout::Ragged, Layout::InRows] {
        let packed = Packed::of_positions(
            ids.iter().map(Vec::len).collect(),
            |row, at| (ids[row][at], None),
            layout,
            Device::Cpu,
        );
        let slots = packed.starts.iter().zip(&ids).flat_map(|(&start, ids)| start..start + ids.len());
        let found = parser
            .encoder
            .states(&packed, &Tensor::from(0f32), 0.0, Mode::Measure)
            .index_select(0, &indices(slots, Device::Cpu));
        let gap = (found - Tensor::from_slice2(&states)).abs().max().double_value(&[]);
        println!("{model}: at most {gap:.1e} from Transformers");
        assert!(gap < 1e-4);
    }
}

#[test]
fn states_equal_transformers() {
    for model in ["bert", "roberta"].map(fixture) {
        assert_transformers_states(&model, &Path::new(&model).join("expected.json"));
    }
    // `make test-transformers` adds real models.
    if let Some(folder) = std::env::var_os("ESPALIER_ENCODERS") {
        for path in files::list(folder.as_ref()).unwrap() {
            assert_transformers_states(&path.file_stem().unwrap().to_string_lossy().replace("--", "/"), &path);
        }
    }
}

#[test]
fn both_layouts_give_the_same_gradients() {
    let parser = untrained(&fixture("bert"));
    let [ragged, in_rows] = [Layout::Ragged, Layout::InRows].map(|layout| {
        let packed =
            Packed::of_positions(vec![9, 4, 3], |row, at| ((7 * row + at) as u32, Some(0)), layout, Device::Cpu);
        let states = parser.encoder.states(&packed, &parser.shapes.get(0), 0.0, Mode::Measure);
        let sum = (states.pow_tensor_scalar(3) * packed.targets.eq(0).unsqueeze(1)).sum(None);
        Tensor::run_backward(&[sum], &[&parser.shapes], false, false).remove(0)
    });
    assert!(ragged.allclose(&in_rows, 1e-3, 1e-3, false) && ragged.norm().double_value(&[]) > 1.0);
}

#[test]
fn a_word_is_the_mean_of_its_tokens_in_the_windows_that_have_them_nearest_the_middle() {
    let parser = untrained(&fixture("bert"));
    // It has 15 tokens between its start and its end, and its eighth word has two.
    let tokens = Tokens { ids: (10..27).collect(), starts: (0..=17).filter(|&start| start != 9).collect() };
    let found =
        parser.states(&Sentences::new(&[(&vec![String::new(); 14], &tokens)], 10, Device::Cpu), 0.0, Mode::Measure);
    let window = |first: u32| {
        let ids = Vec::from_iter([10].into_iter().chain(first..first + 8).chain([26]));
        let packed = Packed::of_positions(vec![10], |_, at| (ids[at], None), Layout::Ragged, Device::Cpu);
        parser.encoder.states(&packed, &Tensor::from(0f32), 0.0, Mode::Measure)
    };
    let [first, middle, last] = [11, 15, 18].map(window);
    for (position, expected) in
        [(6, first.get(6)), (8, (middle.get(4) + middle.get(5)) / 2), (14, last.get(8)), (15, last.get(9))]
    {
        assert!(found.get(position).allclose(&expected, 1e-4, 1e-5, false), "{position}");
    }
}
