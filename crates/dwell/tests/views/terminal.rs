//! Text and JSON from made-up profiles.

use std::process::Stdio;

use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::made_up::{MadeUp, profile};
use crate::{Folder, awkward_profile, items, succeed};

const TABLES: [&str; 7] =
    ["report", "tree", "tree --inverted", "butterfly", "samples -n 30 --seed 1", "annotate", "diff"];
const PICTURES: [&str; 5] = [
    "graph -o -",
    "graph --format dot -o -",
    "flame -o -",
    "flame --inverted -o -",
    "flame --diff profile.dwell.old -o -",
];

fn example() -> Folder {
    Folder::holding(&profile(&[
        ("start > main:1 > parse:10 > lex:20 ~ next:30", 600),
        ("start > main:1 > parse:11 > parse:12", 100),
        ("start > main:2 > print:40 > lex:21", 295),
        ("start > main:3 > tidy:50", 5),
    ]))
}

#[test]
fn the_tree_folds_chains_and_sums_up_small_branches() {
    let expected = "\
wall: 1.00 µs in 1,000 samples

 share    total    self  function → callee
100.0%  1.00 µs          start → main
 70.0%   700 ns   10.0%  ├ parse ↻
 60.0%   600 ns   60.0%  │ └ lex → next
 29.5%   295 ns   29.5%  ├ print → lex
  0.5%     5 ns          └ [1 smaller]
";
    assert_eq!(example().run("dwell tree"), expected);
}

#[test]
fn the_butterfly_starts_at_the_hottest_function_and_names_call_sites() {
    let folder = example();
    assert_eq!(folder.json("dwell butterfly")["focus"]["name"], "next");
    let butterfly = folder.json("dwell butterfly -f lex");
    let callers =
        items(&butterfly, "callers").iter().map(|row| json!([row["name"], row["line"], row["share"]]));
    assert_eq!(callers.collect::<Vec<_>>(), [json!(["parse", 10, 0.6]), json!(["print", 40, 0.295])]);
    assert_eq!(butterfly["callees"][0]["inlined"], true);
    assert!(folder.run("dwell butterfly -f app.c:20").contains("app.c:20 in lex"));
}

#[test]
fn samples_quote_source_only_from_a_named_folder_when_there_is_no_hash() {
    let folder = example();
    folder.write("app.c", &(1..=50).map(|line| format!("  text of {line}\n")).collect::<String>());
    let innermost = |flags| {
        folder.json(&format!("dwell samples -n 1 --focus next{flags}"))["stacks"][0]["frames"][0].clone()
    };
    assert_eq!(innermost("")["source"], json!(null));
    assert_eq!(innermost(" --source-dir .")["source"], "  text of 30");
    assert!(
        folder
            .run("dwell samples --focus next --source-dir .")
            .contains("inline  next   app.c:30  text of 30")
    );
}

#[test]
fn a_bare_diff_compares_with_the_recording_before() {
    let folder = Folder::holding(&profile(&[("doubles", 500), ("steady", 900), ("old", 100)]));
    folder.save("profile.dwell", &profile(&[("doubles", 1000), ("steady", 910), ("fresh", 200)]));
    let text = folder.run("dwell diff");
    let rows: Vec<Vec<_>> = text.lines().skip(4).map(|line| line.split_whitespace().collect()).collect();
    let rows: Vec<_> = rows.iter().map(|words| [words[0], words[1], words[words.len() - 1]]).collect();
    assert_eq!(
        rows,
        [
            ["slower", "+500", "doubles"],
            ["new", "+200", "fresh"],
            ["gone", "-100", "old"],
            ["noise", "+10", "steady"]
        ]
    );
    let first = &folder.json("dwell diff")["rows"][0];
    assert_eq!(json!([first["before"], first["after"], first["significant"]]), json!([500, 1000, true]));
}

#[test]
fn bad_input_gets_one_clear_error() {
    let folder = example();
    for (line, expected) in [
        ("butterfly -f prase", "no function matches `prase`; the nearest: parse"),
        ("annotate -f p.*", "matches 2 functions; name one of them\n   70.0%  parse\n   29.5%  print\n"),
        ("tree --ignore main", "there are no `wall` samples"),
        ("flame --metric wal", "the nearest: wall"),
        ("graph -o graph.png", "use .svg or .dot"),
        ("tree --min-share nan", "from 0 to 100"),
        ("annotate -f start", "neither instructions nor lines"),
        ("annotate --binary profile.dwell -f main", "cannot read profile.dwell"),
    ] {
        let error = folder.error(&format!("dwell {line}"));
        assert!(error.contains(expected), "{line}: {error}");
    }
    assert!(Folder::new().error("dwell diff").contains("record twice"));
}

#[test]
fn awkward_names_fit_the_terminal_and_do_not_steer_it() {
    let folder = Folder::holding(&awkward_profile());
    for view in TABLES {
        let text = succeed(folder.command(&format!("dwell {view}")).env("COLUMNS", "80"));
        assert!(!text.contains('\x1b') && text.lines().all(|line| line.width() <= 80), "{view}:\n{text}");
        assert!(folder.json(&format!("dwell {view}")).is_object());
    }
}

#[test]
fn colour_can_be_forced_and_no_color_wins() {
    let folder = example();
    for view in TABLES {
        let mut command = folder.command(&format!("dwell {view}"));
        assert!(succeed(command.env("CLICOLOR_FORCE", "1")).contains('\x1b'), "{view}");
        assert!(!succeed(command.env("NO_COLOR", "1")).contains('\x1b'), "{view}");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = example();
    for view in TABLES.into_iter().chain(PICTURES).chain(["tree --json"]) {
        let (_, closed) = std::io::pipe().unwrap();
        let output =
            folder.command(&format!("dwell {view}")).stdout(closed).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{view}: {output:?}");
    }
}

#[test]
fn every_view_survives_a_stack_100_000_deep_and_stays_short() {
    for cycle in [1, 2, 50_000] {
        let mut made_up = MadeUp::new();
        let frames: Vec<_> =
            (0..100_000).map(|depth| format!("f{}:{}", depth % cycle, depth % cycle + 1)).collect();
        made_up.add(&frames.join(" > "), 100, 100);
        let folder = Folder::holding(&made_up.finish());
        for view in TABLES.into_iter().chain(PICTURES) {
            let lines = folder.run(&format!("dwell {}", view.replace("-n 30", "-n 1"))).lines().count();
            assert!((3..1000).contains(&lines), "{view} printed {lines} lines");
        }
        assert_eq!(items(&folder.json("dwell samples -n 1")["stacks"][0], "frames").len(), 100_000);
    }
}
