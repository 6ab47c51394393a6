//! Reads `[tolerance]`: the precision that a kernel promises, and its acceptance rule.

use kernspec_oracles::dtype::Scalar;
use kernspec_oracles::error::Result;
use kernspec_oracles::format::Format;

use super::file::File;
use super::item::{Item, Spanned};
use super::wire::{self, Text};
use super::{Method, Rule};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tolerance {
    pub compute: Option<Precision>,
    pub matmul: Option<Precision>,
    pub normwise: Option<f64>,
    pub rule: Rule,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precision {
    T,
    Fixed(Format),
}

impl Precision {
    /// Resolves the precision. `t` is the format of `T`, if `T` is a float.
    pub fn at(self, t: Option<Format>) -> Option<Format> {
        if let Precision::Fixed(format) = self { Some(format) } else { t }
    }
}

/// The keys that differ from the default, as a spec would write them.
impl std::fmt::Display for Tolerance {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        for (key, precision) in [("compute", self.compute), ("matmul", self.matmul)] {
            match precision {
                Some(Precision::Fixed(format)) => write!(f, "{key} = {:?} ", format.name)?,
                Some(Precision::T) => write!(f, "{key} = \"T\" ")?,
                None => {}
            }
        }
        self.normwise.iter().try_for_each(|factor| write!(f, "normwise = {factor} "))?;
        match self.rule {
            Rule::Derived { slack: 1.0 } => Ok(()),
            Rule::Derived { slack } => write!(f, "slack = {slack}"),
            Rule::Close { abs, rel } => write!(f, "abs = {abs} rel = {rel}"),
            Rule::Ulp(ulps) => write!(f, "ulp = {ulps}"),
            Rule::Exact => write!(f, "exact = true"),
            Rule::Bits => write!(f, "exact = \"bits\""),
        }
    }
}

impl Method {
    /// The key and its value.
    pub fn setting(self) -> (&'static str, toml::Value) {
        match self {
            Method::Compute(format) => ("compute", format.name.into()),
            Method::Matmul(format) => ("matmul", format.name.into()),
            Method::Normwise(factor) => ("normwise", (factor as i64).into()),
        }
    }
}

impl Tolerance {
    pub fn allowing(self, method: Method) -> Tolerance {
        match method {
            Method::Compute(format) => Tolerance { compute: Some(Precision::Fixed(format)), ..self },
            Method::Matmul(format) => Tolerance { matmul: Some(Precision::Fixed(format)), ..self },
            Method::Normwise(factor) => Tolerance { normwise: Some(factor), ..self },
        }
    }

    pub(super) fn overridden(self, file: &File, table: Option<&Spanned<wire::Tolerance>>) -> Result<Tolerance> {
        let Some(table) = table else { return Ok(self) };
        let wire = table.get_ref();
        let precision = |name: &Text| {
            let fixed = Format::ALL.map(|format| (format.name, Precision::Fixed(format)));
            file.word(name).choose("precision", fixed.into_iter().chain([("T", Precision::T)]))
        };
        let amount = |value: &Option<Spanned<f64>>| match value {
            Some(value) if !(0.0..f64::INFINITY).contains(value.get_ref()) => {
                Err(file.span(value).error("a tolerance is finite and not negative").help("give a number from 0 up"))
            }
            _ => Ok(value.as_ref().map(|value| *value.get_ref())),
        };
        let exact = match wire.exact.as_ref().map(|item| (item.get_ref(), file.span(item))) {
            None | Some((Item::Number(Scalar::Bool(false)), _)) => None,
            Some((Item::Number(Scalar::Bool(true)), _)) => Some(Rule::Exact),
            Some((Item::Text(text), _)) if text == "bits" => Some(Rule::Bits),
            Some((_, span)) => return Err(span.error("`exact` cannot be this").help("use true, false or \"bits\"")),
        };
        let (abs, rel) = (amount(&wire.abs)?, amount(&wire.rel)?);
        let rules = [
            amount(&wire.slack)?.map(|slack| Rule::Derived { slack }),
            abs.or(rel).map(|_| Rule::Close { abs: abs.unwrap_or(0.0), rel: rel.unwrap_or(0.0) }),
            amount(&wire.ulp)?.map(Rule::Ulp),
            exact,
        ];
        let mut rules = rules.into_iter().flatten();
        let rule = rules.next().unwrap_or(self.rule);
        if rules.next().is_some() {
            let error = file.span(table).error("this tolerance has more than one rule");
            return Err(error.help("keep one of `slack`, `abs` with `rel`, `ulp` and `exact`"));
        }
        Ok(Tolerance {
            compute: wire.compute.as_ref().map(precision).transpose()?.or(self.compute),
            matmul: wire.matmul.as_ref().map(precision).transpose()?.or(self.matmul),
            normwise: amount(&wire.normwise)?.or(self.normwise),
            rule,
        })
    }
}
