// A mapping's training loss and its backward pass, in one go. training/mapping_loss.py is the definition.
//   x      the mapping's output for z
//   loss   style BCE(classifier(x)) + cosine (1 - cos(x, goal)) + adversarial softplus(-D(x))
//          + own (softplus(D(x)) + softplus(-D(goal))), where the last term alone reaches the discriminator D
// Each Linear's inputs and deltas are written to a tape, from which adamw.h updates its weight.
#pragma once

#include "cosine_loss.h"
#include "dense_network.h"
#include "goal.h"

namespace emb2emb::EMB2EMB_ISA {

inline double softplus(double x) { return greater(x, 0.0) + __builtin_log1p(__builtin_exp(-__builtin_fabs(x))); }

class MappingWorker {
 public:
  MappingWorker(const MappingArgs& args, int64_t tile)
      : args_(args),
        length_(padded(args.dim)),
        stride_(length_ + kRowPadding),
        memory_(2 * tile * stride_),
        starts_{memory_, stride_},
        goals_{memory_ + tile * stride_, stride_},
        mapping_(args.mapping, starts_, args.dim, int(tile)),
        classifier_(args.classifier, mapping_.outputs(), args.dim, int(tile)),
        on_moved_(args.discriminator, mapping_.outputs(), args.dim, int(tile)),
        on_goals_(args.discriminator, goals_, args.dim, int(tile)) {}

  void run(int64_t first, int64_t count) {
    Slots slots;
    for (int slot = 0; slot < count; ++slot) {
      slots.add(slot);
      copy_padded(starts_[slot], args_.z + (first + slot) * args_.dim, args_.dim);
      copy_padded(goals_[slot], args_.goal + (first + slot) * args_.dim, args_.dim);
    }
    mapping_.forward(slots);
    for (const int slot : slots) start_with_cosine(first + slot, slot);
    if (args_.classifier.count > 0) add_style(first, slots);
    add_discriminator(first, slots);
    mapping_.backward(slots, DenseNetwork::Reach::kWeights);
    for (const int slot : slots) mapping_.record(args_.mapping_tape, first + slot, slot, 1);
  }

 private:
  void start_with_cosine(int64_t row, int slot) {
    const float* x = mapping_.output(slot);
    const float* goal = goals_[slot];
    const CosineSums sums = cosine_sums(x, goal, args_.dim);
    const float own = float(args_.cosine_weight * sums.along(sums.norm_a));
    const float other = float(args_.cosine_weight * sums.scale());
    assign(mapping_.upstream(slot), length_, [=](int64_t at) { return own * load(x + at) - other * load(goal + at); });
    args_.loss[row] = float(args_.cosine_weight * (1 - sums.dot * sums.scale()));
  }

  void add_style(int64_t first, const Slots& slots) {
    const int64_t outputs = args_.classifier.layers[args_.classifier.count - 1].width;
    classifier_.forward(slots);
    for (const int slot : slots) {
      classifier_.forget(slot);
      for (int64_t o = 0; o < outputs; ++o) {
        const double logit = classifier_.output(slot)[o];
        const double target = args_.target[(first + slot) * outputs + o];
        classifier_.upstream(slot)[o] = float(args_.style_weight * residual(logit, target));
        args_.loss[first + slot] += float(args_.style_weight * (softplus(logit) - target * logit));
      }
    }
    classifier_.backward(slots);
    for (const int slot : slots) mix(mapping_.upstream(slot), 1, 1, classifier_.input_gradient(slot), length_);
  }

  // The gradient of the one logit serves both of its losses, each with its own factor.
  void add_discriminator(int64_t first, const Slots& slots) {
    differentiate(on_moved_, slots, DenseNetwork::Reach::kInput);
    differentiate(on_goals_, slots, DenseNetwork::Reach::kWeights);
    for (const int slot : slots) {
      const int64_t row = first + slot;
      const double fake = on_moved_.output(slot)[0];
      const double real = on_goals_.output(slot)[0];
      on_moved_.record(args_.discriminator_tape, 2 * row, slot, float(args_.own_weight * residual(fake, 0)));
      on_goals_.record(args_.discriminator_tape, 2 * row + 1, slot, float(args_.own_weight * residual(real, 1)));
      const float pull = float(args_.adversarial_weight * residual(fake, 1));
      mix(mapping_.upstream(slot), 1, pull, on_moved_.input_gradient(slot), length_);
      args_.loss[row] += float(args_.own_weight * (softplus(fake) + softplus(-real)));
      args_.loss[row] += float(args_.adversarial_weight * softplus(-fake));
    }
  }

  static void differentiate(DenseNetwork& network, const Slots& slots, DenseNetwork::Reach reach) {
    network.forward(slots);
    for (const int slot : slots) {
      network.forget(slot);
      network.upstream(slot)[0] = 1;
    }
    network.backward(slots, reach);
  }

  const MappingArgs& args_;
  const int64_t length_, stride_;
  Buffer<float> memory_;
  const Matrix starts_, goals_;
  DenseNetwork mapping_, classifier_, on_moved_, on_goals_;
};

inline void mapping_loss(const MappingArgs& args, int threads) {
  run_tiles<MappingWorker>(args, args.rows, kMaxSlots, threads);
}

}  // namespace emb2emb::EMB2EMB_ISA
