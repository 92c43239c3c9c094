// Makes and checks benchmark data on the GPU. This follows data/sequence.rs function for function;
// that file explains the recipes. After a change, run scripts/build-kernels.py.

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

constexpr u64 REDUCTION = ~0ull;
constexpr u64 GOLDEN_RATIO = 0x9e3779b97f4a7c15;

__device__ inline u64 mix(u64 x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

__device__ inline u64 below(u64 random, u64 limit) { return __umul64hi(random, limit); }

struct Dice {
  u64 state;

  __device__ u64 roll(u64 n) const { return mix(state + (n + 1) * GOLDEN_RATIO); }
  __device__ bool negative() const { return state & 1; }
  __device__ int exponent() const { return (state >> 1) & 3; }
};

struct Format {
  u32 bits, fraction_bits, is_signed;

  __device__ u64 top_bit() const { return 1ull << (bits - 1); }
  __device__ u64 mask() const { return ~0ull >> (64 - bits); }
  __device__ u64 exact_limit() const { return 2ull << fraction_bits; }
  __device__ u64 negate(u64 x) const { return fraction_bits ? x ^ top_bit() : -x & mask(); }

  __device__ u64 to_float(bool negative, u64 whole, int exponent) const {
    if (whole == 0) return 0;
    int zeros = __clzll(whole);
    int bias = (1 << (bits - fraction_bits - 2)) - 1;
    u64 biased = bias + exponent + 63 - zeros;
    u64 fraction = (whole << zeros << 1) >> (64 - fraction_bits);
    return (u64(negative) << (bits - 1)) | (biased << fraction_bits) | fraction;
  }
};

enum class Recipe : u32 {
  Blank, Noise, IntegerSum, IntegerAverage, IntegerProduct,
  FloatSum, FloatAverage, FloatProduct, Max, Min,
};

// The seats whose values are combined: one for an input, and all for the reduction.
struct Seats {
  u64 from, to;
};

struct Sequence {
  u64 seed, start, ranks, rank, sharers, spacing, scale;
  int scale_exponent;
  Recipe recipe;
  u32 negated, tolerance;
  Format format;

  __device__ u64 at(u64 offset) const {
    Dice dice{mix(seed + (start + offset) * GOLDEN_RATIO)};
    Seats seats{0, ranks};
    if (rank != REDUCTION) {
      u64 seat = rank + below(dice.state, ranks);
      if (seat >= ranks) seat -= ranks;
      seats = {seat, seat + 1};
    }
    u64 bits = value(dice, seats) & format.mask();
    return negated ? format.negate(bits) : bits;
  }

  __device__ u64 value(Dice dice, Seats seats) const {
    switch (recipe) {
      case Recipe::Noise: return dice.roll(rank);
      case Recipe::IntegerSum: return dice.roll(seats.to) - dice.roll(seats.from);
      case Recipe::IntegerAverage: return share(dice, seats) / (rank == REDUCTION ? ranks : 1);
      case Recipe::IntegerProduct: return integer_product(dice, seats);
      case Recipe::FloatSum:
        return format.to_float(dice.negative(), share(dice, seats), dice.exponent() - 2);
      case Recipe::FloatAverage: return float_average(dice, seats);
      case Recipe::FloatProduct: return float_product(dice, seats);
      case Recipe::Max:
      case Recipe::Min: return extreme(dice, seats.from);
      default: return 0;
    }
  }

  __device__ bool accepts(u64 offset, u64 bits) const {
    u64 expected = at(offset);
    return max(expected, bits) - min(expected, bits) <= tolerance;
  }

  __device__ u64 post(Dice dice, u64 seat) const {
    u64 n = min(seat, sharers);
    return n == 0 ? 0 : n * spacing - below(dice.roll(n), spacing);
  }

  __device__ u64 share(Dice dice, Seats seats) const {
    return post(dice, seats.to) - post(dice, seats.from);
  }

  __device__ u64 integer_product(Dice dice, Seats seats) const {
    u64 product = 1;
#pragma unroll 1
    for (u64 seat = seats.from; seat < min(seats.to, 3ull); seat++) product *= dice.roll(seat) | 1;
    return product;
  }

  __device__ u64 float_product(Dice dice, Seats seats) const {
    bool negative = false;
    u64 whole = 1;
    int exponent = 0;
#pragma unroll 1
    for (u64 seat = seats.from; seat < min(seats.to, 3ull); seat++) {
      u64 roll = dice.roll(seat);
      negative ^= roll & 1;
      if (seat == 0) {
        whole = 1 + below(roll, format.exact_limit());
      } else {
        exponent += int(roll & 2) - 1;
      }
    }
    return format.to_float(negative, whole, exponent);
  }

  __device__ u64 float_average(Dice dice, Seats seats) const {
    u64 whole = min(seats.to, 2ull) - min(seats.from, 2ull);
    int exponent = 4 + dice.exponent();
    if (rank == REDUCTION) {
      whole *= scale;
      exponent += scale_exponent;
    }
    return format.to_float(dice.negative(), whole, exponent);
  }

  __device__ u64 extreme(Dice dice, u64 seat) const {
    u64 roll = dice.roll(seat);
    bool high = (seat == 0) == (recipe == Recipe::Max);
    if (format.fraction_bits) return format.to_float(!high, 1 + below(roll, format.exact_limit()), 0);
    return high == bool(format.is_signed) ? roll & ~format.top_bit() : roll | format.top_bit();
  }
};

struct Mismatch {
  u64 count, first, last;
};

// Mirrored in kernels.rs.
struct Task {
  void *data;
  u64 len;
  Mismatch *mismatch;
  Sequence values;

  __device__ u64 load(u64 offset) const {
    switch (values.format.bits) {
      case 8: return static_cast<u8 *>(data)[offset];
      case 16: return static_cast<u16 *>(data)[offset];
      case 32: return static_cast<u32 *>(data)[offset];
      default: return static_cast<u64 *>(data)[offset];
    }
  }

  __device__ void store(u64 offset, u64 bits) const {
    switch (values.format.bits) {
      case 8: static_cast<u8 *>(data)[offset] = bits; break;
      case 16: static_cast<u16 *>(data)[offset] = bits; break;
      case 32: static_cast<u32 *>(data)[offset] = bits; break;
      default: static_cast<u64 *>(data)[offset] = bits;
    }
  }
};

static_assert(sizeof(Task) == 112, "kernels.rs asserts the same");

extern "C" __global__ void fill(Task task) {
  u64 stride = gridDim.x * blockDim.x;
#pragma unroll 1
  for (u64 offset = blockIdx.x * blockDim.x + threadIdx.x; offset < task.len; offset += stride) {
    task.store(offset, task.values.at(offset));
  }
}

extern "C" __global__ void compare(Task task) {
  u64 stride = gridDim.x * blockDim.x;
  Mismatch mine{0, 0, 0};
#pragma unroll 1
  for (u64 offset = blockIdx.x * blockDim.x + threadIdx.x; offset < task.len; offset += stride) {
    if (task.values.accepts(offset, task.load(offset))) continue;
    if (mine.count++ == 0) mine.first = offset;
    mine.last = offset;
  }
  if (mine.count == 0) return;
  atomicAdd(&task.mismatch->count, mine.count);
  atomicMin(&task.mismatch->first, mine.first);
  atomicMax(&task.mismatch->last, mine.last);
}
