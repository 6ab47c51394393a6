kernel void probe(global float *x) {
    x[0] *= x[1];
    x[2] = x[2] * x[3] + x[4];
    vstore_half(x[5], 0, (global half *)&x[1]);
    x[5] = vload_half(0, (global half *)&x[1]);
    float steps = 0;
    while (steps < x[7]) steps += x[6];
    x[7] = steps;
}
