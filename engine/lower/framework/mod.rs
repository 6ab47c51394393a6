//! Turns a case's formulas into steps for a framework: its own operation wherever it has one, and else primitives.

mod primitives;
mod steps;

use std::collections::{BTreeSet, HashMap};

use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::error::Result;
use kernspec_oracles::graph::op::Op;
use kernspec_oracles::graph::{Graph, Kind, Node, NodeId};
use kernspec_oracles::lower::{Operand, Outline, Outlined};
use kernspec_oracles::strided::count;

use self::steps::{Steps, term};
use crate::backend::{Device, Formula, Framework, Term};
use crate::plan::Instance;
use crate::report::TrialReport;

pub fn formula(instance: &Instance, framework: &Framework) -> Result<Formula> {
    let has = |op: &str| framework.operations.iter().any(|own| own == op);
    let functions =
        framework.operations.iter().filter(|op| primitives::NAMES.split_whitespace().all(|name| name != *op));
    let (scope, roots) = instance.outlined(Outline::new(functions.cloned().collect(), has("join_parts")))?;
    let mut lowering = Lowering {
        instance,
        graph: &scope.graph,
        outline: scope.outline.as_ref().expect("the scope was given one"),
        roots: &roots,
        real: if instance.is_double() { Dtype::F64 } else { Dtype::F32 },
        reloads: has("reload"),
        steps: Steps::default(),
        done: HashMap::new(),
    };
    let results = (0..roots.len()).map(|output| lowering.store(output, &framework.narrow)).collect();
    Ok(lowering.steps.finish(results))
}

/// Why a framework cannot compute a spec.
pub fn obstacle(instance: &Instance, framework: &Framework, device: &Device) -> Option<String> {
    let (spec, name) = (instance.plan.spec, &framework.build.name);
    if let Some((output, _)) = spec.outputs.iter().find(|(_, output)| output.value().is_none()) {
        return Some(format!("`{output}` has a check but no `answer`, so there is no formula to compute"));
    }
    // A mistake in the spec is the trial's to report.
    formula(instance, framework).ok()?.steps.iter().find_map(|step| match &step.op {
        op if !framework.operations.contains(op) => Some(TrialReport::lack_of_operation(name, op)),
        _ => (!device.dtypes.contains(&step.dtype)).then(|| TrialReport::lack(name, step.dtype)),
    })
}

/// The operations that a formula names.
pub fn operations(formula: &Formula) -> BTreeSet<String> {
    let plumbing = ["load", "constant", "cast", "reshape", "broadcast_to", "join_parts", "split_parts"];
    formula.steps.iter().filter(|step| !plumbing.contains(&step.op.as_str())).map(|step| step.op.clone()).collect()
}

struct Lowering<'a> {
    instance: &'a Instance<'a>,
    graph: &'a Graph,
    outline: &'a Outline,
    roots: &'a [NodeId],
    /// The dtype of the reals between steps.
    real: Dtype,
    reloads: bool,
    steps: Steps,
    done: HashMap<NodeId, usize>,
}

