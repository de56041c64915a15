//! The summary of a heap profile.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use dwell_analysis::memory::{Holder, Point, Ranking, Series, Summary};
use dwell_analysis::names::without_parameters;
use dwell_profile::{Exit, SizeClass, Unit};
use unicode_width::UnicodeWidthStr;

use super::{BOLD, DIM, gap_lines, heat};
use crate::names::{keep_start, printable, shorten};
use crate::numbers::{count, counted, duration, percent, quantity};

/// The summary and the next prompt fit the 24 lines of a small terminal.
const SCREEN_LINES: usize = 23;
const CHART_LINES: usize = 6;
const WIDEST_CHART: usize = 100;
const AXIS_COLUMNS: usize = 10;
/// The marks of the top sites, which differ without colour too, and last that of all others.
const LAYERS: [(char, Style); 4] = [
    ('█', AnsiColor::Blue.on_default()),
    ('▓', AnsiColor::Magenta.on_default()),
    ('▒', AnsiColor::Green.on_default()),
    ('░', DIM),
];
const MAPPED: char = ':';
const RESIDENT: char = '·';
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// A site with less than this share gets no line.
const NOTABLE_SHARE: f64 = 0.01;
const CALLED_BY: &str = " ← ";

/// How many sites the chart tells apart.
pub const CHART_SITES: usize = LAYERS.len() - 1;

/// Writes the summary, and ends with the commands to try `next`.
pub fn summary(summary: &Summary, next: &str, width: usize, output: &mut impl Write) -> io::Result<()> {
    let mut top = heading(summary, width);
    let mut bottom: Vec<_> = histogram(&summary.sizes, width).into_iter().collect();
    let mut gaps: Vec<_> = summary.gaps.iter().map(|gap| gap_lines(gap, width)).collect();
    while gaps.len() > 1 && gaps.iter().map(Vec::len).sum::<usize>() > CHART_LINES {
        gaps.pop();
    }
    bottom.extend(gaps.concat());
    bottom.push(format!("{BOLD}Next:{BOLD:#} {}", printable(next)));
    top.extend(chart(summary, width));
    let tables = tables(summary, SCREEN_LINES.saturating_sub(top.len() + bottom.len()), width);
    [top, tables, bottom].concat().iter().try_for_each(|line| writeln!(output, "{line}"))
}

fn bytes(value: u64) -> String {
    quantity(value, &Unit::Bytes)
}

fn maps_much(summary: &Summary) -> bool {
    summary.mapped.total > summary.peak.total / 4
}

fn total(ranking: &Ranking, shown: String) -> String {
    ranking.margin.map_or(shown.clone(), |margin| format!("{shown} ±{:.0}%", (margin * 100.0).ceil()))
}

fn heading(summary: &Summary, width: usize) -> Vec<String> {
    let Summary { run, peak, leaked, count: made, mapped, .. } = summary;
    let ending = match run.exit {
        Some(Exit::Code(0)) => String::new(),
        Some(Exit::Code(code)) => format!(" (exit status {code})"),
        Some(Exit::Signal(signal)) => format!(" (ended by signal {signal})"),
        None => " (still running)".to_owned(),
    };
    let command = run.command.join(" ").replace(['\n', '\t'], " ");
    let command = keep_start(&command, width.saturating_sub(ending.len() + "dwell: ".len()));
    let resident = summary.series.points.iter().map(|point| point.resident).max().unwrap_or(0);
    let heap = (made.total > 0).then(|| format!("{} heap", total(peak, bytes(peak.total))));
    let others =
        [(mapped.total, "mapped"), (resident, "resident")].into_iter().filter(|&(value, _)| value > 0);
    let sizes: Vec<_> =
        heap.into_iter().chain(others.map(|(value, name)| format!("{} {name}", bytes(value)))).collect();
    let activity = match made.total {
        0 => "No allocation was recorded".to_owned(),
        _ => format!(
            "{} of {}, {} temporary; {} leaked",
            total(made, counted(made.total, "allocation")),
            bytes(summary.bytes.total),
            percent(summary.temporary.total as f64 / made.total.max(1) as f64),
            total(leaked, bytes(leaked.total)),
        ),
    };
    vec![
        format!("{BOLD}dwell:{BOLD:#} {command}{ending}"),
        format!("{BOLD}{}{BOLD:#}", keep_start(&format!("Peak: {}", sizes.join(", ")), width)),
        keep_start(&activity, width),
    ]
}

