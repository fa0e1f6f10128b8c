# shellcheck shell=bash
# Puts the toolchain and the shared build cache in this shell's environment.
weir_checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export WEIR_CACHE=${WEIR_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weir}
weir_toolchain=$WEIR_CACHE/toolchain

export CARGO_BUILD_BUILD_DIR=$WEIR_CACHE/build
export RUSTC_WORKSPACE_WRAPPER=$weir_checkout/scripts/rustc-wrapper
export CLIPPY_CONF_DIR=$weir_checkout

if [ -d "$weir_toolchain/conda-meta" ]; then
  export PATH=$weir_toolchain/bin:$PATH
  export CC=$weir_toolchain/bin/x86_64-conda-linux-gnu-gcc
  export CXX=$weir_toolchain/bin/x86_64-conda-linux-gnu-g++
  # For librdkafka. Vectorized, it stalls at every field that it writes, for up to 5% of weir's CPU time.
  export CPPFLAGS="-fno-tree-slp-vectorize -fno-semantic-interposition"
  export LIBCLANG_PATH=$weir_toolchain/lib
  export ROCKSDB_LIB_DIR=$weir_toolchain/lib
  export OPENSSL_DIR=$weir_toolchain
  export PKG_CONFIG_PATH=$weir_toolchain/lib/pkgconfig
  export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=$CC
  export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUSTFLAGS="-C link-arg=-fuse-ld=lld -C link-arg=-Wl,-rpath,$weir_toolchain/lib"
fi

# What scripts/setup installed because this machine lacked it.
for weir_tool in "$WEIR_CACHE"/tools/*; do
  if [ -d "$weir_tool/bin" ]; then
    export PATH=$weir_tool/bin:$PATH
  fi
done
if [ -d "$WEIR_CACHE/tools/java/lib/jvm" ]; then
  export JAVA_HOME=$WEIR_CACHE/tools/java/lib/jvm
fi
