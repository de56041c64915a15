//! The shared filters, and how names are matched.

use dwell_analysis::focus::{self, Focus};
use dwell_analysis::report::GroupBy;
use dwell_analysis::{Error, Filter};
use dwell_profile::{Activity, FunctionId, Id, Module, Process, Profile, State, Thread};

use crate::made_up::{MadeUp, profile};
use crate::residency::{measure, rows};

fn list(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.to_owned()).collect()
}

fn filtered(profile: &Profile, filter: Filter) -> Vec<String> {
    let profile = filter.apply(profile.clone()).unwrap();
    profile.validate().unwrap();
    rows(&profile, GroupBy::Function)
}

#[test]
fn hiding_a_pool_merges_its_frames_away_and_keeps_the_total() {
    let profile = profile(&[
        ("pool::run > work", 4),
        ("pool::run > pool::steal > work ~ pool::poll", 3),
        ("pool::idle", 2),
    ]);
    assert_eq!(
        filtered(&profile, Filter { hide: list(&["pool::"]), ..Filter::default() }),
        ["work 7 7", "[hidden] 2 2"]
    );
}

#[test]
fn a_librarys_name_stands_for_all_its_functions_and_the_programs_does_not() {
    let mut profile = profile(&[("main > deflate", 3), ("main > append", 1)]);
    let module = Some(profile.modules.push(Module { path: "/lib/libz.so.1".into(), build_id: Vec::new() }));
    profile.functions.iter_mut().find(|function| function.name == "deflate").unwrap().module = module;
    let hide = |name| filtered(&profile, Filter { hide: list(&[name]), ..Filter::default() });
    assert_eq!(hide("libz.so.1"), ["main 4 3", "append 1 1"]);
    assert_eq!(hide("app"), ["main 4 1", "deflate 3 3"]);
}

#[test]
fn focus_keeps_and_ignore_drops_whole_samples() {
    let profile = profile(&[("main > a > leaf", 1), ("main > b ~ inner > leaf", 2), ("main > b", 4)]);
    let focus = Filter { focus: list(&["leaf"]), ..Filter::default() };
    assert_eq!(
        filtered(&profile, Filter { ignore: list(&["inner"]), ..focus.clone() }),
        ["leaf 1 1", "main 1 0", "a 1 0"]
    );
    assert_eq!(
        filtered(&profile, Filter { no_inline: true, ..focus }),
        ["leaf 3 3", "main 3 0", "b 2 0", "a 1 0"]
    );
}

#[test]
fn a_range_of_time_takes_its_part_of_a_long_sample() {
    let profile = profile(&[("first", 100), ("second", 100), ("third", 100)]);
    let range = |from, to| Filter { from: Some(from), to: Some(to), ..Filter::default() };
    assert_eq!(filtered(&profile, range(70, 200)), ["second 100 100", "first 30 30"]);
    assert_eq!(range(5, 5).apply(profile).unwrap_err(), Error::EmptyRange);
}

#[test]
fn threads_processes_and_states_are_chosen_by_id_or_name() {
    let mut made_up = MadeUp::new();
    made_up.add("compute", 5, 1);
    let tables = &mut made_up.builder.profile;
    let process = tables.processes.push(Process { pid: 20, name: "child".into(), labels: Vec::new() });
    made_up.thread = tables.threads.push(Thread { process, tid: 21, name: "worker-1".into() });
    made_up.state = State { activity: Activity::Waiting, call: Some("futex".into()) };
    made_up.add("lock", 3, 1);
    let profile = made_up.finish();
    for filter in [
        Filter { threads: list(&["21"]), ..Filter::default() },
        Filter { threads: list(&["worker"]), ..Filter::default() },
        Filter { processes: list(&["child"]), ..Filter::default() },
        Filter { states: list(&["waiting"]), ..Filter::default() },
        Filter { states: list(&["futex"]), ..Filter::default() },
    ] {
        assert_eq!(filtered(&profile, filter), ["lock 3 3"]);
    }
    let misspelt = Filter { states: list(&["wating"]), ..Filter::default() }.apply(profile).unwrap_err();
    assert!(misspelt.to_string().contains("the nearest: waiting"), "{misspelt}");
}

#[test]
fn a_name_selects_one_function_or_says_what_else_it_could_mean() {
    let profile = profile(&[
        ("main > json::parse(int) > parse_number", 1),
        ("main > xml::parse(char)", 3),
        ("cold", 0),
    ]);
    let measure = measure(&profile);
    let find = |name| focus::function(&measure, name).map(|id| profile.functions[id].name.as_str());
    assert_eq!(find("json::parse"), Ok("json::parse(int)"));
    assert_eq!(find("numb"), Ok("parse_number"));
    let Err(Error::Ambiguous { matches, .. }) = find("parse") else { panic!("`parse` is ambiguous") };
    assert_eq!(matches, [("xml::parse(char)".to_owned(), 0.75), ("json::parse(int)".to_owned(), 0.25)]);
    assert!(matches!(find("mian"), Err(Error::NoMatch { nearest, .. }) if nearest[0] == "main"));
    assert_eq!(find("cold"), Err(Error::Unsampled("cold".into())));
    assert_eq!(Focus::find(&measure, None), focus::function(&measure, "xml").map(Focus::Function));
}

#[test]
fn namesakes_are_listed_in_a_spelling_that_selects_each() {
    let mut profile = profile(&[("init", 2), ("twin", 1)]);
    let module = Some(profile.modules.push(Module { path: "/lib/libz.so".into(), build_id: Vec::new() }));
    let twin = &mut profile.functions[FunctionId::new(1)];
    (twin.name, twin.module) = ("init".into(), module);
    let measure = measure(&profile);
    let Err(Error::Ambiguous { matches, .. }) = focus::function(&measure, "init") else {
        panic!("two match")
    };
    assert_eq!([&matches[0].0, &matches[1].0], ["init@app", "init@libz.so"]);
    assert_eq!(focus::function(&measure, "init@libz.so"), Ok(FunctionId::new(1)));
}
