#include "train/fields.h"

#include <cstring>
#include <numeric>
#include <vector>

#include "parallel/team.h"

namespace pn {
namespace {

template <class To>
using Reader = void (*)(const Field& field, const Index* rows, Index count, To* to);

template <class To, class From, bool kIsFlag = false>
void read(const Field& field, const Index* rows, Index count, To* to) {
  const char* data = field.data;
  for (Index i = 0, stride = field.stride; i < count; ++i) {
    From value;
    std::memcpy(&value, data + rows[i] * stride, sizeof(From));
    to[i] = kIsFlag ? value != 0 : static_cast<To>(value);
  }
}

template <class To, class... From>
Reader<To> reader_of_size(Index size) {
  Reader<To> found = nullptr;
  ((found = sizeof(From) == size ? read<To, From> : found), ...);
  return found;
}

template <class To>
Reader<To> reader_of(const Field& field) {
  using namespace std;
  Reader<To> found = nullptr;
  if (field.kind == 'b') found = read<To, uint8_t, true>;
  if (field.kind == 'i') found = reader_of_size<To, int8_t, int16_t, int32_t, int64_t>(field.size);
  if (field.kind == 'u') found = reader_of_size<To, uint8_t, uint16_t, uint32_t, uint64_t>(field.size);
  if (field.kind == 'f' && is_floating_point_v<To>) found = reader_of_size<To, float, double>(field.size);
  if (!found) fail<TypeError>("cannot read a column of dtype ", field.kind, field.size);
  return found;
}

// to[places[i]] = the row rows[i], through a tile that stays in the L1 cache.
template <class To>
void gather(std::span<const Field> fields, std::span<const Index> rows, const Index* places, To* to) {
  constexpr Index kTileFields = 16, kTileRows = 248;  // not a power of two, so that the tile's lines share no cache set
  const Index width = std::ssize(fields), count = std::ssize(rows), down = ceil_div(count, kTileRows);
  std::vector<Reader<To>> readers;
  for (const Field& field : fields) readers.push_back(reader_of<To>(field));
  parallel_for(down * ceil_div(width, kTileFields), double(count * width), [&](Index begin, Index end) {
    To tile[kTileFields][kTileRows];
    for (Index task = begin; task < end; ++task) {
      const Index top = task % down * kTileRows, left = task / down * kTileFields;
      const Index height = std::min(kTileRows, count - top), across = std::min(kTileFields, width - left);
      for (Index k = 0; k < across; ++k) readers[left + k](fields[left + k], &rows[top], height, tile[k]);
      for (Index i = 0; i < height; ++i) {
        To* row = to + places[top + i] * width + left;
        for (Index k = 0; k < across; ++k) row[k] = tile[k][i];
      }
    }
  });
}

}  // namespace

Array gather_fields(std::span<const Field> fields, Index length, std::span<const Index> rows, DType dtype) {
  if (!std::ranges::all_of(rows, [=](Index row) { return row >= 0 && row < length; })) {
    fail<IndexError>("a batch's rows must be below ", length);
  }
  std::vector<Index> places(rows.size()), in_order(rows.size());
  std::iota(places.begin(), places.end(), 0);
  // Reading each column from top to bottom repays the sort only where there are many.
  if (fields.size() >= 64) std::ranges::sort(places, {}, [&](Index place) { return rows[place]; });
  std::ranges::transform(places, in_order.begin(), [&](Index place) { return rows[place]; });
  const Array result = Array::empty({std::ssize(rows), std::ssize(fields)}, dtype);
  if (dtype == DType::int64) {
    gather(fields, in_order, places.data(), result.data<Index>());
  } else {
    with_float(dtype, [&]<class T>() { gather(fields, in_order, places.data(), result.data<T>()); });
  }
  return result;
}

}  // namespace pn
