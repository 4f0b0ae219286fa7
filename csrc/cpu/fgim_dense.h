// FGIM for any network of typed layers. Each thread keeps a pool of rows that step together, so that a layer is one
// product for them all, and a finished row hands its slot to the next. ladder.h and nearest.h hold one row's search.
#pragma once

#include "dense_network.h"
#include "ladder.h"
#include "nearest.h"

namespace emb2emb::EMB2EMB_ISA {

template <class Row>
class DensePool {
 public:
  DensePool(const DenseArgs& args, int slots)
      : args_(args),
        stride_((args.gram ? 2 : 1) * padded(args.dim) + kRowPadding),
        memory_(slots * stride_),
        points_{memory_, stride_},
        classifier_(args.classifier, points_, args.dim, slots),
        discriminator_(args.discriminator, points_, args.dim, slots),
        rows_(slots, args) {
    for (int slot = slots - 1; slot >= 0; --slot) idle_.add(slot);
  }

  void run(RowQueue& queue) {
    for (refill(queue); live_.count > 0; refill(queue)) {
      classifier_.forward(live_);
      Slots going, wanting;
      for (const int slot : live_) {
        const Next next = rows_[slot].judge(classifier_.output(slot));
        if (next == Next::kGradient) wanting.add(slot);
        if (next == Next::kRestart) forget(slot);
        (next == Next::kNothing ? idle_ : going).add(slot);
      }
      find_gradients(wanting);
      find_side_gradients(wanting);
      apply_gram(rows_, wanting);
      live_.count = 0;
      for (const int slot : going) (rows_[slot].step() ? live_ : idle_).add(slot);
    }
  }

 private:
  void refill(RowQueue& queue) {
    while (idle_.count > 0) {
      const int64_t row = queue.take(1);
      if (row >= args_.rows) return;
      const int slot = idle_.list[idle_.count - 1];
      if (!rows_[slot].begin(row, points_[slot])) continue;
      forget(slot);
      --idle_.count;
      live_.add(slot);
    }
  }

  void forget(int slot) {
    classifier_.forget(slot);
    discriminator_.forget(slot);
  }

  void find_gradients(const Slots& wanting) {
    for (int64_t number = 0; number < rows_[0].gradients(); ++number) {
      Slots seeded;
      for (const int slot : wanting) {
        if (rows_[slot].seed(number, classifier_.upstream(slot))) seeded.add(slot);
      }
      classifier_.backward(seeded);
      for (const int slot : seeded) rows_[slot].take_gradient(number, classifier_.input_gradient(slot));
    }
  }

  void find_side_gradients(const Slots& wanting) {
    if (args_.discriminator.count > 0) {
      discriminator_.forward(wanting);
      for (const int slot : wanting) discriminator_.upstream(slot)[0] = 1;
      discriminator_.backward(wanting);
      for (const int slot : wanting)
        rows_[slot].take_side_loss(discriminator_.output(slot)[0], discriminator_.input_gradient(slot));
    } else if (args_.style_weight != 1) {
      for (const int slot : wanting) rows_[slot].take_side_loss(0, nullptr);
    }
  }

  void apply_gram(const Nearest*, const Slots&) {}

  void apply_gram(const Ladder* rows, const Slots& wanting) {
    if (!args_.gram || wanting.count == 0) return;
    const int64_t length = padded(args_.dim);
    float* pulls[kMaxSlots];
    const float* gradients[kMaxSlots];
    for (int i = 0; i < wanting.count; ++i) {
      pulls[i] = rows[wanting.list[i]].direction();
      gradients[i] = pulls[i] + length;
      clear(pulls[i] + args_.dim, length - args_.dim);
    }
    linear_forward(pulls, gradients, wanting.count, spaced(args_.gram, args_.dim, length), nullptr);
  }

  const DenseArgs& args_;
  const int64_t stride_;
  Buffer<float> memory_;
  const Matrix points_;
  DenseNetwork classifier_, discriminator_;
  Array<Row> rows_;
  Slots live_, idle_;
};

inline void fgim_dense(const DenseArgs& args, int threads) {
  RowQueue queue(args.rows, kMaxSlots, threads);
  on_threads(queue.threads, [&] {
    if (args.weight_count > 0) {
      DensePool<Ladder>(args, int(queue.tile)).run(queue);
    } else {
      DensePool<Nearest>(args, int(queue.tile)).run(queue);
    }
  });
}

}  // namespace emb2emb::EMB2EMB_ISA
