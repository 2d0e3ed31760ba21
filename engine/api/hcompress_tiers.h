/* The tiers for programs without HDF5, and the engine's settings and measurements. hcompress.h includes this, and gives
 * the conventions. `config` is the path of a configuration file; null means HCOMPRESS_CONFIG, or else the defaults. */
#include "hcompress.h"

#ifndef HCOMPRESS_TIERS_H
#define HCOMPRESS_TIERS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { HCOMPRESS_NOT_FOUND = -5 };

/* Compresses the data into the tiers, where it stays under `name` until it is removed, also after this process ends. A
 * buffer of that name is replaced in one step; after an error it is still there. With a null `array` the type is
 * inferred from the data, and with null `options` the configuration's apply. */
int hcompress_put(const char* config, const char* name, const void* data, size_t size, const hcompress_array* array,
                  const hcompress_options* options);
/* Hands out the data and, unless `json` is null, its "size" with the "type", "shape" and "note" that it was put with.
 */
int hcompress_get(const char* config, const char* name, void** data, size_t* size, char** json);
int hcompress_remove(const char* config, const char* name);

/* From now on, everything that this process stages uses these weights, written as in the configuration file:
 * "{compress: 1, ratio: 2}" or "read_after_write". Null restores those of the configuration and the datasets. The
 * filter alone is not affected. */
int hcompress_set_weights(const char* weights);

/* Hands out JSON with the data's "format", "distribution", "type" and "shape". With a null `array`, the last two are
 * inferred. */
int hcompress_analyze(const void* data, size_t size, const hcompress_array* array, char** json);

/* Hands out why the configuration has the connector leave alone a dataset of `size` bytes; "" if it does not. */
int hcompress_reason_to_skip(const char* config, const char* dataset, size_t size, char** reason);

/* What the connector has staged, for `file` or with null for all files. The JSON is that of `hcompress status`. */
int hcompress_staged_status(const char* config, const char* file, char** json);
/* Reads every replica. Hands out a list of the staged chunks, each with its "problems". */
int hcompress_staged_verify(const char* config, const char* file, char** json);
/* Calls `sink` for each staged chunk, with JSON on its dataset and place, until it returns other than 0. A chunk that
 * is lost has size 0. */
typedef int (*hcompress_chunk_sink)(void* user, const char* json, const void* stored, size_t size);
int hcompress_staged_export(const char* config, const char* file, hcompress_chunk_sink sink, void* user);
/* Deletes staged data for good: that of `file`, or with null that of the files which cannot be found. Hands out a list.
 */
int hcompress_staged_discard(const char* config, const char* file, char** json);
/* Deletes the staged data of files that are known to be deleted, where a later one is staged in their directory. */
int hcompress_staged_reclaim(const char* config);
/* Deletes the hot replicas and read counts of `file`, or with null of all files, and says how large they were. */
int hcompress_hot_discard(const char* config, const char* file, size_t* bytes);
/* Deletes what dead processes of this host staged and never committed, also beside `file` unless that is null. With
 * null, also the hot replicas of files that have changed or gone. */
int hcompress_staged_sweep(const char* config, const char* file);

/* Whether a program has the file open for writing. One without HDF5's lock is seen only in the user's local files. */
int hcompress_has_writer(const char* file, int* answer);

/* "4GiB", "4 GB" or "4g", in bytes. */
int hcompress_parse_size(const char* text, uint64_t* bytes);
/* "100MB/s" or "10Gbit/s", in bytes a second. */
int hcompress_parse_bandwidth(const char* text, double* bandwidth);
/* Hands out text such as "1.5 MiB". */
int hcompress_format_size(double bytes, char** text);
/* HCOMPRESS_THREADS, or else this process's share of the cores. */
int hcompress_thread_count(size_t* count);
/* Hands out [this process's rank, the number of ranks or 0, that on this host], as mpirun or srun give them. */
int hcompress_job_rank(char** json);

/* Measures a directory with synced writes, in bytes a second and seconds. */
int hcompress_measure_directory(const char* path, double* bandwidth, double* latency);

/* Times every candidate on sample data, and fits a model. For one thread at a time. */
typedef struct hcompress_profiler hcompress_profiler;

hcompress_profiler* hcompress_profiler_new(void);
void hcompress_profiler_free(hcompress_profiler* profiler);
int hcompress_profiler_add(hcompress_profiler* profiler, const void* data, size_t size, const hcompress_array* array);
/* The first `count` of the synthetic samples that the built-in model is fitted to. */
int hcompress_profiler_add_synthetic(hcompress_profiler* profiler, size_t count);
/* Hands out the model, and for each candidate a summary of its measurements; both are JSON. */
int hcompress_profiler_fit(const hcompress_profiler* profiler, char** model, char** summary);

#ifdef __cplusplus
}
#endif

#endif
