//! Other allocators, and those that cannot be seen.

use crate::exact::{assert_estimates, read};
use crate::lab::{Lab, Setting, eventually, expect_line, source, spawn};
use crate::succeeded;

const ALLOCATORS: [&str; 3] = ["libjemalloc.so.2", "libmimalloc.so.2", "libtcmalloc_minimal.so.4"];

#[track_caller]
fn assert_every_new(lab: &Lab, times: u64, context: &str) {
    let values = ["alloc-count", "alloc-bytes", "leaked-bytes"].map(|it| lab.values(it, ["every_new"])[0]);
    assert_eq!(values, [7, 2241, 77].map(|value| value * times), "{context}");
}

#[test]
#[ignore = "needs g++"]
fn every_form_of_new_counts_once_and_a_failed_one_stops_nothing() {
    let lab = Lab::new();
    lab.build("g++ -O0 -g", "heap.cpp", "new");
    lab.heap("./new fail");
    assert_every_new(&lab, 1, "");
    assert_eq!(lab.values("alloc-bytes", ["after_failure"]), [4321]);
    assert_eq!(
        lab.report("--limit 0 --metric alloc-bytes").sum("self", |name| name.contains("allocator_traits")),
        0.0
    );
}

#[test]
#[ignore = "needs g++"]
fn cpp_plugins_of_a_c_program_keep_their_names_at_one_address() {
    let lab = Lab::with("heap");
    for name in ["one", "two"] {
        lab.build(
            &format!("g++ -O2 -shared -fPIC -DPLUGIN={name} -fno-optimize-sibling-calls"),
            "heap.cpp",
            &format!("{name}.so"),
        );
    }
    lab.heap("./heap plugins ./one.so one ./two.so two ./one.so one");
    // The C++ library turns the request for no bytes into one for a byte.
    let values = ["one;every_new", "two;every_new"].map(|path| lab.on_path("alloc-bytes", path));
    assert_eq!(values, [2 * 2242, 2242]);
}

#[test]
fn the_program_finds_no_allocator_that_it_does_not_have() {
    Lab::with("heap").heap("./heap probe");
}

#[test]
#[ignore = "needs g++, libjemalloc2, libmimalloc2.0 and libtcmalloc-minimal4"]
fn other_allocators_give_the_same_figures_preloaded_or_linked() {
    let lab = Lab::with("heap");
    lab.build("g++ -O2", "heap.cpp", "new");
    for library in ALLOCATORS {
        let preloaded = |arguments| {
            let said = succeeded(
                &lab.heap_command(Setting::Plain, arguments).env("LD_PRELOAD", library).output().unwrap(),
            );
            assert!(!said.contains("cannot be preloaded") && !said.contains("mapped"), "{library}: {said}");
        };
        preloaded("./heap known");
        lab.assert_known(library);
        preloaded("./new");
        assert_every_new(&lab, 1, library);
        preloaded("--sample 2K ./heap mixture");
        assert_estimates(&lab, library);
        lab.heap(&format!("env LD_PRELOAD={library} ./heap known"));
        lab.assert_known(library);
        lab.build(&format!("g++ -O2 -Wl,--no-as-needed -l:{library}"), "heap.cpp", "linked");
        lab.heap("./linked");
        assert_every_new(&lab, 1, library);
    }
}

#[test]
#[ignore = "needs musl-tools"]
fn musl_gives_the_same_counts() {
    let lab = Lab::new();
    std::fs::write(
        lab.path("small.c"),
        "#include <stdlib.h>\nint main() { free(malloc(7)); return !calloc(3, 10); }",
    )
    .unwrap();
    lab.shell("musl-gcc -O0 small.c -o small");
    lab.heap("./small");
    assert_eq!(["alloc-bytes", "leaked-bytes"].map(|it| lab.values(it, ["main"])), [[37], [30]]);
}

#[test]
fn a_linked_in_allocator_is_pointed_out_and_its_mappings_are_shown() {
    let lab = Lab::new();
    lab.build(&format!("cc -O2 '{}'", source("own_malloc.c").display()), "heap.c", "heap");
    assert!(lab.heap("-q ./heap executed").contains("linked into the program was not seen"));
    assert_eq!(lab.report("").sum("inclusive", |name| name == "after_exec"), 300_016.0);
}

#[test]
fn a_static_program_is_pointed_out_and_its_sizes_are_shown() {
    let lab = Lab::new();
    lab.build("cc -O2 -static", "heap.c", "heap");
    assert!(lab.heap("./heap known").contains("The allocator of heap was not seen"));
    for command in ["./heap both", "env ./heap both"] {
        let mut dwell = spawn(&mut lab.heap_command(Setting::Plain, command));
        expect_line(&mut dwell, "ready");
        let last = || read(&lab).and_then(|mut profile| profile.memory.pop());
        eventually(|| last().is_some_and(|it| it.resident > 200_000_000 && it.mapped > 200_000_000));
        assert!(succeeded(&dwell.wait_with_output().unwrap()).contains("The allocator of heap was not seen"));
        assert!(lab.values("mapped-bytes", ["[unseen]"])[0] > 200_000_000);
    }
}
