// The Python entry point: checks the tensors, allocates the results, and shares out the tasks.
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <torch/csrc/utils/pybind.h>

#include <algorithm>
#include <tuple>

#include "paged_prefill.h"

namespace {

using namespace paged_prefill;

template <typename T>
const T* checked(const at::Tensor& tensor, at::IntArrayRef sizes, const char* name) {
  TORCH_CHECK(tensor.is_cpu() && tensor.is_contiguous(), name, " must be contiguous, on the CPU");
  TORCH_CHECK(tensor.sizes() == sizes, name, " must be ", sizes, ", not ", tensor.sizes());
  return tensor.const_data_ptr<T>();
}

bool spans(const int32_t* indptr, int sequences, int64_t total) {
  return indptr[0] == 0 && indptr[sequences] == total &&
         std::is_sorted(indptr, indptr + sequences + 1);
}

std::tuple<at::Tensor, at::Tensor> prefill(const at::Tensor& q, const at::Tensor& k_cache,
                                           const at::Tensor& v_cache, const at::Tensor& qo_indptr,
                                           const at::Tensor& kv_indptr,
                                           const at::Tensor& kv_indices, double sm_scale) {
  const int64_t queries = q.size(0), pages = k_cache.size(0), keys = kv_indices.size(0);
  const int sequences = qo_indptr.size(0) - 1;
  at::Tensor output = at::empty(q.sizes(), at::kFloat);
  at::Tensor lse = at::empty({queries, kQueryHeads}, at::kFloat);
  const Problem problem{
      checked<float>(q, {queries, kQueryHeads, kHeadDim}, "q"),
      checked<float>(k_cache, {pages, 1, kKeyHeads, kHeadDim}, "k_cache"),
      checked<float>(v_cache, {pages, 1, kKeyHeads, kHeadDim}, "v_cache"),
      checked<int32_t>(qo_indptr, {sequences + 1}, "qo_indptr"),
      checked<int32_t>(kv_indptr, {sequences + 1}, "kv_indptr"),
      checked<int32_t>(kv_indices, {keys}, "kv_indices"),
      sequences,
      static_cast<float>(sm_scale),
      output.mutable_data_ptr<float>(),
      lse.mutable_data_ptr<float>(),
  };
  TORCH_CHECK(sequences >= 0 && spans(problem.qo_indptr, sequences, queries),
              "qo_indptr must rise from 0 to the number of queries");
  TORCH_CHECK(spans(problem.kv_indptr, sequences, keys),
              "kv_indptr must rise from 0 to the length of kv_indices");
  TORCH_CHECK(std::all_of(problem.kv_indices, problem.kv_indices + keys,
                          [=](int32_t page) { return 0 <= page && page < pages; }),
              "kv_indices names a page outside the cache");

  const std::vector<Task> tasks = plan(problem);
  at::parallel_for(0, tasks.size(), 1, [&](int64_t begin, int64_t end) {
    run(problem, tasks.data() + begin, tasks.data() + end);
  });
  return {output, lse};
}

}  // namespace

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("run", &prefill, "Causal paged prefill. Returns (output, lse).");
}
