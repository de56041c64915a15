//! The profile argument and the filters that all reading commands share.

mod naming;
mod read;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use dwell_analysis::{Filter, Measure};
use dwell_profile::Profile;

pub use self::naming::Binaries;
pub use self::read::read;

/// Where a profile is written and read unless the user says otherwise.
pub const DEFAULT_FILE: &str = "profile.dwell";

/// One profile, filtered.
#[derive(clap::Args)]
pub struct Input {
    /// The profile to read, in any format, or - for standard input
    #[arg(default_value = DEFAULT_FILE)]
    pub file: PathBuf,
    #[command(flatten)]
    pub selection: Selection,
}

impl Input {
    /// Reads and filters the profile.
    pub fn load(&self) -> Result<Profile> {
        self.selection.load(&self.file)
    }

    /// The same for a view of one function, whose name other tools take in the place of the file.
    pub fn load_for(&self, function: Option<&str>) -> Result<Profile> {
        let word = self.file.to_string_lossy();
        if function.is_none() && word != "-" && !word.contains(['/', '.']) && !self.file.exists() {
            bail!("there is no file {word}; for a function, write `-f {word}`");
        }
        self.load()
    }
}

/// The metric and the filters.
#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Selection {
    /// What to measure, such as wall or cpu [default: the profile's first metric]
    #[arg(short, long, value_name = "NAME")]
    metric: Option<String>,
    /// Keep the threads with this id or name
    #[arg(long, value_name = "ID|NAME")]
    thread: Vec<String>,
    /// Keep the processes with this id or name
    #[arg(long, value_name = "ID|NAME")]
    process: Vec<String>,
    /// Keep the runs of a merged profile that have this label
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
    /// Keep running, runnable or waiting time, or the waits in one system call
    #[arg(long, value_delimiter = ',')]
    state: Vec<String>,
    /// Drop what came before this time, such as 1.5 or 200ms
    #[arg(long, value_name = "TIME", value_parser = nanoseconds)]
    from: Option<u64>,
    /// Drop what came after this time
    #[arg(long, value_name = "TIME", value_parser = nanoseconds)]
    to: Option<u64>,
    /// Keep the samples with this function on the stack (a name, part of one, or a regex)
    #[arg(long, value_name = "FUNCTION")]
    focus: Vec<String>,
    /// Drop the samples with this function on the stack
    #[arg(long, value_name = "FUNCTION")]
    ignore: Vec<String>,
    /// Remove this function, a library such as libc.so.6, or '[kernel]' from stacks; callers get its time
    #[arg(long, value_name = "FUNCTION")]
    hide: Vec<String>,
    /// Count inlined code as part of the function that it was inlined into
    #[arg(long)]
    no_inline: bool,
    #[command(flatten)]
    pub binaries: Binaries,
}

impl Selection {
    /// Reads the profile at `path` and filters it.
    pub fn load(&self, path: &Path) -> Result<Profile> {
        let filter = Filter {
            threads: self.thread.clone(),
            processes: self.process.clone(),
            labels: self.label.clone(),
            states: self.state.clone(),
            from: self.from,
            to: self.to,
            focus: self.focus.clone(),
            ignore: self.ignore.clone(),
            hide: self.hide.clone(),
            no_inline: self.no_inline,
            metric: self.metric.clone(),
        };
        Ok(filter.apply(read(path, &self.binaries.0)?)?)
    }

    /// The filters as they would be typed, for output that is read without its command line.
    pub fn flags(&self) -> String {
        let lists = [
            ("thread", &self.thread),
            ("process", &self.process),
            ("state", &self.state),
            ("focus", &self.focus),
            ("ignore", &self.ignore),
            ("hide", &self.hide),
        ];
        let named = lists
            .iter()
            .flat_map(|(flag, values)| values.iter().map(move |value| format!("--{flag} {value}")));
        let times = [("from", self.from), ("to", self.to)].into_iter().filter_map(|(flag, time)| {
            Some(format!("--{flag} {:?}", std::time::Duration::from_nanos(time?)))
        });
        named
            .chain(self.label.iter().map(|(key, value)| format!("--label {key}={value}")))
            .chain(times)
            .chain(self.no_inline.then(|| "--no-inline".to_owned()))
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// Sums the chosen metric.
    pub fn measure<'p>(&self, profile: &'p Profile) -> Result<Measure<'p>> {
        Ok(Measure::named(profile, self.metric.as_deref())?)
    }

    /// Sums the chosen metric, or else the first with whole stacks. `wanted` says what needs them.
    pub fn stacks<'p>(&self, profile: &'p Profile, wanted: &'static str) -> Result<Measure<'p>> {
        Ok(Measure::of_stacks(profile, self.metric.as_deref(), wanted)?)
    }

    /// Reads and filters an old and a new profile, side by side.
    pub fn load_pair(&self, [old, new]: [&Path; 2]) -> Result<[Profile; 2]> {
        std::thread::scope(|scope| {
            let old = scope.spawn(|| self.load(old));
            let new = self.load(new);
            Ok([old.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, new?])
        })
    }
}

/// Sums the metric of `after` in the `old` profile, and returns both in order of time.
pub fn measure_pair<'p>(old: &'p Profile, after: Measure<'p>) -> Result<[Measure<'p>; 2]> {
    Ok([Measure::named(old, Some(&after.metric().name)).context("in the old profile")?, after])
}

/// Parses the path of a folder that exists.
pub fn folder(text: &str) -> Result<PathBuf> {
    ensure!(Path::new(text).is_dir(), "there is no such folder");
    Ok(text.into())
}

/// Parses `KEY=VALUE`.
pub fn label(text: &str) -> Result<(String, String)> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).context("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// Parses a time such as `200ms` or `1m30s`. A bare number is seconds.
pub fn nanoseconds(text: &str) -> Result<u64> {
    let duration = match text.parse() {
        Ok(seconds) => std::time::Duration::try_from_secs_f64(seconds)?,
        Err(_) => humantime::parse_duration(text)?,
    };
    u64::try_from(duration.as_nanos()).context("that is too long")
}

/// Parses a percentage such as `0.5` or `2%` into a fraction.
pub fn percentage(text: &str) -> Result<f64> {
    let number: f64 = text.trim_end_matches('%').parse()?;
    if !(0.0..=100.0).contains(&number) {
        bail!("it must be from 0 to 100");
    }
    Ok(number / 100.0)
}
