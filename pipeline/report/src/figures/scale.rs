//! A score against the words of training.

use espalier_formats::{bootstrap::Interval, dataset::roughly};

use super::{
    axis::{Axis, GRID},
    svg::{Picture, Svg, text_width},
};
use crate::groups::group_by;

const WIDTH: f64 = 400.0;
/// Between the points of one size, which would else hide each other's intervals.
const ASIDE: f64 = 12.0;
const LINE: f64 = 14.0;

/// One model at one size. A line joins those of one name.
pub struct Scaled<'a> {
    pub name: &'a str,
    pub colour: &'static str,
    pub words: usize,
    pub score: Interval,
    pub seeds: Vec<f64>,
}

/// The points of the smallest size have their names on the left, if there is a larger, and all others on the right.
pub fn against_words(points: &[Scaled], chance: Option<f64>, unit: &str) -> Option<Picture> {
    let mut points = Vec::from_iter(points);
    points.sort_by(|a, b| b.score.mean.total_cmp(&a.score.mean));
    let mut sizes = group_by(points.iter().copied(), |point| roughly(point.words));
    sizes.sort_by_key(|alike| alike[0].words);
    let powers = [sizes.first()?, sizes.last()?].map(|alike| (alike[0].words as f64).log10());
    let is_on_the_left = |point: &Scaled| sizes.len() > 1 && roughly(point.words) == roughly(sizes[0][0].words);
    let is_named = |point: &Scaled| {
        is_on_the_left(point) || !points.iter().any(|other| other.name == point.name && other.words > point.words)
    };
    let widest = |left: bool| {
        let own = points.iter().filter(|point| is_on_the_left(point) == left && is_named(point));
        own.map(|point| text_width(point.name) + 20.0).fold(0.0, f64::max)
    };

    let (mut svg, top, bottom) = (Svg::default(), 22.0, 320.0);
    let ends = |point: &Scaled| point.score.ends.unwrap_or([point.score.mean; 2]);
    let values = points.iter().flat_map(|point| point.seeds.iter().copied().chain(ends(point)));
    let scores = Axis::new(values.chain(chance), (bottom, top));
    let left = widest(true) + scores.margin(unit);
    let right = left + WIDTH;
    scores.draw_upward(&mut svg, (left, right), unit);
    scores.draw_chance(&mut svg, (left, right), chance);
    svg.text(((left + right) / 2.0, bottom + 27.0), "middle muted", "words of training");
    let (mut placed, mut last_tick) = (Vec::new(), f64::MIN);
    for alike in &sizes {
        let share = ((alike[0].words as f64).log10() - powers[0]) / (powers[1] - powers[0]);
        let x = left + WIDTH * if sizes.len() > 1 { 0.2 + 0.64 * share } else { 0.5 };
        if x > last_tick + 36.0 {
            svg.line(&[(x, top), (x, bottom)], "thin", GRID);
            svg.text((x, bottom + 11.0), "middle", &roughly(alike[0].words));
            last_tick = x;
        }
        let aside = |rank: usize| ASIDE * (rank as f64 - (alike.len() - 1) as f64 / 2.0);
        placed.extend(
            alike.iter().enumerate().map(|(rank, point)| (*point, (x + aside(rank), scores.at(point.score.mean)))),
        );
    }
    for line in group_by(&placed, |(point, _)| point.name).iter().filter(|line| line.len() > 1) {
        svg.line(&Vec::from_iter(line.iter().map(|(_, place)| *place)), "curve", line[0].0.colour);
    }
    placed.sort_by(|a, b| a.1.1.total_cmp(&b.1.1));
    let mut name_at = [f64::MIN; 2];
    for &(point, (x, y)) in &placed {
        svg.line(&ends(point).map(|end| (x, scores.at(end))), "thin", point.colour);
        svg.rectangle((x - 3.0, y - 3.0), (6.0, 6.0), point.colour, &format!("{}: {}", point.name, point.score));
        // Two more digits make a colour pale.
        for &seed in point.seeds.iter().filter(|_| point.seeds.len() > 1) {
            svg.dot((x, scores.at(seed)), &format!("{}55", point.colour));
        }
        if is_named(point) {
            let side = usize::from(!is_on_the_left(point));
            // On the left, the line to a name leaves a gap for the axis's numbers.
            let sides = [([left, left - 22.0], widest(true) - 6.0, "end"), ([right; 2], right + 20.0, "start")];
            let ([edge, beyond], start, class) = sides[side];
            name_at[side] = y.max(name_at[side] + LINE);
            svg.line(&[(x, y), (edge, y)], "thin dotted", point.colour);
            svg.line(&[(beyond, y), (start + [4.0, -4.0][side], name_at[side])], "thin dotted", point.colour);
            svg.text((start, name_at[side]), class, point.name);
        }
    }
    let height = name_at.into_iter().fold(bottom + 26.0, f64::max) + 10.0;
    Some(svg.finish((right + widest(false) + 4.0, height), "A score against the words of training"))
}
