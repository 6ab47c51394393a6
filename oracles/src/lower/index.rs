//! Lowers indexing and slicing, such as `x[1:, None, ...]`, with NumPy's meaning.

use super::{Scope, Value};
use crate::error::Result;
use crate::graph::NodeId;
use crate::strided::Strided;
use crate::syntax::{Expr, Form};

impl Scope<'_> {
    pub(super) fn index(&mut self, base: &Expr, indices: &[Expr]) -> Result<Value> {
        let span = indices.last().map_or(base.span, |last| base.span.to(last.span));
        let value = self.lower(base)?;
        if let (Value::List(items), [only]) = (&value, indices)
            && !matches!(only.form, Form::Slice(_) | Form::None | Form::Ellipsis)
        {
            let index = self.tensor(only)?;
            if let Some(at) = self.position(index, items.len(), only)? {
                return Ok(items[at].clone());
            }
            let taken = value.tensor(&mut self.graph).and_then(|x| self.graph.take(x, index, 0));
            return taken.map(Value::Tensor).map_err(|message| span.error(message));
        }
        let x = value.tensor(&mut self.graph).map_err(|message| base.span.error(message))?;
        let from = Strided::packed(&self.graph[x].shape);
        let ellipses = indices.iter().filter(|index| matches!(index.form, Form::Ellipsis)).count();
        let named = indices.iter().filter(|index| !matches!(index.form, Form::None | Form::Ellipsis)).count();
        let Some(unnamed) = from.shape.len().checked_sub(named).filter(|_| ellipses <= 1) else {
            return Err(span.error(format!("too many indices for shape {:?}", from.shape)));
        };

        let mut old_axes = from.shape.iter().copied().zip(from.strides.iter().copied());
        let (mut axes, mut offset) = (Vec::new(), 0isize);
        let (mut by_tensor, mut by_number) = (Vec::new(), 0);
        for index in indices {
            match &index.form {
                Form::None => axes.push((1, 0)),
                Form::Ellipsis => axes.extend(old_axes.by_ref().take(unnamed)),
                form => {
                    let (length, stride) = old_axes.next().expect("the indices were counted");
                    let start = if let Form::Slice(parts) = form {
                        let (start, count, step) = self.slice(parts, length)?;
                        axes.push((count, stride.saturating_mul(step)));
                        start
                    } else {
                        let node = self.tensor(index)?;
                        if let Some(at) = self.position(node, length, index)? {
                            by_number += 1;
                            at
                        } else {
                            by_tensor.push((axes.len(), node));
                            axes.push((length, stride));
                            0
                        }
                    };
                    offset = offset.saturating_add(stride.saturating_mul(start as isize));
                }
            }
        }
        let (shape, strides) = axes.into_iter().chain(old_axes).unzip();
        let view = self.graph.view(x, Strided { shape, strides, offset: offset as usize });
        let result = match by_tensor[..] {
            [] => view,
            [(axis, node)] if by_number == 0 => view.and_then(|view| self.graph.take(view, node, axis)),
            _ => Err("a tensor index mixes only with slices; use `take` or `take_along_axis`".into()),
        };
        result.map(Value::Tensor).map_err(|message| span.error(message))
    }

    /// One part of a slice, or `None` if it was left out.
    fn bound(&mut self, expr: &Expr) -> Result<Option<i64>> {
        match self.lower(expr)? {
            Value::None => Ok(None),
            value => value.int(&self.graph).map(Some).map_err(|message| expr.span.error(message)),
        }
    }

    /// Resolves a slice of an axis of `length` to its first index, its count and its step.
    fn slice(&mut self, [start, stop, step]: &[Expr; 3], length: usize) -> Result<(usize, usize, isize)> {
        let length = length as i64;
        let stride = self.bound(step)?.unwrap_or(1).clamp(-length.max(1), length.max(1));
        if stride == 0 {
            return Err(step.span.error("a slice cannot step by 0"));
        }
        let (low, high) = if stride > 0 { (0, length) } else { (-1, length - 1) };
        let clamp = |at: i64| (if at < 0 { at + length } else { at }).clamp(low, high);
        let (from, to) = if stride > 0 { (low, high) } else { (high, low) };
        let (from, to) = (self.bound(start)?.map_or(from, clamp), self.bound(stop)?.map_or(to, clamp));
        let count = (((to - from) * stride.signum()).max(0) as usize).div_ceil(stride.unsigned_abs() as usize);
        Ok((from.max(0) as usize, count, stride as isize))
    }

    /// The position that a constant `index` selects, checked against `length`. `None` if the index is not a constant.
    fn position(&self, index: NodeId, length: usize, written: &Expr) -> Result<Option<usize>> {
        if self.graph[index].facts.constant.is_none() {
            return Ok(None);
        }
        let at = Value::Tensor(index).int(&self.graph).map_err(|message| written.span.error(message))?;
        let resolved = usize::try_from(if at < 0 { at + length as i64 } else { at }).ok().filter(|&at| at < length);
        let outside = || written.span.error(format!("index {at} is outside an axis of length {length}"));
        resolved.map(Some).ok_or_else(outside)
    }
}
