repo:
  namespace: hcompress
  api: v2.0
