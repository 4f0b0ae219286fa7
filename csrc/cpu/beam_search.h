// Beam search in a blank: read a given prefix, write some of the allowed tokens, then meet a closing token.
// With no prefix and the end of the text as the closer, it is plain beam search.
// Scores only fall, so a hypothesis is dropped as soon as it is below the last result that a row keeps.
#pragma once

#include "lstm.h"

namespace emb2emb::EMB2EMB_ISA {

constexpr int64_t kBeamLanes = 192;
constexpr int64_t kLogitRows = 48;  // lanes whose logits are held at once

class BeamWorker {
 public:
  BeamWorker(const BeamArgs& args, int64_t tile)
      : args_(args),
        decoder_(args.decoder),
        most_(tile * args.beam),
        stepper_(decoder_.cell, most_),
        lanes_(most_),
        parents_(most_),
        scores_(most_),
        extensions_(most_),
        kept_(tile),
        histories_(2 * most_ * decoder_.max_tokens),
        parked_(2 * tile * decoder_.cell.width),
        features_(kLogitRows * decoder_.features),
        logits_(kLogitRows * args.padded_choices) {}

  void run(int64_t first, int64_t rows) {
    first_ = first;
    read_prefixes(rows);
    for (int64_t count = rows, written = 0; count > 0; ++written) {
      stepper_.step(lanes_, count);
      for (int64_t i = 0; i < rows; ++i) kept_[i] = 0;
      for (int64_t at = 0; at < count; at += kLogitRows) extend(at, lesser(kLogitRows, count - at), written);
      count = regroup(count, rows, written);
    }
  }

 private:
  struct Extension {
    float score;
    int64_t parent, token;
  };

  // Leaves one lane a row, about to read the last token of its prefix.
  void read_prefixes(int64_t rows) {
    const int64_t width = decoder_.cell.width;
    for (int64_t i = 0; i < rows; ++i) parents_[i] = first_lane(decoder_, first_ + i), scores_[i] = 0;
    for (int64_t t = 0, count = rows; count > 0; ++t) {
      int64_t kept = 0;
      for (int64_t i = 0; i < count; ++i) {
        Lane lane = parents_[i];
        if (t > 0) lane.token = args_.prefixes[lane.row * args_.prefix_length + t - 1];
        if (t < args_.prefix_lengths[lane.row]) {
          parents_[kept++] = lane;
          continue;
        }
        float* parked = parked_ + 2 * (lane.row - first_) * width;
        copy(parked, lane.state.hidden, width);
        copy(parked + width, lane.state.memory, width);
        lane.state = {parked, parked + width};
        lanes_[lane.row - first_] = lane;
      }
      stepper_.step(parents_, count = kept);
    }
  }

  // Closes each lane as a result, and offers its next tokens to its row's beam.
  void extend(int64_t at, int64_t count, int64_t written) {
    const int64_t size = decoder_.features, choices = args_.padded_choices;
    write_features(decoder_, lanes_ + at, count, features_);
    dense_product(
        {logits_, choices}, count, [&](int64_t i) { return features_ + i * size; },
        [&](int64_t) { return args_.choice_bias; }, args_.choice_weight, size, choices);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t lane = at + i, row = lanes_[lane].row, closer = args_.closers[row];
      const float* logits = logits_ + i * choices;
      const float closing = exact_logit(decoder_, features_ + i * size, closer);
      Vec peaks = splat(closing);
      for (int64_t c = 0; c < choices; c += kLanes) peaks = greater(peaks, load(logits + c));
      const float peak = largest(peaks);
      const float total = sum_over(choices, [=](int64_t c) { return exp(load(logits + c) - peak); }) +
                          (args_.is_choice[closer] ? 0 : __builtin_expf(closing - peak));
      const float base = scores_[lane] - peak - __builtin_logf(total);

      keep_result(row, base + closing, history(lane, written), written);
      if (written == decoder_.max_tokens) continue;
      float bar = bar_to_extend(row);
      for (int64_t c = 0; c < choices; c += kLanes) {
        const Vec scores = base + load(logits + c);
        for_lanes(lanes_above(scores, splat(bar)), [&](int j) {
          if (scores[j] <= bar) return;
          keep_extension(row, {scores[j], lane, args_.choices[c + j]});
          bar = bar_to_extend(row);
        });
      }
    }
  }

  // Turns the surviving extensions into the next step's lanes.
  int64_t regroup(int64_t count, int64_t rows, int64_t written) {
    copy<Lane>(parents_, lanes_, count);
    int64_t next = 0;
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t n = 0; n < kept_[i]; ++n) {
        const Extension& extension = extensions_[i * args_.beam + n];
        if (extension.score <= bar_to_keep(first_ + i)) break;
        lanes_[next] = parents_[extension.parent];
        lanes_[next].token = extension.token;
        scores_[next] = extension.score;
        copy(history(next, written + 1), history(extension.parent, written), written);
        history(next++, written + 1)[written] = extension.token;
      }
    }
    return next;
  }

  int64_t* history(int64_t lane, int64_t written) const {
    return histories_ + ((written & 1) * most_ + lane) * decoder_.max_tokens;
  }

  float bar_to_keep(int64_t row) const { return greater(args_.floor, args_.scores[(row + 1) * args_.results - 1]); }

  float bar_to_extend(int64_t row) const {
    const int64_t i = row - first_;
    return greater(bar_to_keep(row), kept_[i] == args_.beam ? extensions_[(i + 1) * args_.beam - 1].score : -kInfinity);
  }

  void keep_extension(int64_t row, Extension extension) {
    const int64_t i = row - first_;
    Extension* beam = extensions_ + i * args_.beam;
    int64_t place = (kept_[i] = lesser(kept_[i] + 1, args_.beam)) - 1;
    for (; place > 0 && beam[place - 1].score < extension.score; --place) beam[place] = beam[place - 1];
    beam[place] = extension;
  }

  void keep_result(int64_t row, float score, const int64_t* tokens, int64_t length) {
    if (!(score > bar_to_keep(row))) return;
    const auto put = [&](int64_t place, float value, const int64_t* from, int64_t count) {
      args_.scores[place] = value, args_.lengths[place] = count;
      copy(args_.tokens + place * decoder_.max_tokens, from, count);
    };
    int64_t place = (row + 1) * args_.results - 1;
    for (; place > row * args_.results && args_.scores[place - 1] < score; --place)
      put(place, args_.scores[place - 1], args_.tokens + (place - 1) * decoder_.max_tokens, args_.lengths[place - 1]);
    put(place, score, tokens, length);
  }

  const BeamArgs& args_;
  const Decoder& decoder_;
  const int64_t most_;
  LstmStepper stepper_;
  Buffer<Lane> lanes_, parents_;
  Buffer<float> scores_;
  Buffer<Extension> extensions_;  // [rows, beam], best first
  Buffer<int64_t> kept_, histories_;
  Buffer<float> parked_, features_, logits_;
  int64_t first_ = 0;
};

inline void beam_search(const BeamArgs& args, int threads) {
  run_tiles<BeamWorker>(args, args.decoder.rows, divide_up(kBeamLanes, args.beam), threads);
}

}  // namespace emb2emb::EMB2EMB_ISA
