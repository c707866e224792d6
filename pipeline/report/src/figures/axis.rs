//! A chart's axes.

use super::svg::{Point, Svg, text_width};

pub const GRID: &str = "#e2e2e2";
pub const CHANCE: &str = "#b2182b";

/// Round ticks that enclose some values, and where values fall between two pixels.
pub struct Axis {
    ticks: Vec<f64>,
    decimals: usize,
    pixels: Point,
    /// Whether the values are logarithms to base 10.
    is_of_powers: bool,
}

impl Axis {
    pub fn new(values: impl Iterator<Item = f64>, pixels: Point) -> Self {
        let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
        let rough = (high - low).max(high.abs() * 0.01).max(0.005) / 5.0;
        let power = 10f64.powf(rough.log10().floor());
        let step = power * [1.0, 2.0, 5.0].into_iter().find(|factor| power * factor >= rough).unwrap_or(10.0);
        let first = (low / step).floor() as i64;
        let ticks = (first..=((high / step).ceil() as i64).max(first + 1)).map(|tick| tick as f64 * step).collect();
        Self { ticks, decimals: (-step.log10().floor()).max(0.0) as usize, pixels, is_of_powers: false }
    }

    /// For logarithms to base 10.
    pub fn of_powers(powers: impl Iterator<Item = f64>, pixels: Point) -> Self {
        let (low, high) = powers.fold((f64::MAX, f64::MIN), |(low, high), power| (low.min(power), high.max(power)));
        Self {
            ticks: (low.floor() as i32..=high.floor() as i32 + 1).map(f64::from).collect(),
            decimals: 0,
            pixels,
            is_of_powers: true,
        }
    }

    pub fn at(&self, value: f64) -> f64 {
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
    pub fn margin(&self, unit: &str) -> f64 {
        self.labelled().map(|(_, label)| text_width(&label)).fold(text_width(unit), f64::max).max(36.0) + 6.0
    }

    pub fn draw_upward(&self, svg: &mut Svg, (left, right): Point, unit: &str) {
        svg.text((left - 5.0, 7.0), "end muted", unit);
        for (y, label) in self.labelled() {
            svg.line(&[(left, y), (right, y)], "thin", GRID);
            svg.text((left - 5.0, y), "end", &label);
        }
    }

    pub fn draw_chance(&self, svg: &mut Svg, (left, right): Point, chance: Option<f64>) {
        if let Some(chance) = chance {
            svg.line(&[left, right].map(|x| (x, self.at(chance))), "dashed", CHANCE);
            svg.text(((left + right) / 2.0, self.at(chance) - 8.0), "middle muted", &format!("chance {chance:.1}"));
        }
    }

    pub fn draw_across(&self, svg: &mut Svg, (top, bottom): Point, title: &str) {
        for (x, label) in self.labelled() {
            svg.line(&[(x, top), (x, bottom)], "thin", GRID);
            svg.text((x, bottom + 11.0), "middle", &label);
        }
        svg.text(((self.pixels.0 + self.pixels.1) / 2.0, bottom + 27.0), "middle muted", title);
    }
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
