// One group stays resident for the whole stream. Half its threads fill one half of the ring while the rest drain the other.
// FAULT: 1 loses message 70, 2 delivers message 69 twice, 3 swaps messages 70 and 71.

@group(0) @binding(0) var<storage, read_write> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@group(0) @binding(2) var<uniform> n: u32;
@group(0) @binding(3) var<storage, read_write> slots: array<u32>;

@compute @workgroup_size(64)
fn stream(@builtin(local_invocation_index) lane: u32) {
    for (var head = 0u; head < n + 32u; head += 32u) {
        let sent = head + lane;
        let received = sent - 64u;
        if lane < 32u && sent < n && !(FAULT == 1 && sent == 70u) { slots[sent % 64u] = x[sent]; }
        if lane >= 32u && head > 0u && received < n {
            let slot = received - u32(FAULT == 2 && received == 70u);
            y[received] = slots[(slot ^ u32(FAULT == 3 && received / 2u == 35u)) % 64u];
        }
        storageBarrier();
    }
}
