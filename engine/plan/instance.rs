//! A spec at one case: its tensors' shapes and layouts, and its formulas as a graph.

use kernspec_oracles::dtype::{Dtype, Scalar};
use kernspec_oracles::error::{Error, Result, Span};
use kernspec_oracles::format::Format;
use kernspec_oracles::graph::op::Narrowing;
use kernspec_oracles::graph::{Graph, Kind, NodeId};
use kernspec_oracles::lower::{Outline, Scope, Value};
use kernspec_oracles::random::Key;
use kernspec_oracles::strided::count;
use kernspec_oracles::syntax::Expr;

use super::{Case, Data, Plan, Role, Setting, Size, Tensor, blocks, layout};
use crate::spec::{Bench, DefineValue, Dim, ElementType, Layout, Output, Reference, Shape, Spec};

/// In any one tensor of a case that is judged whole, the formulas' own included.
pub const MAX_ELEMENTS: usize = 1 << 26;
const MAX_SLICED_ELEMENTS: usize = 1 << 36;

pub struct Instance<'a> {
    pub plan: &'a Plan<'a>,
    pub case: Case,
    /// The case's [`Plan::id`].
    pub id: String,
    /// The case's, but for a counter of steps.
    settings: Vec<Setting>,
    pub scope: Scope<'a>,
    /// The graph numbers its inputs in this order: inputs, outputs, work buffers.
    pub inputs: Vec<Tensor<'a>>,
    pub outputs: Vec<Tensor<'a>>,
    pub scratch: Vec<Tensor<'a>>,
    /// For each output, its value as stored, or its check.
    pub references: Vec<NodeId>,
    /// The references that results are judged against: the same, but rounded at the plan's sites.
    pub expected: Vec<NodeId>,
    /// For each output that has a check and a value, its position and that value as stored.
    pub answers: Vec<(usize, NodeId)>,
}

/// The part of an instance that layouts have no bearing on.
#[derive(Clone)]
struct Formulas<'a> {
    scope: Scope<'a>,
    inputs: Vec<Tensor<'a>>,
    outputs: Vec<Tensor<'a>>,
    references: Vec<NodeId>,
    answers: Vec<(usize, NodeId)>,
}

