// The declarations that a CUDA compiler provides with no #include.
#pragma once
#pragma GCC system_header

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <type_traits>
#include <utility>

#define __CUDACC__ 1
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
#define CUDART_VERSION 13000

#define __host__
#define __constant__
#define __managed__
#define __grid_constant__
#define __noinline__
#define __forceinline__ inline
#define __maxnreg__(count)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((void)0)
// These outlive the preprocessor, and are rewritten after it.
#define __device__ __device__
#define __global__ __global__
#define __shared__ __shared__
#define __launch_bounds__ __launch_bounds__

#include "runtime.h"
// The remaining headers depend on runtime.h.
#include "atomics.h"
#include "checks.h"
#include "floats.h"
#include "host_api.h"
#include "integers.h"
#include "sync.h"
#include <assert.h>
