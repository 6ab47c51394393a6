//! Evaluates the steps that a formula's outputs depend on, and takes gradients with Burn's autodiff.

use burn::tensor::{Device, GradientCheckpointingStrategy, Tensor};

use crate::protocol::{Argument, Formula, Step};
use crate::value::{Flat, Value};
use crate::{elementwise, library, memory, structure};

/// One step, with access to the values of its operands.
pub struct Call<'a> {
    pub step: &'a Step,
    pub device: &'a Device,
    values: &'a [Option<Value>],
}

impl Call<'_> {
    pub fn value_of(&self, argument: &Argument) -> Option<&Value> {
        self.values[argument.step()?].as_ref()
    }

    pub fn tensor(&self, position: usize) -> &Value {
        self.value_of(&self.step.args[position]).expect("Burn takes a tensor here, not a number")
    }
}

struct Evaluator<'a> {
    formula: &'a Formula,
    buffers: &'a [Vec<u8>],
    device: Device,
    values: Vec<Option<Value>>,
}

pub fn run(formula: &Formula, device: &Device, buffers: &mut [Vec<u8>]) {
    let mut evaluator = Evaluator { formula, buffers, device: device.clone(), values: vec![None; formula.steps.len()] };
    let outputs = formula.tensors.iter().filter(|place| place.is_output).zip(formula.results.iter().copied());
    // Burn has no empty tensors.
    let (places, roots): (Vec<_>, Vec<_>) = outputs.filter(|(place, _)| !place.shape.contains(&0)).unzip();
    for (place, result) in places.into_iter().zip(evaluator.values_of(&roots)) {
        place.store(result.flat, buffers);
    }
}

fn operands(step: &Step) -> impl Iterator<Item = usize> {
    // Skip the first argument of `vjp`: `pull_back` evaluates it, with autodiff on.
    step.args.iter().skip(usize::from(step.op == "vjp")).flat_map(Argument::items).filter_map(Argument::step)
}

impl Evaluator<'_> {
    /// Evaluates `roots`. Each value is dropped after its last use, since Burn fuses away only unreferenced tensors.
    fn values_of(&mut self, roots: &[usize]) -> Vec<Value> {
        let (steps, mut uses) = (&self.formula.steps, vec![0; self.values.len()]);
        roots.iter().for_each(|&root| uses[root] += 1);
        for (number, step) in steps.iter().enumerate().rev() {
            if uses[number] > 0 && self.values[number].is_none() {
                operands(step).for_each(|operand| uses[operand] += 1);
            }
        }
        for (number, step) in steps.iter().enumerate() {
            if uses[number] > 0 && self.values[number].is_none() {
                self.values[number] = Some(Value { flat: self.compute(step), shape: step.shape.clone() });
                for operand in operands(step) {
                    uses[operand] -= 1;
                    self.values[operand].take_if(|_| uses[operand] == 0);
                }
            }
        }
        roots.iter().filter_map(|&root| self.values[root].clone()).collect()
    }

    fn compute(&self, step: &Step) -> Flat {
        let call = Call { step, device: &self.device, values: &self.values };
        match step.op.as_str() {
            "load" => self.formula.tensors[step.args[0].int() as usize].load(self.buffers, &self.device),
            // Carried weights make a round trip through a saved record on the CPU, as with a training checkpoint.
            "reload" => {
                let kept = memory::reload(call.tensor(0).float().without_autodiff(), &Device::flex());
                let back = memory::reload(kept, &self.device.clone().without_autodiff());
                Flat::Float(if self.device.is_autodiff() { self.taped(back) } else { back })
            }
            "vjp" => Flat::Float(self.pull_back(&call)),
            op => elementwise::compute(&call)
                .or_else(|| structure::compute(&call))
                .or_else(|| library::compute(&call).map(Flat::Float))
                .unwrap_or_else(|| panic!("this worker has no `{op}`")),
        }
    }

    /// Whether to use gradient checkpointing. Each case is launched as two variants, one with it and one without.
    fn has_checkpoints(&self) -> bool {
        self.formula.variant % 2 == 1
    }

    /// `x` with autodiff on.
    fn taped(&self, x: Tensor<1>) -> Tensor<1> {
        match self.has_checkpoints() {
            true => x.autodiff().with_gradient_checkpointing_strategy(GradientCheckpointingStrategy::Balanced),
            false => x.autodiff(),
        }
    }

    /// Computes `vjp(y, x, dy)` as the gradient of `sum(y * dy)` with respect to `x`.
    fn pull_back(&self, call: &Call) -> Tensor<1> {
        let [result, variable] = [0, 1].map(|position| call.step.args[position].step().expect("these are tensors"));
        let x = self.taped(call.tensor(1).float()).require_grad();
        let device = self.device.clone().autodiff();
        let device = if self.has_checkpoints() { device.gradient_checkpointing() } else { device };
        let mut inner = Evaluator { device, values: vec![None; self.values.len()], ..*self };
        inner.values[variable] = Some(Value { flat: Flat::Float(x.clone()), shape: call.step.shape.clone() });
        let y = inner.values_of(&[result])[0].float();
        let loss = (y * self.taped(call.tensor(2).float())).sum();
        let gradient = if loss.is_tracked() { x.grad(&loss.backward()) } else { None };
        gradient.unwrap_or_else(|| call.tensor(1).float().zeros_like())
    }
}
