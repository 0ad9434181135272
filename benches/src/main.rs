//! Draws the bars that the benchmarks kept, from standard input, as SVG on standard output.

use std::io;

const WIDTH: f64 = 760.0;
const LABELS: f64 = 270.0;
const ROW: f64 = 20.0;
/// On a background of its own, so that it reads in a dark page too.
const STYLE: &str = "text{font:13px sans-serif;fill:#222}.title{font-weight:bold}\
    .ours{fill:#1f6feb}.peer{fill:#9aa4af}";

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

fn main() -> io::Result<()> {
    let input = io::read_to_string(io::stdin())?;
    let bars: Vec<(&str, &str, f64)> = (input.lines())
        .filter_map(|line| {
            let mut fields = line.split('\t');
            Some((fields.next()?, fields.next()?, fields.next()?.parse().ok()?))
        })
        .collect();
    let (mut body, mut y) = (String::new(), 0.0);
    for panel in bars.chunk_by(|a, b| a.0 == b.0) {
        y += 1.5 * ROW;
        let title = escape(panel[0].0);
        body += &format!("<text class=\"title\" x=\"12\" y=\"{y}\">{title}</text>\n");
        let longest = panel.iter().map(|bar| bar.2).fold(0.0, f64::max);
        for &(_, name, figure) in panel {
            y += ROW;
            let class = if name.starts_with("cmdstat") {
                "ours"
            } else {
                "peer"
            };
            let len = figure.max(0.0) / longest * (WIDTH - LABELS - 70.0);
            let digits = if figure >= 100.0 {
                0
            } else if figure >= 10.0 {
                1
            } else {
                2
            };
            let (name, top, end) = (escape(name), y - 12.0, LABELS + len + 6.0);
            body += &format!(
                "<text x=\"12\" y=\"{y}\">{name}</text>\
                <rect class=\"{class}\" x=\"{LABELS}\" y=\"{top}\" width=\"{len:.0}\" height=\"15\"/>\
                <text x=\"{end:.0}\" y=\"{y}\">{figure:.digits$}</text>\n"
            );
        }
    }
    let height = y + ROW;
    println!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\">\n\
        <style>{STYLE}</style>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{body}</svg>"
    );
    Ok(())
}
