//! Builds the nodes that are not elementwise: views, reductions, scans, matrix products, gathers and scatters.

use super::elementwise::broadcast_shapes;
use super::op::{Op, Reduction, Scan};
use super::{Checked, Graph, Kind, NodeId};
use crate::strided::{Few, Strided, count};

impl Graph {
    /// Resolves an axis that may count from the end.
    pub fn axis(&self, x: NodeId, axis: i64) -> Checked<usize> {
        let shape = &self[x].shape;
        let resolved = if axis < 0 { axis.saturating_add(shape.len() as i64) } else { axis };
        let within = usize::try_from(resolved).ok().filter(|&axis| axis < shape.len());
        within.ok_or_else(|| format!("shape {shape:?} has no axis {axis}"))
    }

    /// Reads the packed elements of `x` through `layout`.
    pub fn view(&mut self, x: NodeId, layout: Strided) -> Checked<NodeId> {
        if layout.shape == self[x].shape && layout.is_packed() {
            return Ok(x);
        }
        if self.any_complex(&[x]) {
            return self.by_parts(&[x], |graph, part| graph.view(part[0], layout.clone()));
        }
        let shape = layout.shape.clone();
        self.grow(Op::View(layout), &[x], shape, self[x].kind)
    }

    pub fn reshape(&mut self, x: NodeId, shape: &[usize]) -> Checked<NodeId> {
        if count(shape) != count(&self[x].shape) {
            return Err(format!("cannot reshape {:?} to {shape:?}", self[x].shape));
        }
        self.view(x, Strided::packed(shape))
    }

    pub fn broadcast_to(&mut self, x: NodeId, shape: &[usize]) -> Checked<NodeId> {
        if *broadcast_shapes(&self[x].shape, shape)? != *shape {
            return Err(format!("cannot broadcast {:?} to {shape:?}", self[x].shape));
        }
        self.view(x, Strided::broadcast(&self[x].shape, shape))
    }

    pub fn permute(&mut self, x: NodeId, order: &[usize]) -> Checked<NodeId> {
        // Permuting a view changes only its strides. That avoids a copy of every window of a convolution.
        let (x, from) = match &self[x].op {
            Op::View(layout) => (self[x].operands[0], layout.clone()),
            _ => (x, Strided::packed(&self[x].shape)),
        };
        if order.len() != from.shape.len() || (0..order.len()).any(|axis| !order.contains(&axis)) {
            return Err(format!("axes {order:?} must name each axis of shape {:?} once", from.shape));
        }
        let (shape, strides) = order.iter().map(|&axis| (from.shape[axis], from.strides[axis])).unzip();
        self.view(x, Strided { shape, strides, offset: from.offset })
    }

    /// The elements `start..end` along `axis`.
    pub fn narrow(&mut self, x: NodeId, axis: usize, start: usize, end: usize) -> Checked<NodeId> {
        let mut layout = Strided::packed(&self[x].shape);
        layout.offset = start.saturating_mul(layout.strides[axis] as usize);
        layout.shape[axis] = end - start;
        self.view(x, layout)
    }

    pub fn concatenate(&mut self, parts: &[NodeId], axis: usize) -> Checked<NodeId> {
        if self.any_complex(parts) {
            return self.by_parts(parts, |graph, parts| graph.concatenate(parts, axis));
        }
        let (parts, kind) = self.unify(parts, Kind::Bool);
        let first = &self[parts[0]].shape;
        let mut shape = first.clone();
        for other in parts[1..].iter().map(|&part| &self[part].shape) {
            if other.len() != first.len() || (0..first.len()).any(|at| at != axis && other[at] != first[at]) {
                return Err(format!("shapes {first:?} and {other:?} do not join along axis {axis}"));
            }
            shape[axis] = shape[axis].saturating_add(other[axis]);
        }
        self.grow(Op::Concatenate { axis }, &parts, shape, kind)
    }

    /// Adds `before` and `after` copies of the scalar `value` along `axis`.
    pub fn pad(&mut self, x: NodeId, axis: usize, (before, after): (usize, usize), value: NodeId) -> Checked<NodeId> {
        if (before, after) == (0, 0) {
            return Ok(x);
        }
        let mut border = |width: usize| {
            let mut shape = self[x].shape.clone();
            shape[axis] = width;
            self.broadcast_to(value, &shape)
        };
        let parts = [border(before)?, x, border(after)?];
        self.concatenate(&parts, axis)
    }

