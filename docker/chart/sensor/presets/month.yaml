# Keeps about a month of reports in files on each node, in /var/lib/sensor/data: one sum a minute for each socket.
# The oldest files go once there are 2G. Leave 2.5G free, as a file is there twice while it is compressed.
config:
  sum_per_socket: true
outputs:
  data:
    type: csv
    every: 1m
    rotate: {every: 1d, size: 256M, keep_size: 2G, compress: zstd}
