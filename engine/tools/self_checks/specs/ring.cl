// One group stays resident for the whole stream. Half its threads fill one half of the ring while the rest drain the other.
// FAULT: 1 loses message 70, 2 delivers message 69 twice, 3 swaps messages 70 and 71.

__kernel void stream(__global const uint* x, __global uint* slots, __global uint* y, uint n) {
    const uint lane = get_local_id(0);
    for (uint head = 0; head < n + 32; head += 32) {
        const uint sent = head + lane, received = head + lane - 64;
        if (lane < 32 && sent < n && !(FAULT == 1 && sent == 70)) slots[sent % 64] = x[sent];
        if (lane >= 32 && head > 0 && received < n) {
            const uint slot = received - (FAULT == 2 && received == 70);
            y[received] = slots[(slot ^ (FAULT == 3 && received / 2 == 35)) % 64];
        }
        barrier(CLK_GLOBAL_MEM_FENCE);
    }
}
