//! The axes along which cases vary: dims, params, defines and layouts.

use kernspec_oracles::dtype::Scalar;
use kernspec_oracles::syntax::{Expr, Form};

use crate::spec::{Dim, Kernel, Spec};

#[derive(Clone, Debug)]
pub struct Axis {
    pub name: String,
    pub role: Role,
    /// The values that the axis can take. Empty for a range, whose sizes depend on the depth.
    pub values: Vec<Setting>,
    /// The name of each `Setting::Choice` in case ids.
    labels: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Range {
        min: usize,
        max: usize,
        step: usize,
    },
    ListedDim,
    Param,
    Define,
    Layout,
    /// The kernel's autotune config, which is known only once it has run.
    Config,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setting {
    Size(usize),
    Number(Scalar),
    /// An index into the spec's list of a define's values, or of a tensor's layouts.
    Choice(usize),
}

pub fn of(spec: &Spec, kernel: &Kernel) -> Vec<Axis> {
    let plain = |name: &String, role, values| Axis { name: name.clone(), role, values, labels: Vec::new() };
    let choice = |name: &String, role, labels: Vec<String>| {
        let values = (0..labels.len()).map(Setting::Choice).collect();
        Axis { name: name.clone(), role, values, labels }
    };
    let dims = spec.dims.iter().filter_map(|(name, dim)| match *dim {
        Dim::Listed(ref sizes) => {
            let sizes: std::collections::BTreeSet<usize> = sizes.iter().copied().collect();
            Some(plain(name, Role::ListedDim, sizes.into_iter().map(Setting::Size).collect()))
        }
        Dim::Range { min, max, step } => {
            let step =
                required_step(spec, name, step).filter(|&step| min.next_multiple_of(step) <= max).unwrap_or(step);
            Some(Axis::range(name, min.next_multiple_of(step), max - max % step, step))
        }
        Dim::Derived(_) => None,
    });
    let params = spec.params.iter();
    let params =
        params.map(|(name, values)| plain(name, Role::Param, values.iter().copied().map(Setting::Number).collect()));
    let defines = kernel.defines().filter(|(_, values)| values.len() > 1);
    let defines =
        defines.map(|(name, values)| choice(name, Role::Define, values.iter().map(ToString::to_string).collect()));
    let own_buffer = spec.outputs.iter().filter(|(name, _)| kernel.input_under(name).is_none());
    let layouts = (spec.inputs.iter().map(|(name, input)| (name, &input.layouts)))
        .chain(own_buffer.map(|(name, output)| (name, &output.layouts)))
        .filter(|(_, layouts)| layouts.len() > 1)
        .map(|(name, layouts)| {
            choice(name, Role::Layout, layouts.iter().enumerate().map(|(at, layout)| layout.name(at)).collect())
        });
    dims.chain(params).chain(defines).chain(layouts).collect()
}

/// A dim's step under the conditions that are written as `dim % 256 == 0`. A search would seldom meet those.
fn required_step(spec: &Spec, dim: &str, step: usize) -> Option<usize> {
    let divisor = |condition: &Expr| {
        let Form::Infix("==", rest, zero) = &condition.form else { return None };
        let (Form::Infix("%", name, divisor), Form::Number(Scalar::Int(0))) = (&rest.form, &zero.form) else {
            return None;
        };
        let Form::Number(Scalar::Int(divisor @ 1..)) = divisor.form else { return None };
        (name.as_name() == Some(dim)).then_some(divisor as usize)
    };
    spec.require.iter().filter_map(divisor).try_fold(step, |step, divisor| {
        let (mut common, mut rest) = (step, divisor);
        while rest != 0 {
            (common, rest) = (rest, common % rest);
        }
        (step / common).checked_mul(divisor).filter(|&multiple| multiple <= u32::MAX as usize)
    })
}

impl Axis {
    pub(super) fn range(name: &str, min: usize, max: usize, step: usize) -> Axis {
        Axis { name: name.into(), role: Role::Range { min, max, step }, values: Vec::new(), labels: Vec::new() }
    }

