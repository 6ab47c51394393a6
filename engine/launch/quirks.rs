//! Measures the floating-point behaviour that a language leaves to the device, such as flushing subnormals.

use std::time::Duration;

use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::format::power_of_two;

use super::target::Target;
use crate::backend::{Argument, Buffer, FaultKind, Launch, Pass, Result, Value};
use crate::language::{ArgumentType, Define, Entry, Language, QuirkProbe, Source};
use crate::plan::Instance;
use crate::worker::Task;

const START: usize = crate::backend::START_ALIGNMENT;
const LONG_LOOP: f32 = 100_000.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct DeviceQuirks {
    pub flushes_f32: bool,
    pub flushes_f16: bool,
    pub fuses_multiply_add: bool,
    pub cuts_loops_short: bool,
}

impl DeviceQuirks {
    pub fn describe(&self) -> String {
        let said = [
            (self.flushes_f32, "flushes f32 subnormals", "keeps f32 subnormals"),
            (self.flushes_f16, "flushes f16 subnormals", ""),
            (self.fuses_multiply_add, "fuses a * b + c", "does not fuse a * b + c"),
            (self.cuts_loops_short, "cuts long loops short", "finishes long loops"),
        ];
        let said = said.map(|(holds, yes, no)| if holds { yes } else { no });
        said.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join(", ")
    }
}

impl Target {
    /// Rust defines all of this behaviour, so a backend that runs nothing else has no quirks to find.
    pub fn has_quirks(&self) -> bool {
        self.probe().is_some()
    }

    pub fn quirks(&self) -> Result<DeviceQuirks> {
        self.quirks.get_or_init(|| self.observe()).clone()
    }

    /// Whether `instance` has f16 tensors, and the device was seen to flush their subnormals.
    pub fn flushes_f16(&self, instance: &Instance) -> Result<bool> {
        if !instance.plan.arithmetic().may_flush_f16 || !instance.tensors().any(|tensor| tensor.stores(Dtype::F16)) {
            return Ok(false);
        }
        Ok(self.quirks()?.flushes_f16)
    }

    fn probe(&self) -> Option<(Language, &QuirkProbe)> {
        self.wanted.registered.languages.iter().find_map(|language| Some((*language, language.quirk_probe.as_ref()?)))
    }

    fn observe(&self) -> Result<DeviceQuirks> {
        let Some((language, probe)) = self.probe() else { return Ok(DeviceQuirks::default()) };
        let half = if self.device.dtypes.contains(&Dtype::F16) { Dtype::F16 } else { Dtype::F32 };
        let arguments = language.accepts("args").then(|| vec![ArgumentType::Buffer(Dtype::F32)]);
        let source = Source {
            language,
            path: "the probe of device quirks".into(),
            text: probe.source.into(),
            entries: vec![Entry { arguments, ..Entry::new(Some("probe"), Dtype::F32) }],
            defines: Vec::from_iter(probe.half_define.map(|name| (name.into(), Define::Type(half)))),
            options: Vec::new(),
            include: Vec::new(),
            launcher: None,
            is_tiled: false,
        };
        let mut worker = self.worker()?;
        worker.build(0, &source)?;
        let mut run = |steps: f32| -> Result<Vec<f32>> {
            let near_one = 1.0 + power_of_two(-12) as f32;
            let x = [1e-20, 1e-20, near_one, near_one, -(near_one * near_one), power_of_two(-20) as f32, 1.0, steps];
            let (end, mut bytes) = (START + size_of_val(&x), vec![0; 2 * START]);
            bytes[START..end].copy_from_slice(bytemuck::bytes_of(&x));
            let buffer = Buffer {
                name: "x".into(),
                dtype: Dtype::F32,
                shape: vec![x.len()],
                strides: vec![1],
                offset: 0,
                start: START,
                end,
                reads_past: 0,
                role: Default::default(),
                bytes: bytes.into(),
            };
            let arguments = vec![Argument { name: "x".into(), value: Value::Buffer(0) }];
            let pass = Pass {
                entry: None,
                groups: [1; 3],
                block: language.accepts("block").then_some([1; 3]),
                axes: 1,
                shared: 0,
                arguments,
            };
            let launch = Launch { passes: vec![pass], variant: 0, ..Launch::default() };
            let (task, mut buffers) = (Task::Launch { program: 0, launch, tensors: Vec::new(), fill: 0 }, [buffer]);
            worker.run(task, None, &mut buffers, Duration::from_secs(60))?;
            Ok(bytemuck::pod_collect_to_vec(&buffers[0].bytes[START..end]))
        };
        let x = run(0.0)?;
        let cuts_loops_short = match run(LONG_LOOP) {
            Err(fault) if fault.kind == FaultKind::Timeout => true,
            outcome => outcome?[7] != LONG_LOOP,
        };
        Ok(DeviceQuirks {
            flushes_f32: x[0] == 0.0,
            flushes_f16: x[5] == 0.0,
            fuses_multiply_add: x[2] != 0.0,
            cuts_loops_short,
        })
    }
}
