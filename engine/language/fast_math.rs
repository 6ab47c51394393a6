//! Whether a kernel has asked for fast math, whose functions have looser error bounds.
//!
//! The backend that builds a kernel decides this, from its options and from the code that its entry points reach.

use std::ops::BitOr;

use serde::{Deserialize, Serialize};

/// Every kernel is already allowed a fast `exp` and a fast division, so those do not count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FastMath {
    /// Fast sines, logarithms and powers.
    pub math: bool,
    /// NVIDIA's 11-bit `tanh`.
    pub tanh: bool,
}

impl FastMath {
    pub const NONE: FastMath = FastMath { math: false, tanh: false };
}

impl BitOr for FastMath {
    type Output = FastMath;

    fn bitor(self, other: FastMath) -> FastMath {
        FastMath { math: self.math || other.math, tanh: self.tanh || other.tanh }
    }
}
