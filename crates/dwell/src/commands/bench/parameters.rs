//! The flags that give a parameter its values.

use anyhow::{Context, Result, ensure};
use dwell_bench::MOST_JOBS;

/// A scan counts in units of its last decimal place, so that no step is rounded.
const MOST_DECIMALS: usize = 9;

#[derive(clap::Args)]
#[group(conflicts_with = "asm")]
pub struct Parameters {
    /// Put each of the comma-separated values in place of {NAME}
    #[arg(short = 'L', long, num_args = 2, value_names = ["NAME", "VALUES"], allow_hyphen_values = true)]
    parameter_list: Vec<String>,
    /// Put each number from MIN to MAX in place of {NAME}
    #[arg(short = 'P', long, num_args = 3, value_names = ["NAME", "MIN", "MAX"], allow_negative_numbers = true)]
    parameter_scan: Vec<String>,
    /// The step of --parameter-scan [default: 1]
    #[arg(short = 'D', long, value_name = "DELTA", requires = "parameter_scan")]
    parameter_step_size: Option<String>,
}

impl Parameters {
    /// Each parameter's name and values.
    pub fn values(&self) -> Result<Vec<(String, Vec<String>)>> {
        let step = self.parameter_step_size.as_deref().unwrap_or("1");
        let lists = self.parameter_list.chunks(2).map(|it| Ok((it[0].clone(), list(&it[1]))));
        let scans =
            self.parameter_scan.chunks(3).map(|it| Ok((it[0].clone(), scan([&it[1], &it[2], step])?)));
        lists.chain(scans).collect()
    }
}

fn list(text: &str) -> Vec<String> {
    // No argument can hold a NUL, so it can stand in for a comma that is part of a value.
    text.replace("\\,", "\0").split(',').map(|it| it.replace('\0', ",")).collect()
}

/// The numbers from the first up to the second, in steps of the third.
fn scan(texts: [&str; 3]) -> Result<Vec<String>> {
    let parts = texts.map(|text| text.split_once('.').unwrap_or((text, "")));
    let decimals = parts.iter().map(|(_, fraction)| fraction.len()).max().unwrap_or(0);
    ensure!(decimals <= MOST_DECIMALS, "--parameter-scan takes at most {MOST_DECIMALS} decimals");
    let [first, last, step] = std::array::from_fn(|index| {
        let (whole, fraction) = parts[index];
        let units = format!("{whole}{fraction:0<decimals$}").parse::<i64>().map(i128::from);
        units.ok().with_context(|| {
            format!("--parameter-scan takes numbers such as 8 or 0.5, not `{}`", texts[index])
        })
    });
    let (first, last, step) = (first?, last?, step?);
    ensure!(
        first <= last && step > 0,
        "--parameter-scan counts upwards: MIN must not exceed MAX, and the step must exceed 0"
    );
    let count = (last - first) / step + 1;
    ensure!(
        count <= MOST_JOBS as i128,
        "--parameter-scan makes {count} values; dwell compares up to {MOST_JOBS} commands"
    );
    let one = 10u128.pow(decimals as u32);
    let spell = |units: i128| {
        let (sign, size) = (if units < 0 { "-" } else { "" }, units.unsigned_abs());
        let fraction = if decimals > 0 { format!(".{:0decimals$}", size % one) } else { String::new() };
        format!("{sign}{}{fraction}", size / one)
    };
    Ok((0..count).map(|index| spell(first + index * step)).collect())
}
