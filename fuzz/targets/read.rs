//! Reads any bytes as dwell does, then analyses and exports them. The seeds decide which reader is explored.

#![no_main]

use std::io::sink;

use dwell_analysis::Measure;
use dwell_analysis::graph::{CallGraph, Pruning};
use dwell_analysis::report::{GroupBy, Report, SortBy};
use dwell_formats::{Input, NoSymbols, WriteOptions, callgrind, folded, pprof};
use dwell_profile::{Id, MetricId, Profile, file};

fn read(bytes: &[u8]) -> Option<Profile> {
    let mut input = Input::new(bytes).ok()?;
    if input.head().starts_with(&file::MAGIC) {
        file::read(input).ok()
    } else if dwell_perf_data::recognise(input.head()) {
        let profile = dwell_perf_data::read(&mut input, None, &mut |_, _| None).ok()?;
        profile.validate().unwrap();
        Some(profile)
    } else {
        dwell_formats::read(&mut input, &mut NoSymbols).ok()
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(profile) = read(bytes) else { return };
    let options = WriteOptions { metric: MetricId::new(0), binary: None };
    let measure = Measure::new(&profile, options.metric);
    for by in [GroupBy::Function, GroupBy::Line] {
        Report::new(&measure, by, SortBy::Own, Some(1));
    }
    _ = CallGraph::new(&measure, Pruning { max_nodes: 4, min_share: 0.0 });
    folded::write(&profile, options.metric, sink()).unwrap();
    callgrind::write(&profile, options, &mut sink()).unwrap();
    if pprof::check(&profile, options).is_ok() {
        pprof::write(&profile, options, &mut sink()).unwrap();
    }
});
