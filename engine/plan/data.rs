//! Generates the values of a case's inputs.

use kernspec_oracles::dtype::{Dtype, Scalar, Values};
use kernspec_oracles::error::Result;
use kernspec_oracles::eval::{MathLibrary, Model, Oracle};
use kernspec_oracles::format::Format;
use kernspec_oracles::graph::{Kind, NodeId};
use kernspec_oracles::random::Key;
use kernspec_oracles::strided::{coordinates, count};
use kernspec_oracles::syntax::Expr;

use super::fill::{self, FillRequest, Fitting, Range};
use super::survey::{Survey, SurveyedInput};
use super::{Data, Domain, Fill, Instance, Role, Tensor, blocks, integer_reach, layout};
use crate::spec::{Allow, Array, Input, Layout};

#[derive(Clone, Default)]
pub struct Inputs {
    /// Each input's values as the oracle sees them, with unused elements set to zero.
    pub values: Vec<Values>,
    /// For each input, the elements that the kernel must ignore. Empty where there are none.
    pub unused: Vec<Vec<bool>>,
    /// Whether every element was drawn independently of the others, as the typical error assumes.
    pub is_random: bool,
}

/// How one input's values are made.
pub(super) struct Generator {
    range: Range,
    pub prepare: Option<NodeId>,
    pub unused: Option<NodeId>,
}

/// All that decides the inputs of one case.
pub(super) struct Draft {
    pub fill: &'static Fill,
    pub draw: usize,
    key: Key,
    pub survey: Survey,
    generators: Vec<Generator>,
    given: Vec<Option<Values>>,
    /// An input with more elements is left empty.
    pub most_elements: usize,
}

/// An example's tensors in the spec's order, not yet rounded to their dtypes.
pub struct Given {
    pub inputs: Vec<Option<Values>>,
    pub outputs: Vec<Option<Values>>,
}

impl Inputs {
    fn clear_unused(&mut self) {
        for (values, unused) in self.values.iter_mut().zip(&self.unused) {
            for index in (0..unused.len()).filter(|&index| unused[index]) {
                match values {
                    Values::Float(values) => values[index] = 0.0,
                    Values::Int(values) => values[index] = 0,
                }
            }
        }
    }
}

