//! The terminal and the exports.

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::{Bench, each};

#[test]
fn text_fits_the_terminal_and_commands_cannot_steer_it() {
    let arguments = format!("-r 5 true 'true \x1b[2J宽{}'", " word".repeat(50));
    for columns in [80, 160] {
        let output = Bench::new().command(&arguments).env("COLUMNS", columns.to_string()).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert_eq!(text.lines().map(|line| line.width()).max(), Some(columns), "{text}");
        assert!(
            text.contains("true \u{fffd}[2J宽") && text.contains('█') && output.stderr.is_empty(),
            "{text}"
        );
    }
}

#[test]
fn exports_agree_and_keep_commands_as_text() {
    let bench = Bench::new();
    let exports = "--export-json j --export-csv c --export-markdown -";
    let [markdown, _] = bench.expect(0, &format!("-r 3 {exports} -n '=1+1' -n 'a|<b>,\"`' true true"));
    let medians = each(&serde_json::from_str::<Value>(&bench.read("j")).unwrap(), "/median");
    let csv = bench.read("c");
    let lines: Vec<_> = csv.lines().collect();
    assert!(lines[0].starts_with("command,mean,stddev,median,user,system,min,max,"));
    assert!(lines[1].starts_with("'=1+1,") && lines[2].starts_with("\"a|<b>,\"\"`\","), "{csv}");
    assert!((lines[1].split(',').nth(3).unwrap().parse::<f64>().unwrap() - medians[0]).abs() < 1e-12);
    assert!(
        markdown.starts_with("| Command |") && markdown.contains("\n| a\\|\\<b\\>,\"\\` | "),
        "{markdown}"
    );
}

#[test]
fn one_run_gives_no_interval_and_says_so() {
    let report = Bench::new().json("-r 1 true 'sleep 0.01'");
    assert!(report["verdict"] == "same" && report["high"].is_null());
    assert!(report["notes"][0]["text"].as_str().unwrap().contains("too few"));
}
