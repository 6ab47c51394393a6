//! The argument of a Rust kernel, through which it reads inputs and writes outputs.

use std::sync::Mutex;

use half::{bf16, f16};
use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::error::suggest;

use crate::backend::{Argument, Buffer, Value};

/// A type that a tensor's elements can be read as: `f64`, `f32`, the `half` crate's `f16` and `bf16`, and the integers.
///
/// `u16` also reads the bits of an `f16` or `bf16` tensor, and `u8` those of a `bool`, an 8-bit float or two `i4`.
/// A complex tensor is one of `f32` or `f64`, with a last axis for the two parts.
pub trait Element: sealed::Element {}

mod sealed {
    pub trait Element: bytemuck::Pod {
        /// The names of the dtypes that this type can read.
        #[doc(hidden)]
        const READS: &[&str];
    }
}

macro_rules! elements {
    ($($type:ident $(or $other:ident)*),*) => {$(
        impl Element for $type {}
        impl sealed::Element for $type {
            const READS: &[&str] = &[stringify!($type) $(, stringify!($other))*];
        }
    )*};
}
elements!(f64, f32, f16, bf16, i64, i32, i16, i8, u64, u32, u16 or f16 or bf16, u8 or bool or f8e4m3 or f8e5m2 or i4);

/// One case, as a Rust kernel sees it: tensors, dims and params, under the names that the spec gives them.
///
/// Every method panics on a name or a type that the spec does not have. That fails the trial, with the message.
pub struct Call<'a> {
    dtype: Dtype,
    arguments: &'a [Argument],
    buffers: &'a [Buffer],
    memory: Vec<Mutex<Loan<'a>>>,
}

enum Loan<'a> {
    Free(&'a mut [u8]),
    Shared(&'a [u8]),
    Taken,
}

impl<'a> Call<'a> {
    pub(super) fn new(
        dtype: Dtype,
        arguments: &'a [Argument],
        buffers: &'a [Buffer],
        bytes: impl Iterator<Item = &'a mut [u8]>,
    ) -> Call<'a> {
        let elements = |(bytes, buffer): (&'a mut [u8], &Buffer)| {
            Mutex::new(Loan::Free(&mut bytes[buffer.start + buffer.offset * buffer.dtype.size()..buffer.end]))
        };
        Call { dtype, arguments, buffers, memory: bytes.zip(buffers).map(elements).collect() }
    }

    /// The name of the trial's dtype `T`, such as `"f32"`.
    pub fn dtype(&self) -> &'static str {
        self.dtype.name()
    }

    /// An input, from its first element to its last. The layout is row-major unless the spec gives `layouts`.
    #[track_caller]
    pub fn input<T: Element>(&self, name: &str) -> &'a [T] {
        let mut loan = self.loan::<T>(name);
        let bytes: &[u8] = match std::mem::replace(&mut *loan, Loan::Taken) {
            Loan::Free(bytes) => bytes,
            Loan::Shared(bytes) => bytes,
            Loan::Taken => panic!("{}", Self::borrowed_twice(name)),
        };
        *loan = Loan::Shared(bytes);
        bytemuck::cast_slice(bytes)
    }

    /// An output or a work buffer, which can be taken once. An output in place starts with its input's values.
    #[track_caller]
    pub fn output<T: Element>(&self, name: &str) -> &'a mut [T] {
        match std::mem::replace(&mut *self.loan::<T>(name), Loan::Taken) {
            Loan::Free(bytes) => bytemuck::cast_slice_mut(bytes),
            _ => panic!("{}", Self::borrowed_twice(name)),
        }
    }

    /// The length of each axis of a tensor.
    #[track_caller]
    pub fn shape(&self, name: &str) -> &'a [usize] {
        &self.buffers[self.buffer(name)].shape
    }

    /// The step along each axis of a tensor, in elements.
    #[track_caller]
    pub fn strides(&self, name: &str) -> &'a [usize] {
        &self.buffers[self.buffer(name)].strides
    }

    /// A dim, or a param that is a non-negative integer.
    #[track_caller]
    pub fn dim(&self, name: &str) -> usize {
        let value = self.param(name);
        assert!(value >= 0.0 && value.fract() == 0.0, "`{name}` is {value}, which is no size: read it with `param`");
        value as usize
    }

    /// A param; a bool is 0 or 1. Unless `T` is `f64` it is already rounded to `f32`, so casting it loses nothing.
    #[track_caller]
    pub fn param(&self, name: &str) -> f64 {
        let scalars = self.arguments.iter().filter_map(|argument| match &argument.value {
            Value::Scalar { bytes, .. } => Some((argument.name.as_str(), bytemuck::pod_read_unaligned(bytes))),
            _ => None,
        });
        find("dim or param", name, scalars)
    }

    #[track_caller]
    fn buffer(&self, name: &str) -> usize {
        let tensors = self.arguments.iter().filter_map(|argument| match argument.value {
            Value::Buffer(buffer) => Some((argument.name.as_str(), buffer)),
            _ => None,
        });
        find("tensor", name, tensors)
    }

    #[track_caller]
    fn loan<T: Element>(&self, name: &str) -> std::sync::MutexGuard<'_, Loan<'a>> {
        let buffer = self.buffer(name);
        let (dtype, asked) = (self.buffers[buffer].dtype, T::READS[0]);
        assert!(T::READS.contains(&dtype.name()), "`{name}` holds {dtype}, but the kernel asks for {asked}");
        self.memory[buffer].lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    fn borrowed_twice(name: &str) -> String {
        format!(
            "the buffer of `{name}` is already in use: take an output once, and read an input in place through its output"
        )
    }
}

#[track_caller]
fn find<'a, T>(what: &str, name: &str, known: impl Iterator<Item = (&'a str, T)> + Clone) -> T {
    match known.clone().find(|(known, _)| *known == name) {
        Some((_, value)) => value,
        None => panic!("the spec has no {what} `{name}`; {}", suggest(name, known.map(|(name, _)| name))),
    }
}
