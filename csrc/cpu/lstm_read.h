// Runs an LSTM over given tokens from a zero state, to encode them or to score them.
// Rows come in lexical order, and a prefix that neighbours share is read once. The candidates for
// one sentence differ in a few words, so that spares about half of the steps.
#pragma once

#include "lstm.h"

namespace emb2emb::EMB2EMB_ISA {

constexpr int64_t kReadTile = 256;

class ReadWorker {
 public:
  ReadWorker(const ReadArgs& args, int64_t tile)
      : args_(args), stepper_(args.cell, tile), zeros_(args.cell.width), lanes_(tile), readers_(tile) {
    clear(zeros_, args.cell.width);
  }

  void run(int64_t first, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t row = args_.order[first + i];
      readers_[i] = {row, args_.lengths[row], 0, 0, {zeros_, zeros_}};
      if (i > 0) readers_[i].shared = common_prefix(readers_[i - 1], readers_[i]);
    }
    for (int64_t t = 0;; ++t) {
      int64_t active = 0;
      for (Reader* reader = readers_; reader < readers_ + count; ++reader) {
        if (t >= reader->length) continue;
        if (t >= reader->shared) lanes_[active++] = {reader->state, tokens(*reader)[t], args_.gate_term, reader->row};
        reader->lane = active - 1;
      }
      if (active == 0) return;
      stepper_.step(lanes_, active);
      for (Reader* reader = readers_; reader < readers_ + count; ++reader)
        if (t < reader->length) record(*reader, t);
    }
  }

 private:
  struct Reader {
    int64_t row, length, shared, lane;  // `shared` tokens are the same as the previous reader's
    State state;
  };

  const int64_t* tokens(const Reader& reader) const { return args_.tokens + reader.row * args_.length; }

  int64_t common_prefix(const Reader& a, const Reader& b) const {
    int64_t t = 0;
    while (t < lesser(a.length, b.length) && tokens(a)[t] == tokens(b)[t]) ++t;
    return t;
  }

  void record(Reader& reader, int64_t t) {
    reader.state = lanes_[reader.lane].state;
    const float* hidden = reader.state.hidden;
    const int64_t width = args_.cell.width, position = reader.row * args_.length + t;
    if (args_.total) mix(args_.total + reader.row * width, 1, 1, hidden, width);
    if (args_.last && t + 1 == reader.length) copy(args_.last + reader.row * width, hidden, width);
    if (args_.readout) args_.scores[position] = dot(hidden, args_.readout + args_.targets[position] * width, width);
  }

  const ReadArgs& args_;
  LstmStepper stepper_;
  Buffer<float> zeros_;
  Buffer<Lane> lanes_;
  Buffer<Reader> readers_;
};

inline void lstm_read(const ReadArgs& args, int threads) { run_tiles<ReadWorker>(args, args.rows, kReadTile, threads); }

}  // namespace emb2emb::EMB2EMB_ISA