    pub const CONFIG: &str = "autotune";

    pub(super) fn of_configs(count: usize) -> Axis {
        let (values, labels) = (0..count).map(|config| (Setting::Choice(config), (config + 1).to_string())).unzip();
        Axis { name: Axis::CONFIG.into(), role: Role::Config, values, labels }
    }

    pub fn is_dim(&self) -> bool {
        matches!(self.role, Role::Range { .. } | Role::ListedDim)
    }

    /// The smallest size, or the first value of a list.
    pub fn first(&self) -> Setting {
        if let Role::Range { min, .. } = self.role { Setting::Size(min) } else { self.values[0] }
    }

    /// The largest size, or the last value of a list.
    pub fn last(&self) -> Setting {
        if let Role::Range { max, .. } = self.role { Setting::Size(max) } else { self.values[self.values.len() - 1] }
    }

    pub fn varies(&self) -> bool {
        self.values.len() > 1 || matches!(self.role, Role::Range { min, max, .. } if min < max)
    }

    pub fn allows(&self, setting: Setting) -> bool {
        match (self.role, setting) {
            (Role::Range { min, max, step }, Setting::Size(size)) => (min..=max).contains(&size) && size % step == 0,
            _ => self.values.iter().any(|&value| self.label(value) == self.label(setting)),
        }
    }

    /// The dim's smallest size that is at least `wanted`, or else its largest.
    pub fn size_from(&self, wanted: usize) -> Setting {
        match self.role {
            Role::Range { min, max, step } => Setting::Size(wanted.next_multiple_of(step).clamp(min, max)),
            _ => self.values.iter().copied().find(|value| value.size() >= wanted).unwrap_or(self.last()),
        }
    }

    /// The dim's largest size that is at most `ceiling`, or else its smallest above zero.
    pub fn size_up_to(&self, ceiling: usize) -> Setting {
        let below = match self.role {
            Role::Range { max, step, .. } => ceiling.min(max) / step * step,
            _ => self.values.iter().map(|value| value.size()).filter(|&size| size <= ceiling).max().unwrap_or(0),
        };
        self.size_from(below.max(1))
    }

    pub fn label(&self, setting: Setting) -> String {
        match setting {
            Setting::Size(size) => size.to_string(),
            Setting::Number(number) => number.to_string(),
            Setting::Choice(choice) => self.labels[choice].clone(),
        }
    }

    /// Parses a label from a case id. Does not check that the spec allows the size or number.
    pub fn parse(&self, label: &str) -> Result<Setting, String> {
        let number = || {
            let whole = label.parse().map(Scalar::Int).ok().or(label.parse().map(Scalar::Bool).ok());
            whole.or(label.parse().map(Scalar::Float).ok())
        };
        let (setting, expected) = match self.role {
            Role::Range { .. } | Role::ListedDim => {
                (label.parse::<u32>().ok().map(|size| Setting::Size(size as usize)), "a size".into())
            }
            Role::Param => (number().map(Setting::Number), "a number".into()),
            Role::Define | Role::Layout | Role::Config => {
                let choice = self.labels.iter().position(|known| known == label);
                (choice.map(Setting::Choice), format!("one of {}", self.labels.join(", ")))
            }
        };
        setting.ok_or_else(|| format!("`{}` cannot be {label}: it is {expected}", self.name))
    }
}

impl Setting {
    /// Tells it from the other settings of its axis.
    pub(super) fn bits(&self) -> u64 {
        match *self {
            Setting::Size(number) | Setting::Choice(number) => number as u64,
            Setting::Number(number) => number.to_int().map_or(number.to_f64().to_bits(), |whole| whole as u64),
        }
    }

    /// The size of a dim, or zero for any other setting.
    pub fn size(self) -> usize {
        if let Setting::Size(size) = self { size } else { 0 }
    }
}
