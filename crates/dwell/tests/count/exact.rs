//! The counts are those that follow from the program's text.

use serde_json::Value;

use crate::lab::{Lab, text};
use crate::{METHODS, here, spun};

/// Runs a case of `known.c` by both methods.
fn check(case: &str, assertions: impl Fn(&Lab)) {
    let lab = Lab::known();
    for method in METHODS {
        lab.count(&format!("{method} ./known {case}"));
        assertions(&lab);
    }
}

#[test]
fn instructions_and_calls_are_exact() {
    check("calls 1000", |lab| {
        assert_eq!(lab.own(["call_often", "nothing"]), [3003, 1000]);
        assert_eq!(lab.inclusive(["call_often", "nothing"]), [4003, 1000]);
        assert_eq!(lab.calls(["main", "call_often", "nothing"]), [1, 1, 1000]);
    });
}

#[test]
fn recursion_counts_once_however_deep() {
    check("recursion", |lab| {
        assert_eq!(lab.calls(["fibonacci", "even", "odd"]), [21_891, 51, 50]);
        let [fibonacci, even, odd] = lab.own(["fibonacci", "even", "odd"]);
        assert_eq!(lab.inclusive(["fibonacci", "even"]), [fibonacci, even + odd + spun(500)]);
    });
}

#[test]
fn a_jump_between_functions_is_a_call_that_ends_with_its_target() {
    check("jumps", |lab| {
        let functions = ["jump_first", "jump_second", "inside"];
        assert_eq!(lab.calls(functions), [1, 1, 1]);
        assert_eq!(lab.inclusive(functions), [3, 2, 0].map(|own| own + spun(1000)));
    });
}

/// Asserts that `function` holds all of `inside`, and none of the far larger `after`.
#[track_caller]
fn assert_left(lab: &Lab, function: &str, inside: u64, one_after: u64) {
    let [total, found] = lab.inclusive([function, "inside"]);
    assert_eq!(found, inside);
    assert!((inside..one_after).contains(&total), "{function} has {total}");
}

#[test]
fn longjmp_ends_the_calls_that_it_leaves() {
    check("longjmp", |lab| {
        assert_eq!(lab.calls(["descend", "after"]), [510, 10]);
        assert_left(lab, "descend", 10 * spun(1000), spun(100_000));
    });
}

#[test]
fn a_coroutine_is_not_charged_while_it_is_suspended() {
    check("swapcontext", |lab| {
        assert_left(lab, "coroutine", 10 * spun(1000), spun(100_000));
        assert!(lab.inclusive(["main"])[0] > 10 * spun(100_000));
    });
}

#[test]
fn a_signal_handler_ends_at_its_return() {
    check("signal", |lab| {
        assert_eq!(lab.calls(["handler"]), [1]);
        assert_left(lab, "handler", spun(1000), spun(100_000));
    });
}

#[test]
fn an_instruction_that_faults_is_not_counted_and_those_before_it_are() {
    check("fault", |lab| assert_eq!(lab.own(["stumble"]), [5 + 5 + 3]));
}

#[test]
fn a_function_that_is_preempted_at_its_start_and_resumed_by_another_thread_is_called_once() {
    check("migrate", |lab| assert_eq!(lab.calls(["load", "step_aside"]), [1, 2]));
}

#[test]
#[ignore = "needs g++"]
fn an_exception_ends_the_calls_that_it_leaves() {
    let lab = Lab::new();
    lab.shell(&format!("g++ -w -O2 '{}' -o rethrow", here("programs/rethrow.cpp").display()));
    for method in METHODS {
        assert_eq!(text(&lab.try_count(&format!("{method} ./rethrow")).stdout), "thrown\n".repeat(10));
        assert_eq!(lab.calls(["thrower", "rethrower", "after"]), [10; 3]);
        assert_left(&lab, "rethrower", 10 * spun(1000), spun(1_000_000));
    }
}

#[test]
fn threads_and_children_are_counted() {
    check("family", |lab| {
        assert_eq!(lab.own(["spin"]), [spun(100_000) + spun(20_000) + spun(3000) + spun(400)]);
        assert_eq!(lab.calls(["spin", "worker"]), [4, 1]);
    });
}