    pub fn reduce(&mut self, op: Reduction, x: NodeId, axes: &[usize], keep_axes: bool) -> Checked<NodeId> {
        if self.any_complex(&[x]) && op == Reduction::Sum {
            return self.by_parts(&[x], |graph, part| graph.reduce(op, part[0], axes, keep_axes));
        }
        self.refuse_complex(x, "a reduction other than a sum")?;
        let shape = self[x].shape.clone();
        let kept: Few<usize> = (0..shape.len()).filter(|axis| !axes.contains(axis)).collect();
        let lengths = |axes: &[usize]| axes.iter().map(|&axis| shape[axis]).collect::<Few<_>>();
        let length = count(&lengths(axes));
        let kind = match op {
            Reduction::Sum | Reduction::Prod => self[x].kind.max(Kind::Int),
            _ if length == 0 => return Err(format!("an empty axis of shape {shape:?} has no largest or smallest")),
            Reduction::Max | Reduction::Min => self[x].kind,
            Reduction::Argmax | Reduction::Argmin => Kind::Int,
        };
        let moved = self.permute(x, &Few::from_iter(kept.iter().chain(axes).copied()))?;
        let rows = self.reshape(moved, &Few::from_iter(lengths(&kept).into_iter().chain([length])))?;
        let reduced = self.add(Op::Reduce(op), &[rows], lengths(&kept), kind);
        if !keep_axes {
            return Ok(reduced);
        }
        let with_ones = (0..shape.len()).map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] });
        self.reshape(reduced, &with_ones.collect::<Few<_>>())
    }

    pub fn scan(&mut self, op: Scan, x: NodeId, axis: usize) -> Checked<NodeId> {
        if self.any_complex(&[x]) && op == Scan::Cumsum {
            return self.by_parts(&[x], |graph, part| graph.scan(op, part[0], axis));
        }
        self.refuse_complex(x, "sorting")?;
        let mut swap: Vec<usize> = (0..self[x].shape.len()).collect();
        let last = swap.len() - 1;
        swap.swap(axis, last);
        let kind = match op {
            Scan::Cumsum => self[x].kind.max(Kind::Int),
            Scan::Sort => self[x].kind,
            Scan::Argsort => Kind::Int,
        };
        let rows = self.permute(x, &swap)?;
        let scanned = self.add(Op::Scan(op), &[rows], self[rows].shape.clone(), kind);
        self.permute(scanned, &swap)
    }

    /// NumPy's `matmul`.
    pub fn matmul(&mut self, a: NodeId, b: NodeId) -> Checked<NodeId> {
        if self.any_complex(&[a, b]) {
            return self.complex_product(a, b, Graph::matmul);
        }
        let (left, right) = (self[a].shape.clone(), self[b].shape.clone());
        let mismatch = || format!("cannot multiply shapes {left:?} and {right:?}");
        let (batch_a, m, k) = match left.as_slice() {
            [batch @ .., m, k] => (batch, Some(*m), *k),
            [k] => (&[][..], None, *k),
            [] => return Err(mismatch()),
        };
        let (batch_b, n) = match right.as_slice() {
            [batch @ .., inner, n] if *inner == k => (batch, Some(*n)),
            [inner] if *inner == k => (&[][..], None),
            _ => return Err(mismatch()),
        };
        let batch = broadcast_shapes(batch_a, batch_b).map_err(|_| mismatch())?;
        let (rows, columns) = (m.unwrap_or(1), n.unwrap_or(1));
        // If the entire batch shares one right operand, fold the batch into the rows of the left.
        let (batches, tall) = match count(batch_b) {
            1 => (1, count(&batch).saturating_mul(rows)),
            _ => (count(&batch), rows),
        };
        let (operands, kind) = self.unify(&[a, b], Kind::Int);
        let a = self.broadcast_to(operands[0], &[&batch[..], &[rows, k]].concat())?;
        let a = self.reshape(a, &[batches, tall, k])?;
        let mut b = operands[1];
        if count(batch_b) != 1 {
            b = self.broadcast_to(b, &[&batch[..], &[k, columns]].concat())?;
        }
        let b = self.reshape(b, &[batches, k, columns])?;
        let product = self.grow(Op::Contract, &[a, b], Few::from_slice(&[batches, tall, columns]), kind)?;
        self.reshape(product, &batch.into_iter().chain(m).chain(n).collect::<Vec<_>>())
    }

    /// NumPy's `take`: `axis` of `x` is replaced by the axes of `indices`.
    pub fn take(&mut self, x: NodeId, indices: NodeId, axis: usize) -> Checked<NodeId> {
        let (mut layout, index_shape) = (Strided::packed(&self[x].shape), self[indices].shape.clone());
        let trailing = vec![1; layout.shape.len() - axis - 1];
        layout.strides.remove(axis);
        layout.strides.insert_many(axis, index_shape.iter().map(|_| 0));
        layout.shape.remove(axis);
        layout.shape.insert_from_slice(axis, &index_shape);
        let indices = self.reshape(indices, &[&index_shape[..], &trailing].concat())?;
        self.gather(x, indices, axis, layout)
    }

    pub fn take_along_axis(&mut self, x: NodeId, indices: NodeId, axis: usize) -> Checked<NodeId> {
        let (mut others, index_shape) = (self[x].shape.clone(), &self[indices].shape);
        let mismatch = || format!("indices of shape {index_shape:?} do not line up with shape {:?}", self[x].shape);
        others[axis] = 1;
        let shape = broadcast_shapes(&others, index_shape).ok().filter(|_| index_shape.len() == others.len());
        let mut layout = Strided::broadcast(&self[x].shape, &shape.ok_or_else(mismatch)?);
        layout.strides[axis] = 0;
        self.gather(x, indices, axis, layout)
    }

    /// `layout` gives the offset of each result at index 0 of `axis`.
    fn gather(&mut self, x: NodeId, indices: NodeId, axis: usize, layout: Strided) -> Checked<NodeId> {
        if self.any_complex(&[x]) {
            return self.by_parts(&[x], |graph, part| graph.gather(part[0], indices, axis, layout.clone()));
        }
        let (length, stride) = self.indexed_axis(x, indices, axis)?;
        let indices = self.broadcast_to(indices, &layout.shape)?;
        let shape = layout.shape.clone();
        Ok(self.add(Op::Gather { places: layout, length, stride }, &[x, indices], shape, self[x].kind))
    }

    /// PyTorch's `scatter_add`, with `indices` and `terms` broadcast together.
    pub fn scatter_add(&mut self, x: NodeId, axis: usize, indices: NodeId, terms: NodeId) -> Checked<NodeId> {
        if self.any_complex(&[x, terms]) {
            return self.by_parts(&[x, terms], |graph, parts| graph.scatter_add(parts[0], axis, indices, parts[1]));
        }
        let (length, stride) = self.indexed_axis(x, indices, axis)?;
        let (base, shape) = (self[x].shape.clone(), broadcast_shapes(&self[indices].shape, &self[terms].shape)?);
        if shape.len() != base.len() || (0..base.len()).any(|at| at != axis && shape[at] > base[at]) {
            return Err(format!("terms of shape {shape:?} do not fit in shape {base:?}"));
        }
        let (summed, kind) = self.unify(&[x, terms], Kind::Int);
        let operands = [summed[0], self.broadcast_to(indices, &shape)?, self.broadcast_to(summed[1], &shape)?];
        let mut layout = Strided { shape, ..Strided::packed(&base) };
        layout.strides[axis] = 0;
        Ok(self.add(Op::ScatterAdd { places: layout, length, stride }, &operands, base, kind))
    }

    /// The length and stride of `axis`. Fails unless `indices` are integers.
    fn indexed_axis(&self, x: NodeId, indices: NodeId, axis: usize) -> Checked<(usize, usize)> {
        match self[indices].kind {
            Kind::Int | Kind::Unsigned => Ok((self[x].shape[axis], count(&self[x].shape[axis + 1..]))),
            _ => Err("indices must be integers; give their input `dtype = \"i32\"`".into()),
        }
    }
}
