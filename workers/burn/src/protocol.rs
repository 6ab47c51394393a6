//! The JSON requests that the engine sends to a framework's worker, as `docs/workers.md` describes them.

use std::{fs, io};

use burn::tensor::{BoolStore, DType};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    Open { backend: String, setup: Setup },
    Evaluate(Formula),
}

#[derive(Deserialize)]
pub struct Setup {
    pub index: usize,
}

#[derive(Deserialize)]
pub struct Formula {
    pub steps: Vec<Step>,
    pub results: Vec<usize>,
    pub tensors: Vec<Place>,
    pub variant: u32,
    pub sizes: Vec<usize>,
}

#[derive(Deserialize)]
pub struct Step {
    pub op: String,
    pub args: Vec<Argument>,
    pub shape: Vec<usize>,
    pub dtype: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Argument {
    None,
    Bool(bool),
    Int(i64),
    Text(String),
    List(Vec<Argument>),
    Step { step: usize },
    Real { real: String },
}

/// A tensor's layout in the launch's buffers. `start` is in bytes, and `strides` are in elements.
#[derive(Deserialize)]
pub struct Place {
    pub dtype: String,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
    pub buffer: usize,
    pub start: usize,
    pub is_output: bool,
}

pub const DTYPES: [(&str, DType); 12] = [
    ("f64", DType::F64),
    ("f32", DType::F32),
    ("f16", DType::F16),
    ("bf16", DType::BF16),
    ("i64", DType::I64),
    ("i32", DType::I32),
    ("i16", DType::I16),
    ("i8", DType::I8),
    ("u64", DType::U64),
    ("u32", DType::U32),
    ("u16", DType::U16),
    ("u8", DType::U8),
];

pub fn dtype(name: &str) -> DType {
    DTYPES.iter().find(|(known, _)| *known == name).map_or(DType::Bool(BoolStore::Native), |(_, dtype)| *dtype)
}

impl Argument {
    /// The items of a list. Any other argument counts as a list of one.
    pub fn items(&self) -> &[Argument] {
        if let Argument::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    pub fn step(&self) -> Option<usize> {
        if let Argument::Step { step } = self { Some(*step) } else { None }
    }

    pub fn real(&self) -> f64 {
        match self {
            Argument::Bool(value) => (*value).into(),
            Argument::Int(value) => *value as f64,
            Argument::Real { real } => real.parse().expect("a real is written as Rust writes it"),
            _ => panic!("Burn takes a number here, not a tensor"),
        }
    }

    pub fn int(&self) -> i64 {
        if let Argument::Int(value) = self { *value } else { self.real() as i64 }
    }

    pub fn flag(&self) -> bool {
        self.real() != 0.0
    }

    pub fn sizes(&self) -> Vec<usize> {
        self.items().iter().map(|item| item.int() as usize).collect()
    }

    /// One size for each of `N` axes. A single size applies to all.
    pub fn per_axis<const N: usize>(&self) -> [usize; N] {
        let sizes = self.sizes();
        std::array::from_fn(|axis| sizes[axis % sizes.len()])
    }
}

/// The engine's socket, which is the standard input.
pub fn socket() -> io::Result<fs::File> {
    #[cfg(unix)]
    return Ok(std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned()?.into());
    #[cfg(windows)]
    return Ok(std::os::windows::io::AsHandle::as_handle(&io::stdin()).try_clone_to_owned()?.into());
}
