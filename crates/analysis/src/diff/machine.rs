//! What two profiles reveal about the machine, apart from the program.

use dwell_profile::{Activity, Location, Module, Profile, StackId};

use crate::{Gap, Measure};

/// How the names of the kernel's functions that zero new pages begin.
const CLEARING: [&str; 2] = ["clear_page", "clear_huge_page"];
/// Up to this share of the total, time spent zeroing pages may be the machine's doing.
const ERRATIC_SHARE: f64 = 0.1;
/// Waiting for a CPU is pointed out when it changed by this part of the larger total.
const NOTABLE_RUNNABLE: f64 = 0.05;

/// Whether the two ran the same command.
fn is_same_command([before, after]: [&Profile; 2]) -> bool {
    !after.run.command.is_empty() && before.run.command == after.run.command
}

/// Whether no module at the path of `module` in `before` is of another or an unknown build.
fn is_unchanged(module: &Module, before: &Profile) -> bool {
    let mut twins = before.modules.iter().filter(|twin| twin.path == module.path);
    twins.all(|twin| twin == module && (!module.build_id.is_empty() || module.path.starts_with('[')))
}

/// Whether the command is the same, and no module that both profiles have was rebuilt or lacks a build-id.
pub(super) fn is_rerun(profiles @ [before, after]: [&Profile; 2]) -> bool {
    is_same_command(profiles) && after.modules.iter().all(|module| is_unchanged(module, before))
}

/// The names of the modules whose code, and as far as is known whose work, is the same in both.
pub(super) fn unchanged_modules(profiles @ [before, after]: [&Profile; 2]) -> Vec<&str> {
    let unchanged =
        after.modules.iter().filter(|module| is_same_command(profiles) && is_unchanged(module, before));
    unchanged.map(Module::name).collect()
}

/// Both measures without the time spent zeroing pages, if there is some but not much.
///
/// In a virtual machine that includes the host's time for finding a page, which varies a hundredfold.
pub(super) fn steady<'p>(measures: [&Measure<'p>; 2]) -> Option<[Measure<'p>; 2]> {
    let clearing = measures.map(|Measure { profile, .. }| {
        let clears = |location: &Location| {
            let name = &profile.functions[location.innermost().function].name;
            location.module.is_some_and(|id| profile.modules[id].is_kernel())
                && CLEARING.iter().any(|start| name.starts_with(start))
        };
        profile.locations.map(clears)
    });
    if !clearing.iter().any(|locations| locations.contains(&true)) {
        return None;
    }
    let steady = [0, 1].map(|side| {
        measures[side].without(|id: StackId| clearing[side][measures[side].profile.stacks[id].location])
    });
    let is_slight = |side: usize| steady[side].total.fraction_of(measures[side].total) >= 1.0 - ERRATIC_SHARE;
    (is_slight(0) && is_slight(1)).then_some(steady)
}

/// Says so if waiting for a CPU accounts for a notable part of the difference.
pub(super) fn contention(measures: [&Measure; 2]) -> Option<Gap> {
    let [(before, old_total), (after, new_total)] = measures.map(|measure| {
        measure.samples().fold((0, 0), |(runnable, total), (sample, weight)| {
            let waits = measure.profile.states[sample.state].activity == Activity::Runnable;
            (runnable + if waits { weight.value } else { 0 }, total + weight.value)
        })
    });
    let is_mixed = before < old_total && after < new_total;
    let is_notable = before.abs_diff(after) as f64 > NOTABLE_RUNNABLE * old_total.max(new_total) as f64;
    let side = if after > before { "later" } else { "earlier" };
    (is_mixed && is_notable).then(|| {
        Gap::general(format!("The {side} run waited longer for a CPU; --metric cpu leaves that out."))
    })
}
