//! `dwell butterfly`.

use std::io::{self, Write};

use anstyle::Style;
use dwell_analysis::butterfly::{Butterfly, Neighbour, Site};
use dwell_analysis::source::Sources;
use dwell_analysis::{Measure, Share, Weight};

use super::table::{Kind, Table};
use super::{BOLD, DIM, SOURCE, SOURCE_FROM_WIDTH, excerpt, heading, heat, place};
use crate::numbers::{count, counted, interval, percent, quantity};

/// A function's call sites past this many are only counted.
const LISTED_SITES: usize = 4;

/// Writes the callers, the focus and the callees, with at most `limit` functions on each side.
pub fn butterfly(
    measure: &Measure,
    butterfly: &Butterfly,
    sources: &Sources,
    limit: Option<usize>,
    width: usize,
    output: &mut impl Write,
) -> io::Result<()> {
    writeln!(output, "{}\n", heading(measure.metric(), measure.total))?;
    let with_source =
        width >= SOURCE_FROM_WIDTH && butterfly.files().any(|file| sources.lines(file).is_some());
    let (focus, neighbours) = (&butterfly.focus, butterfly.callers.iter().chain(&butterfly.callees));
    let with_calls = neighbours.map(|neighbour| &neighbour.row).chain([focus]).any(|row| row.calls.is_some());
    let mut wings = Wings { measure, sources: with_source.then_some(sources), with_calls, rows: Vec::new() };
    wings.side("caller", &butterfly.callers, limit);
    wings.rows.push(Vec::new());
    let name = match (&focus.subject.function, dwell_profile::last_component(&focus.subject.name)) {
        (Some(function), line) => format!("{line} in {function}"),
        _ => focus.subject.name.clone(),
    };
    wings.push("▶", Some((focus.inclusive, focus.share, focus.calls)), (name, BOLD), None);
    if focus.own.value > 0 {
        wings.push("self", Some((focus.own, measure.share(focus.own), None)), (String::new(), DIM), None);
    }
    if !butterfly.callees.is_empty() {
        wings.rows.push(Vec::new());
    }
    wings.side("callee", &butterfly.callees, limit);

    let mut columns = vec![("", Kind::Number), ("share", Kind::Number)];
    columns.extend((!measure.metric().exact).then_some(("95% range", Kind::Number)));
    columns.push(("total", Kind::Number));
    columns.extend(with_calls.then_some(("calls", Kind::Number)));
    columns.push(("function", Kind::Function));
    columns.extend(butterfly.files().next().map(|_| ("call site", Kind::Path)));
    columns.extend(with_source.then_some(("source", Kind::Label)));
    let mut table = Table::new(&columns);
    for mut row in wings.rows {
        row.resize(columns.len(), Default::default());
        table.push(row);
    }
    table.write(width, output)
}

struct Wings<'a> {
    measure: &'a Measure<'a>,
    sources: Option<&'a Sources>,
    with_calls: bool,
    rows: Vec<Vec<(String, Style)>>,
}

impl Wings<'_> {
    fn side(&mut self, role: &str, neighbours: &[Neighbour], limit: Option<usize>) {
        let (shown, rest) = neighbours.split_at(neighbours.len().min(limit.unwrap_or(usize::MAX)));
        for Neighbour { row, inlined, sites } in shown {
            let role = if *inlined { "inline" } else { role };
            let name = row.subject.name.clone();
            let only_site = sites.first().filter(|_| sites.len() == 1);
            self.push(role, Some((row.inclusive, row.share, row.calls)), (name, Style::new()), only_site);
            if sites.len() > 1 {
                for site in sites.iter().take(LISTED_SITES) {
                    self.push(
                        "",
                        Some((site.inclusive, site.share, site.calls)),
                        ("  of which at".to_owned(), DIM),
                        Some(site),
                    );
                }
                self.more("  ", sites.len().saturating_sub(LISTED_SITES), "site");
            }
        }
        self.more("", rest.len(), role);
    }

    fn more(&mut self, indent: &str, count: usize, noun: &str) {
        if count > 0 {
            self.push(
                "",
                None,
                (format!("{indent}… {}", counted(count as u64, &format!("more {noun}"))), DIM),
                None,
            );
        }
    }

    fn push(
        &mut self,
        role: &str,
        cost: Option<(Weight, Share, Option<u64>)>,
        name: (String, Style),
        site: Option<&Site>,
    ) {
        let metric = self.measure.metric();
        let mut row = vec![(role.to_owned(), DIM)];
        row.push(cost.map(|(_, share, _)| (percent(share.share), heat(share.share))).unwrap_or_default());
        if !metric.exact {
            row.push((cost.map(|(_, share, _)| interval(share)).unwrap_or_default(), DIM));
        }
        row.push((
            cost.map(|(weight, ..)| quantity(weight.value, &metric.unit)).unwrap_or_default(),
            Style::new(),
        ));
        if self.with_calls {
            row.push((cost.and_then(|(.., calls)| calls).map(count).unwrap_or_default(), Style::new()));
        }
        row.push(name);
        if let Some(&Site { file, line, .. }) = site {
            row.push((place(self.measure.profile, Some(file), line), DIM));
            let text = self.sources.and_then(|sources| sources.line(Some(file), line));
            row.extend(text.map(|text| (excerpt(text), SOURCE)));
        }
        self.rows.push(row);
    }
}
