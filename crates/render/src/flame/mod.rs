//! Flame graphs: what each frame says and its colour. `picture` draws them.

mod picture;

use std::io::{self, Write};

use dwell_analysis::Measure;
use dwell_analysis::diff::{Change, DiffTree};
use dwell_analysis::tree::{CallTree, Node};
use dwell_profile::Metric;

use self::picture::{Bar, Picture};
use crate::numbers::{self, percent, quantity};
use crate::svg::Colour;

const RUNNING: [Colour; 2] = [Colour(246, 138, 92), Colour(253, 208, 110)];
const WAITING: [Colour; 2] = [Colour(128, 176, 232), Colour(172, 208, 244)];
/// For what is not a function, and for what did not change.
const NEUTRAL: Colour = Colour(218, 218, 218);
const GROWN: [Colour; 2] = [Colour(250, 205, 195), Colour(240, 100, 85)];
const SHRUNK: [Colour; 2] = [Colour(200, 232, 205), Colour(85, 185, 120)];
/// The name of the frame that holds all roots.
const ALL: &str = "all";

/// Writes a flame graph. The part of each frame that was spent off the CPU is blue.
pub fn svg(measure: &Measure, tree: &CallTree, output: impl Write) -> io::Result<()> {
    let unit = &measure.metric().unit;
    let bar = |name: &str, depth, value: u64, own: u64, waiting: u64| {
        let amount = |value: u64| {
            format!("{}, {}", percent(value as f64 / measure.total.value as f64), quantity(value, unit))
        };
        let mut detail = amount(value);
        for (label, part) in [("self", own), ("waiting", waiting)].into_iter().filter(|&(_, part)| part > 0) {
            detail += &format!(" · {label} {}", amount(part));
        }
        // A function has one shade wherever it appears, and neighbours mostly differ.
        let shade =
            f64::from(name.bytes().fold(0u8, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte))) / 255.0;
        let fill = if name.starts_with('[') { NEUTRAL } else { Colour::along(&RUNNING, shade) };
        let part = (waiting > 0).then(|| (waiting as f64 / value as f64, Colour::along(&WAITING, shade)));
        Bar { name: name.to_owned(), detail, depth, extent: value, fill, part }
    };
    let roots = || tree.nodes.iter().filter(|node| node.depth == 0);
    let waiting = roots().map(|node| node.waiting).sum();
    let mut bars = vec![bar(ALL, 0, roots().map(|node| node.inclusive.value).sum(), 0, waiting)];
    bars.extend(tree.nodes.iter().map(|Node { label, depth, inclusive, own, waiting, recursive }| {
        let bar = bar(&label.name(measure.profile), depth + 1, inclusive.value, own.value, *waiting);
        if *recursive { Bar { detail: bar.detail + " · calls itself", ..bar } } else { bar }
    }));
    let (total, basis) = numbers::total(measure.metric(), measure.total);
    let legend = [("running", Colour::along(&RUNNING, 0.5)), ("waiting", Colour::along(&WAITING, 0.5))];
    Picture {
        title: &measure.profile.run.command.join(" "),
        subtitle: &(total + &basis),
        legend: if waiting > 0 { &legend } else { &[] },
        inverted: tree.inverted,
        bars,
    }
    .write(output)
}

/// Writes a differential flame graph. Only changes beyond noise have a colour.
pub fn diff_svg(title: &str, metric: &Metric, tree: &DiffTree, output: impl Write) -> io::Result<()> {
    let bar = |name: &str, depth, extent, change: Change| {
        let strength = change.size() as f64 / change.before.max(change.after).max(1) as f64;
        let stops = if change.after > change.before { &GROWN } else { &SHRUNK };
        let fill = if change.significant { Colour::along(stops, strength) } else { NEUTRAL };
        Bar {
            name: name.to_owned(),
            detail: numbers::change(change, &metric.unit),
            depth,
            extent,
            fill,
            part: None,
        }
    };
    let roots = tree.nodes.iter().filter(|node| node.depth == 0);
    let mut bars =
        vec![bar(ALL, 0, roots.fold(0u64, |sum, node| sum.saturating_add(node.extent)), tree.total)];
    bars.extend(tree.nodes.iter().map(|node| bar(&node.name, node.depth + 1, node.extent, node.change)));
    let subtitle = format!("{}: {}", metric.name, numbers::change(tree.total, &metric.unit));
    let legend = [("more", GROWN[1]), ("less", SHRUNK[1]), ("within noise", NEUTRAL)];
    Picture { title, subtitle: &subtitle, legend: &legend, inverted: tree.inverted, bars }.write(output)
}