impl<'a> Plan<'a> {
    /// A scope with all that is known before any tensor is. `as_received` rounds params as the kernel gets them.
    pub fn scalars(&self, settings: &[Setting], as_received: bool) -> Scope<'_> {
        let mut scope = Scope::default();
        scope.custom = (!self.spec.functions.is_empty()).then_some(&*self.spec.functions);
        scope.define("T", Value::Text(self.dtype.name().into()));
        for (name, values) in self.kernel.defines() {
            match &values[self.choice(settings, Role::Define, name)] {
                DefineValue::Number(number) => scope.define_scalar(name, *number),
                DefineValue::Formula(formula) => scope.defer(name, formula),
                DefineValue::Type(_) | DefineValue::Word(_) => {}
            }
        }
        for (axis, setting) in self.axes.iter().zip(settings) {
            let value = match (*setting, self.facts.param_formats.get(&axis.name)) {
                (Setting::Size(size), _) => Scalar::Int(size as i64),
                (Setting::Number(Scalar::Float(value)), Some(format)) if as_received => {
                    Scalar::Float(format.round(value))
                }
                (Setting::Number(number), _) => number,
                (Setting::Choice(_), _) => continue,
            };
            scope.define_scalar(&axis.name, value);
        }
        for (name, dim) in &self.spec.dims {
            if let Dim::Derived(formula) = dim {
                scope.defer(name, formula);
            }
        }
        self.spec.lets.iter().for_each(|(name, formula)| scope.defer(name, formula));
        scope
    }

    /// Says at which settings a mistake showed, since at others it may not.
    pub fn locate(&self, error: Error, settings: &[Setting]) -> Error {
        let labels = self.labels(settings).join(", ");
        if labels.is_empty() || error.message.starts_with("unknown ") {
            return error;
        }
        let place = format!("this happens at {labels}; `require` rules out combinations that are not meant");
        let help = error.help.as_ref().map_or(place.clone(), |help| format!("{help}\n{place}"));
        error.help(help)
    }

    /// The oracle's work on a case, and the engine's on its buffers.
    pub fn cost(&self, settings: &[Setting]) -> Result<usize> {
        let key = Vec::from_iter(settings.iter().map(Setting::bits));
        if let Some(cost) = self.costs.lock().ok().and_then(|costs| costs.get(&key).copied()) {
            return Ok(cost);
        }
        let Formulas { scope, inputs, outputs, references, .. } =
            self.formulas(settings, None).map_err(|error| self.locate(error, settings))?;
        let elements = inputs.iter().chain(&outputs).map(|tensor| tensor.layout.count());
        let of_step = elements.fold(scope.graph.cost(&references), usize::saturating_add);
        let cost = of_step.saturating_mul(self.step_count(settings)?);
        self.costs.lock().ok().map(|mut costs| costs.insert(key, cost));
        Ok(cost)
    }

    pub fn instance(&self, case: &Case) -> Result<Instance<'_>> {
        let instance = self.formulas(&case.settings, None).and_then(|formulas| self.laid_out(case, formulas));
        instance.map_err(|error| self.locate(error, &case.settings))
    }

    /// The instance of each case, up to the first that has a mistake. Those that differ only in their data lower the
    /// formulas once.
    pub fn instances<'p>(&'p self, cases: &[&Case]) -> impl Iterator<Item = Instance<'p>> {
        let mut lowered = Vec::from_iter(cases.iter().map(|_| None));
        cases.iter().enumerate().map_while(move |(position, case)| {
            let formulas = lowered[position].take().or_else(|| self.formulas(&case.settings, None).ok())?;
            let bits = |at: usize| cases[at].settings.iter().map(Setting::bits);
            if let Some(next) = (position + 1..cases.len()).find(|&next| bits(next).eq(bits(position))) {
                lowered[next] = Some(formulas.clone());
            }
            self.laid_out(case, formulas).ok()
        })
    }

    pub fn size(&self, settings: &[Setting]) -> Result<Size> {
        let Formulas { scope, inputs, outputs, references, .. } =
            self.formulas(settings, None).map_err(|error| self.locate(error, settings))?;
        let total = |tensors: &[Tensor]| tensors.iter().map(|it| it.layout.count()).fold(0, usize::saturating_add);
        let largest = inputs.iter().chain(&outputs).map(|tensor| tensor.layout.count()).max().unwrap_or(0);
        Ok(Size {
            cost: scope.graph.cost(&references),
            work: scope.graph.work(&references),
            elements: total(&inputs).saturating_add(total(&outputs)),
            outputs: total(&outputs),
            largest,
            largest_step: scope.graph.largest(&references).max(largest),
        })
    }

    fn formulas(&self, settings: &[Setting], outline: Option<Outline>) -> Result<Formulas<'_>> {
        let (spec, mut scope) = (self.spec, self.scalars(settings, true));
        scope.outline = outline;
        if self.sites.is_some() {
            scope.start_labelling();
        }
        let mut inputs = Vec::new();
        for (name, input) in &spec.inputs {
            let shape = scope.sizes(&input.shape)?;
            let (format, dtype) = (input.format.as_deref(), input.dtype.at(self.dtype));
            let tensor = Tensor::declare_in(format, &mut scope, inputs.len(), name, dtype, &shape, input.span)?;
            if let Some([low, high]) = &input.range {
                let (low, high) = (scope.scalar(low)?.to_f64(), scope.scalar(high)?.to_f64());
                scope.graph.declare_range(tensor.node, low, high);
            }
            scope.define(name, tensor.value);
            inputs.push(tensor);
        }

        // A value sees other values as formulas, and the outputs that are checked as the kernel's results.
        let dtype_of = |output: &Output, kind: Kind| match output.dtype {
            Some(dtype) => dtype.at(self.dtype),
            None if self.dtype.is_float() && kind < Kind::Float => Dtype::I32,
            None if kind == Kind::Complex => ElementType::Complex.at(self.dtype),
            None => self.dtype,
        };
        let mut answers = Vec::new();
        for (position, (name, output)) in spec.outputs.iter().enumerate() {
            let (shape, dtype) = match &output.reference {
                Reference::Value(formula) => {
                    scope.defer(name, formula);
                    continue;
                }
                Reference::Check { shape: Shape::Given(shape), .. } => {
                    (scope.sizes(shape)?, dtype_of(output, Kind::Float))
                }
                Reference::Check { shape: Shape::Quantised, condition } => {
                    let value = scope.tensor(condition)?;
                    (scope.graph[value].shape.to_vec(), Dtype::U8)
                }
                Reference::Check { shape: Shape::Of(formula), .. } => {
                    let value = scope.tensor(formula)?;
                    let dtype = dtype_of(output, scope.graph[value].kind);
                    let stored = scope.graph.store(value, dtype).map_err(|message| formula.span.error(message))?;
                    answers.push((position, stored));
                    (scope.graph[value].shape.to_vec(), dtype)
                }
            };
            let (span, format) = (output.formula().span, output.format.as_deref());
            let result = Tensor::declare_in(format, &mut scope, inputs.len() + position, name, dtype, &shape, span)?;
            scope.define(name, result.value);
        }
        let (mut outputs, mut references) = (Vec::new(), Vec::new());
        for (name, output) in &spec.outputs {
            let span = output.formula().span;
            let value = scope.lookup(name, span)?.tensor(&mut scope.graph).map_err(|message| span.error(message))?;
            let (dtype, shape) = (dtype_of(output, scope.graph[value].kind), scope.graph[value].shape.clone());
            references.push(scope.graph.store(value, dtype).map_err(|message| span.error(message))?);
            let (format, number) = (output.format.as_deref(), inputs.len() + outputs.len());
            outputs.push(Tensor::declare_in(format, &mut scope, number, name, dtype, &shape, span)?);
        }

        // A check, and a launch, see every output as the kernel's own buffer.
        outputs.iter().for_each(|output| scope.define(output.name, output.value));
        for ((output, reference), tensor) in spec.outputs.values().zip(&mut references).zip(&mut outputs) {
            if let Reference::Check { shape, condition } = &output.reference {
                spec.lets.iter().for_each(|(name, formula)| scope.defer(name, formula));
                *reference = scope.tensor(condition)?;
                if let (Shape::Quantised, Some(blocks)) = (shape, &mut tensor.blocks) {
                    blocks.target = Some(*reference);
                    *reference =
                        blocks::acceptance(&mut scope.graph, blocks.format, tensor.node, *reference, condition.span)?;
                }
                if scope.graph[*reference].kind != Kind::Bool {
                    return Err(condition
                        .span
                        .error("a check is a condition")
                        .help("compare, as in `sort(y) == sort(x)`"));
                }
            }
        }
        Ok(Formulas { scope, inputs, outputs, references, answers })
    }

    fn laid_out<'p>(&'p self, case: &Case, formulas: Formulas<'p>) -> Result<Instance<'p>> {
        let (spec, kernel) = (self.spec, self.kernel);
        let Formulas { mut scope, mut inputs, mut outputs, references, answers } = formulas;
        let most_elements = if self.obstacle_to_slices().is_none() { MAX_SLICED_ELEMENTS } else { self.most_elements };
        check_size(spec, &scope.graph, &inputs, &references, most_elements)?;

        let id = self.id(case);
        let key = Key(0).with_text(&id);
        let draw = if let Data::Fill { draw, .. } = case.data { draw } else { 0 };
        let mut lay_out = |tensor: &mut Tensor, layouts: &[Layout]| {
            let chosen = &layouts[self.choice(&case.settings, Role::Layout, tensor.name)];
            let is_carried = |input| spec.steps.iter().flat_map(|steps| &steps.carry).any(|carry| carry.input == input);
            let is_read_only = spec.inputs.get_index_of(tensor.name).is_some_and(|input| !is_carried(input))
                && !kernel.overwrites(tensor.name);
            let (key, may_overlap) = (key.with_text(tensor.name), is_read_only && !case.is_example());
            layout::resolve(chosen, tensor, kernel, &mut scope, layout::Details { key, draw, may_overlap })
                .map(|layout| tensor.layout = layout)
        };
        for (tensor, input) in inputs.iter_mut().zip(spec.inputs.values()) {
            lay_out(tensor, &input.layouts)?;
        }
        for (tensor, output) in outputs.iter_mut().zip(spec.outputs.values()) {
            match kernel.input_under(tensor.name).and_then(|input| spec.inputs.get_index_of(input)) {
                Some(input) => tensor.layout = tensor.layout_within(&inputs[input], kernel.span)?,
                None => lay_out(tensor, &output.layouts)?,
            }
            if layout::overlaps(&tensor.layout) {
                let error = output.formula().span.error(format!("elements of `{}` share a place", tensor.name));
                return Err(error.help("give an output strides that keep its elements apart"));
            }
        }
        let mut scratch = Vec::new();
        for (name, buffer) in kernel.scratch() {
            let (shape, number) = (scope.sizes(&buffer.shape)?, inputs.len() + outputs.len() + scratch.len());
            if count(&shape) > most_elements {
                return Err(too_large(buffer.shape[0].span, most_elements));
            }
            let tensor = Tensor::declare(&mut scope, number, name, buffer.dtype.at(self.dtype), &shape, kernel.span)?;
            scope.define(name, tensor.value);
            scratch.push(tensor);
        }
        for tensor in inputs.iter().chain(&outputs).chain(&scratch) {
            let of_blocks = tensor.blocks.as_ref().map(|blocks| blocks::layout_of_values(blocks, &tensor.layout));
            scope.set_layout(tensor.value, of_blocks.unwrap_or_else(|| tensor.layout_of_values()));
        }
        let expected = match self.narrow_format().filter(|_| !self.sites().is_empty()) {
            Some(format) => self.narrowed(&mut scope.graph, &references, self.sites(), format, Narrowing::Optional),
            None => references.clone(),
        };
        let (case, settings) = (case.clone(), case.settings.clone());
        Ok(Instance { plan: self, case, id, settings, scope, inputs, outputs, scratch, references, expected, answers })
    }
}

