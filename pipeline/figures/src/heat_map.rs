//! Attention between words, and maps of heads.

use espalier_formats::run::{ProbedHead, Rows};

use super::svg::{Picture, Svg, text_width};

const CELL: f64 = 17.0;
/// The colours of 0 and 1, which the page's scale repeats.
const SCALE: [[f64; 3]; 2] = [[244.0, 247.0, 250.0], [8.0, 48.0, 107.0]];

fn shade(share: f32) -> String {
    let channel = |i: usize| format!("{:02x}", (SCALE[0][i] + (SCALE[1][i] - SCALE[0][i]) * f64::from(share)) as u8);
    format!("#{}{}{}", channel(0), channel(1), channel(2))
}

/// A row is the word to be predicted, and a column a word before it.
pub fn heat_map(words: &[&str], rows: Rows, cells: &[f32]) -> Picture {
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
            // The marks isolate each word, or two Hebrew ones would change places.
            let hint = format!("\u{2068}{}\u{2069} → \u{2068}{}\u{2069}: {share:.2}", positions[i + 1], positions[j]);
            svg.rectangle((margin + offset(j), offset(i)), (CELL - 1.0, CELL - 1.0), &shade(*share), &hint);
        }
    }
    svg.finish((margin + side + 4.0, side + 0.9 * margin + 4.0), "Attention between words")
}

/// A row is a layer, with the last on top. `cell` gives a head's shade, from 0 to 1, and its text.
pub fn heads(heads: &[ProbedHead], cell: &dyn Fn(&ProbedHead) -> (f64, String)) -> Picture {
    const LEFT: f64 = 48.0;
    let ((wide, high), mut svg) = ((34.0, 22.0), Svg::default());
    let (layers, columns) =
        heads.iter().fold((0, 0), |(layers, columns), head| (layers.max(head.layer + 1), columns.max(head.head + 1)));
    let corner = |layer: usize, head: usize| (LEFT + wide * head as f64, 2.0 + high * (layers - 1 - layer) as f64);
    for head in heads {
        let ((x, y), (darkness, text)) = (corner(head.layer, head.head), cell(head));
        let (right, bottom) = (x + wide - 3.0, y + high - 3.0);
        svg.rectangle(
            (x, y),
            (right - x, bottom - y),
            &shade(darkness as f32),
            &format!("layer {}, head {}: {text}", head.layer, head.head),
        );
        svg.text(
            ((x + right) / 2.0, (y + bottom) / 2.0),
            if darkness > 0.55 { "middle light" } else { "middle" },
            &text,
        );
        if head.planted {
            svg.line(&[(x, y), (right, y), (right, bottom), (x, bottom), (x, y)], "curve", "#d55e00");
        }
    }
    let bottom = 2.0 + high * layers as f64;
    (0..layers)
        .for_each(|layer| svg.text((LEFT - 5.0, corner(layer, 0).1 + 10.0), "end muted", &format!("layer {layer}")));
    (0..columns).for_each(|head| svg.text((corner(0, head).0 + 15.0, bottom + 7.0), "middle muted", &head.to_string()));
    svg.text((LEFT - 5.0, bottom + 7.0), "end muted", "head");
    svg.finish((LEFT + wide * columns as f64, bottom + 16.0), "Map of heads")
}
