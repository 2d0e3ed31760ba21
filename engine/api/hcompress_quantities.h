/* Quantities, read as the configuration reads them. hcompress.h gives the conventions. */
#ifndef HCOMPRESS_QUANTITIES_H
#define HCOMPRESS_QUANTITIES_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* "4GiB", "4 GB" or "4g", in bytes. */
int hcompress_parse_size(const char* text, uint64_t* bytes);
/* "100MB/s" or "10Gbit/s", in bytes a second. */
int hcompress_parse_bandwidth(const char* text, double* bandwidth);
/* HCOMPRESS_THREADS, or else the cores that this process may use. */
int hcompress_thread_count(size_t* count);

#ifdef __cplusplus
}
#endif

#endif
