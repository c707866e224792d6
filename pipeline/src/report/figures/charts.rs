//! Learning curves, accuracy as bars and against cost, and surprisal by region.

use super::{
    colour,
    svg::{Point, Svg, text_width},
};
use crate::report::bootstrap::Interval;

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
        let rough = (high - low).max(high.abs() * 0.01).max(1e-6) / 5.0;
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
            false => format!("{tick:.*}", self.decimals),
        };
        self.ticks.iter().map(move |&tick| (self.at(tick), label(tick)))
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

/// Each line is an experiment's index with one run's steps and losses. `None` if there is nothing to draw.
pub fn curves(lines: &[(usize, &[Point])]) -> Option<String> {
    const MOST_DOTS: usize = 25;
    let points = || lines.iter().flat_map(|(_, points)| points.iter());
    points().next()?;
    let (mut svg, (left, right, top, bottom)) = (Svg::default(), (42.0, 250.0, 22.0, 190.0));
    let steps = Axis::new(points().map(|(step, _)| *step).chain([0.0, 5.0]), (left, right));
    let losses = Axis::new(points().map(|(_, loss)| *loss), (bottom, top));
    steps.draw_across(&mut svg, (top, bottom), "step");
    losses.draw_upward(&mut svg, (left, right), "nats");
    for (experiment, points) in lines {
        let points: Vec<Point> = points.iter().map(|&(step, loss)| (steps.at(step), losses.at(loss))).collect();
        svg.line(&points, "curve", colour(*experiment));
        points.iter().filter(|_| points.len() <= MOST_DOTS).for_each(|&point| svg.dot(point, colour(*experiment)));
    }
    Some(svg.finish((right + 20.0, bottom + 36.0), "Loss by step"))
}

/// Each row is a name with each model's accuracy. Whiskers span its interval.
pub fn bars(rows: &[(&str, Vec<Option<Interval>>)]) -> String {
    const BAR: f64 = 13.0;
    let left = 12.0 + rows.iter().map(|(name, _)| text_width(name)).fold(0.0, f64::max);
    let row_height = 12.0 + BAR * rows.first().map_or(0, |(_, spreads)| spreads.len()) as f64;
    let (mut svg, bottom) = (Svg::default(), row_height * rows.len() as f64);
    let axis = Axis::new([0.0, 100.0].into_iter(), (left, left + 400.0));
    axis.draw_across(&mut svg, (0.0, bottom), "accuracy (%)");
    for (row, (name, spreads)) in rows.iter().enumerate() {
        let top = row as f64 * row_height;
        svg.text((left - 8.0, top + row_height / 2.0), "end", name);
        for (experiment, spread) in spreads.iter().enumerate() {
            let Some(Interval { mean, ends }) = *spread else { continue };
            let (y, label) = (top + 6.0 + BAR * (experiment as f64 + 0.5), format!("{mean:.1}"));
            svg.rectangle((left, y - BAR / 2.0 + 1.0), (axis.at(mean) - left, BAR - 2.0), colour(experiment), &label);
            let [low, high] = ends.unwrap_or([mean; 2]).map(|end| axis.at(end));
            svg.line(&[(low, y), (high, y)], "thin", "#222");
            svg.text((high + 4.0, y), "start", &label);
        }
    }
    svg.finish((left + 440.0, bottom + 36.0), "Accuracy by circuit or phenomenon")
}

/// Each point is a row's index, its milliseconds a word and its accuracy. `None` if there is nothing to compare.
pub fn against_cost(points: &[(usize, f64, Interval)]) -> Option<String> {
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
    for ((row, _, interval), x) in points.iter().zip(powers().map(|power| costs.at(power))) {
        let y = accuracies.at(interval.mean);
        svg.line(&ends(interval).map(|end| (x, accuracies.at(end))), "curve", colour(*row));
        svg.rectangle((x - 4.0, y - 4.0), (8.0, 8.0), colour(*row), &format!("row {}: {:.1}", row + 1, interval.mean));
        svg.text((x + 6.0, y), "start", &(row + 1).to_string());
    }
    Some(svg.finish((right + 24.0, bottom + 36.0), "Accuracy against the cost of scoring"))
}

/// Each line is a condition's mean surprisal in each region. `None` if there is nothing to draw.
pub fn regions(names: &[&str], lines: &[Vec<Option<f64>>]) -> Option<String> {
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
