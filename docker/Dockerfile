# From the top of the checkout: docker build -f docker/Dockerfile -t sensor:0.1.0 .
# Any Debian or Ubuntu base serves, on amd64 or arm64.
ARG BASE=debian:bookworm-slim

# A stage of its own, so that a change to the tests' packages does not install the compilers again.
FROM ${BASE} AS list
COPY scripts/packages.txt /
RUN sed -n -E 's/^(tool|library) //p' /packages.txt > /needed.txt

FROM ${BASE} AS build
COPY --from=list /needed.txt /
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive xargs -a /needed.txt apt-get install -y --no-install-recommends \
        busybox ca-certificates
COPY . /src
# Such as -DSENSOR_WITH_BPF=OFF.
ARG CMAKE_OPTIONS=
RUN cmake -S /src -B /build -G Ninja -DCMAKE_BUILD_TYPE=Release -DSENSOR_BUILD_TESTS=OFF ${CMAKE_OPTIONS} \
    && ninja -C /build sensor sensor-linked \
    && install -D -s /build/sensor /image/usr/bin/sensor \
    && install -D -m 644 /src/LICENSE /image/usr/share/doc/sensor/copyright \
    && /src/docker/collect-root /image /build/sensor-linked

FROM scratch
LABEL org.opencontainers.image.title="sensor" \
      org.opencontainers.image.description="Hardware counters and energy per container" \
      org.opencontainers.image.licenses="BSD-3-Clause"
COPY --from=build /image /
ENV PATH=/usr/bin
WORKDIR /data
ENTRYPOINT ["/usr/bin/sensor"]
