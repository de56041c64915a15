//! Numbers for people to read.

use dwell_analysis::diff::Change;
use dwell_analysis::{Share, Weight};
use dwell_profile::{Metric, Unit};

/// A value in its unit, to three significant digits where it is scaled.
pub fn quantity(value: u64, unit: &Unit) -> String {
    match unit {
        Unit::Nanoseconds => duration(value),
        Unit::Bytes => scaled(value, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"]),
        Unit::Count | Unit::Other(_) => count(value),
    }
}

/// A time such as `1.25 s` or `310 µs`.
pub fn duration(nanoseconds: u64) -> String {
    scaled(nanoseconds, 1000.0, &["ns", "µs", "ms", "s"])
}

fn scaled(value: u64, step: f64, units: &[&str]) -> String {
    let (mut amount, mut unit) = (value as f64, 0);
    while amount >= 999.5 && unit + 1 < units.len() {
        (amount, unit) = (amount / step, unit + 1);
    }
    let decimals = if unit == 0 { 0 } else { usize::from(amount < 99.95) + usize::from(amount < 9.995) };
    format!("{amount:.decimals$} {}", units[unit])
}

/// A whole number with commas between thousands.
pub fn count(value: u64) -> String {
    match value {
        0..1000 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1000), value % 1000),
    }
}

/// A whole number in at most four columns, such as `812` or `3.4M`.
pub fn compact(value: u64) -> String {
    let (mut amount, mut prefix) = (value as f64, "");
    for next in ["k", "M", "G", "T", "P", "E"] {
        if amount >= 999.5 {
            (amount, prefix) = (amount / 1000.0, next);
        }
    }
    format!("{amount:.*}{prefix}", usize::from(!prefix.is_empty() && amount < 9.95))
}

/// A number with its noun, such as `1 thread` or `2 processes`.
pub fn counted(value: u64, noun: &str) -> String {
    let plural = if noun.ends_with('s') { "es" } else { "s" };
    format!("{} {noun}{}", count(value), if value == 1 { "" } else { plural })
}

/// A fraction as a percentage with one decimal.
pub fn percent(fraction: f64) -> String {
    format!("{:.1}%", fraction * 100.0)
}

/// The interval of a share in percent, such as `28.1–33.0`.
pub fn interval(share: Share) -> String {
    format!("{:.1}–{:.1}", share.low * 100.0, share.high * 100.0)
}

/// A metric's total, such as `wall: 1.25 s`, and what to append to say how many samples it rests on.
pub(crate) fn total(metric: &Metric, total: Weight) -> (String, String) {
    let basis =
        if metric.exact { String::new() } else { format!(" in {}", counted(total.observations, "sample")) };
    (format!("{}: {}", crate::names::printable(&metric.name), quantity(total.value, &metric.unit)), basis)
}

/// A difference with its sign, such as `+310 ms`.
pub fn difference(change: Change, unit: &Unit) -> String {
    match change.size() {
        0 => "0".to_owned(),
        size => format!("{}{}", if change.after > change.before { '+' } else { '-' }, quantity(size, unit)),
    }
}

/// A difference as a part of what was there before, such as `+12%`, or `new` or `gone`.
pub fn relative(change: Change) -> String {
    match (change.before, change.after) {
        (0, 0) => String::new(),
        (0, _) => "new".to_owned(),
        (_, 0) => "gone".to_owned(),
        (before, after) => {
            let percent = (after as f64 / before as f64 - 1.0) * 100.0;
            let is_slight = change.significant && percent.abs() < 1.0;
            format!("{percent:+.*}%", if is_slight { 2 } else { 0 })
        }
    }
}

/// A change in words, such as `1.00 s → 1.50 s (+500 ms, +50%, beyond noise)`.
pub(crate) fn change(change: Change, unit: &Unit) -> String {
    let [before, after] = [change.before, change.after].map(|value| quantity(value, unit));
    let noise = if change.significant { "beyond" } else { "within" };
    format!("{before} → {after} ({}, {}, {noise} noise)", difference(change, unit), relative(change))
}

/// The same for a count that has no noise, such as `800 → 802 (+2, +0.25%)`.
pub(crate) fn exact_change(change: Change, unit: &Unit) -> String {
    let [before, after] = [change.before, change.after].map(|value| quantity(value, unit));
    match change.size() {
        0 => format!("{before} in both"),
        _ => format!("{before} → {after} ({}, {})", difference(change, unit), relative(change)),
    }
}

/// Bytes in hexadecimal, such as `48 89 e5`.
pub fn hex_bytes(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_round_into_the_next_unit() {
        assert_eq!(
            [999, 999_600, 12_345_678, 7_200_000_000_000].map(duration),
            ["999 ns", "1.00 ms", "12.3 ms", "7200 s"]
        );
        assert_eq!(quantity(3 << 20, &Unit::Bytes), "3.00 MiB");
        assert_eq!([999, 9_949, 999_600, u64::MAX].map(compact), ["999", "9.9k", "1.0M", "18E"]);
        assert_eq!(counted(1_002_003, "process"), "1,002,003 processes");
    }
}
