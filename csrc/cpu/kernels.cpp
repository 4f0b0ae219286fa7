// Compiled once for each instruction set, with EMB2EMB_ISA naming its namespace.
#include "adamw.h"
#include "beam_search.h"
#include "cosine_loss.h"
#include "fgim.h"
#include "fgim_dense.h"
#include "gram.h"
#include "greedy_decode.h"
#include "int8_linear.h"
#include "lstm_read.h"
#include "mapping_loss.h"
#include "offset_layer.h"
#include "strided_product.h"

#define EMB2EMB_QUOTE(name) #name
#define EMB2EMB_NAME(name) EMB2EMB_QUOTE(name)

namespace emb2emb::EMB2EMB_ISA {

constinit const Kernels kernels = {
    .name = EMB2EMB_NAME(EMB2EMB_ISA),
    .lanes = kLanes,
    .panel = kPanel,
    .cosine_loss = cosine_loss,
    .cosine_loss_backward = cosine_loss_backward,
    .offset_layer = offset_layer,
    .offset_layer_backward = offset_layer_backward,
    .strided_product = strided_product,
    .fgim = fgim,
    .fgim_dense = fgim_dense,
    .gram = gram,
    .mapping_loss = mapping_loss,
    .gradient_norm = gradient_norm,
    .adamw = adamw,
    .lstm_read = lstm_read,
    .greedy_decode = greedy_decode,
    .beam_search = beam_search,
    .int8_pack = int8_pack,
    .int8_linear = int8_linear,
};

}  // namespace emb2emb::EMB2EMB_ISA
