// Attention of q[batch, heads, q_len, head_dim] over k and v[batch, heads, kv_len, head_dim], for head_dim up to 128.
// Each thread computes one query, with an online softmax: the running sums are rescaled to each new maximum score.
// The macro T is the element type, float.
// groups = ["cdiv(q_len, 32)", "batch * heads"], block = [32]

#define MAX_HEAD_DIM 128
#define QUERIES 32
#define KEYS 16

__kernel __attribute__((reqd_work_group_size(QUERIES, 1, 1)))
void sdpa(__global const T* q, __global const T* k, __global const T* v, __global T* y, uint q_len, uint kv_len,
          uint head_dim, uint causal, T scale) {
    __local T k_tile[KEYS * MAX_HEAD_DIM], v_tile[KEYS * MAX_HEAD_DIM];
    const uint query = get_global_id(0), end_query = (get_group_id(0) + 1) * QUERIES;
    const size_t head = get_group_id(1), q_start = (head * q_len + query) * head_dim;

    // Threads past the last query attend to no key, but they load part of each tile, and must reach the barriers.
    const uint visible = query >= q_len ? 0 : causal ? min(kv_len, query + 1) : kv_len;
    const uint visible_to_group = causal ? min(kv_len, end_query) : kv_len;
    T scaled_query[MAX_HEAD_DIM], sums[MAX_HEAD_DIM], largest = -INFINITY, total = 0;
    for (uint feature = 0; feature < head_dim; feature++) {
        scaled_query[feature] = query < q_len ? q[q_start + feature] * scale : 0;
        sums[feature] = 0;
    }

    for (uint first_key = 0; first_key < visible_to_group; first_key += KEYS) {
        const size_t kv_start = (head * kv_len + first_key) * head_dim;
        const uint length = min((uint)KEYS, kv_len - first_key) * head_dim;
        for (uint i = get_local_id(0); i < length; i += QUERIES) {
            k_tile[i] = k[kv_start + i];
            v_tile[i] = v[kv_start + i];
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        for (uint key = 0; key < KEYS && first_key + key < visible; key++) {
            T score = 0;
            for (uint i = 0; i < head_dim; i++) score += scaled_query[i] * k_tile[key * head_dim + i];
            const T shrink = score > largest ? exp(largest - score) : 1;
            largest = fmax(largest, score);
            const T weight = exp(score - largest);
            total = total * shrink + weight;
            for (uint i = 0; i < head_dim; i++) sums[i] = sums[i] * shrink + weight * v_tile[key * head_dim + i];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    if (query >= q_len) return;
    for (uint feature = 0; feature < head_dim; feature++) y[q_start + feature] = sums[feature] / total;
}
