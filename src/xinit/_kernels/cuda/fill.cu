// The kernel that fills GPU memory with any box of a weight. source.py fills in each placeholder.

typedef $element Element;  // a 16-bit number is held as its bits
typedef $real Real;

// launch.py packs this. The order of the fields leaves no padding between them.
struct Arguments {
  Element* out;
  const int2* knots;
  const unsigned *k0_address, *k1_address;  // for a key on the device
  unsigned k0, k1, s0, s1;
  Real step, center, low, high;
  long long shift, count, start, length, run_stride;
  struct { long long size, step, stride; } axes[$ndim];  // fastest first
};

struct Key { unsigned k0, k1; };
struct Words { unsigned at[4]; };
struct alignas(sizeof(Element) > 2 ? 16 : 8) Four { Element at[4]; };

template <class To, class From> __device__ __forceinline__ To bitcast(From from) {
  static_assert(sizeof(To) == sizeof(From), "");
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

__device__ __forceinline__ Key key_of(const Arguments& a) {
  if ($key_is_on_device) return {*a.k0_address, *a.k1_address};
  return {a.k0, a.k1};
}

__device__ __forceinline__ Words philox(unsigned c0, unsigned c1, Key key, const Arguments& a) {
  $philox
}

__device__ __forceinline__ Real value(unsigned word, const Arguments& a) {
  $value
}

__device__ __forceinline__ Element stored(Real x) {
  $stored
}

// Returns the elements of the Philox block whose number has the words c0 and c1.
__device__ __forceinline__ Four draw(unsigned c0, unsigned c1, Key key, const Arguments& a) {
  const Words words = philox(c0, c1, key, a);
  const Real x[] = {value(words.at[0], a), value(words.at[1], a), value(words.at[2], a), value(words.at[3], a)};
#if $has_16_bits && __CUDA_ARCH__ >= 800
  struct { unsigned first, second; } pairs;  // the instruction puts its last operand in the low half
  asm("cvt.rn.$pair.f32 %0, %1, %2;" : "=r"(pairs.first) : "f"(x[1]), "f"(x[0]));
  asm("cvt.rn.$pair.f32 %0, %1, %2;" : "=r"(pairs.second) : "f"(x[3]), "f"(x[2]));
  return bitcast<Four>(pairs);
#else
  return {{stored(x[0]), stored(x[1]), stored(x[2]), stored(x[3])}};
#endif
}

#if $is_dense

// Consecutive indices in consecutive memory. An item is one Philox block, or two if that makes 16 bytes.
constexpr int BLOCKS = $has_16_bits ? 2 : 1;
struct alignas(16) Item { Four blocks[BLOCKS]; };

extern "C" __global__ void __launch_bounds__($threads) fill(const Arguments a) {
  const Key key = key_of(a);
  const unsigned count = a.count, c0 = a.start >> 2, c1 = a.start >> 34;
  for (unsigned item = blockIdx.x * $threads + threadIdx.x; item < count; item += gridDim.x * $threads) {
    Item values;
#pragma unroll
    for (int n = 0; n < BLOCKS; n++) values.blocks[n] = draw(c0 + item * BLOCKS + n, c1, key, a);
    ((Item*)a.out)[item] = values;
  }
}

#else

// Any strides. An item is one Philox block: the `slot`th in the run of consecutive indices that begins at `first`.
extern "C" __global__ void __launch_bounds__($threads) fill(const Arguments a) {
  const Key key = key_of(a);
  for (long long item = blockIdx.x * $threads + threadIdx.x; item < a.count; item += gridDim.x * $threads) {
    long long rest = item, first = a.start, offset = 0, slot = 0;
#pragma unroll
    for (int n = 0; n < $ndim; n++) {
      const long long place = n < $ndim - 1 ? rest % a.axes[n].size : rest;
      rest /= a.axes[n].size;
      if (n == $run_axis) slot = place;
      else first += place * a.axes[n].step, offset += place * a.axes[n].stride;
    }
    const long long block = (first >> 2) + slot, at = 4 * slot - (first & 3);
    const Four values = draw(block, block >> 32, key, a);
    Element* target = a.out + offset + at * a.run_stride;
    if (a.run_stride == 1 && at >= 0 && at + 4 <= a.length && (unsigned long long)target % alignof(Four) == 0) {
      *(Four*)target = values;
    } else {
#pragma unroll
      for (int n = 0; n < 4; n++)
        if (at + n >= 0 && at + n < a.length) target[n * a.run_stride] = values.at[n];
    }
  }
}

#endif
