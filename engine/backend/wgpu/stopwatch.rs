//! Times compute passes, by the device's own clock where it has one.

use wgpu::{BufferUsages, Features};

use super::dispatch::{self, Bound, Dispatch, Recorder};
use super::gpu::Gpu;
use crate::backend::{FaultKind, Result, Timing};

/// Like [`dispatch::run`], but times `repeats` runs of the dispatches.
pub fn time(gpu: &Gpu, dispatches: &[Dispatch], memories: &mut [(&str, &mut [u8])], repeats: u32) -> Result<Timing> {
    let (mut stamps, mut on_host) = ([0u64; 2], None);
    // Metal loses the device at 4,096 command buffers in one submission, and wgpu takes up to three for a pass.
    let is_metal = gpu.device.adapter_info().backend == wgpu::Backend::Metal;
    let made = if is_metal { repeats.min((1024 / dispatches.len().max(1)).max(1) as u32) } else { repeats };
    let all = memories.iter_mut().map(|(name, bytes)| (*name, &mut **bytes));
    let mut all = Vec::from_iter(all.chain([("timestamps", bytemuck::bytes_of_mut(&mut stamps))]));
    let record = |recorder: &mut Recorder| {
        let bound: Vec<Bound> = dispatches.iter().map(|dispatch| recorder.bind(dispatch)).collect::<Result<_>>()?;
        let passes = Vec::from_iter((0..made).flat_map(|_| &bound));
        finish(recorder)?;
        if gpu.device.features().contains(Features::TIMESTAMP_QUERY) && !passes.is_empty() {
            return record_stamped(recorder, &passes);
        }
        passes.iter().for_each(|pass| recorder.record(pass, None));
        Timing::on_host(|| finish(recorder)).map(|timing| on_host = Some(timing))
    };
    dispatch::submit(gpu, &mut all, |memory| dispatch::reach(dispatches, memory), record)?;
    let nanoseconds = stamps[1].saturating_sub(stamps[0]) as f64 * f64::from(gpu.queue.get_timestamp_period());
    let timing = on_host.unwrap_or(Timing::on_device(nanoseconds / 1e9));
    Ok(Timing { seconds: timing.seconds * f64::from(repeats) / f64::from(made.max(1)), ..timing })
}

/// Submits the commands recorded so far, and waits for them.
fn finish(recorder: &mut Recorder) -> Result<()> {
    let Gpu { device, queue, .. } = recorder.gpu;
    queue.submit([
        std::mem::replace(&mut recorder.encoder, device.create_command_encoder(&Default::default())).finish()
    ]);
    let waited = device.poll(wgpu::PollType::wait_indefinitely());
    waited.map(drop).map_err(|error| FaultKind::Crash.because(format!("cannot wait for the device: {error}")))
}

/// Records the passes, and stores the first one's start time and the last one's end time in the last memory.
fn record_stamped(recorder: &mut Recorder, passes: &[&Bound]) -> Result<()> {
    let device = &recorder.gpu.device;
    let query_set =
        &device.create_query_set(&wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 });
    for (position, pass) in passes.iter().enumerate() {
        let (is_first, is_last) = (position == 0, position + 1 == passes.len());
        let writes = wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: is_first.then_some(0),
            end_of_pass_write_index: is_last.then_some(1),
        };
        recorder.record(pass, (is_first || is_last).then_some(writes));
    }
    finish(recorder)?;
    let (usage, (stamps, size)) =
        (BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC, &recorder.memories[recorder.memories.len() - 1]);
    let resolved =
        device.create_buffer(&wgpu::BufferDescriptor { label: None, size: *size, usage, mapped_at_creation: false });
    recorder.encoder.resolve_query_set(query_set, 0..2, &resolved, 0);
    recorder.encoder.copy_buffer_to_buffer(&resolved, 0, stamps, 0, *size);
    Ok(())
}
