//! `dwell push`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use dwell_analysis::Measure;
use dwell_fleet::{Access, Dating, Naming, Server};
use dwell_render::numbers;

use crate::input::{self, Binaries, DEFAULT_FILE};
use crate::output;

/// Send a profile to Grafana Pyroscope
#[derive(clap::Args)]
#[command(after_help = "DWELL_PUSH_TOKEN holds a bearer token, or with DWELL_PUSH_USER a password. \
                        DWELL_PUSH_TENANT names the tenant.\n\n\
                        Example:\n  dwell push --url http://localhost:4040 --service checkout --label env=prod")]
pub struct Args {
    /// The profile to send, in any format, or - for standard input
    #[arg(default_value = DEFAULT_FILE)]
    file: PathBuf,
    /// The server
    #[arg(long)]
    url: String,
    /// The service to file it under [default: the program's name]
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// Add this label
    #[arg(long, value_name = "KEY=VALUE", value_parser = input::label)]
    label: Vec<(String, String)>,
    /// Send only this metric [default: all]
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    metric: Vec<String>,
    /// Date the profile now, because Pyroscope refuses one that is over an hour old
    #[arg(long)]
    now: bool,
    #[command(flatten)]
    binaries: Binaries,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let server = Server::new(&args.url, Access::from_environment())?;
    let profile = input::read(&args.file, &args.binaries.0)?;
    args.metric.iter().try_for_each(|name| Measure::named(&profile, Some(name)).map(drop))?;
    let is_wanted = |&id: &_| args.metric.is_empty() || args.metric.contains(&profile.metrics[id].name);
    let metrics: Vec<_> = profile.metrics.ids().filter(is_wanted).collect();
    // The server has no place for it, and the user must still learn that a file was damaged.
    profile.notes.iter().filter(|note| note.about.is_none()).for_each(|note| output::say(&note.text));
    let naming = Naming { service: args.service.clone(), labels: args.label.clone() };
    let dating = if args.now { Dating::Now } else { Dating::Recorded };
    let sent = dwell_fleet::push(&profile, &metrics, &naming, dating, &server)
        .with_context(|| format!("cannot push {}", args.file.display()))?;
    output::say(&format!(
        "pushed {} to {} in {}",
        args.file.display(),
        server.url(),
        numbers::counted(sent as u64, "request")
    ));
    Ok(ExitCode::SUCCESS)
}
