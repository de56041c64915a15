//! `dwell push` and `dwell record --push`.

use std::io::Write;
use std::process::{Command, Output};
use std::time::UNIX_EPOCH;

use dwell_fleet::{Access, Server};
use dwell_profile::{Id, Metric, MetricId, Samples, Unit};

use crate::lab::{Lab, Setting, assert_refused, eventually, expect_line, spawn, text};
use crate::stand_in::StandIn;
use crate::{Stacks, made_up, stacks};

const CPU: &str = "process_cpu:cpu:nanoseconds:cpu:nanoseconds";
const WALL: &str = "wall:wall:nanoseconds:wall:nanoseconds";
const TOKEN: &str = "s3cret-t0ken";

fn with_token(lab: &Lab, arguments: &str) -> Command {
    let mut command = lab.command(Setting::Plain, &format!("./dwell {arguments}"));
    command.env("DWELL_PUSH_TOKEN", TOKEN);
    command
}

fn push(lab: &Lab, server: &StandIn, arguments: &str) -> Output {
    let output = with_token(lab, &format!("push --url {} {arguments}", server.url)).output().unwrap();
    assert!(!text(&output.stderr).contains(TOKEN), "{output:?}");
    output
}

fn small() -> (Lab, StandIn, Stacks) {
    let (lab, rows) = (Lab::new(), stacks([("main;größe", 30), ("main;wait", 70)]));
    lab.save("profile.dwell", &made_up(&rows));
    (lab, StandIn::start(), rows)
}

#[test]
fn a_recording_arrives_whole_with_its_labels_and_without_its_command_line() {
    let (lab, server) = (Lab::with("shares"), StandIn::start());
    lab.record(Setting::Plain, "-q --label app.version=1.2 -- ./shares phases 0.03 hush-hush");
    assert!(push(&lab, &server, "--label env=prod").status.success());
    assert_eq!(server.stacks(CPU), lab.folded("-m cpu"));
    assert_eq!(server.stacks(WALL), lab.folded("-m wall"));
    let (state, host) = (server.state(), lab.shell("uname -n"));
    let labels = state.received[0].labels.iter().map(|(key, value)| format!("{key}={value}"));
    let expected = [
        "__name__=wall",
        "app_version=1.2",
        "env=prod",
        &format!("host={}", host.trim()),
        "service_name=shares",
    ];
    assert_eq!(labels.collect::<Vec<_>>(), expected);
    assert!(state.received.iter().all(|it| !it.profile.string_table.concat().contains("hush-hush")));
    assert_eq!(state.heads[0]["authorization"], format!("Bearer {TOKEN}"));
}

#[test]
fn a_profile_past_every_limit_is_split_and_keeps_its_total() {
    let (lab, server) = (Lab::new(), StandIn::start());
    let mut rows: Stacks = (0..20_000).map(|index| (format!("main;f{index:0150}"), index + 1)).collect();
    let wide = rows.clone();
    let chain =
        |depth, width| (0..depth).map(|index| format!("d{index:0width$}")).collect::<Vec<_>>().join(";");
    rows.extend([(chain(3000, 1), 5), (chain(40, 60_000), 6), ("é".repeat(50_000), 7)]);
    lab.save("profile.dwell", &made_up(&rows));
    assert!(push(&lab, &server, "-m cpu").status.success());
    let arrived = server.stacks(CPU);
    assert_eq!(arrived.values().sum::<u64>(), rows.values().sum::<u64>());
    assert!(wide.iter().all(|(stack, value)| arrived[stack] == *value));
    let deep = arrived.keys().find(|stack| stack.starts_with("d0;d1;")).unwrap();
    assert!(deep.contains(";[truncated];") && deep.ends_with(";d2999"));
}

#[test]
fn allocations_go_under_pyroscopes_names_and_are_not_taken_for_running_totals() {
    let (lab, server, rows) = small();
    let mut profile = made_up(&rows);
    profile.metrics[MetricId::new(1)] = Metric::sampled("alloc-bytes", Unit::Bytes);
    lab.save("profile.dwell", &profile);
    assert!(push(&lab, &server, "-m alloc-bytes").status.success());
    assert_eq!(server.stacks("memory:alloc_space:bytes:space:bytes"), rows);
    assert_eq!(server.state().received[0].labels["__delta__"], "false");
}

#[test]
fn a_long_recording_keeps_its_course_and_an_old_one_needs_now() {
    let (lab, server, rows) = small();
    let mut profile = made_up(&rows);
    let old = std::mem::replace(&mut profile.samples, Samples::new(2));
    for (index, mut sample) in old.iter().enumerate() {
        sample.time = index as u64 * 60_000_000_000;
        profile.samples.push(sample, old.row(index));
    }
    for (name, age) in [("recent", 100), ("old", 7200)] {
        profile.run.started = (UNIX_EPOCH.elapsed().unwrap().as_secs() - age) * 1_000_000_000;
        lab.save(name, &profile);
    }
    assert!(push(&lab, &server, "recent -m cpu").status.success());
    let times: Vec<_> = server.state().received.iter().map(|it| it.profile.time_nanos).collect();
    assert_eq!(times[1] - times[0], 60_000_000_000);
    assert_refused(&push(&lab, &server, "old"), "add --now");
    assert!(push(&lab, &server, "old -m wall --now").status.success());
    assert_eq!(server.stacks(WALL).values().sum::<u64>(), 200);
}

