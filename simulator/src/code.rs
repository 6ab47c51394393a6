//! The decoded form of a kernel, which every front end produces and the machine runs.

use std::ops::Range;

use indexmap::IndexSet;

use crate::lanes::{LaneFunction, Mask, SubgroupFunction, WarpFunction};
use crate::{FaultKind, Location};

/// A row of a warp's register file. Until registers are allocated, it is a virtual register or a [`CONSTANT`].
pub type Register = u32;

/// Marks an index into [`Kernel::constants`] among virtual registers.
pub const CONSTANT: Register = 1 << 31;

/// A position in no array, and an address in no memory.
pub const STRAY: u64 = 1 << 31;

pub struct Kernel {
    /// Callees come before their callers, and a loop before its exits. So running the lanes that are furthest behind
    /// makes a warp reconverge.
    pub instructions: Vec<Instruction>,
    /// The kernel's own body is the first.
    pub functions: Vec<Function>,
    /// The first rows of the register file.
    pub constants: Vec<u64>,
    pub register_count: usize,
    /// The bytes of each argument in parameter memory.
    pub parameters: Vec<Range<usize>>,
    pub shared: Vec<SharedVariable>,
    /// The part of those that is the system's, and counts against no limit.
    pub reserved_shared_bytes: usize,
    pub dynamic_shared_name: String,
    pub lines: Vec<SourceLine>,
    pub forms: Vec<String>,
    pub dialect: Dialect,
    /// How many numbers a thread has in arrays that it indexes at run time.
    pub private_count: usize,
}

/// The kind of source, which decides the rules for barriers and the words of a fix.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Cuda,
    Wgsl,
    /// Any other shader.
    Glsl,
}

/// The memories that a barrier or a fence orders.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Memories {
    pub shared: bool,
    pub global: bool,
}

impl Memories {
    pub const ALL: Memories = Memories { shared: true, global: true };
}

pub struct Function {
    pub address: u64,
    pub start: usize,
    pub registers: Range<usize>,
    /// Whether a call from it may come back to it, so that its registers must be saved.
    pub is_reentrant: bool,
    pub frame_bytes: usize,
    /// The bytes of each parameter and result in its frame.
    pub parameters: Vec<Range<usize>>,
    pub results: Vec<Range<usize>>,
}