/// The moment that each column shows: its fullest, or else the last one before it.
fn columns(series: &Series, end: u64, count: usize) -> Vec<Option<&Point>> {
    let column_of = |point: &Point| (u128::from(point.time) * count as u128 / (u128::from(end) + 1)) as usize;
    let shown = |column| {
        let (before, rest) =
            series.points.split_at(series.points.partition_point(|point| column_of(point) < column));
        let inside = rest.iter().take_while(|point| column_of(point) == column);
        inside.max_by_key(|point| (point.heap(), point.resident)).or(before.last())
    };
    (0..count).map(shown).collect()
}

fn chart(summary: &Summary, width: usize) -> Vec<String> {
    let series = &summary.series;
    let top = series.points.iter().map(|point| point.heap().max(point.resident)).max().unwrap_or(0);
    let (count, end) =
        (width.saturating_sub(AXIS_COLUMNS).min(WIDEST_CHART), series.points.last().map_or(0, |it| it.time));
    // A run of a few milliseconds has no shape.
    if series.points.len() < CHART_LINES || top == 0 || count < 2 * AXIS_COLUMNS {
        return Vec::new();
    }
    let (columns, with_mapped) = (columns(series, end, count), maps_much(summary));
    let line = |row: usize| {
        let label = if row + 1 == CHART_LINES { bytes(top) } else { String::new() };
        let cells: String = columns
            .iter()
            .map(|point| point.map_or(" ".into(), |it| cell(it, row, top, with_mapped)))
            .collect();
        format!("{DIM}{label:>8} │{DIM:#}{}", cells.trim_end())
    };
    let axis = format!("{DIM}{:>8} └{:─>count$}{DIM:#}", 0, format!(" {}", duration(end)));
    (0..CHART_LINES).rev().map(line).chain([axis, legend(summary, width)]).collect()
}

/// The layer at the middle of a cell, or the mark of the resident size, or that of the mappings on top of the heap.
fn cell(point: &Point, row: usize, top: u64, with_mapped: bool) -> String {
    let rows = |bytes: u64| bytes as f64 / top as f64 * CHART_LINES as f64;
    let mut height = 0.0;
    let layer = point.layers.iter().position(|&bytes| {
        height += rows(bytes);
        height > row as f64 + 0.5
    });
    match layer.map(|layer| {
        LAYERS[if layer + 1 == point.layers.len() { CHART_SITES } else { layer.min(CHART_SITES) }]
    }) {
        Some((mark, style)) => format!("{style}{mark}{style:#}"),
        None if rows(point.resident).ceil() as usize == row + 1 => RESIDENT.into(),
        // Pages can be mapped and never touched, so the resident size bounds them.
        None if with_mapped
            && rows(point.heap().saturating_add(point.mapped).min(point.resident)) > row as f64 + 0.5 =>
        {
            format!("{DIM}{MAPPED}{DIM:#}")
        }
        None => " ".into(),
    }
}

fn legend(summary: &Summary, width: usize) -> String {
    let (other, style) = LAYERS[CHART_SITES];
    let others = if summary.site_names.is_empty() {
        String::new()
    } else {
        format!("{style}{other}{style:#} others  ")
    };
    let rest = if maps_much(summary) { format!("{MAPPED} mapped  ") } else { String::new() }
        + &format!("{RESIDENT} resident");
    let room =
        width.saturating_sub(2 + "░ others  ".width() + rest.width()) / summary.site_names.len().max(1);
    let entry = |(name, (mark, style)): (&String, (char, Style))| {
        format!("{style}{mark}{style:#} {}  ", shorten(without_parameters(name), room.saturating_sub(4)))
    };
    format!("  {}{others}{rest}", summary.site_names.iter().zip(LAYERS).map(entry).collect::<String>())
}