#[test]
fn a_redirect_is_not_followed_and_an_echoed_token_is_not_printed() {
    let ((lab, server, _), elsewhere) = (small(), StandIn::start());
    server.answer(
        &format!("307 Temporary Redirect\r\nLocation: {}/push.v1.PusherService/Push", elsewhere.url),
        "",
    );
    assert_refused(&push(&lab, &server, ""), "redirects are not followed");
    server
        .answer("401 Unauthorized", &format!(r#"{{"code":"unauthenticated","message":"bad key {TOKEN}"}}"#));
    assert_refused(&push(&lab, &server, ""), "401 Unauthorized: bad key [token]");
    server.answer("200 OK\r\nContent-Type: text/html", "<html>");
    assert_refused(&push(&lab, &server, ""), "a web page");
    assert_eq!((server.state().heads.len(), elsewhere.state().heads.len()), (3, 0), "none is tried twice");
}

#[test]
fn a_busy_server_is_asked_again_with_a_user_and_a_tenant() {
    let (lab, server, rows) = small();
    server.answer("429 Too Many Requests", "");
    let mut command = with_token(&lab, &format!("push --url {}/", server.url));
    let child = spawn(command.env("DWELL_PUSH_USER", "me").env("DWELL_PUSH_TENANT", "team-a"));
    eventually(|| !server.state().heads.is_empty());
    server.state().forced = None;
    assert!(child.wait_with_output().unwrap().status.success());
    assert_eq!(server.stacks(CPU), rows);
    let head = &server.state().heads[1];
    assert_eq!((&*head["authorization"], &*head["x-scope-orgid"]), ("Basic bWU6czNjcmV0LXQwa2Vu", "team-a"));
}

#[test]
fn what_the_server_would_refuse_is_refused_before_any_request() {
    let (lab, server, _) = small();
    let many: String = (0..28).map(|index| format!(" --label k{index}=v")).collect();
    assert_refused(&push(&lab, &server, &many), "28 fit");
    assert_refused(&push(&lab, &server, "--label __name__=x"), "two underscores");
    assert_refused(&push(&lab, &server, "--label a.b=1 --label a-b=2"), "both sent as a_b");
    let url = server.url.replace("//", "//me:hunter2@");
    let output = lab.dwell(&format!("record --push {url} -- echo ran"));
    assert_refused(&output, "DWELL_PUSH_TOKEN");
    assert!(!text(&output.stderr).contains("hunter2") && server.state().heads.is_empty());
}

/// Making a `Server` opens no connection.
#[test]
fn a_token_needs_https_beyond_this_machine() {
    let accepts = |url, plain_http| {
        Server::new(url, Access { token: Some(TOKEN.into()), plain_http, ..Access::default() }).is_ok()
    };
    assert!(!accepts("http://pyroscope.invalid", false) && !accepts("http://localhost.invalid", false));
    assert!(accepts("http://pyroscope.invalid", true) && accepts("https://pyroscope.invalid", false));
    assert!(accepts("http://[::1]:4040", false) && !accepts("localhost:4040", true));
}

#[test]
fn an_attached_recording_is_sent_as_it_runs_and_survives_an_outage() {
    let (lab, server) = (Lab::with("shares"), StandIn::start());
    let mut service = spawn(&mut lab.command(Setting::Plain, "./shares service 0.15"));
    expect_line(&mut service, "ready");
    let arguments =
        format!("record -q -p {} --push {} --push-every 100ms --service shop", service.id(), server.url);
    let recorder = spawn(&mut with_token(&lab, &arguments));
    eventually(|| !server.state().received.is_empty());
    server.answer("503 Service Unavailable", "");
    service.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
    expect_line(&mut service, "done");
    let before = server.state().received.len();
    eventually(|| server.state().heads.len() > before + 1);
    server.state().forced = None;
    eventually(|| server.state().received.len() > before);
    drop(service.stdin.take());
    assert!(service.wait().unwrap().success());
    let output = recorder.wait_with_output().unwrap();
    let said = text(&output.stderr);
    assert!(output.status.success() && said.matches("503").count() == 1 && said.contains("again"), "{said}");
    assert_eq!(server.stacks(CPU), lab.folded("-m cpu"));
    assert_eq!(server.stacks(WALL), lab.folded("-m wall"));
    assert_eq!(server.state().received[0].labels["service_name"], "shop");
}

#[test]
fn a_launched_program_gets_no_token_and_keeps_its_status_when_nothing_arrives() {
    let (lab, server) = (Lab::new(), StandIn::start());
    server.answer("400 Bad Request", "no");
    let mut command = with_token(&lab, &format!("record -q --push {} -- sh -c", server.url));
    let output = command.arg("env; sleep 0.05; exit 3").output().unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert!(
        text(&output.stderr).contains("did not arrive") && !text(&output.stdout).contains(TOKEN),
        "{output:?}"
    );
    assert!(lab.report("").number("total") > 0.0);
}
