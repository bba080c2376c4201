// The whole workload in one launch. A thread keeps EACH coefficients in its registers for all
// iterations, so nothing but the recorded errors ever reaches memory. cuda_kernel.py defines the
// names in capitals.

__device__ __forceinline__ uint2 threefry(unsigned k0, unsigned k1, unsigned counter) {
    const unsigned keys[3] = {k0, k1, k0 ^ k1 ^ 0x1BD11BDAu};
    const int turns[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
    unsigned x = k0, y = counter + k1;
#pragma unroll
    for (int group = 0; group < 5; group++) {
#pragma unroll
        for (int n = 0; n < 4; n++) {
            x += y;
            y = __funnelshift_l(y, y, turns[group % 2][n]) ^ x;
        }
        x += keys[(group + 1) % 3];
        y += keys[(group + 2) % 3] + group + 1;
    }
    return make_uint2(x, y);
}

__device__ __forceinline__ float unit(unsigned word) {
    return __uint_as_float(word >> 9 | 0x3F800000u) - (1.0f - 0x1p-24f);
}

constexpr float TURN = 6.2831853f, GAIN = 0.040870006f, OFFSET = -0.99999785f;

__device__ __forceinline__ float2 gaussian(uint2 words, float variance) {
    float radius = sqrtf(-__logf(unit(words.x)) * variance);
    float angle = TURN * unit(words.y * 0x9E3779B9u + (words.x << 23));
    return make_float2(radius * __cosf(angle), radius * __sinf(angle));
}

// The engine's polynomial. Adding 1.5 * 2^23 rounds without the special-function unit.
__device__ __forceinline__ float add_raised_cosine(float turns, float total) {
    float value = turns - __fadd_rn(__fadd_rn(turns, 12582912.0f), -12582912.0f);
    value = fmaf(value, value, -2.2803160f);
    value = fmaf(value, value, -1.4152609f);
    value = fmaf(value, value, -7.3276529f);
    return fmaf(value, value, total);
}

extern "C" __global__ void __launch_bounds__(THREADS) trials(const float2* truth, float* errors) {
    __shared__ float4 features[2][FEATURES];
    const unsigned trial = blockIdx.x, first = blockIdx.y * THREADS * EACH + threadIdx.x;
    float2 clean[EACH], estimate[EACH];
#pragma unroll
    for (int n = 0; n < EACH; n++) {
        clean[n] = truth[(size_t)trial * SIZE + min(first + n * THREADS, SIZE - 1u)];
        estimate[n] = make_float2(0, 0);
    }
    for (unsigned iteration = 0; iteration < ITERATIONS; iteration++) {
        float4* drawn = features[iteration % 2];
        for (unsigned k = threadIdx.x; k < FEATURES; k += THREADS) {
            uint2 one = threefry(2 * trial + 1, iteration, k);
            uint2 other = threefry(2 * trial + 1, iteration, FEATURES + k);
            float2 direction = gaussian(one, 1);
            float width = gaussian(other, 1).x, frequency = width * width * 1.4142136f;
            float phase = TURN * unit(one.x << 23 | other.x << 23 >> 9);
            frequency *= k % PERIOD < POLYNOMIALS ? 1 / TURN : 1;
            phase *= k % PERIOD < POLYNOMIALS ? 1 / TURN : 1;
            drawn[k] = make_float4(frequency * direction.x, frequency * direction.y, phase, 0);
        }
        float2 error[EACH], sum[EACH];
        float raised[EACH] = {}, plain[EACH] = {};
#pragma unroll
        for (int n = 0; n < EACH; n++) {
            uint2 words = threefry(2 * trial, iteration, first + n * THREADS);
            float2 noise = gaussian(words, words.y < THRESHOLD ? VARIANCE * RATIO : VARIANCE);
            float2 seen = make_float2(clean[n].x + noise.x, clean[n].y + noise.y);
            error[n] = make_float2(seen.x - estimate[n].x, seen.y - estimate[n].y);
            sum[n] = make_float2(seen.x + estimate[n].x, seen.y + estimate[n].y);
        }
        __syncthreads();
        // The card's own cosine has a unit to itself. Sharing the features keeps both units busy.
#pragma unroll 2
        for (int start = 0; start < FEATURES; start += PERIOD) {
#pragma unroll
            for (int k = 0; k < PERIOD; k++) {
                float4 feature = drawn[start + k];
#pragma unroll
                for (int n = 0; n < EACH; n++) {
                    float near = fmaf(feature.x, error[n].x, feature.y * error[n].y);
                    float far = fmaf(feature.x, sum[n].x, fmaf(feature.y, sum[n].y, feature.z));
                    if (k < POLYNOMIALS)
                        raised[n] = add_raised_cosine(far, add_raised_cosine(near, raised[n]));
                    else
                        plain[n] += __cosf(near) + __cosf(far);
                }
            }
        }
        float distance = 0;
#pragma unroll
        for (int n = 0; n < EACH; n++) {
            float theta = (GAIN * raised[n] + plain[n]) / FEATURES;
            float gain = STEP * (theta + 2 * OFFSET * POLYNOMIALS / PERIOD);
            estimate[n].x += gain * error[n].x;
            estimate[n].y += gain * error[n].y;
            float x = estimate[n].x - clean[n].x, y = estimate[n].y - clean[n].y;
            distance += first + n * THREADS < SIZE ? x * x + y * y : 0;
        }
        if ((iteration + 1) % EVERY == 0) {
            for (int lanes = 16; lanes; lanes /= 2)
                distance += __shfl_down_sync(~0u, distance, lanes);
            if (threadIdx.x % 32 == 0)
                atomicAdd(errors + trial * (ITERATIONS / EVERY) + iteration / EVERY, distance / SIZE);
        }
    }
}
