//! What an expression lowers to, and how it is read as a tensor, a number or a shape.

use crate::dtype::Scalar;
use crate::graph::{Checked, Graph, MAX_ELEMENTS, NodeId};

#[derive(Clone, Debug)]
pub enum Value {
    Tensor(NodeId),
    List(Vec<Value>),
    Text(String),
    None,
}

impl From<NodeId> for Value {
    fn from(node: NodeId) -> Value {
        Value::Tensor(node)
    }
}

impl Value {
    /// The value as a tensor. A list is stacked, as `numpy.array` would do.
    pub fn tensor(&self, graph: &mut Graph) -> Checked<NodeId> {
        match self {
            Value::Tensor(node) => Ok(*node),
            Value::List(items) if !items.is_empty() => {
                let row = |item: &Value| {
                    let node = item.tensor(graph)?;
                    graph.reshape(node, &[&[1], &graph[node].shape[..]].concat())
                };
                let rows = items.iter().map(row).collect::<Checked<Vec<_>>>()?;
                graph.concatenate(&rows, 0)
            }
            _ => Err(self.expected("a tensor or a number", graph)),
        }
    }

    pub fn scalar(&self, graph: &Graph) -> Checked<Scalar> {
        let constant = if let Value::Tensor(node) = self { graph[*node].facts.constant } else { None };
        constant.ok_or_else(|| self.expected("one number that depends only on dims and params", graph))
    }

    /// The value as a constant integer. An integer-valued float is accepted, so that `ceil(n / 4)` can be a size.
    pub fn int(&self, graph: &Graph) -> Checked<i64> {
        match self.scalar(graph)? {
            Scalar::Float(value) if value.fract() == 0.0 => Ok(value as i64),
            scalar => scalar.to_int().ok_or_else(|| format!("{scalar} is not whole; divide with `//` or `cdiv`")),
        }
    }

    pub fn size(&self, graph: &Graph) -> Checked<usize> {
        const LARGEST: i64 = MAX_ELEMENTS as i64;
        match self.int(graph)? {
            size @ 0..=LARGEST => Ok(size as usize),
            size => Err(format!("a size cannot be {size}")),
        }
    }

    /// The items of a list, or the value alone.
    pub fn items(&self) -> &[Value] {
        if let Value::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    pub fn text(&self, graph: &Graph) -> Checked<&str> {
        if let Value::Text(text) = self { Ok(text) } else { Err(self.expected("text in quotes", graph)) }
    }

    fn expected(&self, what: &str, graph: &Graph) -> String {
        let found = match self {
            Value::Tensor(node) => format!("a tensor of shape {:?}", graph[*node].shape),
            Value::List(items) => format!("a list of {}", items.len()),
            Value::Text(text) => format!("the text {text:?}"),
            Value::None => "None".into(),
        };
        format!("expected {what}, found {found}")
    }
}
