#include <hcompress.h>
#include <stdio.h>

enum { COUNT = 100000 };

int main(void) {
  static double values[COUNT];
  static double read[COUNT];
  for (int i = 0; i < COUNT; ++i) values[i] = i * 0.25;

  const size_t shape[] = {COUNT};
  const hcompress_array array = {"f8", 1, shape, NULL};
  void* stored = NULL;
  size_t stored_size = 0;
  if (hcompress_compress(values, sizeof values, &array, NULL, &stored, &stored_size) != 0 ||
      hcompress_decompress(stored, stored_size, read, sizeof read) != 0) {
    fprintf(stderr, "%s\n", hcompress_last_error());
    return 1;
  }
  hcompress_free(stored);
  for (int i = 0; i < COUNT; ++i) {
    if (read[i] != values[i]) return 1;
  }
  printf("%zu\n", stored_size);
  return 0;
}
