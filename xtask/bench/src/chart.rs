//! The ratios as an SVG bar chart.

use std::fmt::Write;

/// How many times as fast as its rival toolrack is on one load.
pub(crate) struct Ratio {
    pub(crate) group: String,
    pub(crate) load: &'static str,
    pub(crate) times: f64,
}

const LABELS: f64 = 190.0;
const BARS: f64 = 440.0;
const LINE: f64 = 24.0;

pub(crate) fn draw(ratios: &[Ratio]) -> String {
    let longest = ratios.iter().map(|ratio| ratio.times).fold(1.0, f64::max);
    let x = |times: f64| LABELS + times / longest * BARS;
    let (mut body, mut y) = (String::new(), 10.0);
    for group in ratios.chunk_by(|a, b| a.group == b.group) {
        y += LINE * 1.2;
        let _ = writeln!(
            body,
            r#"<text x="12" y="{y:.0}" font-weight="bold">{}</text>"#,
            group[0].group
        );
        let top = y + 6.0;
        for Ratio { load, times, .. } in group {
            y += LINE;
            let (label, top, width, end) =
                (LABELS - 8.0, y - 14.0, x(*times) - LABELS, x(*times) + 6.0);
            let _ = writeln!(
                body,
                r##"<text x="{label}" y="{y:.0}" text-anchor="end">{load}</text><rect x="{LABELS}" y="{top:.0}" width="{width:.0}" height="18" fill="#2b6cb0"/><text x="{end:.0}" y="{y:.0}">{times:.1}×</text>"##
            );
        }
        let (even, bottom) = (x(1.0), y + 8.0);
        let _ = writeln!(
            body,
            r##"<path d="M{even:.0} {top:.0}V{bottom:.0}" stroke="#dd6b20" stroke-width="2"/>"##
        );
    }
    let (width, legend, height) = (LABELS + BARS + 70.0, y + LINE * 1.4, y + LINE * 2.0);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height:.0}" width="{width}" font-family="sans-serif" font-size="14" fill="#1a202c">
<title>Calls a second, as a multiple of the rival's</title>
<rect width="100%" height="100%" fill="#fff"/>
{body}<text x="12" y="{legend:.0}" fill="#4a5568">Calls a second, as a multiple of the rival's. The orange line is the rival.</text>
</svg>
"##
    )
}
