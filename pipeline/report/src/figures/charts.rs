//! Learning curves, and scores as bars and against cost.

use espalier_formats::bootstrap::Interval;

use super::{
    axis::{Axis, CHANCE, GRID},
    colour,
    svg::{Picture, Point, Svg, text_width},
};

/// Each line is an experiment's index with one run's points, whose two values the `axes` name. `None` if there is nothing to draw.
pub fn curves(lines: &[(usize, &[Point])], [across, upward]: [&str; 2]) -> Option<Picture> {
    const MOST_DOTS: usize = 25;
    let points = || lines.iter().flat_map(|(_, points)| points.iter());
    points().next()?;
    let (mut svg, (top, bottom)) = (Svg::default(), (22.0, 190.0));
    let losses = Axis::new(points().map(|(_, loss)| *loss), (bottom, top));
    let (left, right) = (losses.margin(upward), losses.margin(upward) + 208.0);
    let steps = Axis::new(points().map(|(step, _)| *step).chain([0.0, 5.0]), (left, right));
    steps.draw_across(&mut svg, (top, bottom), across);
    losses.draw_upward(&mut svg, (left, right), upward);
    for (experiment, points) in lines {
        let points: Vec<Point> = points.iter().map(|&(step, loss)| (steps.at(step), losses.at(loss))).collect();
        svg.line(&points, "curve", colour(*experiment));
        points.iter().filter(|_| points.len() <= MOST_DOTS).for_each(|&point| svg.dot(point, colour(*experiment)));
    }
    Some(svg.finish((right + 20.0, bottom + 36.0), "A curve for each run"))
}

pub struct Panel {
    pub title: String,
    /// One for each row.
    pub values: Vec<Option<Interval>>,
    pub chance: Option<f64>,
}

/// Each bar has its row's name beside it, so that any number of rows needs no colours. Whiskers span intervals.
/// Bars start at 0, and a panel's width is `full`, or else its own largest value.
pub fn bars(rows: &[String], panels: &[Panel], full: Option<f64>) -> Picture {
    const BAR: f64 = 14.0;
    const PANELS_ACROSS: usize = 4;
    const LONGEST_NAME: usize = 52;
    let shortened = |name: &String| match name.chars().count().saturating_sub(LONGEST_NAME) {
        0 => name.clone(),
        cut => name.chars().take(12).chain(['…']).chain(name.chars().skip(13 + cut)).collect(),
    };
    let rows: Vec<String> = rows.iter().map(shortened).collect();
    let left = 10.0 + rows.iter().map(|name| text_width(name)).fold(0.0, f64::max);
    let step = panels.iter().map(|panel| text_width(&panel.title)).fold(140.0, f64::max).min(260.0) + 6.0;
    let (mut svg, span, band) = (Svg::default(), step - 48.0, 28.0 + BAR * rows.len() as f64);
    for (index, Panel { title, values, chance }) in panels.iter().enumerate() {
        let (x, top) = (left + step * (index % PANELS_ACROSS) as f64, band * (index / PANELS_ACROSS) as f64 + 18.0);
        let most = full.unwrap_or_else(|| values.iter().flatten().map(|value| value.mean).fold(1e-9, f64::max));
        let at = |value: f64| x + span * value / most;
        svg.text((x, top - 9.0), "start muted", title);
        for share in [0.0, 0.5, 1.0].into_iter().take(if full.is_some() { 3 } else { 1 }) {
            svg.line(&[top, top + band - 28.0].map(|y| (at(share * most), y)), "thin", GRID);
        }
        for (row, (name, value)) in rows.iter().zip(values).enumerate() {
            let y = top + BAR * (row as f64 + 0.5);
            if index % PANELS_ACROSS == 0 {
                svg.text((left - 8.0, y), "end", name);
            }
            let Some(Interval { mean, ends }) = *value else { continue };
            svg.rectangle((x, y - BAR / 2.0 + 1.5), (at(mean) - x, BAR - 3.0), "#88ccee", name);
            let [low, high] = ends.unwrap_or([mean; 2]).map(at);
            svg.line(&[(low, y), (high, y)], "thin", "#222");
            // The line of chance would cross the number.
            let clear = chance.map(at).filter(|line| (high..high + 30.0).contains(line)).unwrap_or(high);
            svg.text((clear + 4.0, y), "start", &format!("{mean:.1}"));
        }
        chance
            .iter()
            .for_each(|&chance| svg.line(&[top, top + band - 28.0].map(|y| (at(chance), y)), "dashed", CHANCE));
    }
    svg.finish(
        (left + step * panels.len().min(PANELS_ACROSS) as f64, band * panels.len().div_ceil(PANELS_ACROSS) as f64),
        "Bar chart",
    )
}

/// Each point is a name, its milliseconds a word and its accuracy. `None` if there is nothing to compare.
pub fn against_cost(points: &[(&str, f64, Interval)], chance: Option<f64>) -> Option<Picture> {
    points.get(1)?;
    let (mut svg, (left, right, top, bottom)) = (Svg::default(), (42.0, 460.0, 22.0, 230.0));
    let powers = || points.iter().map(|(_, cost, _)| cost.max(1e-6).log10());
    let costs = Axis::of_powers(powers(), (left, right));
    let ends = |interval: &Interval| interval.ends.unwrap_or([interval.mean; 2]);
    let accuracies = Axis::new(points.iter().flat_map(|(.., interval)| ends(interval)).chain(chance), (bottom, top));
    costs.draw_across(&mut svg, (top, bottom), "milliseconds a word");
    accuracies.draw_upward(&mut svg, (left, right), "%");
    accuracies.draw_chance(&mut svg, (left, right), chance);
    // Points of one family lie close together, so their names stand in a column, each tied to its own.
    let mut placed = Vec::from_iter(
        points.iter().zip(powers()).map(|((name, _, interval), power)| (costs.at(power), name, interval)),
    );
    placed.sort_by(|a, b| b.2.mean.total_cmp(&a.2.mean));
    let (mut name_at, mut widest) = (f64::MIN, 0f64);
    for (index, (x, name, interval)) in placed.into_iter().enumerate() {
        let y = accuracies.at(interval.mean);
        (name_at, widest) = (y.max(name_at + 13.0), widest.max(text_width(name)));
        svg.line(&[(x, y), (right, y), (right + 16.0, name_at)], "thin dotted", colour(index));
        svg.line(&ends(interval).map(|end| (x, accuracies.at(end))), "curve", colour(index));
        svg.rectangle((x - 4.0, y - 4.0), (8.0, 8.0), colour(index), &format!("{name}: {:.1}", interval.mean));
        svg.text((right + 20.0, name_at), "start", name);
    }
    Some(
        svg.finish(
            (right + 24.0 + widest, (bottom + 36.0).max(name_at + 10.0)),
            "Accuracy against the cost of scoring",
        ),
    )
}
