//! `matmul`, `outer` and `einsum`. An einsum becomes matrix products of permuted and reshaped operands.

use super::Body::{Formula, Native};
use super::{Call, Definition};
use crate::graph::op::Reduction;
use crate::graph::{Checked, Graph, NodeId};
use crate::strided::{Strided, count};

pub const DEFINITIONS: &[Definition] = &[
    ("matmul(a, b)", Native(|call| call.tensors().and_then(|[a, b]| call.graph().matmul(a, b)))),
    ("outer(a, b)", Formula("reshape(a, [-1, 1]) * reshape(b, -1)")),
    ("einsum(subscripts, a, b=None, c=None, d=None, e=None, f=None)", Native(einsum)),
];

/// A tensor with a letter for each axis.
struct Term {
    node: NodeId,
    letters: Vec<char>,
}

/// Labels for the axes that `...` stands for: digits, counted from the right so that operands broadcast.
fn ellipsis_letters(count: usize) -> impl Iterator<Item = char> {
    ('0'..='?').take(count).collect::<Vec<_>>().into_iter().rev()
}

fn einsum(call: &mut Call) -> Checked<NodeId> {
    let subscripts: String = call.text(0)?.replace("...", ".").split_whitespace().collect();
    let (inputs, output) = subscripts.split_once("->").map_or((&*subscripts, None), |(i, o)| (i, Some(o)));
    let positions: Vec<usize> = (1..call.values.len()).filter(|&position| !call.is_none(position)).collect();
    let is_valid = |c: char| c.is_ascii_alphabetic() || ".,".contains(c);
    if inputs.split(',').count() != positions.len() || !inputs.chars().all(is_valid) {
        return Err(format!("`{inputs}` must have one run of letters for each of the {} operands", positions.len()));
    }

    let (mut terms, mut widest) = (Vec::new(), 0);
    for (written, position) in inputs.split(',').zip(positions) {
        let node = call.tensor(position)?;
        let shape = call.shape_of(node);
        let hidden = shape.len().saturating_sub(written.replace('.', "").len());
        let letters: Vec<char> = written.replace('.', &ellipsis_letters(hidden).collect::<String>()).chars().collect();
        if letters.len() != shape.len() {
            return Err(format!("`{written}` does not fit shape {shape:?}"));
        }
        widest = widest.max(hidden);
        terms.push(diagonal(call.graph(), node, &letters)?);
    }
    // With no `->`, the output has the `...` axes, then the letters that appear once, in ASCII order.
    let once = ('A'..='z').filter(|&letter| inputs.matches(letter).count() == 1);
    let output = output.map_or_else(|| std::iter::once('.').chain(once).collect(), str::to_owned);
    let output: Vec<char> = output.replace('.', &ellipsis_letters(widest).collect::<String>()).chars().collect();

    let graph = call.graph();
    let mut product = terms.remove(0);
    while !terms.is_empty() {
        let next = terms.remove(0);
        let wanted: Vec<char> = terms.iter().flat_map(|term| &term.letters).chain(&output).copied().collect();
        product = multiply(graph, product, next, &wanted)?;
    }
    let product = sum_others(graph, product, &output)?;
    arrange(graph, &product, &output)
}

/// Takes the diagonal over axes that share a letter, as in `ii`.
fn diagonal(graph: &mut Graph, node: NodeId, written: &[char]) -> Checked<Term> {
    let from = Strided::packed(&graph[node].shape);
    let (mut letters, mut layout) = (Vec::new(), Strided::packed(&[]));
    for (axis, letter) in written.iter().enumerate() {
        match letters.iter().position(|seen| seen == letter) {
            Some(seen) if layout.shape[seen] == from.shape[axis] => layout.strides[seen] += from.strides[axis],
            Some(_) => return Err(format!("`{letter}` has two lengths in shape {:?}", from.shape)),
            None => {
                letters.push(*letter);
                layout.shape.push(from.shape[axis]);
                layout.strides.push(from.strides[axis]);
            }
        }
    }
    Ok(Term { node: graph.view(node, layout)?, letters })
}

/// Sums over the axes whose letters are not `wanted`.
fn sum_others(graph: &mut Graph, term: Term, wanted: &[char]) -> Checked<Term> {
    let axes: Vec<usize> = (0..term.letters.len()).filter(|&axis| !wanted.contains(&term.letters[axis])).collect();
    let node = if axes.is_empty() { term.node } else { graph.reduce(Reduction::Sum, term.node, &axes, false)? };
    Ok(Term { node, letters: term.letters.into_iter().filter(|letter| wanted.contains(letter)).collect() })
}

/// Permutes the axes into the order of `letters`.
fn arrange(graph: &mut Graph, term: &Term, letters: &[char]) -> Checked<NodeId> {
    let axis =
        |letter: &char| term.letters.iter().position(|own| own == letter).ok_or(format!("no operand has `{letter}`"));
    graph.permute(term.node, &letters.iter().map(axis).collect::<Checked<Vec<_>>>()?)
}

/// Contracts two terms with one batched matmul, keeping the `wanted` letters.
fn multiply(graph: &mut Graph, a: Term, b: Term, wanted: &[char]) -> Checked<Term> {
    let a = sum_others(graph, a, &[wanted, &b.letters].concat())?;
    let b = sum_others(graph, b, &[wanted, &a.letters].concat())?;
    let (shared, rows): (Vec<char>, Vec<char>) = a.letters.iter().partition(|letter| b.letters.contains(letter));
    let (batch, inner): (Vec<char>, Vec<char>) = shared.iter().partition(|letter| wanted.contains(letter));
    let columns: Vec<char> = b.letters.iter().copied().filter(|letter| !shared.contains(letter)).collect();
    let mismatch =
        format!("shapes {:?} and {:?} disagree on a shared letter", graph[a.node].shape, graph[b.node].shape);

    // Reshapes an operand to [batch…, first, second], and returns the lengths merged into each of the last two axes.
    let mut matrices = |term: &Term, first: &[char], second: &[char]| {
        let node = arrange(graph, term, &[&batch, first, second].concat())?;
        let shape = graph[node].shape.clone();
        let (leading, rest) = shape.split_at(batch.len());
        let (first, second) = rest.split_at(first.len());
        let node = graph.reshape(node, &[leading, &[count(first), count(second)]].concat())?;
        Checked::Ok((node, first.to_vec(), second.to_vec()))
    };
    let (left, row_lengths, left_inner) = matrices(&a, &rows, &inner)?;
    let (right, right_inner, column_lengths) = matrices(&b, &inner, &columns)?;
    let product = graph.matmul(left, right).ok().filter(|_| left_inner == right_inner).ok_or(mismatch)?;
    let shape = [&graph[product].shape[..batch.len()], &row_lengths, &column_lengths].concat();
    Ok(Term { node: graph.reshape(product, &shape)?, letters: [batch, rows, columns].concat() })
}
