//! Draws logins a second against the count, with the clients' limits.

use std::collections::BTreeMap;

use scram_core::scram::drivers::DRIVERS;

const LEFT: f64 = 64.0;
const RIGHT: f64 = 700.0;
const TOP: f64 = 24.0;
const BOTTOM: f64 = 340.0;

fn x(count: i32) -> f64 {
    LEFT + (RIGHT - LEFT) * f64::from(count).log10() / 5.4
}

fn text(x: f64, y: f64, anchor: &str, more: &str, content: &str) -> String {
    format!(r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}" {more}>{content}</text>"#)
}

fn line(from: (f64, f64), to: (f64, f64), style: &str) -> String {
    format!(r#"<path d="M{:.0} {:.0}L{:.0} {:.0}" {style}/>"#, from.0, from.1, to.0, to.1)
}

pub fn logins(points: &[(i32, f64)], md5: f64) -> String {
    let highest = points.iter().map(|point| point.1).fold(md5, f64::max);
    let step = 10_f64.powf((highest / 2.0).log10().floor());
    let steps = (highest * 1.1 / step).ceil();
    let y = |rate: f64| BOTTOM - (BOTTOM - TOP) * rate / (steps * step);
    let mut parts = vec![r#"<rect width="720" height="390" fill="white"/>"#.to_owned()];

    for rate in (0..=steps as u32).map(|n| f64::from(n) * step) {
        parts.push(line((LEFT, y(rate)), (RIGHT, y(rate)), r##"stroke="#e8e8e8""##));
        parts.push(text(LEFT - 10.0, y(rate) + 4.0, "end", "", &rate.to_string()));
    }
    for count in (0..=5).map(|power| 10_i32.pow(power)) {
        parts.push(text(x(count), BOTTOM + 18.0, "middle", "", &count.to_string()));
    }
    parts.push(text((LEFT + RIGHT) / 2.0, BOTTOM + 40.0, "middle", "", "iterations"));
    parts.push(text(
        -(TOP + BOTTOM) / 2.0,
        18.0,
        "middle",
        r#"transform="rotate(-90)""#,
        "logins a second",
    ));

    let mut limits: BTreeMap<(i32, &str), Vec<&str>> = BTreeMap::new();
    for client in DRIVERS.iter().filter(|client| Some(client.min) != client.max) {
        let ends = [
            (Some(client.min).filter(|&min| min > 1), "min"),
            (client.max.filter(|&max| max <= 100_000), "max"),
        ];
        for (count, end) in ends.into_iter().filter_map(|(count, end)| Some((count?, end))) {
            limits.entry((count, end)).or_default().push(client.name);
        }
    }
    for ((count, end), names) in limits {
        parts.push(line(
            (x(count), TOP),
            (x(count), BOTTOM),
            r##"stroke="#b45309" stroke-dasharray="4 3""##,
        ));
        // Each label goes where the curve is not: under it at low counts, over it at high ones.
        let (along, anchor) =
            if end == "min" { (BOTTOM - 6.0, "start") } else { (TOP + 4.0, "end") };
        let label = format!("{end} {count}: {}", names.join(", "));
        parts.push(text(
            -along,
            x(count) - 4.0,
            anchor,
            r##"transform="rotate(-90)" fill="#b45309" font-size="10""##,
            &label,
        ));
    }

    parts.push(line((LEFT, y(md5)), (RIGHT, y(md5)), r#"stroke="gray""#));
    parts.push(text(x(10), y(md5) - 6.0, "middle", r#"fill="gray""#, "md5"));
    let path: Vec<String> =
        points.iter().map(|&(count, rate)| format!("{:.0},{:.0}", x(count), y(rate))).collect();
    parts.push(format!(
        r##"<polyline points="{}" fill="none" stroke="#1d4ed8" stroke-width="2"/>"##,
        path.join(" ")
    ));
    for &(count, rate) in points {
        parts.push(format!(
            r##"<circle cx="{:.0}" cy="{:.0}" r="4" fill="#1d4ed8"/>"##,
            x(count),
            y(rate)
        ));
        parts.push(text(
            x(count) + 8.0,
            y(rate) - 8.0,
            "start",
            r##"fill="#1d4ed8""##,
            &format!("{rate:.0}"),
        ));
    }
    let svg = r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 390" font-family="sans-serif" font-size="12">"#;
    format!("{svg}\n{}\n</svg>\n", parts.join("\n"))
}
