/* hcompress for programs in C and C++: compression of arrays in memory. Any thread may call any function.
 *
 * A function that returns int returns 0, or one of the errors below; hcompress_last_error() then gives the cause. */
#ifndef HCOMPRESS_H
#define HCOMPRESS_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* For H5Pset_filter. Its first parameter is the priority: 0 balanced, 1 fast, 2 archive. */
#define HCOMPRESS_FILTER_ID 51267

enum {
  HCOMPRESS_BAD_ARGUMENT = -1,
  HCOMPRESS_DAMAGED = -2,
  HCOMPRESS_NO_MEMORY = -3,
  HCOMPRESS_FAILED = -4,
};

/* Valid until this thread's next call that fails. */
const char* hcompress_last_error(void);

/* Frees what a function below handed out. */
void hcompress_free(void* memory);

/* Null beyond the last one. */
const char* hcompress_codec_name(size_t index);
const char* hcompress_transform_name(size_t index);

/* Wherever options are taken, null means the defaults. */
typedef struct hcompress_options hcompress_options;

hcompress_options* hcompress_options_new(void);
void hcompress_options_free(hcompress_options* options);
/* The keys are priority, weights, bandwidth, codec and transform, with values as in the configuration file:
 * "fast", "{compress: 1, ratio: 2}", "100MB/s", "zstd", "isobar". The keys abs_error, significant_bits and
 * fill_value allow floats an error: "0.005", "12", "-999" or "[-999, 1e20]". No value is rounded into or out of a
 * valid_range: "[0, 1]". After an error the options are as before.
 */
int hcompress_options_set(hcompress_options* options, const char* key, const char* value);

typedef struct hcompress_array {
  /* The fields of one element, separated by commas. Each is an optional count, an optional byte order (< or >), a kind
   * and a size in bytes, much as in NumPy: "f4", ">i2", "3f8,u4,S16,V4". The kinds are f (float), i (signed),
   * u (unsigned), S (text) and V (anything else). Null means plain bytes. */
  const char* type;
  size_t rank;
  const size_t* shape; /* slowest axis first */
  const char* note;    /* may be null; stored for hcompress_describe */
} hcompress_array;

/* `size` must be that of the array, and under 4 GiB. A null `array` means plain bytes. */
int hcompress_compress(const void* data, size_t size, const hcompress_array* array, const hcompress_options* options,
                       void** stored, size_t* stored_size);

/* For a chunk of a larger array: what the filter would store for it, without the array's description. An error bound
 * keeps to the grid, so that the chunk can be rewritten, unless `written_once` is set, as hcompress_compress has it. */
int hcompress_compress_chunk(const void* data, size_t size, const hcompress_array* array,
                             const hcompress_options* options, int written_once, void** stored, size_t* stored_size);

/* These also take a chunk that H5Dread_chunk read from a dataset with the filter. */
int hcompress_decompressed_size(const void* stored, size_t stored_size, size_t* size);
int hcompress_decompress(const void* stored, size_t stored_size, void* data, size_t size);
/* Verifies the checksums and hands out JSON: "size"; "subtasks", each with "offset", "length", "stored_size", "codec"
 * and "transform"; and for a result of hcompress_compress, the array's "type", "shape" and "note". */
int hcompress_describe(const void* stored, size_t stored_size, char** json);

/* A chunk as HDF5's shuffle and then its deflate would store it, for H5Dwrite_chunk. The level is from 0 to 9. Of the
 * options only an error bound counts, which `array` must describe the floats for. */
int hcompress_deflate(const void* data, size_t size, const hcompress_array* array, const hcompress_options* options,
                      int level, void** stored, size_t* stored_size);

/* A dataset's filters: deflate, and perhaps shuffle and fletcher32. */
typedef struct hcompress_pipeline {
  const int* filters; /* HDF5's numbers for them, in the dataset's order */
  size_t count;
  size_t element_size; /* shuffle's */
} hcompress_pipeline;

/* For a chunk and its filter mask, as H5Dread_chunk gives them. `size` must be that of a whole chunk. */
int hcompress_inflate(const void* stored, size_t stored_size, unsigned filter_mask, const hcompress_pipeline* pipeline,
                      void* data, size_t size);

#ifdef __cplusplus
}
#endif

#include "hcompress_tiers.h"

#endif
