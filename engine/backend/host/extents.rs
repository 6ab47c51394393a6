//! The addresses of a launch's tensors: tells an access that is out of bounds, and names its element.

use std::ops::Range;

use crate::backend::Buffer;

#[derive(Clone, Default)]
pub struct Extents(Vec<Extent>);

#[derive(Clone)]
struct Extent {
    name: String,
    element_size: usize,
    /// From the kernel's pointer to the tensor's end.
    tensor: Range<usize>,
    readable_end: usize,
    /// The tensor with its guards and fences.
    surroundings: Range<usize>,
}

impl Extents {
    /// Takes each buffer with the address of its bytes, and the addresses that its fences enclose.
    pub fn new<'a>(buffers: impl Iterator<Item = (&'a Buffer, usize, Range<usize>)>) -> Extents {
        let extent = |(buffer, base, surroundings): (&Buffer, usize, Range<usize>)| Extent {
            name: buffer.name.clone(),
            element_size: buffer.dtype.size(),
            tensor: base + buffer.start..base + buffer.end,
            readable_end: base + buffer.readable().end,
            surroundings,
        };
        Extents(buffers.map(extent).collect())
    }

    /// The address and the size of the memory on each side of each tensor that the kernel must not touch.
    pub fn guards(&self) -> impl Iterator<Item = [usize; 2]> {
        let sides = |extent: &Extent| {
            [extent.surroundings.start..extent.tensor.start, extent.readable_end..extent.surroundings.end]
        };
        self.0.iter().flat_map(sides).filter(|guard| !guard.is_empty()).map(|guard| [guard.start, guard.len()])
    }

    /// For each tensor, the address and the size of its surroundings, and then of the part that the kernel may touch.
    #[cfg(target_os = "linux")]
    pub fn outer_and_inner(&self) -> impl Iterator<Item = [usize; 4]> {
        self.0.iter().map(|Extent { surroundings, tensor, readable_end, .. }| {
            [surroundings.start, surroundings.len(), tensor.start, readable_end - tensor.start]
        })
    }

    fn around(&self, address: usize) -> Option<&Extent> {
        self.0.iter().find(|extent| extent.surroundings.contains(&address))
    }

    /// Names the element at an address, as `x[12]`, counting from the kernel's pointer.
    pub fn element_at(&self, address: usize) -> Option<String> {
        self.around(address).map(|extent| extent.element(address))
    }

    /// Describes an access of `size` bytes that is out of bounds, if it is beside a tensor. `verb` is such as "reads".
    pub fn stray(&self, verb: &str, address: usize, size: usize) -> Option<String> {
        let extent = self.around(address)?;
        let (name, tensor) = (&extent.name, &extent.tensor);
        let (first, last) = (extent.element(address), extent.element(address + size - 1));
        let access = if first == last { first } else { format!("{first} to {last}") };
        Some(match () {
            () if address < tensor.start => format!("the kernel {verb} {access}, before the start of `{name}`"),
            () if tensor.is_empty() => format!("the kernel {verb} {access}, but `{name}` is empty"),
            () => format!("the kernel {verb} {access}, but `{name}` ends at {}", extent.element(tensor.end - 1)),
        })
    }
}

impl Extent {
    fn element(&self, address: usize) -> String {
        let byte = address as isize - self.tensor.start as isize;
        format!("{}[{}]", self.name, byte.div_euclid(self.element_size as isize))
    }
}
