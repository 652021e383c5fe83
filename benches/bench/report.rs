//! The results: a Markdown table, and a chart of the CPU per review.

use std::{fmt::Write, fs};

use sandbox::project;

#[derive(Default)]
pub struct Report {
    table: String,
    /// A label, and driftgate's CPU as a share of OPA's.
    pub bars: Vec<(String, f64)>,
}

impl Report {
    /// `goal` is an upper bound on `value`.
    pub fn row(&mut self, measure: &str, detail: String, value: f64, unit: &str, goal: Option<f64>) {
        let digits = if value < 1.0 {
            3
        } else if value < 10.0 {
            2
        } else {
            0
        };
        let goal = goal
            .map(|goal| {
                format!(
                    "{}{unit}, {}",
                    (goal * 1000.0).round() / 1000.0,
                    if value <= goal { "met" } else { "**missed**" }
                )
            })
            .unwrap_or_default();
        let line = format!("| {measure} | {detail} | {value:.digits$}{unit} | {goal} |");
        println!("{line}");
        writeln!(self.table, "{line}").unwrap();
    }

    /// Two times in seconds, and the ratio of the first to the second.
    pub fn ratio(&mut self, measure: &str, [ours, theirs]: [f64; 2], goal: Option<f64>) {
        self.row(measure, format!("{} against {}", time(ours), time(theirs)), ours / theirs, "x", goal);
    }

    pub fn save(&self) {
        let folder = project().join("target");
        fs::write(
            folder.join("performance.md"),
            format!("| Measure | Figures | Result | Goal |\n|---|---|---|---|\n{}", self.table),
        )
        .unwrap();
        fs::write(folder.join("performance.svg"), self.chart()).unwrap();
        eprintln!("Wrote target/performance.md and target/performance.svg");
    }

    fn chart(&self) -> String {
        const LEFT: f64 = 300.0;
        let height = 60 + 24 * self.bars.len();
        let scale = 340.0 / self.bars.iter().map(|(_, share)| 1.0 / share).fold(1.0, f64::max);
        let mut svg = format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='700' height='{height}' font-family='sans-serif' font-size='13'>\n<rect width='100%' height='100%' fill='white'/>\n\
             <text x='10' y='24' font-weight='bold'>Reviews that driftgate answers with the CPU that OPA spends on one</text>\n"
        );
        for (index, (label, share)) in self.bars.iter().enumerate() {
            let (y, width) = (44 + 24 * index, scale / share);
            writeln!(svg, "<g transform='translate({LEFT} {y})'><text x='-8' y='13' text-anchor='end'>{label}</text><rect width='{width:.0}' height='17' fill='#2b6cb0'/><text x='{:.0}' y='13'>{:.1}</text></g>", width + 6.0, 1.0 / share).unwrap();
        }
        svg + "</svg>\n"
    }
}

pub fn time(seconds: f64) -> String {
    match seconds {
        ..0.001 => format!("{:.0} µs", seconds * 1e6),
        ..1.0 => format!("{:.1} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}
