#!/bin/sh
# Builds the engine as a static library, and leaves it in src, where make runs this. The argument is a Rust target.
set -eu

target=${1:-}
target_directory=${CARGO_TARGET_DIR:-rust/target}
profile=${ESSAIM_PROFILE:-release}

PATH=$PATH:$HOME/.cargo/bin
if ! command -v cargo >/dev/null; then
  echo "Building Essaim from source needs cargo, which is not on the PATH." >&2
  echo "Install a binary package from Essaim's releases, or Rust from https://rustup.rs" >&2
  exit 1
fi

set -- --manifest-path rust/Cargo.toml --target-dir "$target_directory" --profile "$profile"
if [ -n "$target" ]; then
  set -- "$@" --target "$target"
  if command -v rustup >/dev/null && ! rustup target list --installed | grep -q "^$target"; then
    echo "Rust lacks the target that R links with. Run: rustup target add $target" >&2
    exit 1
  fi
fi
if [ -f rust/vendor.tar.xz ]; then
  tar -xJf rust/vendor.tar.xz -C rust
  trap 'rm -rf rust/vendor' EXIT
  set -- "$@" --frozen --config 'source.crates-io.replace-with="vendored"' --config 'source.vendored.directory="rust/vendor"'
fi

cargo build "$@"
[ "$profile" != dev ] || profile=debug
cp "$target_directory/$target/$profile/libessaim_r.a" .
