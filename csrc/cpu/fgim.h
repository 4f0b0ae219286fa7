// FGIM over a batch. fgim_row.h holds one row's search; this file decides which rows step together.
// Rows that step together share each pass over a matrix. That pays where a step has dense products:
// at the start, at the end, and all the way for deeper networks or several aspects. Otherwise a step
// touches a few rows of the Gram matrix, and a row is faster alone, with its state in the nearest cache.
#pragma once

#include "fgim_row.h"
#include "fgim_shallow.h"

namespace emb2emb::EMB2EMB_ISA {

constexpr int64_t kFgimTile = 128;  // rows that share a pass over the packed first layer
constexpr int64_t kFgimCrew = 32;   // rows in flight; their states take about half the second-level cache

class FgimWorker {
 public:
  FgimWorker(const FgimArgs& args, int64_t tile)
      : args_(args),
        split_(first_width(args.classifier)),
        joint_(split_ + first_width(args.discriminator)),
        own_source_(args.style_weight != 1 && args.source != args.z),
        together_(args.classifier.depth > 1 || args.discriminator.depth > 1 || args.classifier.outputs > 1),
        y_start_(tile * joint_),
        y_source_(own_source_ ? tile * joint_ : 0),
        rows_(lesser(tile, kFgimCrew), args),
        products_(kFgimCrew) {}

  void run(int64_t first, int64_t count) {
    project(y_start_, args_.z, first, count);
    if (own_source_) project(y_source_, args_.source, first, count);
    for (int64_t at = 0; at < count; at += kFgimCrew) {
      const int64_t size = lesser(kFgimCrew, count - at);
      FgimRow* crew[kFgimCrew];
      int64_t going = 0;
      for (int64_t i = 0; i < size; ++i) {
        const int64_t offset = (at + i) * joint_;
        if (rows_[i].begin(first + at + i, y_start_ + offset, (own_source_ ? y_source_ : y_start_) + offset))
          crew[going++] = rows_ + i;
      }
      going = examine(crew, going);
      if (together_)
        finish(crew, going);
      else
        for (int64_t i = 0; i < going; ++i) finish(crew + i, 1);

      for (int64_t i = 0; i < size; ++i) rows_[i].build(products_);
      products_.run(spaced(args_.first, joint_, padded(args_.dim)));
      for (int64_t i = 0; i < size; ++i) rows_[i].write();
    }
  }

 private:
  using Member = ReluNetwork FgimRow::*;

  void project(float* out, const float* rows, int64_t first, int64_t count) const {
    dense_product(
        {out, joint_}, count, [&](int64_t i) { return rows + (first + i) * args_.dim; },
        [](int64_t) -> const float* { return nullptr; }, args_.first_packed, args_.dim, joint_);
  }

  void finish(FgimRow** crew, int64_t count) {
    for (; count > 0; count = examine(crew, count))
      for (int64_t i = 0; i < count; ++i) crew[i]->step();
  }

  // Judges each row's new point, and finds the gradients that are wanted. The rows that go on move to the front.
  int64_t examine(FgimRow** crew, int64_t count) {
    forward(&FgimRow::classifier, args_.classifier, crew, count);
    FgimRow* wanting[kFgimCrew];
    int64_t going = 0, wanted = 0;
    for (int64_t i = 0; i < count; ++i) {
      const FgimRow::Next next = crew[i]->judge();
      if (next == FgimRow::Next::kGradient) wanting[wanted++] = crew[i];
      if (next != FgimRow::Next::kNothing) crew[going++] = crew[i];
    }
    for (int64_t i = 0; i < wanted && args_.discriminator.depth; ++i) wanting[i]->enter_discriminator();
    forward(&FgimRow::discriminator, args_.discriminator, wanting, wanted);
    for (int64_t i = 0; i < wanted; ++i) wanting[i]->seed_gradients();
    backward(&FgimRow::classifier, args_.classifier, args_.gram, wanting, wanted);
    backward(&FgimRow::discriminator, args_.discriminator, args_.gram + split_ * (joint_ + kRowPadding), wanting,
             wanted);
    return going;
  }

  void forward(Member member, const Network& network, FgimRow** rows, int64_t count) {
    for (int l = 1; l < network.depth; ++l) {
      for (int64_t i = 0; i < count; ++i) (rows[i]->*member).forward(l, products_);
      products_.run(spaced(network.layers[l].transposed, network.layers[l - 1].width, network.layers[l].width));
    }
  }

  void backward(Member member, const Network& network, const float* gram, FgimRow** rows, int64_t count) {
    for (int l = network.depth - 1; l >= 0; --l) {
      for (int64_t i = 0; i < count; ++i) (rows[i]->*member).backward(l, products_);
      const HiddenLayer& layer = network.layers[l];
      products_.run(l > 0 ? spaced(layer.weight, layer.width, network.layers[l - 1].width)
                          : spaced(gram, layer.width, joint_));
    }
  }

  const FgimArgs& args_;
  const int64_t split_, joint_;
  const bool own_source_, together_;
  Buffer<float> y_start_, y_source_;
  Array<FgimRow> rows_;
  SparseProducts products_;
};

inline void fgim(const FgimArgs& args, int threads) {
  if (is_shallow(args)) {
    run_tiles<ShallowWorker>(args, args.rows, kFgimTile, threads);
  } else {
    run_tiles<FgimWorker>(args, args.rows, kFgimTile, threads);
  }
}

}  // namespace emb2emb::EMB2EMB_ISA