fn too_large(span: Span, most_elements: usize) -> Error {
    span.error(format!("a tensor may have {most_elements} elements, a formula's own too")).help("use smaller dims")
}

fn check_size(
    spec: &Spec,
    graph: &Graph,
    inputs: &[Tensor],
    references: &[NodeId],
    most_elements: usize,
) -> Result<()> {
    let mut roots = (inputs.iter().zip(spec.inputs.values()).map(|(tensor, input)| (tensor.node, input.span)))
        .chain(references.iter().zip(spec.outputs.values()).map(|(&node, output)| (node, output.formula().span)));
    let excess = roots.find(|&(root, _)| graph.largest(&[root]) > most_elements);
    excess.map_or(Ok(()), |(_, span)| Err(too_large(span, most_elements)))
}

impl<'a> Instance<'a> {
    pub(super) fn check_size(&self, most_elements: usize) -> Result<()> {
        check_size(self.plan.spec, &self.scope.graph, &self.inputs, &self.references, most_elements)
    }

    /// Whether a composite or a framework keeps its intermediates in `f64`.
    pub fn is_double(&self) -> bool {
        self.tensors().any(|tensor| tensor.dtype == Dtype::F64)
            || self.plan.spec.outputs.values().any(|output| self.plan.compute_format(output) == Format::F64)
    }

