// One group stays resident for the whole stream. Half its threads fill one half of the ring while the rest drain the other.
// FAULT: 1 loses message 70, 2 delivers message 69 twice, 3 swaps messages 70 and 71.

extern "C" __global__ void stream(const unsigned* x, unsigned* slots, unsigned* y, unsigned n) {
    const unsigned lane = threadIdx.x;
    for (unsigned head = 0; head < n + 32; head += 32) {
        const unsigned sent = head + lane, received = head + lane - 64;
        if (lane < 32 && sent < n && !(FAULT == 1 && sent == 70)) slots[sent % 64] = x[sent];
        if (lane >= 32 && head > 0 && received < n) {
            const unsigned slot = received - (FAULT == 2 && received == 70);
            y[received] = slots[(slot ^ (FAULT == 3 && received / 2 == 35)) % 64];
        }
        __syncthreads();
    }
}
