//! Encodes and decodes the elements of a buffer, for the load and store primitives.

use half::{bf16, f16};

use crate::cpu::convert::{Half, narrow, widen};
use crate::cpu::dispatch::Cpu;
use crate::primitives::Encoding;

/// The bits of the element at `index`, in a buffer whose elements have `width` bits.
pub fn read(buffer: &[u8], width: usize, index: usize) -> u64 {
    match width {
        4 => (buffer[index / 2] >> (index % 2 * 4) & 0xf).into(),
        8 => buffer[index].into(),
        16 => u16::from_le_bytes(buffer.as_chunks().0[index]).into(),
        32 => u32::from_le_bytes(buffer.as_chunks().0[index]).into(),
        _ => u64::from_le_bytes(buffer.as_chunks().0[index]),
    }
}

pub fn write(buffer: &mut [u8], width: usize, index: usize, bits: u64) {
    match width {
        4 => buffer[index / 2] = buffer[index / 2] & 0xf0 >> (index % 2 * 4) | (bits as u8 & 0xf) << (index % 2 * 4),
        8 => buffer[index] = bits as u8,
        16 => buffer.as_chunks_mut().0[index] = (bits as u16).to_le_bytes(),
        32 => buffer.as_chunks_mut().0[index] = (bits as u32).to_le_bytes(),
        _ => buffer.as_chunks_mut().0[index] = bits.to_le_bytes(),
    }
}

/// Decodes integers, sign-extending the signed ones.
pub fn integers(encoding: Encoding, bits: Vec<u64>) -> Vec<i64> {
    let spare = if let Encoding::Signed(width) = encoding { 64 - width } else { 0 };
    bits.into_iter().map(|bits| (bits as i64) << spare >> spare).collect()
}

pub fn reals(cpu: Cpu, encoding: Encoding, bits: Vec<u64>) -> Vec<f64> {
    fn halves<H: Half>(cpu: Cpu, bits: Vec<u64>) -> Vec<f64> {
        let halves: Vec<H> = bits.into_iter().map(|bits| bytemuck::cast(bits as u16)).collect();
        widen(cpu, &halves).into_iter().map(f64::from).collect()
    }
    match encoding {
        Encoding::F16 => halves::<f16>(cpu, bits),
        Encoding::Bf16 => halves::<bf16>(cpu, bits),
        Encoding::F32 => bits.into_iter().map(|bits| f32::from_bits(bits as u32).into()).collect(),
        _ => bits.into_iter().map(f64::from_bits).collect(),
    }
}

pub fn bits_of_reals(cpu: Cpu, encoding: Encoding, reals: impl Iterator<Item = f64>) -> Vec<u64> {
    fn halves<H: Half>(cpu: Cpu, singles: Vec<f32>) -> Vec<u64> {
        let mut halves = vec![H::zeroed(); singles.len()];
        narrow(cpu, &singles, &mut halves);
        halves.into_iter().map(|half| bytemuck::cast::<H, u16>(half).into()).collect()
    }
    match encoding {
        Encoding::F16 => halves::<f16>(cpu, reals.map(|real| real as f32).collect()),
        Encoding::Bf16 => halves::<bf16>(cpu, reals.map(|real| real as f32).collect()),
        Encoding::F32 => reals.map(|real| (real as f32).to_bits().into()).collect(),
        _ => reals.map(f64::to_bits).collect(),
    }
}
