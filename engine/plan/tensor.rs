//! One tensor of a case: its dtype and layout, and the values that it can hold.

use kernspec_oracles::dtype::{Dtype, Scalar, Values};
use kernspec_oracles::error::{Result, Span};
use kernspec_oracles::graph::NodeId;
use kernspec_oracles::lower::Scope;
use kernspec_oracles::strided::{Strided, count};

use super::{Blocks, blocks, layout};
use crate::spec::{Array, BlockFormat, ElementType};

const MAX_RANK: usize = 8;

#[derive(Clone, Debug)]
pub struct Tensor<'a> {
    pub name: &'a str,
    pub dtype: Dtype,
    pub layout: Strided,
    /// The graph node for the buffer's contents: an input, or the kernel's own result.
    pub node: NodeId,
    /// The node that formulas refer to. It differs from `node` for blocks, and for a complex tensor, whose `node` and
    /// `layout` have a last axis for the real and imaginary parts, and whose `dtype` is that of one part.
    pub value: NodeId,
    /// With a `format`, the buffer's elements are bytes, and `value` decodes them.
    pub blocks: Option<Blocks<'a>>,
}

impl<'a> Tensor<'a> {
    pub(super) fn declare(
        scope: &mut Scope,
        number: usize,
        name: &'a str,
        dtype: Dtype,
        shape: &[usize],
        span: Span,
    ) -> Result<Tensor<'a>> {
        if shape.len() > MAX_RANK {
            return Err(span.error(format!("a tensor may have {MAX_RANK} axes")).help("merge some of them"));
        }
        let layout = if dtype.is_complex() { Strided::packed(shape).of_parts() } else { Strided::packed(shape) };
        let node = scope.graph.input(number, &layout.shape, dtype.part());
        let value = if dtype.is_complex() {
            scope.graph.deinterleave(node).map_err(|message| span.error(message))?
        } else {
            node
        };
        Ok(Tensor { name, dtype: dtype.part(), layout, node, value, blocks: None })
    }

    /// As [`Self::declare`], for a tensor that may have a `format`.
    pub(super) fn declare_in(
        format: Option<&'a BlockFormat>,
        scope: &mut Scope,
        number: usize,
        name: &'a str,
        dtype: Dtype,
        shape: &[usize],
        span: Span,
    ) -> Result<Tensor<'a>> {
        let Some(format) = format else { return Tensor::declare(scope, number, name, dtype, shape, span) };
        let Some((length, outer)) = shape.split_last().filter(|(length, _)| length.is_multiple_of(format.values))
        else {
            let error = span
                .error(format!("`{name}` has the shape {shape:?}, whose rows are not whole blocks of {}", format.name));
            return Err(error.help(format!("give the dim of its last axis `multiple_of = {}`", format.values)));
        };
        let of_bytes = [outer, &[length / format.values * format.bytes]].concat();
        let bytes = Tensor::declare(scope, number, name, Dtype::U8, &of_bytes, span)?;
        let value = blocks::decoded(&mut scope.graph, format, bytes.node, shape, span)?;
        Ok(Tensor { value, blocks: Some(Blocks { format, shape: shape.into(), target: None }), ..bytes })
    }

    /// The dtype and the shape of the values that a fill draws.
    pub(super) fn as_filled(&self) -> (Dtype, &[usize]) {
        self.blocks.as_ref().map_or((self.dtype, self.shape()), |blocks| (Dtype::F32, &blocks.shape))
    }

    /// Whether its elements, or a field of its blocks, have `dtype`.
    pub fn stores(&self, dtype: Dtype) -> bool {
        self.dtype == dtype || self.blocks.as_ref().is_some_and(|blocks| blocks.format.has_dtype(dtype))
    }

    pub fn is_complex(&self) -> bool {
        self.value != self.node && self.blocks.is_none()
    }

    /// The dtype in the spec, which is complex for a complex tensor.
    pub fn declared_dtype(&self) -> Dtype {
        if self.is_complex() { ElementType::Complex.at(self.dtype) } else { self.dtype }
    }

    pub fn layout_of_values(&self) -> Strided {
        if self.is_complex() { self.layout.of_pairs() } else { self.layout.clone() }
    }

    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// This tensor's layout as an in-place output in the buffer of `input`.
    pub(super) fn layout_within(&self, input: &Tensor, span: Span) -> Result<Strided> {
        let describe = |tensor: &Tensor| format!("`{}`, {} {:?}", tensor.name, tensor.dtype, tensor.shape());
        if self.dtype.bits() == input.dtype.bits() && self.shape() == input.shape() {
            Ok(input.layout.clone())
        } else if self.dtype.bits() == input.dtype.bits()
            && input.layout.is_packed()
            && self.layout.count() <= input.layout.count()
        {
            Ok(self.layout.clone())
        } else {
            let error = span.error(format!("{}, cannot live in {}", describe(self), describe(input)));
            Err(error.help("an output in place has its input's shape, and elements of the same size"))
        }
    }

    /// Whether `array` gives a complex tensor with no imaginary parts.
    fn takes_as_real(&self, array: &Array) -> bool {
        self.is_complex() && array.shape == *self.layout_of_values().shape
    }

    pub(super) fn check_shape(&self, array: &Array) -> Result<()> {
        let name = self.name;
        if !self.takes_as_real(array)
            && array.shape != self.shape()
            && (count(&array.shape), self.layout.count()) != (0, 0)
        {
            let error = array.span.error(format!(
                "`{name}` has the shape {:?} here, but this is {:?}",
                self.shape(),
                array.shape
            ));
            return Err(error.help(match self.blocks {
                Some(_) => "give a tensor with a `format` as the bytes of its blocks, and make the dims agree",
                None => "make the example's arrays and dims agree",
            }));
        }
        Ok(())
    }

    pub(super) fn accept(&self, array: &Array) -> Result<Values> {
        let (name, dtype) = (self.name, self.dtype);
        self.check_shape(array)?;
        if self.takes_as_real(array) {
            return Ok(Values::Float(array.try_map(|real| Ok([real.to_f64(), 0.0]))?.into_flattened()));
        }
        if dtype.is_float() {
            return array.try_map(|value| Ok(value.to_f64())).map(Values::Float);
        }
        let to_integer = |value: Scalar| {
            let int = value.to_int().or((value.to_f64().fract() == 0.0).then_some(value.to_f64() as i64));
            let (low, high) = dtype.int_range();
            let error =
                || array.span.error(format!("`{name}` is {dtype}, which cannot hold {value}")).help("change the value");
            int.filter(|&int| (low..=high).contains(&dtype.widen(int))).ok_or_else(error)
        };
        array.try_map(to_integer).map(Values::Int)
    }

    /// Rounds `values` to this tensor's dtype.
    pub fn stored(&self, values: &Values) -> Values {
        Values::from_bits((0..values.len()).map(|index| values.bits(index, self.dtype)), self.dtype)
    }

    /// The values as the kernel will read them: elements that share an address all get the last one's value.
    pub(super) fn as_laid_out(&self, values: Values) -> Values {
        fn through_memory<T: Copy + Default>(values: Vec<T>, layout: &Strided) -> Vec<T> {
            let (mut memory, mut next) = (vec![T::default(); layout.extent()], values.iter());
            layout.for_each(0..values.len(), |place| memory[place] = next.next().copied().unwrap_or_default());
            layout.gather(&memory, 0..values.len())
        }
        match values {
            _ if !layout::overlaps(&self.layout) => values,
            Values::Float(values) => Values::Float(through_memory(values, &self.layout)),
            Values::Int(values) => Values::Int(through_memory(values, &self.layout)),
        }
    }
}