pub struct SharedVariable {
    pub name: String,
    /// Its place in a block's shared memory.
    pub bytes: Range<usize>,
    pub starts_as_zeros: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SourceLine {
    pub location: Location,
    pub is_own: bool,
    /// The lines whose calls it was inlined through.
    pub callers: Vec<Location>,
}

pub struct Instruction {
    pub op: Op,
    pub guard: Option<Guard>,
    pub results: Vec<Register>,
    pub sources: Vec<Register>,
    pub origin: Origin,
    pub gate: Option<Gate>,
}

/// A computation whose result may ignore an operand, depending on a predicate.
#[derive(Clone, Copy)]
pub enum Gate {
    /// The first source if the third holds, and otherwise the second.
    Select,
    And,
    Or,
}

/// Indices into [`Kernel::lines`] and [`Kernel::forms`].
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub line: usize,
    /// `None` for an instruction that the simulator added.
    pub form: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct Guard {
    pub register: Register,
    pub is_negated: bool,
}

pub enum Op {
    /// Has exactly four sources.
    Compute(LaneFunction),
    Move,
    /// Needs the whole warp, so it follows a [`Collective::Converge`].
    Warp(WarpFunction),
    Special(Special),
    /// Reads parameter memory at the access's offset.
    Parameter(Access),
    /// Sources: the address.
    Load(Access),
    /// Sources: the address, then the elements.
    Store(Access),
    /// Sources: the address, then the operands that follow the old value in the function's.
    Atomic(Access, Update, LaneFunction),
    /// Sources: the shared address, the global address, and the bytes to read. The rest are filled with zeros.
    AsyncCopy {
        to: Access,
        from: Access,
    },
    CommitCopies,
    /// Waits until at most this many groups of copies are in flight.
    WaitForCopies(u32),
    Fence(Scope, Memories),
    /// Sources: the barrier's number, its thread count or 0, and the predicate to reduce.
    Barrier(Barrier),
    /// Sources: the address, and a count or a phase.
    Mbarrier(Access, Mbarrier),
    /// Sources: the member mask, and three operands.
    Collective(Collective),
    /// Sources: two operands. Like the next, it waits for the rest of the subgroup to come or to go past it.
    Subgroup(SubgroupFunction),
    /// With no memories, it only keeps a subgroup in one iteration of a loop.
    SubgroupBarrier(Memories),
    /// Sources: an index into an array.
    CheckIndex(Box<Bound>),
    /// Like `CheckIndex`, for a read that WGSL makes harmless. It passes on the second source, which is a position or an
    /// address, but gives [`STRAY`] to a lane that is out of bounds.
    MarkStray(Box<Bound>),
    /// Sources: the position in the table.
    LookUp(std::rc::Rc<[u64]>),
    /// Sources: the position among the thread's private numbers. It has the name of the array.
    ReadPrivate(Box<str>),
    /// Sources: the position, and the value.
    WritePrivate,
    /// Exists only until the blocks are ordered.
    Label(usize),
    /// The target is a label until the blocks are ordered, and then an instruction.
    Branch(usize),
    /// Sources: the callee's address.
    Call(Box<Call>),
    Return,
    Exit,
    /// Sources: the addresses of the format and of its arguments.
    Print,
    /// Sources: the address of the assertion's text.
    FailAssertion,
    Fail(FaultKind, String),
    /// Sources: a register, and a flag that is set until that register is written.
    CheckInitialised,
}

/// The length of an array, and what a message says of an index past it.
pub struct Bound {
    pub length: u64,
    pub name: String,
    /// The index's width, by which a negative one is told.
    pub bits: u32,
    pub is_write: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Special {
    ThreadIndex(usize),
    BlockSize(usize),
    BlockIndex(usize),
    GridSize(usize),
    Lane,
    Warp,
    SubgroupSize,
    Multiprocessor,
    ActiveMask,
    Clock,
    DynamicSharedBytes,
    TotalSharedBytes,
    /// The local address of the current function's frame.
    Frame,
}

#[derive(Clone, Copy)]
pub struct Access {
    pub space: Space,
    pub offset: u64,
    /// The bytes of one element, and of the whole access. Both are powers of two, up to 8 and 16.
    pub element_bytes: usize,
    pub bytes: usize,
    pub alignment: usize,
    pub is_signed: bool,
    pub strength: Strength,
    /// The lanes that take part, if they are active.
    pub lanes: Mask,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Space {
    Generic,
    Global,
    Shared,
    Local,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Strength {
    Plain,
    /// A read through the read-only cache, which may miss another block's write whatever fences there are.
    NonCoherent,
    /// A plain read that is checked for races only where its value is used, by a load with no results.
    Speculative,
    /// A read that bypasses the L1 cache, so it needs no fence to see what another block has made visible.
    Uncached,
    /// An uncached read that may instead be polling a flag. Analysis turns it into one of its neighbours.
    Volatile,
    /// Never races with another atomic access whose scope includes it.
    Atomic {
        scope: Scope,
        acquires: bool,
        releases: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Block,
    Device,
}

/// What an atomic does to memory, as far as analysis cares.
#[derive(Clone, Copy, PartialEq)]
pub enum Update {
    CompareAndSwap,
    /// A minimum, a maximum, an `and` or an `or`: repeating it changes nothing.
    Idempotent,
    Other,
}

#[derive(Clone, Copy)]
pub struct Barrier {
    pub waits: bool,
    pub reduction: Option<Vote>,
    /// For an aligned barrier, a hash of its place in the source and of the calls that it was inlined through.
    pub place: Option<u64>,
    pub orders: Memories,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mbarrier {
    Initialise,
    Invalidate,
    Arrive {
        drops: bool,
    },
    /// Arrives when the thread's copies have completed.
    ArriveAfterCopies {
        counts: bool,
    },
    /// Whether the phase with the operand's parity has completed.
    Test,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Collective {
    Sync,
    /// Like `Sync`, but the whole warp must be at this very instruction.
    Converge,
    Shuffle(Shuffle),
    Vote(Vote),
    /// The mask has the bits that are compared.
    MatchAny(u64),
    MatchAll(u64),
    Reduce(Reduction),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Vote {
    All,
    Any,
    Uniform,
    Ballot,
    Count,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reduction {
    Add,
    Min { is_signed: bool },
    Max { is_signed: bool },
    And,
    Or,
    Xor,
}

/// Where the arguments and results of a call are, in the caller's frame.
pub struct Call {
    pub arguments: Vec<Range<usize>>,
    pub results: Vec<Range<usize>>,
}

impl Instruction {
    pub fn new(op: Op, results: &[Register], sources: &[Register], origin: Origin) -> Instruction {
        Instruction { op, guard: None, results: results.to_vec(), sources: sources.to_vec(), origin, gate: None }
    }

    /// The virtual registers that it reads, its guard included.
    pub fn reads(&self) -> impl Iterator<Item = Register> {
        let all = self.sources.iter().copied().chain(self.guard.map(|guard| guard.register));
        all.filter(|register| register & CONSTANT == 0)
    }

    /// Whether no lane goes on to the next instruction.
    pub fn always_leaves(&self) -> bool {
        self.guard.is_none()
            && matches!(self.op, Op::Branch(_) | Op::Return | Op::Exit | Op::Fail(..) | Op::FailAssertion)
    }

    /// How strong its accesses to memory are.
    pub fn strength(&self) -> Strength {
        match &self.op {
            Op::Load(access) | Op::Store(access) | Op::Atomic(access, ..) | Op::Mbarrier(access, _) => access.strength,
            _ => Strength::Plain,
        }
    }
}

impl Access {
    pub fn plain(space: Space, bytes: usize) -> Access {
        let (element_bytes, strength) = (bytes.min(8), Strength::Plain);
        Access {
            space,
            offset: 0,
            element_bytes,
            bytes,
            alignment: bytes,
            is_signed: false,
            strength,
            lanes: Mask::MAX,
        }
    }
}

impl Strength {
    pub const RELAXED: Strength = Strength::Atomic { scope: Scope::Device, acquires: false, releases: false };

    pub fn is_plain(self) -> bool {
        matches!(self, Strength::Plain | Strength::NonCoherent | Strength::Speculative)
    }

    pub fn scope(self) -> Option<Scope> {
        if let Strength::Atomic { scope, .. } = self { Some(scope) } else { None }
    }
}

impl Kernel {
    pub fn location(&self, instruction: usize) -> Location {
        self.lines[self.instructions[instruction].origin.line].location.clone()
    }

    pub fn static_shared_bytes(&self) -> usize {
        self.shared.last().map_or(0, |variable| variable.bytes.end)
    }
}

/// The constants of a kernel that is being decoded.
#[derive(Default)]
pub struct Constants {
    pub values: IndexSet<u64>,
}

impl Constants {
    pub fn value(&self, register: Register) -> Option<u64> {
        register.checked_sub(CONSTANT).map(|index| self.values[index as usize])
    }

    pub fn register(&mut self, value: u64) -> Register {
        CONSTANT | self.values.insert_full(value).0 as Register
    }
}
