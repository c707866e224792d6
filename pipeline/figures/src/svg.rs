//! The few shapes that the figures need. All text passes through `escaped`.

use std::fmt::{self, Display};

use askama::filters::{Html, escape};
use unicode_width::UnicodeWidthStr;

use super::{Legend, STYLE};

pub type Point = (f64, f64);

/// An estimate, on the wide side, for the page's 11px type.
pub fn text_width(text: &str) -> f64 {
    6.6 * text.width() as f64
}

fn escaped(text: &str) -> impl Display {
    // XML has no way to write these two, or most control characters.
    let Ok(text) = escape(text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}").replace(char::is_control, " "), Html);
    text
}

#[derive(Default)]
pub struct Svg(String);

impl Svg {
    /// `class` holds the anchor, which is `start`, `middle` or `end`, and may add others.
    pub fn text(&mut self, (x, y): Point, class: &str, text: &str) {
        self.0 += &format!(r#"<text x="{x:.1}" y="{y:.1}" class="{class}">{}</text>"#, escaped(text));
    }

    pub fn slanted_text(&mut self, (x, y): Point, text: &str) {
        self.0 +=
            &format!(r#"<text transform="translate({x:.1} {y:.1}) rotate(-60)" class="end">{}</text>"#, escaped(text));
    }

    pub fn line(&mut self, points: &[Point], class: &str, colour: &str) {
        let points: String = points.iter().map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
        self.0 += &format!(r#"<polyline points="{}" class="{class}" stroke="{colour}"/>"#, points.trim_end());
    }

    pub fn dot(&mut self, (x, y): Point, colour: &str) {
        self.0 += &format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="2.5" fill="{colour}"/>"#);
    }

    pub fn rectangle(&mut self, (x, y): Point, (width, height): Point, colour: &str, hint: &str) {
        let shape = format!(r#"x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" fill="{colour}""#);
        self.0 += &format!("<rect {shape}><title>{}</title></rect>", escaped(hint));
    }

    pub fn finish(self, size: Point, description: &'static str) -> Picture {
        Picture { shapes: self.0, size, description }
    }
}

#[derive(Default)]
pub struct Picture {
    shapes: String,
    size: Point,
    description: &'static str,
}

impl Picture {
    /// Pictures side by side, each under its caption, in rows.
    pub fn grid(rows: &[&[(String, Self)]], description: &'static str) -> Self {
        const GAP: f64 = 14.0;
        const CAPTION: f64 = 22.0;
        let (mut svg, mut widest, mut top) = (Svg::default(), 0f64, 0.0);
        for row in rows.iter().filter(|row| !row.is_empty()) {
            let mut left = GAP / 2.0;
            for (caption, Self { shapes, size, .. }) in *row {
                svg.text((left, top + CAPTION / 2.0), "start word", caption);
                svg.0 += &format!(r#"<g transform="translate({left:.1} {:.1})">{shapes}</g>"#, top + CAPTION);
                left += size.0.max(text_width(caption)) + GAP;
            }
            widest = widest.max(left);
            top += CAPTION + row.iter().map(|(_, picture)| picture.size.1).fold(0.0, f64::max) + GAP / 2.0;
        }
        svg.finish((widest, top), description)
    }

    fn attributes(&self, (width, height): Point) -> String {
        let size = format!(r#"width="{width:.0}" height="{height:.0}" viewBox="0 0 {width:.0} {height:.0}""#);
        format!(r#"{size} role="img" aria-label="{}""#, self.description)
    }

    /// With its style, and the legend below it.
    pub fn file(&self, legend: &Legend) -> String {
        let (mut key, (mut width, mut height)) = (Svg::default(), self.size);
        for (label, colour) in legend {
            key.rectangle((8.0, height + 2.0), (10.0, 10.0), colour, label);
            key.text((24.0, height + 7.0), "start", label);
            (width, height) = (width.max(28.0 + text_width(label)), height + 15.0);
        }
        let (attributes, shapes) = (self.attributes((width, height)), &self.shapes);
        let paper = r##"<rect width="100%" height="100%" fill="#fff"/>"##;
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" {attributes}><style>{STYLE}</style>{paper}{shapes}{}</svg>\n",
            key.0
        )
    }
}

/// As it stands in the page.
impl Display for Picture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<svg {}>{}</svg>", self.attributes(self.size), self.shapes)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_has_only_what_xml_can_hold() {
        assert_eq!(super::escaped("a\u{fffe}\u{ffff}\u{1}<").to_string(), "a\u{fffd}\u{fffd} &#60;");
    }
}
