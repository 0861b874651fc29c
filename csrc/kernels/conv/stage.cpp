#include "kernels/conv/stage.h"

#include "kernels/gemm/pack.h"

namespace pn::PN_ISA {
namespace {

// Copies `runs` stretches of `count` values. The last piece of each overlaps the one before: masked stores are slow.
template <class T, Index kPiece = kLanes<T>>
PN_INLINE void copy_runs(const T* from, Index from_stride, T* to, Index to_stride, Index runs, Index count) {
  if constexpr (kPiece > 1) {
    if (count < kPiece) return copy_runs<T, kPiece / 2>(from, from_stride, to, to_stride, runs, count);
  }
  typedef T Piece __attribute__((vector_size(kPiece * sizeof(T)), aligned(alignof(T))));
  const auto move = [&](Index i) PN_LAMBDA_INLINE {
    *reinterpret_cast<Piece*>(to + i) = *reinterpret_cast<const Piece*>(from + i);
  };
  for (const Index last = count - kPiece; runs > 0; --runs, from += from_stride, to += to_stride) {
    if constexpr (kPiece == kLanes<T>) {
      for (Index i = 0; i < last; i += kPiece) move(i);
    } else if constexpr (kPiece > 1) {
      move(0);
    }
    move(last);
  }
}

// to[column][row] = from[row][column], for at least a vector of rows.
template <class T>
void transpose_runs(const T* from, Index from_stride, T* to, Index to_stride, Index rows, Index columns) {
  constexpr Index kSide = kLanes<T>;
  for (Index next = 0; next < rows; next += kSide) {
    const Index row = std::min(next, rows - kSide);
    for_each_vector<T>(columns, [&](Index column, auto lanes) PN_LAMBDA_INLINE {
      transpose_square(from + row * from_stride + column, from_stride, to + column * to_stride + row, to_stride, kSide,
                       std::min(kSide, columns - column), lanes, AllLanes<T>{});
    });
  }
}

template <class T>
void copy_image(const T* from, const Extent& in, T* to, const Extent& out, const Extent& size) {
  const auto [images, rows, columns, channels] = size;
  const bool has_pixels = channels == 1 || (in.channels == 1 && out.channels == 1);
  if (has_pixels && in.columns == channels && out.columns == channels) {
    return copy_runs(from, in.rows, to, out.rows, rows, columns * channels);
  }
  if (!has_pixels && in.columns == 1 && out.columns == 1) {
    for (Index c = 0; c < channels; ++c)
      copy_runs(from + c * in.channels, in.rows, to + c * out.channels, out.rows, rows, columns);
    return;
  }
  for (Index row = 0; row < rows; ++row, from += in.rows, to += out.rows) {
    if (has_pixels) {
      copy_runs(from, in.columns, to, out.columns, columns, channels);
    } else if (in.columns == 1 && out.channels == 1 && channels >= kLanes<T>) {
      transpose_runs(from, in.channels, to, out.columns, channels, columns);
    } else if (in.channels == 1 && out.columns == 1 && columns >= kLanes<T> && channels > 2) {
      transpose_runs(from, in.columns, to, out.channels, columns, channels);
    } else {
      for (Index c = 0; c < channels; ++c)
        copy_runs(from + c * in.channels, in.columns, to + c * out.channels, out.columns, columns, 1);
    }
  }
}

// `to` is part of a stage, so it is in planes or in pixels, and owns the gaps between its pixels.
template <class T>
void clear(const Images<T>& to) {
  const Index count = to.size.columns * to.stride.columns, planes = to.stride.channels == 1 ? 1 : to.size.channels;
  if (count <= 0) return;
  for (Index image = 0; image < to.size.images; ++image) {
    for (Index plane = 0; plane < planes; ++plane) {
      for (Index row = 0; row < to.size.rows; ++row) std::fill_n(to.at(image, row, 0, plane), count, T{});
    }
  }
}

// Writes whole vectors.
template <class T, bool kIsPooled>
void read_marked(const Source<T>& source, const Box& box, const Images<T>& to) {
  const Index channels = box.channels.size(), from_step = source.values.stride.columns, to_step = to.stride.columns;
  for (Index image = 0; image < to.size.images; ++image) {
    for (Index row = box.rows.begin; row < box.rows.end; ++row) {
      const T* values = source.values.at(box.images.begin + image, row >> kIsPooled, 0, box.channels.begin);
      const T* marks = source.marks + (values - source.values.data);
      T* pixel = to.at(image, row - box.rows.begin);
      const Vec<T> corners[] = {splat(T(row % 2 * 2)), splat(T(row % 2 * 2 + 1))};
      for (Index column = box.columns.begin, end = box.columns.end; column < end; ++column, pixel += to_step) {
        const Index at = (column >> kIsPooled) * from_step;
        const Vec<T> corner = corners[column & 1];
        for_each_vector<T>(channels, [&](Index c, auto lanes) PN_LAMBDA_INLINE {
          const Vec<T> mark = lanes.load(marks + at + c), value = lanes.load(values + at + c);
          store(pixel + c, (kIsPooled ? mark != corner : mark <= 0) ? Vec<T>{} : value);
        });
      }
    }
  }
}

// So few planes are as good as pixels to read, and far cheaper to copy than to interleave.
constexpr Index kFewChannels = 4;

template <class T>
bool suits(const Source<T>& source, Index channels, Reading reading) {
  const Images<const T>& values = source.values;
  if (source.marks || reading == Reading::planes) return false;
  if (reading == Reading::scalars) return values.stride.channels == 1 || values.size.channels <= kFewChannels;
  return values.stride.channels == 1 && channels % kLanes<T> == 0 && values.size.channels % kLanes<T> == 0;
}

template <class T>
Extent staged_strides(const Source<T>& source, const Extent& size, Reading reading) {
  const bool is_few = reading == Reading::scalars && !source.marks && size.channels <= kFewChannels;
  if (reading == Reading::planes || (is_few && source.values.stride.columns == 1)) {
    const Index plane = pitch_for<T>(size.rows * size.columns);
    return {size.channels * plane, size.columns, 1, plane};
  }
  const bool is_tight = reading == Reading::scalars && !source.marks && size.channels % kLanes<T> != 0;
  return pixel_strides(size, is_tight ? size.channels : pitch_for<T>(size.channels));
}

Range clipped(Range range, Index count) {
  return {std::clamp<Index>(0, range.begin, range.end),
          std::clamp(count, std::clamp<Index>(0, range.begin, range.end), range.end)};
}

}  // namespace

template <class T>
void copy_images(const Images<const T>& from, const Images<T>& to) {
  if (to.size.pixels() * to.size.channels <= 0) return;
  for (Index image = 0; image < to.size.images; ++image) {
    copy_image(from.at(image, 0), from.stride, to.at(image, 0), to.stride, to.size);
  }
}

template <class T>
Stage<T>::Stage(const Source<T>& source, const Extent& largest, Reading reading, bool may_borrow)
    : source_(source),
      borrows_(may_borrow && suits(source, largest.channels, reading)),
      stride_(borrows_ ? source.values.stride : staged_strides(source, largest, reading)),
      buffer_(borrows_ ? 0 : largest.images * stride_.images + kLanes<T>) {}

template <class T>
Images<const T> Stage<T>::load(const Box& box) {
  if (borrows_) return source_.values.part(box);
  const Extent size = box.size(), bounds = source_.values.size;
  const Box inside{box.images, clipped(box.rows, bounds.rows << source_.is_pooled),
                   clipped(box.columns, bounds.columns << source_.is_pooled), box.channels};
  const Images<T> all{buffer_.data(), size, stride_};
  const auto part = [&](Range rows, Range columns) {
    return all.part({{0, size.images}, rows, columns, {0, size.channels}});
  };
  const Range rows{inside.rows.begin - box.rows.begin, inside.rows.end - box.rows.begin};
  const Range columns{inside.columns.begin - box.columns.begin, inside.columns.end - box.columns.begin};

  const Extent start{0, rows.begin, columns.begin, 0};
  if (size != cleared_size_ || start != cleared_start_ || inside.size() != cleared_inside_) {
    cleared_size_ = size, cleared_start_ = start, cleared_inside_ = inside.size();
    clear(part({0, rows.begin}, {0, size.columns}));
    clear(part({rows.end, size.rows}, {0, size.columns}));
    clear(part(rows, {0, columns.begin}));
    clear(part(rows, {columns.end, size.columns}));
  }
  if (rows.size() == 0 || columns.size() == 0) return all;
  if (!source_.marks) {
    copy_images(source_.values.part(inside), part(rows, columns));
  } else {
    (source_.is_pooled ? read_marked<T, true> : read_marked<T, false>)(source_, inside, part(rows, columns));
  }
  return all;
}

template void copy_images(const Images<const float>&, const Images<float>&);
template void copy_images(const Images<const double>&, const Images<double>&);
template class Stage<float>;
template class Stage<double>;

}  // namespace pn::PN_ISA
