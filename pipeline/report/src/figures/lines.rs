//! Lines with whiskers over evenly spaced places: surprisal by region, and a score against one setting.

use espalier_formats::bootstrap::Interval;

use super::{
    axis::{Axis, GRID},
    colour,
    svg::{Picture, Svg, text_width},
};

const TOP: f64 = 22.0;
const BOTTOM: f64 = 170.0;

fn ends(value: &Interval) -> [f64; 2] {
    value.ends.unwrap_or([value.mean; 2])
}

fn draw_line(svg: &mut Svg, values: &[Option<Interval>], (x, up): (impl Fn(usize) -> f64, &Axis), colour: &str) {
    let placed = Vec::from_iter(values.iter().enumerate().filter_map(|(at, value)| Some((x(at), (*value)?))));
    svg.line(&Vec::from_iter(placed.iter().map(|(x, value)| (*x, up.at(value.mean)))), "curve", colour);
    for (x, value) in placed {
        svg.line(&ends(&value).map(|end| (x, up.at(end))), "thin", colour);
        svg.dot((x, up.at(value.mean)), colour);
    }
}

/// For each model, a line for each condition with its mean surprisal in each region. The pictures share their scale.
pub fn regions(names: &[&str], models: &[Vec<Vec<Option<Interval>>>]) -> Vec<Picture> {
    const STEP: f64 = 44.0;
    let longest = names.iter().map(|name| text_width(name)).fold(0.0, f64::max);
    let left = 36f64.max(text_width(names.first().unwrap_or(&"")) / 2.0 - STEP / 2.0);
    let (x, right) = (|region: usize| left + STEP * (region as f64 + 0.5), left + STEP * names.len() as f64);
    let bits = Axis::new(models.iter().flatten().flatten().flatten().flat_map(ends).chain([0.0]), (BOTTOM, TOP));
    let picture = |lines: &Vec<Vec<_>>| {
        let mut svg = Svg::default();
        bits.draw_upward(&mut svg, (left, right), "bits");
        names.iter().enumerate().for_each(|(region, name)| svg.slanted_text((x(region), BOTTOM + 8.0), name));
        for (condition, line) in lines.iter().enumerate() {
            // Conditions that begin alike would hide each other.
            let aside = (condition as f64 - (lines.len() - 1) as f64 / 2.0) * 16.0 / lines.len() as f64;
            draw_line(&mut svg, line, (|region| x(region) + aside, &bits), colour(condition));
        }
        svg.finish((right + 8.0, BOTTOM + 16.0 + 0.87 * longest), "")
    };
    models.iter().map(picture).collect()
}

/// A score at one value of a setting.
#[derive(Clone, Copy)]
pub struct Swept {
    pub score: Interval,
    /// The score that it is set against.
    pub rival: Option<f64>,
}

/// `best` is the place of the value to mark. `None` if there is nothing to compare.
pub fn sweep(setting: &str, values: &[&str], best: Option<usize>, points: &[Option<Swept>]) -> Option<Picture> {
    points.iter().flatten().nth(1)?;
    let step = values.iter().map(|value| text_width(value) + 8.0).fold(200.0 / values.len() as f64, f64::max);
    let heights = points.iter().flatten().flat_map(|point| ends(&point.score).into_iter().chain(point.rival));
    let (mut svg, scores) = (Svg::default(), Axis::new(heights, (BOTTOM, TOP)));
    let left = scores.margin("");
    let (x, right) = (|at: usize| left + step * (at as f64 + 0.5), left + step * values.len() as f64);
    if let Some(best) = best {
        svg.rectangle((x(best) - 12.0, TOP), (24.0, BOTTOM - TOP), "#fdebc0", "the lowest dev perplexity");
        svg.text((x(best), TOP - 9.0), "middle muted", "best on dev");
    }
    scores.draw_upward(&mut svg, (left, right), "");
    for (at, (value, point)) in values.iter().zip(points).enumerate() {
        svg.line(&[(x(at), BOTTOM), (x(at), BOTTOM + 3.0)], "thin", GRID);
        svg.text((x(at), BOTTOM + 11.0), "middle", value);
        if let Some(rival) = point.and_then(|point| point.rival) {
            svg.line(&[-0.5, 0.5].map(|side| (x(at) + side * step, scores.at(rival))), "dashed", "#555");
        }
    }
    svg.text(((left + right) / 2.0, BOTTOM + 27.0), "middle muted", setting);
    draw_line(&mut svg, &Vec::from_iter(points.iter().map(|point| Some((*point)?.score))), (x, &scores), colour(0));
    Some(svg.finish((right + 12.0, BOTTOM + 36.0), ""))
}