    pub fn tensors(&self) -> impl Iterator<Item = &Tensor<'a>> {
        self.inputs.iter().chain(&self.outputs).chain(&self.scratch)
    }

    /// The bytes that one launch moves, and its arithmetic where the spec says.
    pub fn work(&mut self, bench: &Bench) -> Result<(f64, Option<f64>)> {
        let mut amount = |formula: &Option<Expr>| {
            formula.as_ref().map(|formula| self.scope.scalar(formula).map(Scalar::to_f64)).transpose()
        };
        let (bytes, flops) = (amount(&bench.bytes)?, amount(&bench.flops)?);
        let bits = self.inputs.iter().chain(&self.outputs).map(|tensor| tensor.layout.count() * tensor.dtype.bits());
        Ok((bytes.unwrap_or(bits.sum::<usize>() as f64 / 8.0), flops))
    }

    /// Its formulas again, with the calls that `outline` keeps left whole, and each output's value as stored.
    pub fn outlined(&self, outline: Outline) -> Result<(Scope<'a>, Vec<NodeId>)> {
        let Formulas { scope, mut references, answers, .. } = self.plan.formulas(&self.settings, Some(outline))?;
        answers.into_iter().for_each(|(output, answer)| references[output] = answer);
        Ok((scope, references))
    }

    /// Compiles the formulas that no output uses, and those that only a launch or the generator would.
    pub fn validate(&mut self) -> Result<()> {
        let (plan, settings) = (self.plan, self.case.settings.clone());
        let mut compile = || {
            self.generators()?;
            // A format's `from` formulas, and the form of its `decode`, show only as blocks are made.
            if plan.spec.inputs.values().any(|input| input.format.is_some()) {
                self.validate_formats()?;
            }
            let derived = plan
                .spec
                .dims
                .values()
                .filter_map(|dim| if let Dim::Derived(formula) = dim { Some(formula) } else { None });
            for formula in derived {
                self.scope.size(formula)?;
            }
            let conditions = plan.spec.known.iter().filter_map(|known| known.when.as_ref());
            let defines = plan.kernel.defines().flat_map(|(_, values)| values);
            let defines = defines
                .filter_map(|value| if let DefineValue::Formula(formula) = value { Some(formula) } else { None });
            for formula in conditions.chain(defines) {
                plan.scalars(&settings, false).scalar(formula)?;
            }
            for formula in plan.spec.lets.values().chain(plan.kernel.launch_formulas()) {
                self.scope.lower(formula)?;
            }
            for (name, &(span, value)) in plan.kernel.starting_values() {
                let dtype = self.tensors().find(|tensor| tensor.name == name).map_or(Dtype::F64, |tensor| tensor.dtype);
                let holds = |whole| (dtype.int_range().0..=dtype.int_range().1).contains(&dtype.widen(whole));
                if !dtype.is_float() && !value.to_int().is_some_and(holds) {
                    let error = span.error(format!("`{name}` is {dtype}, which cannot hold {value}"));
                    return Err(error.help("give an integer within its range"));
                }
            }
            self.validate_steps()
        };
        compile().map_err(|error| plan.locate(error, &settings))
    }
}
