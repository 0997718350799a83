// Causal grouped-query attention over a paged cache, in float32. Knows nothing of torch.
#pragma once

#include <cstdint>
#include <vector>

namespace paged_prefill {

constexpr int kQueryHeads = 32;
constexpr int kKeyHeads = 8;
constexpr int kHeadDim = 128;

// Contiguous arrays, whose indices the caller has checked.
struct Problem {
  const float* q;             // [N, kQueryHeads, kHeadDim]
  const float* k_cache;       // [pages, 1, kKeyHeads, kHeadDim]
  const float* v_cache;       // like k_cache
  const int32_t* qo_indptr;   // [sequences + 1]
  const int32_t* kv_indptr;   // [sequences + 1]
  const int32_t* kv_indices;  // a page for each key
  int sequences;
  float sm_scale;
  float* output;  // like q
  float* lse;     // [N, kQueryHeads], in base 2
};

// Consecutive queries of one sequence, for one key head. Tasks write to separate memory.
struct Task {
  int sequence;
  int key_head;
  int first_query;  // counted from the start of the sequence
  int queries;
};

// Ordered so that equal stretches of the list hold about equal work.
std::vector<Task> plan(const Problem& problem);

void run(const Problem& problem, const Task* begin, const Task* end);

}  // namespace paged_prefill
