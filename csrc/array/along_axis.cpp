#include "array/along_axis.h"

#include "base/walk.h"
#include "parallel/team.h"

namespace pn {
namespace {

[[noreturn]] void refuse(const char* op, Index id, int axis, Index size) {
  fail<IndexError>(op, ": index ", id, " is out of range for dim ", axis, " of size ", size, " (0 to ", size - 1, ")");
}

template <Index kSize>
constexpr std::integral_constant<Index, kSize> kStep;

// Calls body(the whole's element, the picked one, its place) for all. Threads are cut across the axis, so none shares
// an element.
template <class T, class Id, class Body>
void visit(const char* op, const Array& whole, int axis, const Array& places, const Array& picked, const Body& body) {
  const Shape& shape = places.shape();
  Shape across = whole.strides();
  const Index size = whole.shape()[axis], stride = std::exchange(across[axis], 0);
  const auto visit_part = [&](const Shape& part, T* big, const Id* ids, T* small) {
    const Walk<3> walk(part, {&places.strides(), &across, &picked.strides()});
    walk.runs(0, part.product(), [=, steps = walk.steps()](const auto at, Index length) {
      const auto run = [=](auto id_step, auto big_step, auto small_step, auto place_step) {
        const Id* own_ids = ids + at[0];
        T *own_big = big + at[1], *own_small = small + at[2];
        const Body own_body = body;  // so that what it holds stays in registers
        for (Index i = 0, count = size; i < length; ++i) {
          const auto id = static_cast<Index>(own_ids[i * id_step]);
          if (id < 0 || id >= count) refuse(op, id, axis, count);
          own_body(own_big[i * big_step + id * place_step], own_small[i * small_step], id);
        }
      };
      const bool is_along_rows = steps[0] == 1 && steps[1] == 0 && steps[2] == 1 && stride == 1;
      is_along_rows ? run(kStep<1>, kStep<0>, kStep<1>, kStep<1>) : run(steps[0], steps[1], steps[2], stride);
    });
  };
  int cut = -1;
  for (int other = 0; other < shape.rank(); ++other) {
    if (other != axis && (cut < 0 || shape[other] > shape[cut])) cut = other;
  }
  if (cut < 0) return visit_part(shape, whole.data<T>(), places.data<Id>(), picked.data<T>());
  parallel_for(shape[cut], double(places.size()), 16, [&](Index begin, Index end) {
    Shape part = shape;
    part[cut] = end - begin;
    visit_part(part, whole.data<T>() + begin * across[cut], places.data<Id>() + begin * places.strides()[cut],
               picked.data<T>() + begin * picked.strides()[cut]);
  });
}

}  // namespace

Array take_along(const char* op, const Array& whole, int axis, const Array& places, Array* kept_places) {
  Array picked = Array::empty(places.shape(), whole.dtype());
  with_type(whole.dtype(), [&]<class T>() {
    if (!kept_places)
      return visit<T, Index>(op, whole, axis, places, picked, [](T big, T& small, Index) { small = big; });
    *kept_places = Array::empty(places.shape(), whole.shape()[axis] <= 1 << 24 ? DType::float32 : DType::float64);
    with_float(kept_places->dtype(), [&]<class Id>() {
      visit<T, Index>(op, whole, axis, places, picked,
                      [first = picked.data<T>(), kept = kept_places->data<Id>()](T big, T& small, Index id) {
                        small = big, kept[&small - first] = static_cast<Id>(id);
                      });
    });
  });
  return picked;
}

void add_along(const Array& whole, int axis, const Array& places, const Array& values) {
  with_float(whole.dtype(), [&]<class T>() {
    with_type(places.dtype(), [&]<class Id>() {
      visit<T, Id>("scatter", whole, axis, places, values, [](T& big, T small, Index) { big += small; });
    });
  });
}

}  // namespace pn