impl Instance<'_> {
    pub(super) fn draft(&mut self, seed: u64) -> Result<Draft> {
        let (plan, generators, given) = (self.plan, self.generators()?, self.given_arrays()?.inputs);
        let (fill, draw) =
            if let Data::Fill { fill, draw } = self.case.data { (fill, draw) } else { (plan.fills[0], 0) };
        let (key, survey) = (Key(seed).with_text(&self.id), self.survey_with(&generators));
        Ok(Draft { fill, draw, key, survey, generators, given, most_elements: usize::MAX })
    }

    pub fn generate(&mut self, seed: u64) -> Result<Inputs> {
        self.check_size(self.plan.most_elements).map_err(|error| self.plan.locate(error, &self.case.settings))?;
        let (plan, draft) = (self.plan, self.draft(seed)?);
        let (fill, draw, survey) = (draft.fill, draft.draw, &draft.survey);
        let may_be_undefined = survey.has_partial_step || survey.may_overflow && self.assumes_finite();
        match fill.fitting {
            Fitting::Floats => {
                let patterns = fill.aim.map_or(0, |aim| aim(&draft.survey).count);
                self.at_highest_ceiling(&draft, draw / patterns.max(1))
            }
            Fitting::Integers if !self.case.is_example() => self.with_widest_integers(&draft),
            // The plain fills stay as they are, to show a spec whose range is mostly outside the domain.
            _ if may_be_undefined && !fill.is_special() && !plan.plain_fills().contains(&fill) => {
                self.within_domain(&draft)
            }
            _ => self.completed(&draft, self.drawn(&draft, fill, f64::INFINITY)?),
        }
    }

    /// Makes a few blocks of each input that has a format.
    pub(super) fn validate_formats(&mut self) -> Result<()> {
        let (generators, fill) = (self.generators()?, self.plan.fills[0]);
        let survey = self.survey_with(&generators);
        let draft =
            Draft { fill, draw: 0, key: Key(0), survey, generators, given: Vec::new(), most_elements: usize::MAX };
        for (position, input) in self.plan.spec.inputs.values().enumerate() {
            let Some(format) = &input.format else { continue };
            let request = FillRequest { shape: &[16 * format.values], ..self.request(&draft, position, f64::INFINITY) };
            blocks::generate(format, fill, &request, true, input.span)?;
        }
        Ok(())
    }

    pub(super) fn survey(&mut self) -> Result<Survey> {
        self.generators().map(|generators| self.survey_with(&generators))
    }

    fn survey_with(&self, generators: &[Generator]) -> Survey {
        let graph = &self.scope.graph;
        let counting = integer_reach::counting_nodes(graph, &self.references);
        let each = self.inputs.iter().zip(self.plan.spec.inputs.values()).zip(generators);
        let inputs = each.map(|((tensor, input), generator)| {
            let (dtype, shape) = tensor.as_filled();
            let format = dtype.format();
            let is_narrow = format
                .is_some_and(|format| format.is_8_bit() || tensor.dtype == Dtype::F16 && !self.plan.facts.flushes_f16);
            let is_wide_integer = format.is_none() && tensor.dtype.size() > 1;
            SurveyedInput {
                count: count(shape),
                format,
                range: generator.range,
                allow: input.allow,
                has_default_subnormals: is_narrow,
                may_widen: is_wide_integer
                    && input.values.is_none()
                    && fill::takes_limits(input)
                    && !counting.contains(&tensor.node),
                is_addend: false,
            }
        });
        let outputs = self.references.iter().zip(&self.outputs).map(|(&root, output)| (root, output.dtype.format()));
        let decoded = Vec::from_iter(self.inputs.iter().map(|tensor| tensor.blocks.as_ref().map(|_| tensor.value)));
        Survey::new(graph, inputs.collect(), &decoded, &Vec::from_iter(outputs))
    }

    pub(super) fn request<'r>(&'r self, draft: &'r Draft, position: usize, ceiling: f64) -> FillRequest<'r> {
        let (tensor, input) = (&self.inputs[position], draft.survey.inputs[position]);
        let size = |input: &usize| (draft.survey.inputs[*input].count, draft.key.bits(*input as u64));
        let (dtype, shape) = tensor.as_filled();
        FillRequest {
            key: draft.key.with_text(tensor.name),
            shared: draft.key,
            draw: draft.draw,
            shape,
            dtype,
            range: input.range,
            allow: Allow { subnormal: input.allow.subnormal || input.has_default_subnormals, ..input.allow },
            survey: &draft.survey,
            position,
            ceiling,
            is_sliced: false,
            is_largest: (0..self.inputs.len()).max_by_key(size) == Some(position),
        }
    }

    /// Each input's values as `fill` or the example gives them.
    pub(super) fn drawn(&self, draft: &Draft, fill: &'static Fill, ceiling: f64) -> Result<Inputs> {
        let mut each = draft.given.iter().zip(self.plan.spec.inputs.values());
        let is_generated = each.all(|(given, input)| given.is_none() || input.values.is_some());
        let mut inputs = Inputs { is_random: is_generated, ..Inputs::default() };
        for (position, (tensor, input)) in self.inputs.iter().zip(self.plan.spec.inputs.values()).enumerate() {
            let request = self.request(draft, position, ceiling);
            let fill = fill.within(input, &request);
            // Elements that share an address are not independent. A spec's own strides may leave no other cases.
            let chosen = &input.layouts[self.plan.choice(&self.case.settings, Role::Layout, tensor.name)];
            let repeats = matches!(chosen, Layout::Any(_)) && layout::overlaps(&tensor.layout);
            inputs.is_random &= (fill.is_random || !request.dtype.is_float() || input.values.is_some()) && !repeats;
            inputs.values.push(match (&draft.given[position], &input.format) {
                (Some(given), _) => tensor.stored(given),
                (None, Some(format)) => {
                    blocks::generate(format, fill, &request, !self.plan.facts.flushes_f16, input.span)?
                }
                (None, None) if request.count() > draft.most_elements => fill.part(&request, 0, 0),
                (None, None) => fill.part(&request, 0, request.count()),
            });
        }
        Ok(inputs)
    }

    /// Applies the layouts, `prepare` and `unused` to drawn values.
    pub(super) fn completed(&self, draft: &Draft, mut inputs: Inputs) -> Result<Inputs> {
        let laid_out = self.inputs.iter().zip(inputs.values).map(|(tensor, values)| tensor.as_laid_out(values));
        inputs.values = laid_out.collect();
        let mut prepared = Vec::new();
        for (position, input) in self.plan.spec.inputs.values().enumerate() {
            let (node, given) = (draft.generators[position].prepare, &draft.given[position]);
            let (Some(node), Some(formula), None) = (node, &input.prepare, given) else { continue };
            let (tensor, allow) = (&self.inputs[position], self.request(draft, position, f64::INFINITY).allow);
            let mut values = tensor.stored(&self.evaluate(node, formula, &inputs.values)?);
            if let (Values::Float(values), Some(format)) = (&mut values, tensor.dtype.format()) {
                values.iter_mut().for_each(|value| *value = allow.ordinary(*value, format));
            }
            inputs.values[position] = tensor.as_laid_out(values);
            prepared.push((position, formula));
        }
        // Unused elements may be anything, so they are cleared first.
        let inputs = self.mark_unused(&draft.generators, inputs)?;
        for (position, formula) in prepared {
            self.check_prepared(position, formula, &inputs.values[position])?;
        }
        Ok(inputs)
    }

    /// A kernel need not handle a value that `allow` leaves out, so it must not be blamed for one.
    fn check_prepared(&self, position: usize, formula: &Expr, values: &Values) -> Result<()> {
        let (Values::Float(values), allow) = (values, self.plan.spec.inputs[position].allow) else { return Ok(()) };
        let Some((index, word)) = values.iter().enumerate().find_map(|(index, &x)| Some((index, allow.lacks(x)?)))
        else {
            return Ok(());
        };
        let tensor = &self.inputs[position];
        let (name, place) = (tensor.name, coordinates(tensor.shape(), index));
        let error = formula.span.error(format!(
            "`prepare` makes {name}{place:?} {word} in the case {}, but `{name}` does not allow that",
            self.id
        ));
        Err(error.help(format!(
            "guard the formula with `where`, or narrow the `range`; if the kernel must handle it, add \"{word}\" to `allow`"
        )))
    }

    /// The inputs of this step, given the previous step's inputs and outputs.
    pub fn carried<'v>(&mut self, inputs: &Inputs, output: impl Fn(usize) -> &'v Values) -> Result<Inputs> {
        let (mut next, generators) = (Inputs { unused: Vec::new(), ..inputs.clone() }, self.generators()?);
        for carry in self.carries() {
            next.values[carry.input] = self.inputs[carry.input].as_laid_out(output(carry.output).clone());
        }
        self.mark_unused(&generators, next)
    }

    fn mark_unused(&self, generators: &[Generator], mut inputs: Inputs) -> Result<Inputs> {
        for (generator, input) in generators.iter().zip(self.plan.spec.inputs.values()) {
            let marks = generator.unused.zip(input.unused.as_ref());
            inputs.unused.push(
                match marks.map(|(node, formula)| self.evaluate(node, formula, &inputs.values)).transpose()? {
                    Some(Values::Int(marks)) => marks.into_iter().map(|mark| mark != 0).collect(),
                    _ => Vec::new(),
                },
            );
        }
        inputs.clear_unused();
        Ok(inputs)
    }

    fn evaluate(&self, node: NodeId, formula: &Expr, values: &[Values]) -> Result<Values> {
        let inputs: Vec<&Values> = values.iter().collect();
        let oracle =
            Oracle { graph: &self.scope.graph, inputs: &inputs, model: Model::new(Format::F64, MathLibrary::Cpu) };
        let elements = oracle
            .evaluate(&[node])
            .map_err(|message| self.plan.locate(formula.span.error(message), &self.case.settings))?;
        Ok(elements[0].values())
    }

    /// Every value that each input may have. `None` for an input whose values cannot be listed, or depend on other
    /// inputs.
    pub fn domains(&mut self) -> Result<Vec<Option<Domain>>> {
        let each = self.generators()?.into_iter().zip(&self.inputs).zip(self.plan.spec.inputs.values());
        let domains = each.map(|((Generator { range, prepare, unused }, tensor), input)| {
            let is_free = prepare.is_none() && unused.is_none();
            Domain::new(tensor.dtype, (range.low, range.high), input.allow).filter(|_| is_free)
        });
        Ok(domains.collect())
    }

    pub(super) fn generators(&mut self) -> Result<Vec<Generator>> {
        let inputs = self.plan.spec.inputs.values().zip(self.inputs.clone());
        let generator = |(input, tensor): (&Input, Tensor)| {
            let prepare =
                input.prepare.as_ref().map(|formula| self.over_inputs(formula, &tensor, tensor.declared_dtype()));
            let unused = input.unused.as_ref().map(|formula| self.over_inputs(formula, &tensor, Dtype::Bool));
            Ok(Generator {
                range: self.range(input, &tensor)?,
                prepare: prepare.transpose()?,
                unused: unused.transpose()?,
            })
        };
        inputs.map(generator).collect()
    }

    /// Compiles `formula` to one element of `dtype` for each element of `tensor`.
    fn over_inputs(&mut self, formula: &Expr, tensor: &Tensor, dtype: Dtype) -> Result<NodeId> {
        let node = self.scope.tensor(formula)?;
        let graph = &mut self.scope.graph;
        if self.outputs.iter().chain(&self.scratch).any(|output| graph.needed(&[node]).contains(&output.node)) {
            return Err(formula
                .span
                .error("this is needed before the kernel runs")
                .help("use only inputs, dims and params"));
        }
        if dtype == Dtype::Bool && tensor.dtype != Dtype::Bool && graph[node].kind != Kind::Bool {
            return Err(formula.span.error("`unused` is a condition").help("compare, as in `arange(n) >= length`"));
        }
        let column = [&graph[node].shape[..], &[1]].concat();
        let for_both_parts =
            if dtype == Dtype::Bool && tensor.is_complex() { graph.reshape(node, &column) } else { Ok(node) };
        let stored = for_both_parts
            .and_then(|node| graph.store(node, dtype))
            .and_then(|node| graph.broadcast_to(node, tensor.shape()));
        stored.map_err(|message| formula.span.error(message))
    }

    fn range(&mut self, input: &Input, tensor: &Tensor) -> Result<Range> {
        let (dtype, _) = tensor.as_filled();
        let Some([low, high]) = &input.range else {
            // An f16 kernel decodes to f16, and its products must fit as they do for plain inputs.
            let Range { low, high, .. } = Range::default_for(Dtype::F16, false);
            let of_f16 = (self.plan.dtype == Dtype::F16).then_some([low, high]);
            let covers = |own: [f64; 2]| own[0] <= low && high <= own[1];
            let of_format = input
                .format
                .as_ref()
                .and_then(|format| of_f16.filter(|_| format.range.is_none_or(covers)).or(format.range));
            if let Some(range) =
                of_format.and_then(|[low, high]| Range::new(Scalar::Float(low), Scalar::Float(high), dtype))
            {
                return Ok(range);
            }
            return Ok(Range::default_for(dtype, self.scope.graph.only_moves(tensor.node, &self.references)));
        };
        let ends = (self.scope.scalar(low)?, self.scope.scalar(high)?);
        match Range::new(ends.0, ends.1, dtype) {
            Some(range) => Ok(range),
            // An empty range is fine for an empty tensor, as with indices into an empty axis.
            None if tensor.layout.count() == 0 => Ok(Range::default_for(dtype, false)),
            None => {
                let error = low.span.to(high.span).error(format!("no {dtype} lies from {} to {}", ends.0, ends.1));
                Err(error.help("write the range as [low, high], within the dtype's own"))
            }
        }
    }

    /// The tensors that an example gives, and the inputs that have fixed `values`.
    pub fn given_arrays(&self) -> Result<Given> {
        let accept = |(tensor, array): (&Tensor, Option<&Array>)| array.map(|array| tensor.accept(array)).transpose();
        let mut inputs: Vec<_> = self.arrays().map(accept).collect::<Result<_>>()?;
        Ok(Given { outputs: inputs.split_off(self.inputs.len()), inputs })
    }

    /// Finds the mistakes in those, but reads no more of a file than its header.
    pub(super) fn check_arrays(&self) -> Result<()> {
        self.arrays().try_for_each(|(tensor, array)| match array {
            Some(array) if array.is_inline() => tensor.accept(array).map(drop),
            Some(array) => tensor.check_shape(array),
            None => Ok(()),
        })
    }

    /// Each input and then each output, with the array that is given for it.
    fn arrays(&self) -> impl Iterator<Item = (&Tensor<'_>, Option<&Array>)> {
        let spec = self.plan.spec;
        let example = if let Data::Example(number) = self.case.data { Some(&spec.examples[number]) } else { None };
        let fixed = |name| spec.inputs.get(name).and_then(|input| input.values.as_ref());
        let inputs =
            self.inputs.iter().map(move |it| (it, example.and_then(|of| of.inputs.get(it.name)).or(fixed(it.name))));
        inputs.chain(self.outputs.iter().map(move |it| (it, example.and_then(|of| of.outputs.get(it.name)))))
    }
}
