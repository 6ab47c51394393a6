// FAULT: 1 flips a bit, 2 writes past the end, 3 changes the input, 4 writes nothing, 5 writes far before the start.
#include "edition.h"

__kernel void copy(__global uint* x, __global uint* y, uint n) {
    const uint i = get_global_id(0);
    if (i >= n) return;
    if (FAULT == 4) return;
    y[i] = x[i] ^ (FAULT == 1) ^ EDITION;
    if (FAULT == 2 && i == 0) y[n] = 1;
    if (FAULT == 3) x[i] = ~x[i];
    if (FAULT == 5) y[-(1L << 30)] = 1;
}
