// The core's routines, as C functions that take only pointers. The `ExternalCall`s that name them
// are beside the routines themselves.

// clang-format off
#include "runtime/exported/symbols.h"
// clang-format on

#include "autodiff/binomial_schedule.h"
#include "ir/sparse_kernels.h"
#include "passes/normalise/pairwise_sums.h"
#include "runtime/fourier.cpp"
#include "runtime/shifted_lu.cpp"

namespace pyad::runtime::exported {
namespace {

/// `plan` has the three lengths, then the strides of each matrix in bytes.
template <class T>
void multiply_matrices(const int64_t* plan, void* a, void* b, void* c) {
  const auto at = [&](void* matrix, int64_t which, int64_t row, int64_t column) -> T& {
    const int64_t* strides = plan + 3 + 2 * which;
    return *reinterpret_cast<T*>(static_cast<char*>(matrix) + row * strides[0] +
                                 column * strides[1]);
  };
  for (int64_t i = 0; i < plan[0]; ++i) {
    for (int64_t j = 0; j < plan[2]; ++j) {
      const auto term = [&](int64_t k) { return at(a, 0, i, k) * at(b, 1, k, j); };
      at(c, 2, i, j) = passes::sum_in_runs(T{}, term, plan[1], plan[1]);
    }
  }
}

/// The stable order of each row, with NaNs last. `std::stable_sort` would allocate.
template <class T>
void order_rows(int64_t rows, int64_t length, const T* keys, int64_t* order) {
  const auto is_less = [](T a, T b) { return a < b || (b != b && a == a); };
  for (int64_t row = 0; row < rows; ++row, keys += length, order += length) {
    for (int64_t k = 0; k < length; ++k) order[k] = k;
    std::sort(order, order + length, [&](int64_t i, int64_t j) {
      return is_less(keys[i], keys[j]) || (!is_less(keys[j], keys[i]) && i < j);
    });
  }
}

}  // namespace

extern "C" {

void PYAD_SYMBOL(fourier)(const FourierPlan* plan, const void* roots, const void* scale,
                          const void* real, const void* imag, void* new_real, void* new_imag,
                          void* work) {
  fourier(plan, roots, scale, real, imag, new_real, new_imag, work);
}

void PYAD_SYMBOL(factor_shifted)(const int32_t* pattern, const RealAndComplex* shifts,
                                 const double* jacobian, RealAndComplex* factors,
                                 RealAndComplex* work) {
  factor_shifted(pattern, shifts, jacobian, factors, work);
}

void PYAD_SYMBOL(solve_shifted)(const int32_t* pattern, const RealAndComplex* factors,
                                const ShiftedSolve* solve, double* x) {
  solve_shifted(pattern, factors, solve, x);
}

void PYAD_SYMBOL(next_checkpoint)(const int64_t* segment, const int64_t* end, const int64_t* free,
                                  int64_t* next) {
  *next = autodiff::next_checkpoint(*segment, *end, *free);
}

void PYAD_SYMBOL(sum_rows)(const passes::RowSums* plan, void* starts, void* terms, void* sums) {
  void* const data[] = {starts, terms, sums};
  passes::sum_rows(*plan, data, false);
}

void PYAD_SYMBOL(sum_flagged_rows)(const passes::RowSums* plan, void* starts, void* terms,
                                   void* flags, void* sums, void* work) {
  void* const data[] = {starts, terms, flags, sums, work};
  passes::sum_rows(*plan, data, true);
}

void PYAD_SYMBOL(sparse_product)(const ir::SparsePlan* plan, const int64_t* starts,
                                 const int32_t* columns, const int32_t* bands, void* values,
                                 void* first, void* second, void* result) {
  void* const data[] = {values, first, second, result};
  ir::run_sparse(*plan, {starts, columns, bands}, data);
}

void PYAD_SYMBOL(matmul_single)(const int64_t* plan, void* a, void* b, void* c) {
  multiply_matrices<float>(plan, a, b, c);
}

void PYAD_SYMBOL(matmul_double)(const int64_t* plan, void* a, void* b, void* c) {
  multiply_matrices<double>(plan, a, b, c);
}

/// `plan` has the number of rows, their length, and whether the keys are doubles or else int64s.
void PYAD_SYMBOL(argsort)(const int64_t* plan, const void* keys, int64_t* order) {
  if (plan[2]) return order_rows(plan[0], plan[1], static_cast<const double*>(keys), order);
  order_rows(plan[0], plan[1], static_cast<const int64_t*>(keys), order);
}
}

}  // namespace pyad::runtime::exported