impl Lowering<'_> {
    fn dtype(&self, kind: Kind) -> Dtype {
        match kind {
            Kind::Bool => Dtype::Bool,
            Kind::Int => Dtype::I64,
            Kind::Unsigned => Dtype::U64,
            Kind::Float => self.real,
            Kind::Complex if self.real == Dtype::F64 => Dtype::C128,
            Kind::Complex => Dtype::C64,
        }
    }

    /// An output that is one of the `narrow` operations on inputs of its own dtype is computed on those as they are,
    /// which tests the framework's kernel for that dtype. All else is widened, since each step would round.
    fn store(&mut self, output: usize, narrow: &[String]) -> usize {
        let (value, dtype) = (self.lower(self.roots[output]), self.instance.outputs[output].dtype);
        let steps = &self.steps;
        let unwidened = |step: usize| steps.under("cast", step).filter(|&source| steps.0[source].dtype == dtype);
        if let Some(stored) = unwidened(value).filter(|_| dtype.bits() < steps.0[value].dtype.bits()) {
            return stored;
        }
        let mut step = steps.0[value].clone();
        let mut is_narrow = matches!(dtype, Dtype::F16 | Dtype::Bf16) && narrow.contains(&step.op);
        for operand in step.operands().filter(|operand| steps.0[**operand].dtype.is_float()) {
            let input = unwidened(*operand).filter(|&source| steps.0[source].op == "load");
            is_narrow &= input.is_some();
            *operand = input.unwrap_or(*operand);
        }
        if is_narrow { self.steps.push(&step.op, step.args, &step.shape, dtype) } else { self.steps.cast(value, dtype) }
    }

    /// The nodes whose values a node is computed from.
    fn sources(&self, node: &Node) -> Vec<NodeId> {
        let tensor = |operand: &Operand| if let Operand::Tensor { node, .. } = operand { Some(*node) } else { None };
        match (&node.op, self.outline.call(&node.op)) {
            _ if node.facts.constant.is_some() || count(&node.shape) == 0 => Vec::new(),
            (_, Some(call)) => call.arguments.iter().filter_map(tensor).collect(),
            (Op::Input(number), _) => {
                Vec::from_iter(number.checked_sub(self.instance.inputs.len()).map(|output| self.roots[output]))
            }
            // Their other operands only say what else would be right.
            (Op::Either | Op::Blur { .. }, _) => node.operands[..1].into(),
            _ => node.operands.to_vec(),
        }
    }

    fn lower(&mut self, root: NodeId) -> usize {
        let (graph, mut pending) = (self.graph, vec![root]);
        while let Some(&id) = pending.last() {
            if let Some(source) = self.sources(&graph[id]).into_iter().find(|source| !self.done.contains_key(source)) {
                pending.push(source);
            } else if let Some(id) = pending.pop().filter(|id| !self.done.contains_key(id)) {
                let step = self.node(&graph[id]);
                let step = self.steps.cast(step, self.dtype(graph[id].kind));
                self.done.insert(id, step);
            }
        }
        self.done[&root]
    }

    fn node(&mut self, node: &Node) -> usize {
        let (dtype, inputs) = (self.dtype(node.kind), self.instance.inputs.len());
        match (node.facts.constant, &node.op, self.outline.call(&node.op)) {
            (Some(value), ..) => self.steps.constant(value, dtype),
            _ if count(&node.shape) == 0 => self.steps.filled(0, &node.shape, dtype),
            (.., Some(call)) => self.call(call, &node.shape),
            (_, &Op::Input(input), _) if input < inputs => self.load(input),
            // An output that has a check is known to other formulas as it was stored.
            (_, &Op::Input(number), _) => {
                self.steps.cast(self.done[&self.roots[number - inputs]], self.instance.outputs[number - inputs].dtype)
            }
            _ => self.primitive(node),
        }
    }

    fn load(&mut self, input: usize) -> usize {
        let (tensor, number) = (&self.instance.inputs[input], vec![Term::Int(input as i64)]);
        if tensor.dtype == Dtype::I4 {
            let length = tensor.layout.extent().div_ceil(2);
            let bytes = self.steps.push("load", number, &[length], Dtype::U8);
            let bytes = self.steps.cast(bytes, Dtype::I64);
            let low = self.steps.reshape(bytes, &[length, 1]);
            let high = self.steps.with_number("shift_right", low, 4);
            let both = self.steps.concatenate(&[low, high], 1, &[length, 2]);
            let elements = self.signed_nibble(both);
            return self.steps.view(elements, &tensor.layout);
        }
        let loaded = self.steps.push("load", number, tensor.shape(), tensor.dtype);
        let is_weight = tensor.dtype.is_float() && self.instance.carries().iter().any(|carry| carry.input == input);
        if self.reloads && is_weight { self.steps.apply("reload", &[loaded], tensor.shape()) } else { loaded }
    }

    fn call(&mut self, call: &Outlined, shape: &[usize]) -> usize {
        let args: Vec<Term> = call.arguments.iter().map(|operand| self.argument(operand)).collect();
        let op = match args[..] {
            [Term::Step { step: y }, Term::Step { step: x }, _] if call.function == "vjp" && self.is_derived(y, x) => {
                "higher_vjp"
            }
            _ => &call.function,
        };
        if !call.is_complex {
            return self.steps.push(op, args, shape, self.real);
        }
        let result = self.steps.push(op, args, &shape[..shape.len() - 1], self.dtype(Kind::Complex));
        self.steps.push("split_parts", vec![term(result)], shape, self.real)
    }

    fn argument(&mut self, operand: &Operand) -> Term {
        match operand {
            Operand::Tensor { node, is_complex: false } => term(self.done[node]),
            Operand::Tensor { node, .. } => {
                let (parts, shape) = (vec![term(self.done[node])], &self.graph[*node].shape);
                term(self.steps.push("join_parts", parts, &shape[..shape.len() - 1], self.dtype(Kind::Complex)))
            }
            Operand::Number(number) => (*number).into(),
            Operand::List(items) => Term::List(items.iter().map(|item| self.argument(item)).collect()),
            Operand::Text(text) => Term::Text(text.clone()),
            Operand::None => Term::None,
        }
    }

    /// Whether `y` depends on `x` through a derivative.
    fn is_derived(&mut self, y: usize, x: usize) -> bool {
        let mut through = HashMap::from([(x, false)]);
        for (number, step) in self.steps.0.iter_mut().enumerate().take(y + 1).skip(x + 1) {
            let is_derivative = step.op.ends_with("vjp");
            let found = step.operands().filter_map(|operand| through.get(operand).copied()).max();
            through.extend(found.map(|is_derived| (number, is_derived || is_derivative)));
        }
        through.get(&y) == Some(&true)
    }
}
