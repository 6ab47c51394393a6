//! Reads `[bench]`: a case for `kernspec bench` to time.

use glob::Pattern;
use indexmap::IndexMap;
use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::error::{Result, Span};
use kernspec_oracles::syntax::Expr;

use super::file::{File, Word};
use super::item::Item;
use super::wire::{self, Loose};
use super::{Spec, example};

#[derive(Clone, Debug)]
pub struct Bench {
    pub span: Span,
    pub settings: IndexMap<String, Word>,
    pub dtypes: Vec<Dtype>,
    pub backends: Option<Vec<Word>>,
    pub flops: Option<Expr>,
    pub bytes: Option<Expr>,
    pub baseline: Option<Baseline>,
    pub speedups: Vec<Speedup>,
}

#[derive(Clone, Debug)]
pub struct Speedup {
    /// `None` means all hardware.
    pub backend: Option<Word>,
    /// The names of the devices that are held to it. `None` means all of the backend's.
    pub device: Option<Pattern>,
    pub least: f64,
}

#[derive(Clone, Debug)]
pub struct Baseline {
    pub backend: Word,
    pub kernel: Option<String>,
}

impl Bench {
    pub(super) fn read(file: &File, item: &Loose<wire::Bench>, spec: &Spec) -> Result<Bench> {
        let (span, Item::Table(wire)) = (file.span(item), item.get_ref()) else {
            return Err(file
                .span(item)
                .error("`bench` is a table")
                .help("write [bench], and `dims = { n = 1000000 }`"));
        };
        let dtype = |word: Word| word.choose("dtype", spec.dtypes.iter().map(|&dtype| (dtype.name(), dtype)));
        let dtypes = file.selection(&wire.dtypes)?.map(|words| words.into_iter().map(dtype).collect()).transpose()?;
        let speedups = match &wire.speedup {
            None => Vec::new(),
            Some(item) if wire.baseline.is_none() => {
                return Err(file.span(item).error("a speedup is over a baseline").help("name a backend as `baseline`"));
            }
            Some(item) => match item.get_ref() {
                Item::Table(each) => each
                    .iter()
                    .map(|(name, item)| Speedup::read(file.word(name), factor(file, item)?))
                    .collect::<Result<_>>()?,
                _ => vec![Speedup { backend: None, device: None, least: factor(file, item)? }],
            },
        };
        Ok(Bench {
            span,
            settings: example::settings(file, [&wire.dims, &wire.params, &wire.defines], spec)?,
            dtypes: dtypes.unwrap_or(spec.dtypes.clone()),
            backends: file.selection(&wire.backends)?,
            flops: file.optional_formula(&wire.flops)?,
            bytes: file.optional_formula(&wire.bytes)?,
            baseline: wire.baseline.as_ref().map(|text| Baseline::read(file.word(text), spec)).transpose()?,
            speedups,
        })
    }
}

impl Speedup {
    /// The key is `backend`, or `backend on device`.
    fn read(Word { text, span }: Word, least: f64) -> Result<Speedup> {
        let (backend, device) = text.split_once(" on ").unzip();
        let bad = |error: glob::PatternError| span.error(error.msg).help("write it as \"cuda on *H100*\"");
        let device = device.map(Pattern::new).transpose().map_err(bad)?;
        Ok(Speedup { backend: Some(Word { text: backend.unwrap_or(&text).into(), span }), device, least })
    }
}

impl Baseline {
    fn read(Word { text, span }: Word, spec: &Spec) -> Result<Baseline> {
        let (backend, kernel) =
            text.split_once("::").map_or((&*text, None), |(backend, kernel)| (backend, Some(kernel)));
        let names = || spec.kernels.iter().filter_map(|kernel| kernel.name.as_ref());
        let kernel = kernel.map(|name| Word { text: name.into(), span }.among("kernel", names())).transpose()?;
        Ok(Baseline { backend: Word { text: backend.into(), span }, kernel })
    }
}

fn factor<T>(file: &File, item: &Loose<T>) -> Result<f64> {
    let factor = Some(file.constant(item)?.to_f64()).filter(|factor| *factor > 0.0 && factor.is_finite());
    factor.ok_or_else(|| file.span(item).error("a speedup is a number above 0").help("write 2 for twice as fast"))
}
