//! The results of a sweep, as text and as an SVG plot.

use quick_xml::escape::escape;

use super::xml::without_forbidden;

/// The size of one panel and the margin around its axes, in pixels.
const WIDTH: f64 = 900.0;
const HEIGHT: f64 = 280.0;
const MARGIN: f64 = 50.0;

#[derive(Default)]
pub struct Sweep {
    pub name: String,
    pub settings: String,
    /// How many input values, or pairs of values, were tried.
    pub values: u64,
    /// How many output elements were computed, including the wrong and the unchecked.
    pub results: u64,
    pub wrong: u64,
    pub unchecked: u64,
    /// The largest error in ULP, and the input at which it occurred.
    pub worst: (f64, String),
    /// The first failure: its position among the values, and its message.
    pub failure: Option<(u64, String)>,
    pub bands: Vec<Band>,
}

/// A range of adjacent values of the first input. All bands hold about the same number of values.
#[derive(Clone, Default)]
pub struct Band {
    pub from: f64,
    pub worst_ulp: f64,
    pub is_wrong: bool,
}

impl Sweep {
    pub fn fail(&mut self, position: u64, message: impl FnOnce() -> String) {
        if self.failure.as_ref().is_none_or(|(earliest, _)| position < *earliest) {
            self.failure = Some((position, message()));
        }
    }

    pub fn absorb(&mut self, part: Sweep) {
        (self.values, self.results) = (self.values + part.values, self.results + part.results);
        (self.wrong, self.unchecked) = (self.wrong + part.wrong, self.unchecked + part.unchecked);
        if part.worst.0 > self.worst.0 {
            self.worst = part.worst;
        }
        part.failure.into_iter().for_each(|(position, message)| self.fail(position, || message));
        for (band, other) in self.bands.iter_mut().zip(part.bands) {
            (band.worst_ulp, band.is_wrong) = (band.worst_ulp.max(other.worst_ulp), band.is_wrong || other.is_wrong);
        }
    }

    pub fn has_passed(&self) -> bool {
        self.failure.is_none() && self.unchecked < self.results
    }

    pub fn text(&self) -> String {
        let Sweep { name, settings, values, wrong, unchecked, worst: (ulp, place), .. } = self;
        let verdict = if self.has_passed() { "ok" } else { "FAILED" };
        let mut lines =
            vec![format!("{name}  {verdict} ({values} values at {settings}; {wrong} wrong, {unchecked} unchecked)")];
        lines.extend((!place.is_empty()).then(|| format!("worst: {ulp:.2} ULP at {place}")));
        lines.extend(self.failure.as_ref().map(|(_, message)| format!("first failure: {message}")));
        lines.join("\n").replace('\n', "\n  ")
    }

    /// Draws one bar for each band, on a scale that is logarithmic above 1 ULP.
    fn panel(&self) -> String {
        let scale = |ulp: f64| (1.0 + ulp).log2();
        let (top, base) = (self.worst.0.max(1.0).log2().ceil().exp2(), HEIGHT - MARGIN);
        let y = |ulp: f64| base - (HEIGHT - 2.0 * MARGIN) * scale(ulp) / scale(top);
        let step = (WIDTH - 2.0 * MARGIN) / self.bands.len() as f64;
        let label = |x: f64, y: f64, anchor: &str, text: &str| {
            format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#, without_forbidden(&escape(text)))
        };
        let title = format!("{}: the worst error in ULP, by the first input. Red is wrong.", self.name);
        let mut shapes = vec![label(MARGIN, MARGIN / 2.0, "start", &title)];
        let octaves = top.log2() as usize;
        let ticks = (0..=octaves).rev().step_by(octaves / 6 + 1).map(|octave| (octave as f64).exp2());
        for ulp in ticks.chain([0.0]).chain((octaves < 4).then_some(0.5)) {
            shapes.push(format!(r##"<path d="M{MARGIN} {:.1}H{}" stroke="#ccc"/>"##, y(ulp), WIDTH - MARGIN));
            let text = if ulp < 1e5 { ulp.to_string() } else { format!("{ulp:.0e}") };
            shapes.push(label(MARGIN - 6.0, y(ulp) + 4.0, "end", &text));
        }
        for (number, band) in self.bands.iter().enumerate() {
            let x = MARGIN + number as f64 * step;
            let (colour, peak) = if band.is_wrong { ("#d22", y(top)) } else { ("#26a", y(band.worst_ulp)) };
            shapes.push(format!(r#"<path d="M{x:.2} {base}V{peak:.1}h{step:.2}V{base}" fill="{colour}"/>"#));
            if number % self.bands.len().div_ceil(8) == 0 {
                shapes.push(label(x, base + 18.0, "middle", &format!("{:.2e}", band.from)));
            }
        }
        shapes.join("\n")
    }
}

/// One SVG, with a panel for each sweep.
pub fn plot(sweeps: &[Sweep]) -> String {
    let panel = |(number, sweep): (usize, &Sweep)| {
        format!("<g transform=\"translate(0 {})\">\n{}\n</g>\n", number as f64 * HEIGHT, sweep.panel())
    };
    let (height, panels) = (sweeps.len() as f64 * HEIGHT, sweeps.iter().enumerate().map(panel).collect::<String>());
    let style = r#"font-family="sans-serif" font-size="12" shape-rendering="crispEdges" style="background:#fff""#;
    format!("<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {height}\" {style}>\n{panels}</svg>\n")
}
