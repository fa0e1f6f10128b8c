//! The manual's chart: for each workload, weir's figures as multiples of Kafka Streams'.

use crate::report::Comparison;
use crate::run::Run;

const LABEL_WIDTH: f64 = 100.0;
const PANEL_WIDTH: f64 = 330.0;
const BAR_WIDTH: f64 = 270.0;
const HEADING_HEIGHT: f64 = 40.0;
const ROW_HEIGHT: f64 = 26.0;

struct Panel {
    title: &'static str,
    figure: fn(&Run) -> f64,
}

const PANELS: [Panel; 2] = [
    Panel { title: "Records per CPU second", figure: |run| run.rates.records_per_cpu_s },
    Panel { title: "Peak memory", figure: |run| run.peak_rss_mb },
];

pub fn draw(comparisons: &[Comparison]) -> String {
    let top = |row: usize| HEADING_HEIGHT + row as f64 * ROW_HEIGHT;
    let bottom = top(comparisons.len());
    let (width, height) = (LABEL_WIDTH + 2.0 * PANEL_WIDTH, bottom + 30.0);
    let text = |x: f64, y: f64, style: &str, text: &str| {
        format!(r#"<text x="{x:.0}" y="{y:.0}" {style}>{text}</text>"#)
    };
    let mut parts = vec![
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" font-family="sans-serif" font-size="13" fill="#1f2933">"##
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
    ];
    for (row, comparison) in comparisons.iter().enumerate() {
        let name = comparison.workload.name;
        parts.push(text(LABEL_WIDTH - 10.0, top(row) + 14.0, r#"text-anchor="end""#, name));
    }
    for (column, Panel { title, figure }) in PANELS.into_iter().enumerate() {
        let left = LABEL_WIDTH + column as f64 * PANEL_WIDTH;
        let ratios: Vec<f64> = comparisons.iter().map(|it| it.ratio(figure)).collect();
        let unit = BAR_WIDTH / ratios.iter().copied().fold(1.0, f64::max);
        parts.push(text(left, 24.0, r#"font-weight="bold""#, title));
        for (row, ratio) in ratios.into_iter().enumerate() {
            let (y, length) = (top(row), ratio * unit);
            parts.push(format!(
                r##"<rect x="{left}" y="{y}" width="{length:.0}" height="18" fill="#3d9bb5"/>"##
            ));
            parts.push(text(left + length + 6.0, y + 14.0, "", &format!("{ratio:.2}")));
        }
        let (x, y) = (left + unit, top(0) - 6.0);
        parts.push(format!(
            r##"<path d="M{x:.0} {y}V{bottom}" stroke="#1f2933" stroke-dasharray="3"/>"##
        ));
        parts.push(text(x, bottom + 16.0, r#"text-anchor="middle""#, "Kafka Streams"));
    }
    parts.join("\n") + "\n</svg>\n"
}
