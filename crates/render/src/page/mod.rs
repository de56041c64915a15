//! The whole profile as one HTML file that needs no network and no server.
//!
//! This side prepares what does not depend on the page's filters: names, listings, source excerpts, the
//! graph's layout and the comparison. The scripts in `page/` sum the samples. `page/data.js` describes the
//! data that passes between the two. It is compressed and in base64, so no name can be taken for markup.

mod code;
mod columns;
mod comparison;
mod facts;
mod graph;
mod script;

use std::io::{self, Write};
use std::panic::resume_unwind;
use std::thread;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use dwell_analysis::Measure;
use dwell_analysis::source::Sources;
use dwell_profile::{Code, FileId, Id, Instruction, MetricId, Profile};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use self::code::{Excerpts, Listings};
use self::columns::Tree;
use crate::names::printable;

const STYLE: &str = concat!(
    include_str!("../../page/style/theme.css"),
    include_str!("../../page/style/shell.css"),
    include_str!("../../page/style/views.css"),
    include_str!("../../page/style/memory.css"),
);

/// Higher levels are much slower on columns of numbers, and save little.
const COMPRESSION_LEVEL: u32 = 4;

/// Each holds sums as large as the stack tree.
const MOST_WORKERS: usize = 4;

/// A page under construction.
pub struct Page<'p> {
    profile: &'p Profile,
    first_metric: MetricId,
    filters: String,
    tree: Tree,
    listings: Listings,
    excerpts: Excerpts,
    comparison: Value,
}

impl<'p> Page<'p> {
    /// A page that opens on the metric of `measure`. `filters` are the flags that narrowed its profile,
    /// and `decode` is the disassembler.
    pub fn new(
        measure: &Measure<'p>,
        filters: String,
        decode: impl Fn(&Code) -> Vec<Instruction>,
    ) -> io::Result<Self> {
        let profile = measure.profile;
        let tree = Tree::new(profile)?;
        let listings = Listings::new(profile, &tree.sampled, decode);
        let excerpts = Excerpts::new(profile, &tree.sampled, &listings);
        Ok(Self {
            profile,
            first_metric: measure.metric,
            filters,
            tree,
            listings,
            excerpts,
            comparison: Value::Null,
        })
    }

    /// The source files that the page would quote.
    pub fn files(&self) -> impl Iterator<Item = FileId> {
        self.excerpts.files()
    }

    /// Adds the comparison with an older profile, which the page calls `name`.
    pub fn compare(&mut self, name: &str, base: &Profile) -> Result<(), dwell_analysis::Error> {
        self.comparison = comparison::describe(name, base, self.profile, self.first_metric)?;
        Ok(())
    }

    /// Writes the page. It holds source text only if there are `sources`.
    pub fn write(&self, sources: Option<&Sources>, mut output: impl Write) -> io::Result<()> {
        let profile = self.profile;
        let (metrics, columns) = thread::scope(|scope| {
            let columns = scope.spawn(|| pack(&columns::encode(profile, &self.tree, &self.listings)));
            (describe_metrics(profile), columns.join().unwrap_or_else(|panic| resume_unwind(panic)))
        });
        let mut data = facts::describe(profile);
        data["metrics"] = metrics;
        data["filters"] = json!(printable(&self.filters));
        data["firstMetric"] = json!(self.first_metric.index());
        data["listings"] = self.listings.describe();
        data["source"] = self.excerpts.describe(profile, sources);
        data["comparison"] = self.comparison.clone();
        let (tables, columns) = (pack(&serde_json::to_vec(&data)?)?, columns?);

        let script = script::link();
        let [script_hash, style_hash] =
            [script.as_str(), STYLE].map(|text| BASE64.encode(Sha256::digest(text)));
        write!(
            output,
            include_str!("../../page/page.html"),
            script_hash = script_hash,
            style_hash = style_hash,
            style = STYLE,
            tables = tables,
            columns = columns,
            script = script,
        )
    }
}

/// Each metric takes a pass over all stacks or calls.
fn describe_metrics(profile: &Profile) -> Value {
    let metrics: Vec<_> = profile.metrics.ids().collect();
    in_parallel(&metrics, |&metric| facts::metric(&Measure::new(profile, metric))).into()
}

/// Does `work` on each item, shared out among the processors.
fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let workers = thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS);
    thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(workers).max(1));
        let workers: Vec<_> =
            shares.map(|share| scope.spawn(|| share.iter().map(&work).collect::<Vec<_>>())).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    })
}

/// Compresses in the one way that every browser can undo by itself.
fn pack(bytes: &[u8]) -> io::Result<String> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(COMPRESSION_LEVEL));
    encoder.write_all(bytes)?;
    Ok(BASE64.encode(encoder.finish()?))
}

/// An id as the scripts hold it: its position, or -1 for none.
fn position(id: Option<impl Id>) -> i64 {
    id.map_or(-1, |id| id.index() as i64)
}
