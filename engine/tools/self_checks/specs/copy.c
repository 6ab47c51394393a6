// FAULT: 1 flips a bit, 2 writes past the end, 3 changes the input, 4 writes nothing, 5 writes far before the start.
#include "edition.h"

void copy(unsigned* x, unsigned* y, unsigned n) {
    for (unsigned i = 0; i < n; i++) {
        if (FAULT == 4) return;
        y[i] = x[i] ^ (FAULT == 1) ^ EDITION;
        if (FAULT == 2 && i == 0) y[n] = 1;
        if (FAULT == 3) x[i] = ~x[i];
        if (FAULT == 5) y[-(1L << 30)] = 1;
    }
}
