// Wavelet coefficients as whole numbers of a step, each coded by the sizes of its neighbours.
#pragma once

#include "codecs/wavelet/packets.h"

namespace hcompress::codecs {

// Writes the coefficients, and puts in `rounded` what the decoder will have.
void encode_coefficients(const PacketTree& tree, const float* coefficients, float step, float* rounded,
                         StreamWriter& out);
void decode_coefficients(const PacketTree& tree, float step, float* rounded, StreamReader& in);

}  // namespace hcompress::codecs
