use super::*;
use crate::backend::FaultKind;

const Y: Value = Value::Buffer(0);

fn kernel(declarations: &str, threads: u32, body: &str) -> String {
    format!(
        "@group(0) @binding(0) var<storage, read_write> y: array<u32>; {declarations}
        @compute @workgroup_size({threads}) fn main(@builtin(local_invocation_index) i: u32) {{ {body} }}"
    )
}

#[test]
#[ignore = "needs lavapipe"]
fn a_stray_write_lands_in_the_guard_however_far_it_goes() {
    for index in ["arrayLength(&y)", "i + 1000000u", "i - 1u", "i32(i) - 1", "y[i] + 9u"] {
        let mut buffers = [words(&[1, 2, 3])];
        run(&mut *build(&kernel("", 1, &format!("y[{index}] = 0u;"))), 1, &[Y], &mut buffers).unwrap();
        assert_eq!(values::<u32>(&buffers[0]), [1, 2, 3]);
        assert!(!guards_hold(&buffers[0]), "{index}");
    }
}

#[test]
#[ignore = "needs lavapipe"]
fn a_read_before_the_start_gets_the_guard_and_not_zero() {
    let mut buffers = [words(&[1])];
    run(&mut *build(&kernel("", 1, "y[i] = y[i - 1u];")), 1, &[Y], &mut buffers).unwrap();
    assert_eq!(values::<u8>(&buffers[0]), [GUARD_BYTE; 4]);
}

#[test]
#[ignore = "needs lavapipe"]
fn a_kernel_may_take_all_the_workgroup_memory() {
    let words_allowed = lavapipe().device().limits["shared bytes per group"] / 4;
    let tile = format!("var<workgroup> tile: array<u32, {words_allowed}>;");
    let mut program = build(&kernel(&tile, 2, "tile[i] = i + 5u; workgroupBarrier(); y[i] = tile[1u - i];"));
    let mut buffers = [words(&[0, 0])];
    run(&mut *program, 1, &[Y], &mut buffers).unwrap();
    assert_eq!(buffers[0], words(&[6, 5]));
}

#[test]
#[ignore = "needs lavapipe"]
fn a_long_loop_is_either_finished_or_reported() {
    let body = "var n = 0u; loop { if n == y[0] { y[1] = n; return; } n++; }";
    let mut backend = lavapipe();
    let mut program = backend.build(&source(&kernel("", 1, body), &[])).unwrap();
    for trips in [200_000, 60_000] {
        let mut buffers = [words(&[trips, 0])];
        let result = run(&mut *program, 1, &[Y], &mut buffers);
        if backend.cuts_loops == Some(true) && trips > 65_535 {
            let fault = result.unwrap_err();
            assert!(fault.kind == FaultKind::Timeout && fault.message.contains("mesa-lavapipe"), "{fault:?}");
        } else {
            assert_eq!((result, values::<u32>(&buffers[0])), (Ok(()), vec![trips; 2]));
        }
    }
}

#[test]
#[ignore = "needs lavapipe"]
fn loops_are_watched_in_every_thread_and_across_barriers() {
    let mut backend = lavapipe();
    for body in [
        "if i == 40u { for (var n = 0u; n < y[0]; n++) { y[1] = n + 1u; } }",
        "for (var n = 0u; n < y[0]; n++) { workgroupBarrier(); if i == 0u { y[1] = n + 1u; } }",
    ] {
        let mut program = backend.build(&source(&kernel("", 64, body), &[])).unwrap();
        let mut buffers = [words(&[70_000, 0])];
        let fault = run(&mut *program, 1, &[Y], &mut buffers).err().map(|fault| fault.kind);
        let finished = values::<u32>(&buffers[0])[1] == 70_000;
        assert_eq!(fault, (!finished).then_some(FaultKind::Timeout), "{body}");
    }
}

#[test]
#[ignore = "needs lavapipe"]
fn a_limit_gives_what_was_asked_and_what_is_allowed() {
    let mut backend = lavapipe();
    let limits = backend.device().limits.clone();
    let check = |fault: crate::backend::Fault, asked: &str, limit: &str| {
        let message = format!("`main` needs {asked}, and this device allows {}", limits[limit]);
        assert_eq!(fault, FaultKind::Limit.because(message));
    };
    let mut refused = |text: String| backend.build(&source(&text, &[])).err().unwrap();
    check(refused(kernel("", 4096, "")), "4096 threads per group", "threads per group");
    let hungry = kernel("var<workgroup> tile: array<u32, 100000>;", 1, "y[0] = tile[i];");
    check(refused(hungry), "400000 bytes of workgroup memory", "shared bytes per group");

    let mut program = build(&kernel("", 1, "y[0] = 1u;"));
    let mut buffers = [words(&[0])];
    check(run(&mut *program, 1 << 32, &[Y], &mut buffers).unwrap_err(), "4294967296 groups along x", "groups per axis");
    run(&mut *program, 1, &[Y], &mut buffers).unwrap();
    assert_eq!(buffers[0], words(&[1]));
}

#[test]
#[ignore = "needs lavapipe"]
fn only_the_guard_is_trimmed_to_fit_a_binding() {
    let mut backend = lavapipe();
    let gpu = std::rc::Rc::get_mut(&mut backend.gpu).unwrap();
    gpu.limits.max_storage_buffer_binding_size = 400;
    let mut program = backend.build(&source(&kernel("", 1, "y[arrayLength(&y) - 1u] = 1u;"), &[])).unwrap();
    let mut buffers = [words(&[0; 100])];
    run(&mut *program, 1, &[Y], &mut buffers).unwrap();
    assert_eq!(values::<u32>(&buffers[0])[98..], [0, 1]);
    let fault = run(&mut *program, 1, &[Y], &mut [words(&[0; 101])]).unwrap_err();
    assert_eq!(fault, FaultKind::Limit.because("`y` needs 404 bytes in one binding, and this device allows 400"));
}

#[test]
#[ignore = "needs lavapipe"]
fn what_wgpu_refuses_is_a_fault_and_the_device_lives_on() {
    let mut program = build(&kernel("", 1, "y[0] = 1u;"));
    let fault = run(&mut *program, 1, &[Y], &mut [Buffer { start: GUARD + 1, ..words(&[0]) }]).unwrap_err();
    assert!(fault.kind == FaultKind::Crash && fault.message.contains("alignment"), "{fault:?}");
    let fault = run(&mut *program, 1, &[scalar(&[1])], &mut []).unwrap_err();
    assert_eq!(fault.message, "`y` takes a tensor, which `given` is not");
    run(&mut *program, 1, &[Y], &mut [words(&[0])]).unwrap();
}

#[test]
#[ignore = "needs lavapipe"]
fn a_lost_device_is_a_crash() {
    let mut backend = lavapipe();
    let mut program = backend.build(&source(&kernel("", 1, "y[0] = 1u;"), &[])).unwrap();
    backend.gpu.device.destroy();
    let fault = run(&mut *program, 1, &[Y], &mut [words(&[0])]).unwrap_err();
    assert!(fault.kind == FaultKind::Crash && fault.message.starts_with("the device was lost"), "{fault:?}");
}