#[test]
fn annotate_gives_executions_and_taken_branches() {
    check("branches", |lab| {
        let listing: Value = serde_json::from_str(&lab.shell("./dwell annotate --json -f quarter")).unwrap();
        let column = |key: &str| -> Vec<_> {
            listing["instructions"].as_array().unwrap().iter().map(|it| it[key].as_u64()).collect()
        };
        assert_eq!(column("self"), [1000, 1000, 750, 1000, 1000, 1].map(Some));
        assert_eq!(column("taken"), [None, Some(250), None, None, Some(999), None]);
    });
}

#[test]
fn a_sweep_misses_every_time_only_if_it_outgrows_the_cache() {
    let lab = Lab::known();
    let sweeps = ["sweep_large", "sweep_small"];
    lab.count("--cache ./known caches");
    // After the large sweep, its `ret` misses too.
    assert_eq!(lab.column("d1-misses", "self", sweeps), [10 * 1025, 256]);
    assert_eq!(lab.column("ll-misses", "self", ["sweep_small"]), [256]);
    assert_eq!(lab.column("data-reads", "self", sweeps), [10 * 1025, 10 * 257]);
    lab.count("--d1 128K,8,64 ./known caches");
    assert_eq!(lab.column("d1-misses", "self", sweeps), [1024, 256]);
}

#[test]
fn within_counts_only_one_functions_calls() {
    let lab = Lab::known();
    lab.count("--within wanted ./known within");
    assert_eq!(lab.own(["spin", "main"]), [2 * spun(100), 0]);
    assert_eq!(lab.calls(["wanted", "spin"]), [2, 2]);
    assert!(
        text(&lab.try_count("--within absent ./known within").stderr).contains("no function called absent")
    );
}

#[test]
fn a_program_can_resume_and_pause_its_own_counting() {
    let lab = Lab::known();
    lab.count("--paused ./known pause");
    assert_eq!(lab.own(["before", "inside", "after"]), [0, spun(100), 0]);
}

#[test]
fn a_deterministic_program_gives_the_same_counts_every_time() {
    let lab = Lab::new();
    lab.shell("seq 5000 | rev > lines");
    for method in METHODS {
        let totals = [(); 3].map(|()| {
            lab.count(&format!("{method} gzip -c lines"));
            lab.report("").0["metrics"].clone()
        });
        assert!(totals[0] == totals[1] && totals[1] == totals[2], "{totals:#?}");
    }
}

#[test]
fn a_programs_addresses_do_not_depend_on_the_age_of_its_binary() {
    let (lab, source) = (Lab::new(), here("programs/addresses.c"));
    for padding in [100_000, 3_000_000] {
        lab.shell(&format!("cc -DPADDING={padding} '{}' -o app", source.display()));
        let addresses = |age: &str| lab.shell(&format!("touch -d '{age}' app; ./dwell count -q ./app"));
        assert_eq!(addresses("now"), addresses("1 hour ago"), "{padding}");
    }
}

#[test]
#[ignore = "needs valgrind"]
fn totals_agree_with_callgrind() {
    let lab = Lab::new();
    lab.shell("seq 100000 | rev > lines");
    lab.shell(
        "valgrind -q --tool=callgrind --cache-sim=yes --I1=32768,8,64 --D1=32768,8,64 --LL=8388608,16,64 \
         --callgrind-out-file=peer gzip -c lines > /dev/null",
    );
    lab.count("--cache gzip -c lines");
    for (metric, events, tolerance) in [("instructions", "Ir", 0.01), ("d1-misses", "D1mr D1mw", 0.05)] {
        let total =
            |file: &str, metric: &str| lab.report(&format!("{file} --metric {metric}")).number("total");
        let (own, peer) =
            (total("", metric), events.split(' ').map(|event| total("peer", event)).sum::<f64>());
        assert!((own / peer - 1.0).abs() < tolerance, "{metric}: {own} against {peer}");
    }
}
