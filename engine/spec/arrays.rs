//! Reads and writes tensors in `.npy` and `.safetensors` files.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use kernspec_oracles::dtype::{Dtype, Scalar, Values};
use kernspec_oracles::error::{Error, Result, Span};
use kernspec_oracles::strided::{Strided, count};
use memmap2::Mmap;
use safetensors::tensor::TensorView;
use safetensors::{Dtype as Stored, SafeTensors};

/// Each dtype's name in safetensors and in NumPy. Neither has i4, which is stored one element to a byte. Safetensors
/// has no c128, which is stored as pairs of f64.
const STORED: [(Dtype, Stored, &str); 18] = [
    (Dtype::F64, Stored::F64, "<f8"),
    (Dtype::F32, Stored::F32, "<f4"),
    (Dtype::F16, Stored::F16, "<f2"),
    (Dtype::Bf16, Stored::BF16, ""),
    (Dtype::F8e4m3, Stored::F8_E4M3, ""),
    (Dtype::F8e5m2, Stored::F8_E5M2, ""),
    (Dtype::I64, Stored::I64, "<i8"),
    (Dtype::I32, Stored::I32, "<i4"),
    (Dtype::I16, Stored::I16, "<i2"),
    (Dtype::I8, Stored::I8, "|i1"),
    (Dtype::I4, Stored::I8, ""),
    (Dtype::U64, Stored::U64, "<u8"),
    (Dtype::U32, Stored::U32, "<u4"),
    (Dtype::U16, Stored::U16, "<u2"),
    (Dtype::U8, Stored::U8, "|u1"),
    (Dtype::Bool, Stored::BOOL, "|b1"),
    (Dtype::C64, Stored::C64, "<c8"),
    (Dtype::C128, Stored::F64, "<c16"),
];

/// Numbers that the user gave, in row-major order and not yet rounded to a dtype.
#[derive(Clone, Debug)]
pub struct Array {
    pub span: Span,
    pub shape: Vec<usize>,
    pub(super) elements: Elements,
}

#[derive(Clone, Debug)]
pub(super) enum Elements {
    Inline(Vec<Scalar>),
    /// Still in their file, with the offset of each among them.
    Stored(FilePart, Dtype, Strided),
}

/// It is mapped only while it is read: a file that is saved again meanwhile would end the process.
#[derive(Clone, Debug)]
pub(super) struct FilePart {
    path: PathBuf,
    /// The file's length, and when it was saved.
    version: (usize, Option<SystemTime>),
    bytes: Range<usize>,
}

struct Mapped {
    bytes: Mmap,
    whole: FilePart,
}

impl Mapped {
    fn new(path: &Path, span: Span) -> Result<Mapped> {
        let map = || -> io::Result<Mapped> {
            let file = fs::File::open(path)?;
            // SAFETY: the bytes are only read, at once, and any bits are valid in them.
            let (bytes, saved) = (unsafe { Mmap::map(&file)? }, file.metadata()?.modified().ok());
            let whole = FilePart { path: path.into(), version: (bytes.len(), saved), bytes: 0..bytes.len() };
            Ok(Mapped { bytes, whole })
        };
        map().map_err(|error| unreadable(path, span, error))
    }

    /// `data` is some of its own bytes.
    fn part(&self, data: &[u8]) -> FilePart {
        let start = data.as_ptr().addr() - self.bytes.as_ptr().addr();
        FilePart { bytes: start..start + data.len(), ..self.whole.clone() }
    }
}

impl FilePart {
    fn decode(&self, dtype: Dtype, span: Span) -> Result<Values> {
        let file = Mapped::new(&self.path, span)?;
        if file.whole.version != self.version {
            return Err(span
                .error(format!("{} has changed since the run began", self.path.display()))
                .help("run it again"));
        }
        Ok(Values::decode(&file.bytes[self.bytes.clone()], dtype))
    }
}

impl Array {
    pub fn is_inline(&self) -> bool {
        matches!(self.elements, Elements::Inline(_))
    }

