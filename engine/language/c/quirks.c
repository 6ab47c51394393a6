void probe(float *x) {
    x[0] *= x[1];
    x[2] = x[2] * x[3] + x[4];
    float steps = 0;
    while (steps < x[7]) steps += x[6];
    x[7] = steps;
}
