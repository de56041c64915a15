//! How often each instruction, jump and call of one binary ran: what the formats for optimizers are made of.

use std::collections::BTreeMap;
use std::path::Path;

use dwell_profile::{FunctionId, LocationId, Metric, MetricId, Module, ModuleId, Profile, Table};

use crate::{Error, Result};

/// The counts of one module, over all threads.
pub struct Executed<'p> {
    /// The module.
    pub module: &'p Module,
    /// By the address of their first byte.
    pub(crate) instructions: BTreeMap<u64, Instruction>,
}

/// One instruction that ran.
pub(crate) struct Instruction {
    /// The out-of-line function that it is in.
    pub function: FunctionId,
    pub executions: u64,
    pub mispredictions: u64,
    /// How often a function was entered here.
    pub entries: u64,
    /// How often it jumped to each address, or to another module.
    pub jumps: BTreeMap<Option<u64>, u64>,
    /// How often it called each function, and where that starts if it is in this module.
    pub calls: BTreeMap<(FunctionId, Option<u64>), u64>,
}

fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

/// The metric that counts executions, in a profile from `dwell count` or from callgrind.
pub(crate) fn executions(profile: &Profile) -> Option<MetricId> {
    profile.metrics.find(|metric| metric.exact && [Metric::INSTRUCTIONS, "Ir"].contains(&&*metric.name))
}

/// Each location with its value of a metric, where that is not 0.
fn counts(profile: &Profile, metric: Option<MetricId>) -> impl Iterator<Item = (LocationId, u64)> {
    let pairs = profile.samples.iter().zip(metric.map_or(&[][..], |metric| profile.samples.values(metric)));
    pairs
        .filter(|(_, value)| **value > 0)
        .map(|(sample, &value)| (profile.stacks[sample.stack].location, value))
}

impl<'p> Executed<'p> {
    /// The counts of `binary`, or else of the executable that ran most instructions.
    pub fn new(profile: &'p Profile, binary: Option<&Path>) -> Result<Self> {
        let metric = executions(profile).filter(|_| !profile.jumps.is_empty());
        let mut totals = profile.modules.map(|_| 0);
        for (id, value) in counts(profile, metric).filter(|&(id, _)| profile.locations[id].address != 0) {
            profile.locations[id].module.inspect(|&module| totals[module] += value);
        }
        if totals.iter().all(|&total| total == 0) {
            return Err(Error::new(
                "this format needs the count of each instruction and jump; use `dwell count`",
            ));
        }
        let module = choose(profile, &totals, binary)?;
        let mut executed = Self { module: &profile.modules[module], instructions: BTreeMap::new() };
        executed.gather(profile, module, metric);
        Ok(executed)
    }

    fn gather(&mut self, profile: &Profile, module: ModuleId, metric: Option<MetricId>) {
        let address =
            |id| Some(&profile.locations[id]).filter(|it| it.module == Some(module)).map(|it| it.address);
        for (id, value) in counts(profile, metric) {
            let Some(address) = address(id) else { continue };
            let (executions, mispredictions, entries, jumps, calls) = Default::default();
            let function = profile.locations[id].frames[0].function;
            let new = Instruction { function, executions, mispredictions, entries, jumps, calls };
            self.instructions.entry(address).or_insert(new).executions += value;
        }
        for (id, value) in counts(profile, profile.metric("branch-misses")) {
            self.at(address(id)).into_iter().for_each(|it| it.mispredictions += value);
        }
        let entered = profile.metric(Metric::CALLS);
        for (id, value) in counts(profile, entered) {
            self.at(address(id)).into_iter().for_each(|it| it.entries += value);
        }
        for jump in &profile.jumps {
            self.at(address(jump.from))
                .into_iter()
                .for_each(|it| add(it.jumps.entry(address(jump.to)).or_default(), jump.taken));
        }
        // A function starts where it was entered most, or else at its first instruction.
        let mut starts = profile.functions.map(|_| None);
        for (&address, instruction) in self.instructions.iter().rev() {
            let start = &mut starts[instruction.function];
            *start = start
                .filter(|&(_, entries)| entries > instruction.entries)
                .or(Some((address, instruction.entries)));
        }
        for arc in &profile.arcs {
            let start = starts[arc.callee].map(|(address, _)| address);
            self.at(address(arc.caller))
                .into_iter()
                .for_each(|it| add(it.calls.entry((arc.callee, start)).or_default(), arc.calls));
            self.at(start)
                .filter(|_| entered.is_none())
                .into_iter()
                .for_each(|it| add(&mut it.entries, arc.calls));
        }
    }

    /// The last instruction that starts at or before an address.
    fn at(&mut self, address: Option<u64>) -> Option<&mut Instruction> {
        self.instructions.range_mut(..=address?).next_back().map(|(_, instruction)| instruction)
    }
}

fn choose(profile: &Profile, totals: &Table<ModuleId, u64>, binary: Option<&Path>) -> Result<ModuleId> {
    let mut ran: Vec<_> = profile.modules.entries().filter(|&(id, _)| totals[id] > 0).collect();
    ran.sort_by_key(|&(id, _)| std::cmp::Reverse(totals[id]));
    let find = |wanted: &dyn Fn(&Module) -> bool| ran.iter().find(|(_, module)| wanted(module));
    let found = match binary {
        None => find(&|it| {
            !(it.name().starts_with('[') || it.name().ends_with(".so") || it.name().contains(".so."))
        }),
        Some(path) => {
            let real = path.canonicalize().unwrap_or(path.to_owned());
            let is_namesake = |it: &Module| Path::new(&it.path).file_name() == real.file_name();
            find(&|it| Path::new(&it.path) == real).or_else(|| find(&is_namesake))
        }
    };
    found.map(|&(id, _)| id).ok_or_else(|| {
        let names: Vec<_> = ran.iter().map(|(_, module)| module.name()).collect();
        let wanted = binary.map_or("an executable".into(), Path::to_string_lossy);
        Error::new(format!("nothing was counted in {wanted}; give --binary one of {}", names.join(", ")))
    })
}
