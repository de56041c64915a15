//! Reads any bytes as dwell does. The seeds decide which reader is explored.

#![no_main]

use dwell_formats::{Input, NoSymbols};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(mut input) = Input::new(bytes) else { return };
    if dwell_perf_data::recognise(input.head()) {
        _ = dwell_perf_data::read(&mut input, None, &mut |_, _| None);
    } else {
        _ = dwell_formats::read(&mut input, &mut NoSymbols);
    }
});
