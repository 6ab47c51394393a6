// The primitives in what OpenCL C and CUDA share. Every number between steps lies in a cell of 64 bits.
//
// A step's entry in the table is: its operation, kind, elements, terms, bound and rank less one; the start and the inner
// stride of its four places, the target first; then, from the innermost axis out, a length and four strides.

#define FRACTION_BITS (IS_DOUBLE ? 52 : 23)
#define BIAS (IS_DOUBLE ? 1023 : 127)

typedef struct { int y, a, b, c; } Four;
typedef struct { int operation, kind, count, length, bound, inner_axes; Four start, inner; } Step;
typedef struct { int length; Four strides; } Axis;

#define PARAMETERS GLOBAL Cell* cells, GLOBAL const int* table, int entry
#define FOR_EACH_ELEMENT                                            \
    const Step step = *(GLOBAL const Step*)(table + entry);         \
    GLOBAL const Axis* axes = (GLOBAL const Axis*)(table + entry + 14); \
    for (int element = FIRST_ELEMENT; element < step.count; element += ALL_THREADS)
#define PLACES locate(step.start, axes, step.inner_axes, element)

FUNCTION Four locate(Four at, GLOBAL const Axis* axes, int inner_axes, int rest) {
    for (int number = 0; number <= inner_axes; number++) {
        const Axis axis = axes[number];
        const int outer = number < inner_axes ? rest / axis.length : 0, position = rest - outer * axis.length;
        at.y += position * axis.strides.y;
        at.a += position * axis.strides.a;
        at.b += position * axis.strides.b;
        at.c += position * axis.strides.c;
        rest = outer;
    }
    return at;
}

FUNCTION Real of_reals(int operation, Real a, Real b) {
    switch (operation) {
        case OP_ADD: return a + b;
        case OP_SUB: return a - b;
        case OP_MUL: return a * b;
        case OP_MIN: return a <= b || a != a ? a : b;
        case OP_MAX: return a >= b || a != a ? a : b;
        case OP_LESS: return a < b;
        case OP_LESS_OR_EQUAL: return a <= b;
        case OP_EQUAL: return a == b;
        case OP_NOT_EQUAL: return a != b;
        default: return a < b || (a == a && b != b);
    }
}

FUNCTION Cell of_wholes(int operation, int kind, Cell a, Cell b) {
    const bool is_less = kind == IS_UNSIGNED ? (Bits)a < (Bits)b : a < b;
    switch (operation) {
        case OP_ADD: return (Bits)a + (Bits)b;
        case OP_SUB: return (Bits)a - (Bits)b;
        case OP_MUL: return (Bits)a * (Bits)b;
        case OP_MIN: return is_less ? a : b;
        case OP_MAX: return is_less ? b : a;
        case OP_LESS_OR_EQUAL: return is_less || a == b;
        case OP_EQUAL: return a == b;
        case OP_NOT_EQUAL: return a != b;
        default: return is_less;
    }
}

FUNCTION Cell combine(int operation, int kind, Cell a, Cell b) {
    return kind == IS_REAL ? cell(of_reals(operation, real(a), real(b))) : of_wholes(operation, kind, a, b);
}

FUNCTION int within_bound(Cell index, int bound) {
    const Cell wrapped = index < 0 ? index + bound : index;
    return wrapped < 0 ? 0 : wrapped < bound ? (int)wrapped : bound - 1;
}

KERNEL void load(PARAMETERS, GLOBAL const unsigned char* tensor) {
    FOR_EACH_ELEMENT {
        const Four at = PLACES;
        const int spare = 64 - step.bound;
        Bits bits;
        switch (step.bound) {
            case 4: bits = tensor[at.a / 2] >> at.a % 2 * 4 & 15; break;
            case 8: bits = tensor[at.a]; break;
            case 16: bits = ((GLOBAL const unsigned short*)tensor)[at.a]; break;
            case 32: bits = ((GLOBAL const unsigned*)tensor)[at.a]; break;
            default: bits = ((GLOBAL const Bits*)tensor)[at.a];
        }
        switch (step.operation) {
            case IS_SIGNED: cells[at.y] = (Cell)(bits << spare) >> spare; break;
            case IS_F32: cells[at.y] = cell(from_f32(bits)); break;
            case IS_F16: cells[at.y] = cell(from_f16(bits)); break;
            case IS_BF16: cells[at.y] = bits << 16; break;
            default: cells[at.y] = bits;
        }
    }
}

// Two threads must not write one byte at once, so nibbles take two launches. `length` says which is this one's.
KERNEL void store(PARAMETERS, GLOBAL unsigned char* tensor) {
    FOR_EACH_ELEMENT {
        const Four at = PLACES;
        const int shift = at.y % 2 * 4;
        Bits bits = cells[at.a];
        switch (step.operation) {
            case IS_F32: bits = to_f32(real(bits)); break;
            case IS_F16: bits = to_f16(real(bits)); break;
            case IS_BF16: bits = to_bf16(real(bits));
        }
        switch (step.bound) {
            case 4:
                if (at.y % 2 == step.length) tensor[at.y / 2] = (tensor[at.y / 2] & 0xf0 >> shift) | (bits & 15) << shift;
                break;
            case 8: tensor[at.y] = bits; break;
            case 16: ((GLOBAL unsigned short*)tensor)[at.y] = bits; break;
            case 32: ((GLOBAL unsigned*)tensor)[at.y] = bits; break;
            default: ((GLOBAL Bits*)tensor)[at.y] = bits;
        }
    }
}

