# From the repository's root: docker build --file deploy/Dockerfile --tag weir .
FROM condaforge/miniforge3 AS build
RUN apt-get update && apt-get install --yes --no-install-recommends make
COPY . /src
WORKDIR /src
RUN make dist && mkdir /opt/weir && tar --extract --strip-components 1 --directory /opt/weir --file target/dist/weir-*.tar.gz

FROM debian:stable-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 10001 --group 10001 /var/lib/weir
COPY --from=build /opt/weir /opt/weir
ENV PATH=/opt/weir/bin:$PATH WEIR_CACHE=/var/lib/weir/cache
USER 10001:10001
WORKDIR /var/lib/weir
EXPOSE 7080
ENTRYPOINT ["weir"]
