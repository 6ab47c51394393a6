// The faulty twin moves `c` into the gap after `a`.

typedef struct { _Alignas(8) unsigned x; unsigned y; } uint2;
typedef struct { _Alignas(16) unsigned x; unsigned y, z, w; } uint4;
typedef struct { unsigned a; uint2 b; unsigned c; uint4 d; } Record;

void members(const unsigned* x, unsigned* y, unsigned n) {
    const Record* records = (const Record*)x;
    for (unsigned i = 0; i < n; i++) y[i] = records[i].a + 3 * records[i].b.y + 5 * records[i].c + 7 * records[i].d.w;
}