KERNEL void convert(PARAMETERS) {
    FOR_EACH_ELEMENT {
        const Four at = PLACES;
        const Cell a = cells[at.a];
        const bool is_unsigned = step.kind == IS_UNSIGNED;
        switch (step.operation) {
            case TO_REAL: cells[at.y] = cell(is_unsigned ? (Real)(Bits)a : (Real)a); break;
            case TO_WHOLE: cells[at.y] = is_unsigned ? (Cell)(Bits)real(a) : (Cell)real(a); break;
            default: cells[at.y] = element;
        }
    }
}

KERNEL void map_any(PARAMETERS) {
    FOR_EACH_ELEMENT {
        const Four at = PLACES;
        switch (step.operation) {
            case OP_COPY: cells[at.y] = cells[at.a]; break;
            case OP_SELECT: cells[at.y] = cells[cells[at.a] ? at.b : at.c]; break;
            default: cells[at.y] = combine(step.operation, step.kind, cells[at.a], cells[at.b]);
        }
    }
}

FUNCTION Cell on_bits(int operation, bool is_unsigned, Cell a, Cell b) {
    switch (operation) {
        case OP_AND: return a & b;
        case OP_OR: return a | b;
        case OP_XOR: return a ^ b;
        case OP_SHIFT_LEFT: return (Bits)a << (b & 63);
        case OP_SHIFT_RIGHT: return is_unsigned ? (Cell)((Bits)a >> (b & 63)) : a >> (b & 63);
        case OP_POPCOUNT: return popcount((Bits)a);
        default: return b == 0 ? 0 : is_unsigned ? (Cell)((Bits)a / (Bits)b) : b == -1 ? (Cell)-(Bits)a : a / b;
    }
}

KERNEL void map_wholes(PARAMETERS) {
    FOR_EACH_ELEMENT {
        const Four at = PLACES;
        cells[at.y] = on_bits(step.operation, step.kind == IS_UNSIGNED, cells[at.a], cells[at.b]);
    }
}

FUNCTION Real library(int operation, Real a, Real b) {
    switch (operation) {
        case OP_DIV: return a / b;
        case OP_COPY_SIGN: return copysign(a, b);
        case OP_FLOOR: return floor(a);
        case OP_TRUNC: return trunc(a);
        case OP_ROUND: return rint(a);
        case OP_SQRT: return sqrt(a);
        case OP_EXPONENT: return (int)(cell(a) >> FRACTION_BITS & (2 * BIAS + 1)) - BIAS;
        case OP_POWER_OF_TWO: return real((Bits)((Cell)a + BIAS) << FRACTION_BITS);
        case OP_RSQRT: return rsqrt(a);
        case OP_EXP: return exp(a);
        case OP_EXP2: return exp2(a);
        case OP_EXPM1: return expm1(a);
        case OP_LOG: return log(a);
        case OP_LOG2: return log2(a);
        case OP_LOG1P: return log1p(a);
        case OP_SIN: return sin(a);
        case OP_COS: return cos(a);
        case OP_TAN: return tan(a);
        case OP_TANH: return tanh(a);
        case OP_ERF: return erf(a);
        case OP_POW: return pow(a, b);
        case OP_ATAN2: return atan2(a, b);
        default: return fmod(a, b);
    }
}

KERNEL void map_reals(PARAMETERS) {
    FOR_EACH_ELEMENT {
        const Four at = PLACES;
        cells[at.y] = cell(library(step.operation, real(cells[at.a]), real(cells[at.b])));
    }
}

KERNEL void fold(PARAMETERS) {
    FOR_EACH_ELEMENT {
        const Four at = PLACES;
        Cell folded = cells[at.a];
        for (int term = 1; term < step.length; term++) {
            folded = combine(step.operation, step.kind, folded, cells[at.a + term * step.inner.a]);
        }
        cells[at.y] = folded;
    }
}

KERNEL void contract(PARAMETERS) {
    FOR_EACH_ELEMENT {
        const Four at = PLACES;
        Real total = 0;
        for (int term = 0; term < step.length; term++) {
            total += real(cells[at.a + term * step.inner.a]) * real(cells[at.b + term * step.inner.b]);
        }
        cells[at.y] = cell(total);
    }
}

// Each thread counts the elements that come before its own.
KERNEL void argsort(PARAMETERS) {
    FOR_EACH_ELEMENT {
        const Four at = PLACES;
        const int own = element % step.length;
        const Cell key = cells[at.a];
        GLOBAL const Cell* row = cells + at.a - own;
        int rank = 0;
        for (int other = 0; other < own; other++) rank += !combine(OP_PRECEDES, step.kind, key, row[other]);
        for (int other = own; other < step.length; other++) rank += !!combine(OP_PRECEDES, step.kind, row[other], key);
        cells[at.y - own + rank] = own;
    }
}

KERNEL void gather(PARAMETERS) {
    FOR_EACH_ELEMENT {
        const Four at = PLACES;
        cells[at.y] = cells[at.a + within_bound(cells[at.b], step.bound) * step.inner.a];
    }
}

// A thread has a whole line of the target to itself.
KERNEL void scatter_add(PARAMETERS) {
    FOR_EACH_ELEMENT {
        const Four at = PLACES;
        for (int term = 0; term < step.length; term++) {
            const int place = at.y + within_bound(cells[at.b + term * step.inner.b], step.bound) * step.inner.y;
            cells[place] = combine(OP_ADD, step.kind, cells[place], cells[at.a + term * step.inner.a]);
        }
    }
}
