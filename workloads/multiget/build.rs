//! RocksDB uses io_uring only if `RocksDbIOUringEnable` exists and says so. The crate defines it
//! as always true, so calls are redirected to this program's version.

fn main() {
    println!("cargo:rustc-link-arg-bins=-Wl,--wrap=RocksDbIOUringEnable");
}