/// The top sites in at most `room` lines. Each table gets its first line before any gets a second.
fn tables(summary: &Summary, mut room: usize, width: usize) -> Vec<String> {
    let matters = |ranking: &Ranking| ranking.total as f64 >= NOTABLE_SHARE * summary.peak.total as f64;
    let tables = [
        ("At the peak", &summary.peak, Unit::Bytes, true),
        ("Mapped", &summary.mapped, Unit::Bytes, maps_much(summary)),
        (
            "Leaked",
            &summary.leaked,
            Unit::Bytes,
            matters(&summary.leaked) && summary.leaked.total != summary.peak.total,
        ),
        ("Most calls", &summary.count, Unit::Count, true),
    ];
    let mut rows = tables.each_ref().map(|_| Vec::new());
    for rank in 0..SCREEN_LINES {
        for ((title, ranking, unit, wanted), rows) in tables.iter().zip(&mut rows) {
            if let Some(holder) =
                ranking.holders.get(rank).filter(|it| *wanted && room > 0 && it.share.share >= NOTABLE_SHARE)
            {
                rows.push(row(if rank == 0 { title } else { "" }, holder, unit, width));
                room -= 1;
            }
        }
    }
    rows.concat()
}

fn row(title: &str, holder: &Holder, unit: &Unit, width: usize) -> String {
    let (share, value) =
        (holder.share, if *unit == Unit::Bytes { bytes(holder.value) } else { count(holder.value) });
    let margin = if share.low == share.high {
        String::new()
    } else {
        format!(" ±{:<4.1}", (share.high - share.low) * 50.0)
    };
    let (style, figures) = (heat(share.share), format!("{value:>11} {:>6}", percent(share.share)));
    let room = width.saturating_sub(11 + figures.width() + margin.width() + 2);
    let mut names = holder.path.iter().map(|name| without_parameters(name));
    let site = shorten(names.next().unwrap_or_default(), room);
    let mut room = room.saturating_sub(site.width());
    let fitting = names.map(|name| format!("{CALLED_BY}{}", printable(name))).take_while(|caller| {
        let fits = caller.width() <= room;
        room = room.saturating_sub(caller.width());
        fits
    });
    format!(
        "{BOLD}{title:<11}{BOLD:#}{style}{figures}{style:#}{DIM}{margin}{DIM:#}  {site}{DIM}{}{DIM:#}",
        fitting.collect::<String>()
    )
}

/// One bar for each power of two, and the commonest sizes in words.
fn histogram(classes: &[SizeClass], width: usize) -> Option<String> {
    let (first, last) = (classes.first()?.bound.max(1), classes.last()?.bound.max(1));
    let commonest = classes.iter().max_by_key(|class| class.count).filter(|class| class.count > 0)?;
    let bar = |power| match classes.iter().find(|class| class.bound.max(1).ilog2() == power) {
        Some(class) => {
            BARS[(class.count as f64 / commonest.count as f64 * (BARS.len() - 1) as f64).round() as usize]
        }
        None => ' ',
    };
    let share = commonest.count as f64 / classes.iter().map(|class| class.count as f64).sum::<f64>();
    let text = format!(
        "{} {} {}; {} are {} to {}",
        bytes(first),
        (first.ilog2()..=last.ilog2()).map(bar).collect::<String>(),
        bytes(last),
        percent(share),
        bytes(commonest.bound / 2 + u64::from(commonest.bound > 1)),
        bytes(commonest.bound),
    );
    Some(format!("{BOLD}{:<11}{BOLD:#} {}", "Sizes", keep_start(&text, width.saturating_sub(12))))
}
