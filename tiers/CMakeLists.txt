hcompress_add_sources()
