// How a product's columns are cut into panels, and its rows into strips, each of one tile.
#pragma once

#include "kernels/gemm/tile.h"

namespace pn::PN_ISA {

// Cuts a length into the fewest pieces of at most `limit`, as even as they can be: a thin last tile would idle.
class EvenPieces {
 public:
  EvenPieces(Index length, int limit) : count_(length <= limit ? 1 : ceil_div(length, limit)) {
    const Index spare = count_ * limit - length;
    const Index trimmed = spare < count_ ? 0 : count_ == 1 ? spare : spare / count_;
    largest_ = static_cast<int>(limit - trimmed);
    large_count_ = count_ - (spare - trimmed * count_);
  }
  Index count() const { return count_; }
  int largest() const { return largest_; }
  int operator[](Index piece) const { return largest_ - (piece >= large_count_); }

 private:
  Index count_, large_count_;
  int largest_;
};

// The panels' widths, in vectors. A panel of one is bound by its loads, so an odd count takes some of three instead.
inline EvenPieces panels_of(Index vectors, int widest = kTileVectors) {
  return {vectors, widest + (widest == 2 && vectors % 2)};
}

// Rows as `tall` strips of one height, and `rest` that are a row shorter.
struct Strips {
  Strips(Index rows, int tallest) {
    const EvenPieces pieces(rows, tallest);
    height = pieces.largest();
    tall = rows - pieces.count() * (height - 1);
    rest = pieces.count() - tall;
  }
  Index height, tall, rest;
};

}  // namespace pn::PN_ISA
