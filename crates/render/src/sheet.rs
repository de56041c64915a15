//! A benchmark's results as CSV and Markdown, for spreadsheets and reviews.

use std::io::{self, Write};

use dwell_bench::{Comparison, Metric, Report};
use dwell_profile::Unit;

use crate::names::printable;
use crate::numbers::{count, duration, quantity};

/// hyperfine's columns come first, in its order.
const CSV_COLUMNS: &str = "command,mean,stddev,median,user,system,min,max,spread,runs,max_rss,\
                           minor_faults,major_faults,voluntary_switches,involuntary_switches,\
                           ratio,low,high,verdict,baseline_ratio,baseline_low,baseline_high,baseline_verdict";

pub(crate) fn seconds(value: f64) -> String {
    duration((value * 1e9).round() as u64)
}

/// A time with its unit, or a count in full.
pub(crate) fn cost(value: f64, metric: Metric) -> String {
    if metric.is_counted() { count(value.round() as u64) } else { seconds(value) }
}

/// A ratio's interval, such as `1.031–1.072`.
pub(crate) fn interval(comparison: Comparison) -> String {
    match comparison {
        _ if comparison.is_exact() => "exact".into(),
        Comparison { low, high, .. } if high.is_finite() => format!("{low:.3}–{high:.3}"),
        _ => "unknown".into(),
    }
}

/// Writes one record a command, with times in seconds. For a counted metric, counts take their place.
pub fn csv(report: &Report, output: impl Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(output);
    let parameters = report.outcomes[0].job.parameters.iter().map(|(name, _)| format!("parameter_{name}"));
    let columns = CSV_COLUMNS.split(',').map(String::from);
    writer.write_record(columns.chain(report.counters.iter().cloned()).chain(parameters))?;
    let number = |value: f64| if value.is_finite() { value.to_string() } else { String::new() };
    let usage = |value: f64| if report.metric.is_counted() { String::new() } else { number(value) };
    for it in &report.outcomes {
        let mut record = vec![inert(&it.job.name)];
        record.extend([it.cost.mean(), it.cost.deviation(), it.cost.median()].map(number));
        record.extend([it.mean(|run| run.user), it.mean(|run| run.system)].map(usage));
        record.extend([it.cost.quantile(0.0), it.cost.quantile(1.0), it.cost.spread()].map(number));
        record.extend([it.runs.len().to_string(), usage(it.max_rss() as f64)]);
        record.extend(it.faults().into_iter().chain(it.switches()).map(usage));
        for comparison in it.comparisons() {
            record.extend(comparison.map_or([f64::NAN; 3], |it| [it.ratio, it.low, it.high]).map(number));
            record.push(comparison.map_or("", |it| it.verdict().name()).to_owned());
        }
        record.extend(
            (0..report.counters.len()).map(|counter| it.count(counter).map(number).unwrap_or_default()),
        );
        record.extend(it.job.parameters.iter().map(|(_, value)| inert(value)));
        writer.write_record(record)?;
    }
    writer.flush()
}

/// Text that a spreadsheet does not take for a formula.
fn inert(text: &str) -> String {
    let formula = text.trim_start().starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err();
    format!("{}{}", if formula { "'" } else { "" }, printable(text))
}

/// Writes a table, and the warnings under it.
pub fn markdown(report: &Report, mut output: impl Write) -> io::Result<()> {
    let titles = ["Against the first", "Against the baseline"];
    let used = |column: &usize| report.outcomes.iter().any(|it| it.comparisons()[*column].is_some());
    let columns: Vec<_> = (0..titles.len()).filter(used).collect();
    let headings: String = columns.iter().map(|&column| format!(" {} |", titles[column])).collect();
    let (metric, alignments) = (report.metric, ":---|".repeat(columns.len()));
    if metric.is_counted() {
        writeln!(output, "| Command | Median {} | Min | Max |{headings}", metric.name())?;
        writeln!(output, "|:---|---:|---:|---:|{alignments}")?;
    } else {
        writeln!(output, "| Command | Median | Min | Max | Memory |{headings}")?;
        writeln!(output, "|:---|---:|---:|---:|---:|{alignments}")?;
    }
    for it in &report.outcomes {
        let [median, spread, min, max] =
            [it.cost.median(), it.cost.spread(), it.cost.quantile(0.0), it.cost.quantile(1.0)]
                .map(|value| cost(value, metric));
        write!(output, "| {} | {median} ± {spread} | {min} | {max} |", escaped(&it.job.name))?;
        if !metric.is_counted() {
            write!(output, " {} |", quantity(it.max_rss(), &Unit::Bytes))?;
        }
        for &column in &columns {
            let judged =
                |it: Comparison| format!("{}: {:.3}× ({})", it.verdict().name(), it.ratio, interval(it));
            write!(output, " {} |", it.comparisons()[column].map(judged).unwrap_or_default())?;
        }
        writeln!(output)?;
    }
    for (it, grown) in report.outcomes.iter().filter_map(|it| Some((it, it.culprits()?))) {
        writeln!(output, "\n| Grew in {} | By | To |\n|:---|---:|---:|", escaped(&it.job.name))?;
        for (name, change) in grown {
            writeln!(output, "| {} | +{} | {} |", escaped(name), count(change.size()), count(change.after))?;
        }
    }
    report.notes.iter().try_for_each(|note| writeln!(output, "\n> {}", escaped(note)))
}

/// Text in which nothing is markup. A code span would not do: in a table it cannot hold `\|`.
fn escaped(text: &str) -> String {
    let escape =
        |character| "\\`*_[]<>|~&$@#:".contains(character).then_some('\\').into_iter().chain([character]);
    printable(text).chars().flat_map(escape).collect()
}
