#include "paged_prefill.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>

#include "../../_csrc/simd.h"

namespace paged_prefill {
namespace {

using simd::Floats;
using simd::Ints;

// A vector's lanes are rows of the score matrix: pairs of a query and a head of the group.
constexpr int kGroup = kQueryHeads / kKeyHeads;
constexpr int kVectors = 2;
constexpr int kTileRows = kVectors * simd::kLanes;
constexpr int kTileQueries = kTileRows / kGroup;
constexpr int kTaskTiles = 8;
constexpr int kBlockKeys = 32;
// kUnroll * kVectors independent sums are enough to hide the latency of a multiply-add.
constexpr int kUnroll = 4;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

using Rows = Floats[kVectors];

// The online softmax's state for kTileRows rows.
struct Tile {
  Rows q[kHeadDim];    // transposed, and scaled so that scores are in base 2
  Rows out[kHeadDim];  // transposed, and not yet divided by `sum`
  Rows peak;
  Rows sum;
  Ints visible[kVectors];  // how many keys each row sees
  int most_visible;
};

// Pages are 4 KiB apart, so one head's rows would compete for the same few cache sets.
// A block is copied out once, and then serves every tile of the task.
struct Block {
  float k[kBlockKeys * kHeadDim];
  float v[kBlockKeys * kHeadDim];
  int first_key;
  int keys;
};

struct Scratch {
  Tile tiles[kTaskTiles];
  Block block;
};

// sums[i] += a[i * kStrideI + k * kStrideK] * b[k], for k below `depth`. Serves both products.
template <int kStrideI, int kStrideK>
inline void multiply_add(const float* a, const Rows* b, int depth, Rows (&sums)[kUnroll]) {
  for (int k = 0; k < depth; ++k) {
    for (int i = 0; i < kUnroll; ++i) {
      const float scalar = a[i * kStrideI + k * kStrideK];
      for (int v = 0; v < kVectors; ++v) sums[i][v] += scalar * b[k][v];
    }
  }
}

void score(const Tile& tile, const Block& block, int keys, Rows* scores) {
  for (int key = 0; key < keys; key += kUnroll) {
    Rows sums[kUnroll] = {};
    multiply_add<kHeadDim, 1>(block.k + key * kHeadDim, tile.q, kHeadDim, sums);
    for (int i = 0; i < kUnroll; ++i) {
      for (int v = 0; v < kVectors; ++v) {
        const Ints seen = tile.visible[v] > block.first_key + key + i;
        scores[key + i][v] = seen ? sums[i][v] : simd::splat(-kInfinity);
      }
    }
  }
}

// Turns scores into weights, and gives the factor for what was summed under the old peak.
void weigh(Tile& tile, int keys, Rows* scores, Rows& rescale) {
  for (int v = 0; v < kVectors; ++v) {
    Floats peak = tile.peak[v], sum = {};
    for (int key = 0; key < keys; ++key) peak = simd::max(peak, scores[key][v]);
    for (int key = 0; key < keys; ++key) sum += scores[key][v] = simd::exp2(scores[key][v] - peak);
    rescale[v] = simd::exp2(tile.peak[v] - peak);
    tile.sum[v] = tile.sum[v] * rescale[v] + sum;
    tile.peak[v] = peak;
  }
}

void absorb(Tile& tile, const Block& block) {
  const int keys = std::min(block.keys, tile.most_visible - block.first_key);
  if (keys <= 0) return;
  Rows weights[kBlockKeys], rescale;
  score(tile, block, keys, weights);
  weigh(tile, keys, weights, rescale);
  for (int d = 0; d < kHeadDim; d += kUnroll) {
    Rows sums[kUnroll] = {};
    multiply_add<1, kHeadDim>(block.v + d, weights, keys, sums);
    for (int i = 0; i < kUnroll; ++i) {
      for (int v = 0; v < kVectors; ++v) {
        tile.out[d + i][v] = tile.out[d + i][v] * rescale[v] + sums[i][v];
      }
    }
  }
}

void gather(const Problem& problem, const Task& task, int first_key, int keys, Block& block) {
  const int32_t* pages = problem.kv_indices + problem.kv_indptr[task.sequence] + first_key;
  for (int key = 0; key < keys; ++key) {
    const int64_t offset = (int64_t{pages[key]} * kKeyHeads + task.key_head) * kHeadDim;
    std::copy_n(problem.k_cache + offset, kHeadDim, block.k + key * kHeadDim);
    std::copy_n(problem.v_cache + offset, kHeadDim, block.v + key * kHeadDim);
  }
  // `score` reads whole groups of kUnroll keys.
  const int padding = -keys & (kUnroll - 1);
  std::fill_n(block.k + keys * kHeadDim, padding * kHeadDim, 0.0f);
  block.first_key = first_key;
  block.keys = keys;
}

// Where a row of the task lies in q, output and lse, counted in heads.
int64_t head_index(const Problem& problem, const Task& task, int row) {
  const int64_t query = problem.qo_indptr[task.sequence] + task.first_query + row / kGroup;
  return query * kQueryHeads + task.key_head * kGroup + row % kGroup;
}

int length(const int32_t* indptr, int sequence) { return indptr[sequence + 1] - indptr[sequence]; }

void start(const Problem& problem, const Task& task, int first_row, Tile& tile) {
  tile = {};
  // Finite, so that a masked score minus the peak is never NaN.
  std::fill_n(tile.peak, kVectors, simd::splat(std::numeric_limits<float>::lowest()));
  const int earlier_keys =
      length(problem.kv_indptr, task.sequence) - length(problem.qo_indptr, task.sequence);
  const float scale = problem.sm_scale * simd::kLog2E;
  for (int r = 0; r < std::min(kTileRows, task.queries * kGroup - first_row); ++r) {
    const int v = r / simd::kLanes, lane = r % simd::kLanes;
    const float* q = problem.q + head_index(problem, task, first_row + r) * kHeadDim;
    for (int d = 0; d < kHeadDim; ++d) tile.q[d][v][lane] = q[d] * scale;
    tile.most_visible = earlier_keys + task.first_query + (first_row + r) / kGroup + 1;
    tile.visible[v][lane] = tile.most_visible;
  }
}

void finish(const Problem& problem, const Task& task, int first_row, const Tile& tile) {
  for (int r = 0; r < std::min(kTileRows, task.queries * kGroup - first_row); ++r) {
    const int v = r / simd::kLanes, lane = r % simd::kLanes;
    const int64_t head = head_index(problem, task, first_row + r);
    const bool sees_keys = tile.visible[v][lane] > 0;
    const float sum = tile.sum[v][lane], share = sees_keys ? 1.0f / sum : 0.0f;
    float* output = problem.output + head * kHeadDim;
    for (int d = 0; d < kHeadDim; ++d) output[d] = tile.out[d][v][lane] * share;
    problem.lse[head] = sees_keys ? tile.peak[v][lane] + std::log2(sum) : -kInfinity;
  }
}

void run_task(const Problem& problem, const Task& task, Scratch& scratch) {
  const int tiles = (task.queries + kTileQueries - 1) / kTileQueries;
  for (int t = 0; t < tiles; ++t) start(problem, task, t * kTileRows, scratch.tiles[t]);
  const int keys = scratch.tiles[tiles - 1].most_visible;
  for (int first = 0; first < keys; first += kBlockKeys) {
    gather(problem, task, first, std::min(kBlockKeys, keys - first), scratch.block);
    for (int t = 0; t < tiles; ++t) absorb(scratch.tiles[t], scratch.block);
  }
  for (int t = 0; t < tiles; ++t) finish(problem, task, t * kTileRows, scratch.tiles[t]);
}

}  // namespace

std::vector<Task> plan(const Problem& problem) {
  constexpr int kTaskQueries = kTaskTiles * kTileQueries;
  std::vector<Task> tasks;
  for (int head = 0; head < kKeyHeads; ++head) {
    for (int sequence = 0; sequence < problem.sequences; ++sequence) {
      const int queries = length(problem.qo_indptr, sequence);
      for (int first = 0; first < queries; first += kTaskQueries) {
        tasks.push_back({sequence, head, first, std::min(kTaskQueries, queries - first)});
      }
    }
  }
  return tasks;
}

void run(const Problem& problem, const Task* begin, const Task* end) {
  const std::unique_ptr<Scratch> scratch(new Scratch);
  for (const Task* task = begin; task != end; ++task) run_task(problem, *task, *scratch);
}

}  // namespace paged_prefill
