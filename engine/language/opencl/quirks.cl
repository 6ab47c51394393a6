kernel void probe(global float *x) {
    x[0] *= x[1];
    x[2] = x[2] * x[3] + x[4];
    global half *narrow = (global half *)&x[1];
    vstore_half(x[5], 0, narrow);
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
    // Only arithmetic may flush a half: loads and stores must keep its subnormals.
    *narrow *= (half)x[6];
#endif
    x[5] = vload_half(0, narrow);
    float steps = 0;
    while (steps < x[7]) steps += x[6];
    x[7] = steps;
}
