//! `--asm`. The benchmark shows how near the figures come; here they only have to be in order.

use crate::{Bench, each};

#[test]
fn a_multiplication_waits_longer_than_an_addition_and_overlaps_with_others() {
    let report = Bench::new().json("--asm 'add rax, rbx' --asm 'imul rax, rax' --asm 'imul %ecx, %ecx'");
    let (latency, throughput) = (each(&report, "/latency"), each(&report, "/throughput"));
    assert!((0.5..1.5).contains(&latency[0]), "{report}");
    assert!((1..3).all(|it| latency[it] > 1.5 && throughput[it] < latency[it]), "{report}");
}

#[test]
fn a_figure_that_cannot_be_measured_is_left_out_with_the_reason() {
    let bench = Bench::new();
    for (sequence, missing, present, reason) in [
        ("lea rax, [rbx + 1]", "latency", "throughput", "feed its result back"),
        ("mul rbx", "throughput", "latency", "tied by rax"),
        ("adc rax, rbx", "throughput", "latency", "tied by the flags"),
        ("inc qword ptr [rdi]", "throughput", "latency", "tied by memory"),
    ] {
        let result = &bench.json(&format!("--asm '{sequence}'"))["results"][0];
        assert!(result[missing].is_null() && result[present].is_f64(), "{result}");
        assert!(result["notes"][0]["text"].as_str().unwrap().contains(reason), "{result}");
    }
}

#[test]
fn loads_can_chain_and_setup_gives_registers_values() {
    let bench = Bench::new();
    assert!(each(&bench.json("--asm 'mov rax, [rax]'"), "/latency")[0] > 1.5);
    bench.refuses("--asm 'div rbx'", "SIGFPE");
    assert!(each(&bench.json("--asm 'div rbx' --asm-setup 'xor edx, edx; mov ebx, 1'"), "/latency")[0] > 1.5);
}

#[test]
fn a_sequence_that_faults_or_does_not_assemble_gets_one_clear_error() {
    let bench = Bench::new();
    for (sequence, cause) in [
        ("ud2", "SIGILL"),
        ("mov rax, [0]", "bad address"),
        ("bogus rax", "no such instruction"),
        ("add rax, nowhere", "nowhere"),
        ("", "no instruction"),
    ] {
        bench.refuses(&format!("--asm '{sequence}'"), cause);
    }
}
