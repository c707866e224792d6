//! Attention between words.

use espalier_corpus::run::Rows;

use super::svg::{Svg, text_width};

const CELL: f64 = 17.0;
/// The colours of 0 and 1, which the page's scale repeats.
const SCALE: [[f64; 3]; 2] = [[244.0, 247.0, 250.0], [8.0, 48.0, 107.0]];

fn shade(share: f32) -> String {
    let channel = |i: usize| format!("{:02x}", (SCALE[0][i] + (SCALE[1][i] - SCALE[0][i]) * f64::from(share)) as u8);
    format!("#{}{}{}", channel(0), channel(1), channel(2))
}

/// A row is the word to be predicted, and a column a word before it.
pub fn heat_map(words: &[&str], rows: Rows, cells: &[f32]) -> String {
    let positions: Vec<&str> = ["‹start›"].into_iter().chain(words.iter().copied()).chain(["‹end›"]).collect();
    let margin = 8.0 + positions.iter().map(|word| text_width(word)).fold(0.0, f64::max);
    let counted = rows.counted(words.len());
    let (first, side) = (*counted.start(), CELL * counted.clone().count() as f64);
    let offset = |position: usize| CELL * (position - first) as f64;
    let (mut svg, mut cells) = (Svg::default(), cells.iter());
    for i in counted {
        svg.text((margin - 5.0, offset(i) + CELL / 2.0), "end", positions[i + 1]);
        svg.slanted_text((margin + offset(i) + CELL / 2.0, side + 5.0), positions[i]);
        for (j, share) in (first..=i).zip(&mut cells) {
            let hint = format!("{} → {}: {share:.2}", positions[i + 1], positions[j]);
            svg.rectangle((margin + offset(j), offset(i)), (CELL - 1.0, CELL - 1.0), &shade(*share), &hint);
        }
    }
    svg.finish((margin + side + 4.0, side + 0.9 * margin + 4.0), "Attention between words")
}
