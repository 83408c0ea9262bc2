# From the root of a clean checkout: docker build -f deploy/Dockerfile -t IMAGE .
FROM debian:12 AS build
COPY --from=mambaorg/micromamba /bin/micromamba /usr/local/bin/
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates libc6-dev \
    && micromamba create -y -p /opt/gcc16 -c conda-forge gxx=16 \
    && micromamba create -y -p /opt/cmake -c conda-forge cmake=4.4 \
    && rm -r /opt/cmake/lib/cmake && ln -s /opt/cmake/bin/cmake /opt/gcc16/bin
ENV PATH=/opt/gcc16/bin:$PATH CXX=/opt/gcc16/bin/g++ CXXFLAGS=--sysroot=/
COPY . /hostwave
RUN /hostwave/dev build hostwave

FROM debian:12-slim
RUN apt-get update && apt-get install -y --no-install-recommends \
      ca-certificates tzdata libabsl20220623 libcurl4 libgrpc++1.51 libprotobuf32 \
      libcpp-httplib0.11 libsimdjson14 libsqlite3-0 libyaml-0-2 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/gcc16/lib/libstdc++.so.6 /opt/gcc16/lib/libgcc_s.so.1 /usr/local/lib/
RUN ldconfig
COPY --from=build /hostwave/build/release/bin/hostwave* /usr/local/bin/
ENTRYPOINT ["hostwave"]
