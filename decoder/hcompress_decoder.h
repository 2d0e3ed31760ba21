/* Decodes the chunks that hcompress writes. It keeps no state and starts no thread, and any thread may call it. */
#ifndef HCOMPRESS_DECODER_H
#define HCOMPRESS_DECODER_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A function returns 0, or one of these. */
enum {
  HCOMPRESS_DECODER_BAD_ARGUMENT = -1,
  HCOMPRESS_DECODER_DAMAGED = -2, /* or written by a newer hcompress */
  HCOMPRESS_DECODER_NO_MEMORY = -3,
  HCOMPRESS_DECODER_FAILED = -4,
  HCOMPRESS_DECODER_MISSING_CODEC = -5, /* this build leaves it out; the message names it */
  HCOMPRESS_DECODER_PENDING = -6,       /* the file needs `hcompress drain` */
};

/* Gets the cause when a function fails. Wherever one is taken, it may be null. */
typedef struct hcompress_decoder_error {
  char message[256];
} hcompress_decoder_error;

/* The size that a chunk decodes to. A few dozen bytes can hold nearly 4 GiB, so check it before taking memory. */
int hcompress_decoder_size(const void* chunk, size_t chunk_size, size_t* size, hcompress_decoder_error* error);

/* Fills `data` with the bytes that were compressed, in the byte order that they had. `size` must be exactly theirs.
 * After a failure, what `data` holds means nothing. */
int hcompress_decoder_decode(const void* chunk, size_t chunk_size, void* data, size_t size,
                             hcompress_decoder_error* error);

#ifdef __cplusplus
}
#endif

#endif
