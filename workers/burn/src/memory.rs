//! Moves tensors between the engine's buffers and a device, and from one device to another through a saved record.

use burn::module::{Module, Param};
use burn::store::ModuleRecord;
use burn::tensor::{Bool, DType, Device, Int, Tensor, TensorData};

use crate::protocol::{Place, dtype};
use crate::value::{Flat, count};

impl Place {
    /// The byte range of each element in its buffer, in row-major order.
    fn elements(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let size = dtype(&self.dtype).size();
        (0..count(&self.shape)).map(move |mut index| {
            let mut at = self.start;
            for (length, stride) in self.shape.iter().zip(&self.strides).rev() {
                (at, index) = (at + index % length * stride * size, index / length);
            }
            at..at + size
        })
    }

    pub fn load(&self, buffers: &[Vec<u8>], device: &Device) -> Flat {
        let bytes = self.elements().flat_map(|element| &buffers[self.buffer][element]).copied().collect();
        let dtype = dtype(&self.dtype);
        let data = TensorData::from_bytes_vec(bytes, [count(&self.shape)], dtype);
        match dtype {
            DType::Bool(_) => Flat::Bool(Tensor::<1, Bool>::from_data(data, device)),
            _ if dtype.is_float() => Flat::Float(Tensor::from_data(data, (device, dtype))),
            _ => Flat::Int(Tensor::<1, Int>::from_data(data, (device, dtype))),
        }
    }

    pub fn store(&self, flat: Flat, buffers: &mut [Vec<u8>]) {
        let data = match flat {
            Flat::Float(x) => x.into_data(),
            Flat::Int(x) => x.into_data(),
            // Each Burn backend stores booleans in its own dtype.
            Flat::Bool(x) => x.into_data().convert_dtype(dtype("bool")),
        };
        assert_eq!((data.dtype(), data.num_elements()), (dtype(&self.dtype), count(&self.shape)), "Burn's result");
        for (element, bytes) in self.elements().zip(data.as_bytes().chunks(dtype(&self.dtype).size())) {
            buffers[self.buffer][element].copy_from_slice(bytes);
        }
    }
}

/// Saves `weights` as a module's record, and loads that on `device`.
pub fn reload(weights: Tensor<1>, device: &Device) -> Tensor<1> {
    let blank = Param::from_tensor(Tensor::<1>::zeros(weights.dims(), (device, weights.dtype())));
    let saved = Param::from_tensor(weights).into_record().into_bytes().expect("a record can be saved");
    blank.load_record(ModuleRecord::from_bytes(saved).expect("a saved record can be read")).val()
}