    /// Stops at the first error.
    pub fn try_map<T>(&self, convert: impl Fn(Scalar) -> Result<T>) -> Result<Vec<T>> {
        let (part, dtype, layout) = match &self.elements {
            Elements::Inline(values) => return values.iter().copied().map(convert).collect(),
            Elements::Stored(part, dtype, layout) => (part, *dtype, layout),
        };
        let (values, mut converted) = (part.decode(dtype, self.span)?, Ok(Vec::with_capacity(layout.count())));
        layout.for_each(0..layout.count(), |offset| {
            if let Ok(so_far) = &mut converted
                && let Err(error) = convert(values.get(offset)).map(|value| so_far.push(value))
            {
                converted = Err(error);
            }
        });
        converted
    }
}

fn unreadable(path: &Path, span: Span, cause: impl std::fmt::Display) -> Error {
    let help = "paths are relative to the spec; save the file again, with little-endian real numbers";
    span.error(format!("cannot read {}: {cause}", path.display())).help(help)
}

/// `shape`, plus a last axis for the real and imaginary parts if `dtype` is complex.
fn in_parts(shape: &[usize], dtype: Dtype) -> Vec<usize> {
    shape.iter().copied().chain(dtype.is_complex().then_some(2)).collect()
}

pub fn read_npy(path: &Path, span: Span) -> Result<Array> {
    let file = Mapped::new(path, span)?;
    let mut data = &file.bytes[..];
    let header = npyz::NpyHeader::from_reader(&mut data).map_err(|error| unreadable(path, span, error))?;
    let described = header.dtype().descr();
    let known = STORED.into_iter().find(|(_, _, name)| described == format!("'{name}'"));
    let (dtype, ..) = known.ok_or_else(|| unreadable(path, span, format!("its dtype is {described}")))?;
    let shape: Vec<usize> = header.shape().iter().map(|&length| length as usize).collect();
    if data.len() != count(&shape).saturating_mul(dtype.size()) {
        return Err(unreadable(path, span, format!("{} bytes of data do not make the shape {shape:?}", data.len())));
    }
    let strides = header.strides().iter().map(|&stride| stride as isize).collect();
    let stored = Strided { shape: shape[..].into(), strides, offset: 0 };
    let stored = if dtype.is_complex() { stored.of_parts() } else { stored };
    Ok(Array { span, shape: stored.shape.to_vec(), elements: Elements::Stored(file.part(data), dtype.part(), stored) })
}

pub fn read_safetensors(path: &Path, span: Span) -> Result<Vec<(String, Array)>> {
    let file = Mapped::new(path, span)?;
    let mut tensors = SafeTensors::deserialize(&file.bytes).map_err(|error| unreadable(path, span, error))?.tensors();
    tensors.sort_by(|a, b| a.0.cmp(&b.0));
    let convert = |(name, view): (String, TensorView)| {
        let known = STORED.into_iter().find(|(_, stored, _)| *stored == view.dtype());
        let (dtype, ..) = known.ok_or_else(|| unreadable(path, span, format!("`{name}` is {}", view.dtype())))?;
        let shape = in_parts(view.shape(), dtype);
        let elements = Elements::Stored(file.part(view.data()), dtype.part(), Strided::packed(&shape));
        Ok((name, Array { span, shape, elements }))
    };
    tensors.into_iter().map(convert).collect()
}

pub fn to_safetensors(tensors: &[(String, Dtype, &[usize], &Values)]) -> io::Result<Vec<u8>> {
    let encode = |(_, dtype, _, values): &(String, Dtype, &[usize], &Values)| -> Vec<u8> {
        (0..values.len())
            .flat_map(|index| values.bits(index, *dtype).to_le_bytes().into_iter().take(dtype.size()))
            .collect()
    };
    let encoded: Vec<Vec<u8>> = tensors.iter().map(encode).collect();
    let views = tensors.iter().zip(&encoded).map(|((name, dtype, shape, _), bytes)| {
        Ok((name, TensorView::new(STORED[*dtype as usize].1, shape.to_vec(), bytes)?))
    });
    let file = views.collect::<std::result::Result<Vec<_>, _>>().and_then(|views| safetensors::serialize(views, None));
    file.map_err(io::Error::other)
}
