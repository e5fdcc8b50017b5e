//! The requests' CPU as a chart: a row for each, with a dot for each server, on a scale of ratios.

use crate::report::Request;

const WIDTH: f64 = 760.0;
const TOP: f64 = 70.0;
const ROW: f64 = 18.0;
/// Where a ratio of 1 lies, and how far each factor of ten goes.
const ONE: f64 = 360.0;
const DECADE: f64 = 180.0;

const SERIES: [(&str, &str); 3] = [
    ("informerd", "#0072b2"),
    ("nginx, from a file", "#009e73"),
    ("kube-apiserver and etcd", "#d55e00"),
];

pub(crate) fn draw(requests: &[Request]) -> String {
    let (x, bottom) = (
        |ratio: f64| ONE + DECADE * ratio.log10(),
        TOP + ROW * requests.len() as f64,
    );
    let mut marks = vec![text(
        12.0,
        22.0,
        "start",
        "Server CPU for each request on 10,000 pods, as a multiple of informerd's",
    )];
    for (index, (name, color)) in SERIES.iter().enumerate() {
        let left = 18.0 + 150.0 * index as f64;
        marks.extend([
            dot(left, 42.0, color),
            text(left + 10.0, 46.0, "start", name),
        ]);
    }
    for ratio in [0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0] {
        marks.push(line([x(ratio), TOP - ROW / 2.0, x(ratio), bottom]));
        marks.push(text(
            x(ratio),
            bottom + 16.0,
            "middle",
            &format!("{ratio}x"),
        ));
    }
    for (index, request) in requests.iter().enumerate() {
        let y = TOP + ROW * index as f64;
        if index == 0 || requests[index - 1].form != request.form {
            marks.push(line([12.0, y - ROW / 2.0, WIDTH - 12.0, y - ROW / 2.0]));
            marks.push(text(12.0, y + 4.0, "start", request.form));
        }
        marks.push(text(x(0.5) - 14.0, y + 4.0, "end", request.query));
        let ratios = [
            Some(1.0),
            request.of_nginx.map(|it| 1.0 / it.value),
            request.less_than_apiserver.map(|it| it.value),
        ];
        marks.extend(
            ratios
                .iter()
                .zip(SERIES)
                .filter_map(|(ratio, (_, color))| Some(dot(x((*ratio)?), y, color))),
        );
    }
    let (height, marks) = (bottom + 28.0, marks.join("\n"));
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
{marks}
</svg>
"#
    )
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    format!(r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}">{words}</text>"#)
}

fn dot(x: f64, y: f64, color: &str) -> String {
    format!(r#"<circle cx="{x:.0}" cy="{y:.0}" r="5" fill="{color}"/>"#)
}

fn line([x1, y1, x2, y2]: [f64; 4]) -> String {
    format!(r#"<path d="M{x1:.0} {y1:.0}L{x2:.0} {y2:.0}" stroke="gainsboro"/>"#)
}
