//! Runs a composite's schedule on a device, as one launch with a pass of a primitive kernel for each step.

use kernspec_kernels::primitives::{Encoding, Kind, Operation, Primitive, Schedule, Step};
use kernspec_oracles::dtype::Dtype;

use super::{Argument, Backend, Buffer, Launch, Pass, Program, Result, Role, Value, limits, stale};
use crate::language::{Define, Entry, Language, Source};

const THREADS: usize = 64;
/// The elements that one thread handles in a step with no reduction.
const ELEMENTS_PER_THREAD: usize = 8;
/// The number of thread blocks along one axis that WebGPU guarantees.
const MAX_GROUPS: usize = 65535;
const PLACES: usize = 4;

const ENTRIES: [&str; 11] = [
    "load",
    "store",
    "convert",
    "map_any",
    "map_wholes",
    "map_reals",
    "fold",
    "contract",
    "argsort",
    "gather",
    "scatter_add",
];
/// The constants other than operations that the step table uses. The kernels get each as a define of its index.
const CODES: [&str; 10] = [
    "IS_REAL",
    "IS_SIGNED",
    "IS_UNSIGNED",
    "IS_F64",
    "IS_F32",
    "IS_F16",
    "IS_BF16",
    "TO_REAL",
    "TO_WHOLE",
    "TO_NUMBER",
];

/// A backend's primitive kernels, built for f32 or for f64.
pub trait Primitives {
    fn run(&mut self, schedule: &Schedule, variant: u32, buffers: &mut Vec<Buffer>) -> Result<()>;
}

pub fn source(language: Language, is_double: bool) -> Source {
    let library = language.primitives.as_ref().expect("only a language that has primitives has composites");
    let text = (library.source)(is_double);
    let to_upper_snake =
        |letter: char| format!("{}{}", if letter.is_uppercase() { "_" } else { "" }, letter.to_uppercase());
    let name = |operation: &Operation| {
        format!("OP{}", String::from_iter(format!("{operation:?}").chars().map(to_upper_snake)))
    };
    let numbered = Operation::ALL.iter().map(name).zip(0..).chain(CODES.into_iter().map(String::from).zip(0..));
    let sizes = [("IS_DOUBLE".into(), is_double.into()), ("THREADS".into(), THREADS as i64)];
    let dtype = if is_double { Dtype::F64 } else { Dtype::F32 };
    Source {
        language,
        path: format!("the {} primitives", language.name),
        text: text.into(),
        entries: ENTRIES.map(|name| Entry::new(Some(name), dtype)).into(),
        defines: numbered.chain(sizes).map(|(name, value)| (name, Define::Int(value))).collect(),
        options: Vec::new(),
        include: Vec::new(),
        launcher: None,
        is_tiled: false,
    }
}

pub(super) fn build(backend: &mut dyn Backend, language: Language, is_double: bool) -> Result<Box<dyn Primitives>> {
    Ok(Box::new(OnDevice(backend.build(&source(language, is_double))?)))
}

pub(super) struct OnDevice(pub Box<dyn Program>);

impl Primitives for OnDevice {
    fn run(&mut self, schedule: &Schedule, variant: u32, buffers: &mut Vec<Buffer>) -> Result<()> {
        let (mut starts, mut cells) = (Vec::new(), 0);
        for slot in &schedule.slots {
            starts.push(cells);
            cells += slot.length;
        }
        limits::at_most("numbers between a composite's steps", cells as u64, i32::MAX as u64)?;
        let real = |&bits: &u64| if schedule.is_double { bits } else { (f64::from_bits(bits) as f32).to_bits().into() };
        let mut memory: Vec<u64> = schedule.reals.iter().map(real).collect();
        memory.extend(schedule.wholes.iter().map(|&whole| whole as u64));
        memory.resize(cells, stale::words(variant));

        let (mut table, mut passes, tensors) = (Vec::new(), Vec::new(), buffers.len());
        for step in &schedule.steps {
            let nibbles = matches!(step.primitive, Primitive::Store(encoding) if encoding.bits() < 8);
            for length in if nibbles { 0..=1 } else { step.length..=step.length } {
                passes.push(pass(step, table.len(), tensors));
                describe(step, length, &starts, &mut table);
            }
        }
        buffers.extend([
            work("cells", Role::InitialisedScratch, Dtype::I64, bytemuck::cast_slice(&memory)),
            work("table", Role::Input, Dtype::I32, bytemuck::cast_slice(&table)),
        ]);
        let outcome = self.0.launch(&Launch { passes, variant, ..Launch::default() }, buffers);
        buffers.truncate(tensors);
        outcome
    }
}

