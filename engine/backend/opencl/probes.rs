//! The self-checks' probes of the OpenCL API.

use ocl::ffi;

use super::Session;
use super::api::{Kernel, KernelArgument, Queue};
use crate::backend::probe::{STIR, WORDS, ever_overlaps, pattern};
use crate::backend::{Probe, Result};

pub fn run(session: &Session, probe: Probe, is_faulty: bool) -> Result<Option<bool>> {
    let queue = &session.queue;
    match probe {
        Probe::ForeignBuffer => {
            let other = queue.in_another_context()?;
            let memory = if is_faulty { queue } else { &other }.copy_of(&[0; 4])?;
            Ok(Some(queue.read(&memory, &mut [0; 4]).is_err_and(|error| error.status == ffi::CL_INVALID_CONTEXT)))
        }
        // A CPU device copies with the threads that run its kernels, so overlap needs more than one.
        Probe::Overlap if session.limits.compute_units > 1 => overlaps(queue, is_faulty).map(Some),
        #[cfg(not(target_os = "macos"))]
        Probe::UnifiedMemory => unified(queue, is_faulty),
        _ => Ok(None),
    }
}

fn stir(queue: &Queue, turns: u32) -> Result<Kernel> {
    let head = "__kernel void stir(__global uint* words, uint turns) { const size_t i = get_global_id(0);";
    let program = queue.program(&format!("{head} {STIR} }}"))?;
    program.build(c"")?;
    let kernel = program.kernel("stir")?;
    kernel.set(1, KernelArgument::Bytes(&turns.to_le_bytes()))?;
    Ok(kernel)
}

fn overlaps(queue: &Queue, is_serial: bool) -> Result<bool> {
    let (words, second, kernel) = (pattern(), queue.in_same_context()?, stir(queue, 0)?);
    let (busy, copied) = (queue.copy_of(&[1; 4])?, queue.copy_of(bytemuck::cast_slice(&words))?);
    kernel.set(0, KernelArgument::Memory(Some(&busy)))?;
    ever_overlaps(|turns| {
        kernel.set(1, KernelArgument::Bytes(&turns.to_le_bytes()))?;
        let (event, mut received) = (queue.enqueue(&kernel, 1, [1; 3], [1; 3])?, vec![0u32; WORDS]);
        queue.flush()?;
        if is_serial { queue } else { &second }.read(&copied, bytemuck::cast_slice_mut(&mut received))?;
        let has_overtaken = !event.is_complete()?;
        queue.finish()?;
        Ok(has_overtaken && received == words)
    })
}

/// Probes OpenCL 2's fine-grained shared virtual memory, which Apple's library lacks.
#[cfg(not(target_os = "macos"))]
fn unified(queue: &Queue, works_on_a_copy: bool) -> Result<Option<bool>> {
    let Some(mut shared) = queue.shared_words(WORDS) else { return Ok(None) };
    let (kernel, copy) = (stir(queue, 1)?, queue.copy_of(bytemuck::cast_slice(&pattern()))?);
    shared.words().copy_from_slice(&pattern());
    if works_on_a_copy { kernel.set(0, KernelArgument::Memory(Some(&copy))) } else { shared.pass_to(&kernel, 0) }?;
    queue.enqueue(&kernel, 1, [WORDS, 1, 1], [1; 3])?;
    queue.finish()?;
    Ok(Some(shared.words() == crate::backend::probe::stirred()))
}
