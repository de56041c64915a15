//! Public files from other tools, against the figures that each format's reference tool gives.
//!
//! `DWELL_CORPUS` names a folder that holds the files and `EXPECTED.tsv`. Its columns are the file, the metric,
//! the unit, the total, the function with the most self cost, and that cost. In the fifth, `a || b` is a tie,
//! `dso:` a module, and `-` unknown.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use crate::lab::{Lab, Report, Setting, text};
use crate::mutations::assert_survives_mutation;

struct Row {
    file: PathBuf,
    metric: String,
    unit: String,
    total: f64,
    top: Option<(String, f64)>,
}

fn rows() -> Vec<Row> {
    let folder = std::env::var_os("DWELL_CORPUS").expect("set DWELL_CORPUS to the folder of EXPECTED.tsv");
    let table = fs::read_to_string(Path::new(&folder).join("EXPECTED.tsv")).unwrap();
    let rows = table.lines().skip(1).map(|line| {
        let cells: Vec<_> = line.split('\t').collect();
        let top = cells[5].parse().ok().map(|value| (cells[4].to_owned(), value));
        let (metric, unit) = (cells[1].to_owned(), cells[2].to_owned());
        Row { file: Path::new(&folder).join(cells[0]), metric, unit, total: cells[3].parse().unwrap(), top }
    });
    let rows: Vec<_> = rows.collect();
    assert!(!rows.is_empty());
    rows
}

impl Row {
    fn format(&self) -> &str {
        self.file.parent().and_then(Path::file_name).and_then(|name| name.to_str()).unwrap()
    }

    /// dwell's name for the metric, or none for the default one.
    fn dwell_metric(&self) -> Option<&str> {
        match (self.format(), &*self.metric) {
            ("speedscope" | "massif", _) | ("gprof", "self") | ("perf-script", "weight") => None,
            ("hprof", "cpu time") => Some("listed-share"),
            ("jfr", "jdk.ExecutionSample") => Some("samples"),
            ("jfr", "profiler.Malloc") => Some("malloc-bytes"),
            ("jfr", "profiler.WallClockSample") => Some("wall-samples"),
            (_, name) => Some(name),
        }
    }

    /// How many of dwell's unit make one of the table's, if they are of one kind.
    fn scale(&self, unit: &str) -> Option<f64> {
        match (&*self.unit, unit) {
            ("seconds", "ns") => Some(1e9),
            ("percent", "0.01%") => Some(1e2),
            ("unspecified", "thousandths") => Some(1e3),
            ("nanoseconds" | "period", "ns") | ("bytes", "bytes") => Some(1.0),
            ("count" | "events" | "samples" | "period" | "none" | "unspecified", "count") => Some(1.0),
            _ => None,
        }
    }

    fn check(&self, lab: &Lab) -> Result<(), String> {
        let by_module = self.top.as_ref().is_some_and(|(names, _)| names.starts_with("dso:"));
        let read = |metric: Option<&str>| {
            let mut command = lab.command(Setting::Plain, "./dwell report --json --by");
            command.arg(if by_module { "module" } else { "function" }).arg(&self.file);
            let output = command.args(metric.iter().flat_map(|name| ["--metric", name])).output().unwrap();
            serde_json::from_slice(&output.stdout).map(Report).map_err(|_| text(&output.stderr))
        };
        let mut report = read(self.dwell_metric())?;
        if self.unit == "samples" && self.format() == "perf-data" {
            report = count_samples(report, read(Some("samples"))?);
        }
        let unit = report.0["unit"].as_str().unwrap();
        let scale = self.scale(unit).ok_or(format!("the unit is {unit}"))?;
        if report.number("total") != (self.total * scale).round() {
            return Err(format!("the total is {}", report.number("total")));
        }
        // A gmon.out has no names without its program, which the corpus lacks.
        let nameless = self.file.to_string_lossy().ends_with("gmon.out");
        let Some((names, value)) = self.top.as_ref().filter(|_| !nameless) else { return Ok(()) };
        let mut sums = HashMap::<_, f64>::new();
        for row in report.rows() {
            *sums.entry(row["name"].as_str().unwrap()).or_default() += row["self"].as_f64().unwrap();
        }
        let most = sums.values().copied().fold(0.0, f64::max);
        let found: BTreeSet<_> =
            sums.into_iter().filter(|&(_, sum)| sum == most).map(|(name, _)| name).collect();
        let expected = names.split(" || ").map(|name| name.trim_start_matches("dso:"));
        let agrees = most == (value * scale).round() && found == expected.collect();
        if agrees { Ok(()) } else { Err(format!("the top is {found:?} with {most}")) }
    }
}

/// The report of one of perf's events in samples, not periods. The files with several events have no stacks.
fn count_samples(Report(mut event): Report, all: Report) -> Report {
    if event["samples"] == all.0["total"] {
        return all;
    }
    (event["total"], event["unit"]) = (event["samples"].clone(), "count".into());
    event["rows"].as_array_mut().unwrap().iter_mut().for_each(|row| row["self"] = row["samples"].clone());
    Report(event)
}

#[test]
#[ignore = "needs the corpus"]
fn the_corpus_gives_its_expected_totals_and_top_functions() {
    let lab = Lab::new();
    let describe = |row: &Row| {
        Some(format!("{} ({} {}): {}", row.file.display(), row.metric, row.unit, row.check(&lab).err()?))
    };
    let faults: Vec<_> = rows().iter().filter_map(describe).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
#[ignore = "needs the corpus"]
fn every_reader_survives_changed_files_of_the_corpus() {
    for file in rows().into_iter().map(|row| row.file).collect::<BTreeSet<_>>() {
        assert_survives_mutation(&file.to_string_lossy(), &fs::read(&file).unwrap(), 15);
    }
}