fn work(name: &str, role: Role, dtype: Dtype, content: &[u8]) -> Buffer {
    let (mut bytes, shape) = (content.to_vec(), vec![content.len() / dtype.size()]);
    bytes.resize((content.len() + 1).next_multiple_of(256), 0);
    Buffer {
        name: name.into(),
        dtype,
        shape,
        strides: vec![1],
        offset: 0,
        start: 0,
        end: bytes.len(),
        reads_past: 0,
        role,
        bytes: bytes.into(),
    }
}

fn code(name: &str) -> usize {
    CODES.iter().take_while(|&&known| known != name).count()
}

/// A step's entry point, and the operation and bound fields of its table entry.
fn selectors(step: &Step) -> (&'static str, usize, usize) {
    let encoded = |encoding: Encoding| match encoding {
        Encoding::Signed(_) => code("IS_SIGNED"),
        Encoding::Unsigned(_) => code("IS_UNSIGNED"),
        Encoding::F64 => code("IS_F64"),
        Encoding::F32 => code("IS_F32"),
        Encoding::F16 => code("IS_F16"),
        Encoding::Bf16 => code("IS_BF16"),
    };
    match step.primitive {
        Primitive::Load(encoding) => ("load", encoded(encoding), encoding.bits()),
        Primitive::Store(encoding) => ("store", encoded(encoding), encoding.bits()),
        Primitive::Arange => ("convert", code("TO_NUMBER"), 0),
        Primitive::ToReal => ("convert", code("TO_REAL"), 0),
        Primitive::ToWhole => ("convert", code("TO_WHOLE"), 0),
        Primitive::Map(op) if op <= Operation::Select && op != Operation::Div => ("map_any", op as usize, 0),
        Primitive::Map(op) if step.kind == Kind::Real => ("map_reals", op as usize, 0),
        Primitive::Map(op) => ("map_wholes", op as usize, 0),
        Primitive::Fold(op) => ("fold", op as usize, 0),
        Primitive::Contract => ("contract", 0, 0),
        Primitive::Argsort => ("argsort", 0, 0),
        Primitive::Gather { bound } => ("gather", 0, bound),
        Primitive::ScatterAdd { bound } => ("scatter_add", 0, bound),
    }
}

/// The pass for one step. The cells and the table are the two buffers after the first `tensors`.
fn pass(step: &Step, entry: usize, tensors: usize) -> Pass {
    let scalar = Value::Scalar { dtype: Dtype::I32, bytes: (entry as i32).to_le_bytes().into() };
    let always = [("cells", Value::Buffer(tensors)), ("table", Value::Buffer(tensors + 1)), ("entry", scalar)];
    let tensor = step.primitive.place_in_buffer().map(|place| ("tensor", Value::Buffer(step.places[place].slot)));
    let per_group = THREADS * (ELEMENTS_PER_THREAD / step.length).max(1);
    let groups = step.shape.iter().product::<usize>().div_ceil(per_group).min(MAX_GROUPS);
    Pass {
        entry: ENTRIES.iter().position(|&name| name == selectors(step).0),
        groups: [groups as u64, 1, 1],
        block: Some([THREADS as u64, 1, 1]),
        axes: 1,
        shared: 0,
        arguments: always
            .into_iter()
            .chain(tensor)
            .map(|(name, value)| Argument { name: name.into(), value })
            .collect(),
    }
}

/// Adds the step's entry to the table, as `primitives.h` describes it.
fn describe(step: &Step, length: usize, slot_starts: &[usize], table: &mut Vec<i32>) {
    let (_, operation, bound) = selectors(step);
    let kind = code(["IS_REAL", "IS_SIGNED", "IS_UNSIGNED"][step.kind as usize]);
    table.extend([operation, kind, step.shape.iter().product(), length, bound, step.shape.len() - 1].map(|n| n as i32));
    // A kernel may load an operand that its step lacks. That is the last one again, since any other cell could race.
    let four = |read: &dyn Fn(usize) -> isize| -> [i32; PLACES] {
        std::array::from_fn(|place| read(place.min(step.places.len() - 1)) as i32)
    };
    let base = |place: usize| {
        if step.primitive.place_in_buffer() == Some(place) { 0 } else { slot_starts[step.places[place].slot] }
    };
    table.extend(four(&|place| (base(place) + step.places[place].start) as isize));
    table.extend(four(&|place| step.places[place].inner));
    for (axis, &length) in step.shape.iter().enumerate().rev() {
        table.push(length as i32);
        table.extend(four(&|place| step.places[place].strides[axis]));
    }
}
