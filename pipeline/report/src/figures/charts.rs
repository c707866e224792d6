//! Learning curves, scores as bars and against cost, and surprisal by region.

use super::{
    colour,
    svg::{Picture, Point, Svg, text_width},
};
use crate::bootstrap::Interval;

const GRID: &str = "#e2e2e2";

/// Round ticks that enclose some values, and where values fall between two pixels.
struct Axis {
    ticks: Vec<f64>,
    decimals: usize,
    pixels: Point,
    /// Whether the values are logarithms to base 10.
    is_of_powers: bool,
}

impl Axis {
    fn new(values: impl Iterator<Item = f64>, pixels: Point) -> Self {
        let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
        let rough = (high - low).max(high.abs() * 0.01).max(0.005) / 5.0;
        let power = 10f64.powf(rough.log10().floor());
        let step = power * [1.0, 2.0, 5.0].into_iter().find(|factor| power * factor >= rough).unwrap_or(10.0);
        let first = (low / step).floor() as i64;
        let ticks = (first..=((high / step).ceil() as i64).max(first + 1)).map(|tick| tick as f64 * step).collect();
        Self { ticks, decimals: (-step.log10().floor()).max(0.0) as usize, pixels, is_of_powers: false }
    }

    fn at(&self, value: f64) -> f64 {
        let (low, high) = (self.ticks[0], self.ticks[self.ticks.len() - 1]);
        self.pixels.0 + (self.pixels.1 - self.pixels.0) * (value - low) / (high - low)
    }

    fn labelled(&self) -> impl Iterator<Item = (f64, String)> {
        let label = |tick: f64| match self.is_of_powers {
            true => format!("{:.*}", (-tick).max(0.0) as usize, 10f64.powf(tick)),
            // Ticks differ by a 500th of the largest or more, so four digits tell them apart.
            false if tick.abs() >= 1e6 => format!("{:e}", format!("{tick:.3e}").parse().unwrap_or(tick)),
            false => format!("{tick:.*}", self.decimals),
        };
        self.ticks.iter().map(move |&tick| (self.at(tick), label(tick)))
    }

    /// The room that an upward axis needs on its left.
    fn margin(&self, unit: &str) -> f64 {
        self.labelled().map(|(_, label)| text_width(&label)).fold(text_width(unit), f64::max).max(36.0) + 6.0
    }

    fn draw_upward(&self, svg: &mut Svg, (left, right): Point, unit: &str) {
        svg.text((left - 5.0, 7.0), "end muted", unit);
        for (y, label) in self.labelled() {
            svg.line(&[(left, y), (right, y)], "thin", GRID);
            svg.text((left - 5.0, y), "end", &label);
        }
    }

    fn draw_across(&self, svg: &mut Svg, (top, bottom): Point, title: &str) {
        for (x, label) in self.labelled() {
            svg.line(&[(x, top), (x, bottom)], "thin", GRID);
            svg.text((x, bottom + 11.0), "middle", &label);
        }
        svg.text(((self.pixels.0 + self.pixels.1) / 2.0, bottom + 27.0), "middle muted", title);
    }
}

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

/// A title, with a value for each row.
pub type Panel = (String, Vec<Option<Interval>>);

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
    let step = panels.iter().map(|(title, _)| text_width(title)).fold(140.0, f64::max).min(260.0) + 6.0;
    let (mut svg, span, band) = (Svg::default(), step - 48.0, 28.0 + BAR * rows.len() as f64);
    for (index, (title, values)) in panels.iter().enumerate() {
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
            svg.text((high + 4.0, y), "start", &format!("{mean:.1}"));
        }
    }
    svg.finish(
        (left + step * panels.len().min(PANELS_ACROSS) as f64, band * panels.len().div_ceil(PANELS_ACROSS) as f64),
        "Bar chart",
    )
}

/// Each point is a name, its milliseconds a word and its accuracy. `None` if there is nothing to compare.
pub fn against_cost(points: &[(&str, f64, Interval)]) -> Option<Picture> {
    points.get(1)?;
    let (mut svg, (left, right, top, bottom)) = (Svg::default(), (42.0, 460.0, 22.0, 230.0));
    let powers = || points.iter().map(|(_, cost, _)| cost.max(1e-6).log10());
    let (lowest, highest) =
        (powers().fold(f64::MAX, f64::min).floor(), powers().fold(f64::MIN, f64::max).floor() + 1.0);
    let ticks = (lowest as i32..=highest as i32).map(f64::from).collect();
    let costs = Axis { ticks, decimals: 0, pixels: (left, right), is_of_powers: true };
    let ends = |interval: &Interval| interval.ends.unwrap_or([interval.mean; 2]);
    let accuracies = Axis::new(points.iter().flat_map(|(.., interval)| ends(interval)), (bottom, top));
    costs.draw_across(&mut svg, (top, bottom), "milliseconds a word");
    accuracies.draw_upward(&mut svg, (left, right), "%");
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

/// Each line is a condition's mean surprisal in each region. `None` if there is nothing to draw.
pub fn regions(names: &[&str], lines: &[Vec<Option<f64>>]) -> Option<Picture> {
    const STEP: f64 = 34.0;
    let values = || lines.iter().flatten().flatten().copied();
    values().next()?;
    let (mut svg, longest) = (Svg::default(), names.iter().map(|name| text_width(name)).fold(0.0, f64::max));
    let (left, top, bottom) = (36f64.max(text_width(names[0]) / 2.0 - STEP / 2.0), 22.0, 170.0);
    let (bits, x) =
        (Axis::new(values().chain([0.0]), (bottom, top)), |region: usize| left + STEP * (region as f64 + 0.5));
    let right = left + STEP * names.len() as f64;
    bits.draw_upward(&mut svg, (left, right), "bits");
    names.iter().enumerate().for_each(|(region, name)| svg.slanted_text((x(region), bottom + 8.0), name));
    for (condition, line) in lines.iter().enumerate() {
        // Conditions that begin alike would hide each other.
        let aside = (condition as f64 - (lines.len() - 1) as f64 / 2.0) * 10.0 / lines.len() as f64;
        let points: Vec<Point> = line
            .iter()
            .enumerate()
            .filter_map(|(region, value)| Some((x(region) + aside, bits.at((*value)?))))
            .collect();
        svg.line(&points, "curve", colour(condition));
        points.iter().for_each(|&point| svg.dot(point, colour(condition)));
    }
    Some(svg.finish((right + 8.0, bottom + 16.0 + 0.87 * longest), "Mean surprisal by region and condition"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn huge_values_get_short_labels_that_differ_and_fit() {
        let axis = Axis::new([3.19e16, 3.21e16].into_iter(), (0.0, 1.0));
        let labels = Vec::from_iter(axis.labelled().map(|(_, label)| label));
        assert_eq!(labels, ["3.19e16", "3.2e16", "3.21e16"]);
        assert!(axis.margin("") > text_width("3.19e16") && axis.margin("perplexity") > text_width("perplexity"));
    }
}
